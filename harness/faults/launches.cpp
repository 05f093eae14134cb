// Faults in what a launch accepts, when it reads its arguments, and what graphs do with it.
#include <pthread.h>

#include <algorithm>
#include <map>
#include <thread>

#include "faults/launch.hpp"

namespace faults {
namespace {

bool is_on_stack(const void* address) {
  pthread_attr_t attributes;
  void* base = nullptr;
  std::size_t size = 0;
  if (pthread_getattr_np(pthread_self(), &attributes) != 0) return true;
  pthread_attr_getstack(&attributes, &base, &size);
  pthread_attr_destroy(&attributes);
  return to_word(address) - to_word(base) < size;
}

// A launch into a busy stream, kept back until its thread's next call.
struct Postponed {
  Call call;
  Block block;
  std::vector<void*> sources;  // of each parameter
};

using Revise = void (*)(Postponed&, const Call& next);

Act postponing(Revise revise) {
  return [revise](Call& call) {
    thread_local std::optional<Postponed> postponed;
    if (postponed) {
      const Bytes given = postponed->block.bytes;
      revise(*postponed, call);
      if (postponed->block.bytes != given) strike();
      Launch launch(postponed->call);
      launch.write(postponed->block);
      launch.forward();
      postponed.reset();
    }
    if (call.id != Id::LaunchKernel || !is_busy(call.stream())) return call.forward();
    const Launch launch(call);
    const std::optional<Block> block = launch.read();
    if (!block) return call.forward();
    std::vector<void*> sources;
    auto* buffer = static_cast<char*>(launch.extra_value(CU_LAUNCH_PARAM_BUFFER_POINTER));
    for (std::size_t i = 0; i < block->slots.size(); ++i) {
      sources.push_back(buffer != nullptr ? buffer + block->slots[i].offset
                                          : launch.node.kernelParams[i]);
    }
    // A frame that has returned cannot be read.
    if (is_on_stack(sources.front())) return call.forward();
    postponed = {call, *block, sources};
    return CUDA_SUCCESS;
  };
}

void read_again(Postponed& launch, const Call& /*next*/) {
  for (std::size_t i = 0; i < launch.sources.size(); ++i) {
    const Slot& slot = launch.block.slots[i];
    std::memcpy(&launch.block.bytes[slot.offset], launch.sources[i], slot.size);
  }
}

void take_the_next_launchs(Postponed& launch, const Call& next) {
  if (next.id != Id::LaunchKernel) return;
  const std::optional<Block> block = Launch(next).read();
  if (block && block->function == launch.block.function) launch.block = *block;
}

// One staging buffer for each function, which is not held from the write to the read.
void stage_unlocked(const Launch& /*launch*/, Block& block) {
  auto [buffers, lock] = locked<std::map<CUfunction, Bytes>>();
  buffers[block.function] = block.bytes;
  lock.unlock();
  std::this_thread::sleep_for(std::chrono::microseconds(1));
  lock.lock();
  block.bytes = buffers[block.function];
}

CUresult scribble_on_extra(Call& call) {
  const Launch launch(call);
  const bool is_whole = launch.method() == "extra" && launch.read();
  const CUresult result = call.forward();
  if (is_whole && strike())
    *static_cast<char*>(launch.extra_value(CU_LAUNCH_PARAM_BUFFER_POINTER)) ^= 0x40;
  return result;
}

std::size_t stated_size(const Launch& launch) {
  const auto* size = static_cast<std::size_t*>(launch.extra_value(CU_LAUNCH_PARAM_BUFFER_SIZE));
  return size != nullptr ? *size : 0;
}

bool is_large(const Launch& launch) {
  const std::optional<Block> block = launch.read();
  return block && block->bytes.size() > 4096;
}

bool drop_attributes(Call& call) { return std::exchange(call.config().numAttrs, 0) != 0; }

CUresult synchronize_every_64th(Call& call) {
  thread_local unsigned launches = 0;
  if (++launches % 64 == 0 && !is_capturing(call.stream()) && strike()) real<Id::CtxSynchronize>();
  return call.forward();
}

CUresult synchronize_on_first_launch(Call& call) {
  const bool launching = call.id == Id::LaunchKernel;
  const CUresult loaded = launching ? CUDA_SUCCESS : call.forward();
  auto [launched, lock] = locked<std::map<std::uint64_t, bool>>();
  if (!launching) {
    if (loaded == CUDA_SUCCESS) launched.erase(*call.get<std::uint64_t*>(0));
    return loaded;
  }
  const bool is_first = !std::exchange(launched[call.words[0]], true);
  lock.unlock();
  if (is_first && !is_capturing(call.stream()) && strike()) real<Id::CtxSynchronize>();
  return call.forward();
}

std::size_t round_up_to_4(std::size_t offset) { return (offset + 3) / 4 * 4; }

CUresult clone_by_reference(Call& call) {
  // The first cuGraphDestroy of the pair only drops a reference.
  thread_local std::vector<std::uint64_t> shared;
  if (call.id == Id::GraphClone && strike_lastingly()) {
    *call.get<CUgraph*>(0) = call.get<CUgraph>(1);
    shared.push_back(call.words[1]);
    return CUDA_SUCCESS;
  }
  const auto found =
      std::find(shared.begin(), shared.end(), call.words[call.id == Id::GraphDestroy ? 0 : 2]);
  if (found == shared.end()) return call.forward();
  if (call.id == Id::GraphDestroy) {
    shared.erase(found);
  } else {
    *call.get<CUgraphNode*>(0) = call.get<CUgraphNode>(1);
  }
  return CUDA_SUCCESS;
}

FAULTS(add_launch_faults) {
  const Ids& all = launch_functions();
  const char* plain = "cuLaunchKernel";
  const char* ex = "cuLaunchKernelEx";
  const CUresult invalid = CUDA_ERROR_INVALID_VALUE;
  faults.add({
      {"unpadded-extra-refused", "an `extra` size that is no multiple of 8 is refused",
       "param.extra.values", all,
       refusing_launch(invalid, [](const Launch& launch) { return stated_size(launch) % 8 != 0; })},
      {"extra-keys-in-one-order", "`extra` is refused when the size comes first",
       "param.extra.list", all,
       refusing_launch(invalid,
                       [](const Launch& launch) {
                         return launch.node.extra != nullptr &&
                                *launch.node.extra == CU_LAUNCH_PARAM_BUFFER_SIZE;
                       })},
      {"extra-refused-by-ex", "cuLaunchKernelEx takes only kernelParams",
       "launch.ex.equivalent param.extra.values", ex,
       refusing_launch(invalid, [](const Launch& launch) { return launch.node.extra != nullptr; })},
      {"extra-overwritten", "a launch changes the caller's packed buffer", "param.buffer.reuse",
       all, scribble_on_extra},
      {"both-methods-accepted", "`extra` is ignored when kernelParams is given too",
       "param.both.rejected graph.node.rejected", all, changing_launch([](Launch& launch) {
         return launch.method() == "params" && std::exchange(launch.node.extra, nullptr) != nullptr;
       })},
      {"no-arguments-refused", "a launch with neither form of arguments is refused",
       "param.none.null", all,
       refusing_launch(invalid,
                       [](const Launch& launch) {
                         return launch.node.kernelParams == nullptr && launch.node.extra == nullptr;
                       })},
      {"large-node-refused", "a graph node takes at most 4096 bytes of arguments",
       "param.size.limit", "cuGraphAddKernelNode*", refusing_launch(invalid, is_large)},
      watching_every_call({"arguments-read-late",
                           "a launch into a busy stream reads its arguments after it has returned",
                           "param.copy.at_call", plain, postponing(read_again)}),
      watching_every_call({"arguments-shared-by-launches",
                           "two waiting launches of one function get the second's arguments",
                           "param.copy.at_call param.buffer.reuse", plain,
                           postponing(take_the_next_launchs)}),
      {"arguments-shared-by-threads", "threads that launch one function share its staging buffer",
       "launch.threads", plain, changing_arguments(stage_unlocked)},
      {"parameter-offsets-rounded", "the parameter queries round offsets up to 4",
       "param.info.layout", "cu*GetParamInfo", misreporting(2, round_up_to_4)},
      {"kernel-handle-refused", "a launch takes a CUfunction but no CUkernel",
       "launch.kernel_handle", all,
       refusing_launch(CUDA_ERROR_INVALID_HANDLE,
                       [](const Launch& launch) { return is_kernel_handle(launch.function()); })},
      {"grid-depth-dropped", "a grid has one block in z", "launch.dims", all,
       changing_launch([](Launch& launch) { return std::exchange(launch.node.gridDimZ, 1) > 1; })},
      {"grid-width-in-16-bits", "a grid's width is kept in 16 bits", "launch.dims", all,
       changing_launch([](Launch& launch) {
         return std::exchange(launch.node.gridDimX, launch.node.gridDimX & 0xffffU) > 0xffffU;
       })},
      {"block-clamped", "a block that is too wide is cut down and launched", "launch.block.limit",
       all, changing_launch([](Launch& launch) {
         return std::exchange(launch.node.blockDimX, std::min(launch.node.blockDimX, 1024U)) > 1024;
       })},
      {"shared-memory-halved", "a block gets half its dynamic shared memory", "launch.smem.dynamic",
       all, changing_launch([](Launch& launch) { return (launch.node.sharedMemBytes /= 2) != 0; })},
      {"ex-drops-attributes", "cuLaunchKernelEx ignores its attributes",
       "launch.ex.* launch.coop.*", ex, changing(drop_attributes)},
      {"ex-escapes-capture", "cuLaunchKernelEx runs at once in a capturing stream",
       "graph.capture.deferred launch.ex.equivalent", ex,
       instead(stream_captures, forward_unordered)},
      {"captured-launch-also-runs", "a captured launch becomes a node and runs as well",
       "graph.capture.deferred", plain, before(stream_captures, forward_unordered)},
      {"clone-is-the-original", "cuGraphClone gives a second reference to one graph",
       "graph.snapshot", "cuGraphClone cuGraphDestroy cuGraphNodeFindInClone", clone_by_reference},
      with_effect(Effect::Legal,
                  {"some-launches-synchronize", "every 64th launch waits for the context",
                   "launch.async order.streams.independent", plain, synchronize_every_64th}),
      with_effect(Effect::Legal, lasting_fault({"first-launch-synchronizes",
                                                "a function's first launch waits for the context",
                                                "sync.implicit.blocking launch.async",
                                                "cuLaunchKernel cuModuleGetFunction",
                                                synchronize_on_first_launch})),
  });
}

}  // namespace
}  // namespace faults
