#include "exec/state/leftovers.hpp"

#include <algorithm>
#include <array>

#include "exec/resources/memory.hpp"

namespace cuconform::exec {
namespace {

using driver::Id;

// A destroyed executable's slots for arguments go to the next one. They get zeros, as a new context
// has: a kernel that is given poison for a pointer would fault.
void overwrite_graph_arguments(const driver::Api& cu, CUfunction blank, std::size_t slots) {
  std::array<std::uint8_t, 128> zeros{};
  void* argument = zeros.data();
  const CUDA_KERNEL_NODE_PARAMS_v2 kernel{blank, 1, 1, 1, 1, 1, 1, 0, &argument, {}, {}, {}};
  driver::OwnedGraph graph(cu);
  graph.make<Id::GraphCreate>(0U);
  CUgraphNode node = nullptr;
  for (std::size_t i = 0; i < slots; ++i) {
    CUgraphNode before = node;
    cu.call<Id::GraphAddKernelNode_v2>(&node, graph.get(), i == 0 ? nullptr : &before,
                                       i == 0 ? 0U : 1U, &kernel);
  }
  driver::OwnedExecutable executable(cu);
  executable.make<Id::GraphInstantiateWithFlags>(graph.get(), 0ULL);
  cu.call<Id::GraphLaunch>(executable.get(), nullptr);
  cu.call<Id::CtxSynchronize>();
}

}  // namespace

void Leftovers::note_kernel(std::size_t argument_bytes) {
  const std::lock_guard lock(mutex_);
  kernel_slots_ += 1 + argument_bytes / 1024;
}

void Leftovers::note_allocation(std::size_t size, bool on_host) {
  const std::lock_guard lock(mutex_);
  // Larger ones go back to the system, which clears them.
  if (size <= Buffer::small && allocations_.size() < 64) allocations_.push_back({size, on_host});
}

void Leftovers::overwrite_allocations(const driver::Api& cu) const {
  std::list<Buffer> taken;
  for (const auto& [size, on_host] : allocations_) {
    const Buffer& buffer = taken.emplace_back(cu, on_host ? "pinned" : "device", size);
    if (on_host) {
      std::fill_n(buffer.host, size, script::poison);
    } else {
      cu.call<Id::MemsetD8_v2>(buffer.device, script::poison, size);
    }
  }
  cu.call<Id::CtxSynchronize>();
}

void Leftovers::overwrite(Session& session, Context& context, std::size_t executables) const {
  if (executables == 0 && allocations_.empty()) return;
  try {
    session.make_current(&context);
    if (!allocations_.empty()) overwrite_allocations(session.plumbing);
    if (executables == 0) return;
    // A few more for each executable, since the runner puts kernels of its own in graphs.
    const std::size_t slots = std::min<std::size_t>(kernel_slots_ + 3 * executables, 1024);
    overwrite_graph_arguments(session.plumbing, session.own_kernel(context, "mark", "blank"),
                              slots);
  } catch (const std::runtime_error&) {
    // A driver that cannot do this fails the cases that are about it.
  }
}

}  // namespace cuconform::exec
