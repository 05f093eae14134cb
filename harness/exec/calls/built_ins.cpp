// The words that stand for a device, a context, a NUMA node or a host function in a plain call.
#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cerrno>

#include "exec/calls/evaluation.hpp"

namespace cuconform::exec {
namespace {

// Finds the context, and leaves the current one as it was.
std::uint64_t context_named(Frame& frame, std::string_view which) {
  CUcontext current = nullptr;
  frame.plumbing().call<Id::CtxGetCurrent>(&current);
  const driver::Lifetime lifetime = driver::Lifetime::current();
  Frame there = frame;
  there.switch_to(which);
  frame.plumbing().call<Id::CtxSetCurrent>(current);
  driver::Lifetime::current() = lifetime;
  return Address(there.context().handle).bits;
}

// A job may be kept off node 0. A container's default seccomp profile denies this call together
// with those by which a driver puts memory on a node.
std::uint64_t host_node(Frame& /*frame*/) {
  std::array<std::uint64_t, 16> allowed{};
  if (syscall(SYS_get_mempolicy, nullptr, allowed.data(), 64 * allowed.size(), nullptr,
              MPOL_F_MEMS_ALLOWED) != 0 &&
      errno != ENOSYS) {
    throw driver::Unsupported("this process may not place memory on a NUMA node");
  }
  for (std::size_t word = 0; word < allowed.size(); ++word) {
    if (allowed[word] != 0) return 64 * word + std::countr_zero(allowed[word]);
  }
  return 0;  // the kernel has no NUMA
}

std::uint64_t own_process(Frame& /*frame*/) {
  log::note(Op::Refuse, "the program would act on another process than itself");
  return getpid();
}

void increment(void* word) {
  __atomic_add_fetch(static_cast<std::uint32_t*>(word), 1, __ATOMIC_SEQ_CST);
}

void copy_word(void* pair) {
  auto* words = static_cast<std::uint32_t*>(pair);
  __atomic_store_n(&words[1], __atomic_load_n(&words[0], __ATOMIC_SEQ_CST), __ATOMIC_SEQ_CST);
}

template <CUhostFn function>
void as_callback(CUstream /*stream*/, CUresult /*status*/, void* data) {
  function(data);
}

void count_message(void* word, CUlogLevel /*level*/, char* /*message*/, std::size_t /*length*/) {
  increment(word);
}

std::size_t shared_64_each(int threads) { return 64 * static_cast<std::size_t>(threads); }

constexpr BuiltIn table[]{
    {"device", "CUdevice", [](Frame& frame) -> std::uint64_t { return frame.device().handle; }},
    {"peer", "CUdevice", [](Frame& frame) -> std::uint64_t { return frame.peer().handle; }},
    {"own-process", "s32", own_process},
    {"host-node", "s32", host_node},
    {"loading-time", "u64",
     [](Frame& frame) -> std::uint64_t { return frame.session().library.loading_time.count(); }},
    {"context", "CUcontext", [](Frame& frame) { return Address(frame.context().handle).bits; }},
    {"own-context", "CUcontext", [](Frame& frame) { return context_named(frame, "own"); }},
    {"other-context", "CUcontext", [](Frame& frame) { return context_named(frame, "other"); }},
    {"peer-context", "CUcontext", [](Frame& frame) { return context_named(frame, "peer"); }},
    {"increment", "CUhostFn", [](Frame&) { return Address(increment).bits; }, Op::Increment},
    {"increment", "CUstreamCallback", [](Frame&) { return Address(as_callback<increment>).bits; },
     Op::Increment},
    {"copy-word", "CUhostFn", [](Frame&) { return Address(copy_word).bits; }, Op::CopyWord},
    {"copy-word", "CUstreamCallback", [](Frame&) { return Address(as_callback<copy_word>).bits; },
     Op::CopyWord},
    {"shared-64-each", "CUoccupancyB2DSize", [](Frame&) { return Address(shared_64_each).bits; },
     Op::SharedBytes},
    {"increment", "CUlogsCallback", [](Frame&) { return Address(count_message).bits; }},
};

}  // namespace

std::span<const BuiltIn> built_ins() { return table; }

}  // namespace cuconform::exec
