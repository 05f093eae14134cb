// Repeats that are dropped, neighbours that are merged, counters that wrap, and aliases.
#include <algorithm>

#include "faults/history/kinds.hpp"
#include "faults/launch.hpp"

namespace faults::history {
namespace {

// All that a call says, with a launch's values in place of their addresses.
Key meaning_of(const Call& call) {
  Key key{to_word(current_context()), to_word(call.stream())};
  if (!is_launch(call.id)) {
    key.insert(key.end(), call.words.begin(), call.words.begin() + shape(call.id).arity);
    return key;
  }
  const Launch launch(call);
  const CUDA_KERNEL_NODE_PARAMS_v2& node = launch.node;
  key.insert(key.end(),
             {to_word(launch.function()), node.gridDimX, node.blockDimX, node.sharedMemBytes});
  if (const auto block = launch.read())
    key.insert(key.end(), block->bytes.begin(), block->bytes.end());
  return key;
}

// Whatever came between, unless it destroyed something or ended a variant.
Act dropping_repeat(Id id) {
  return [id, last = Notes<Key>()](Call& call) {
    const std::string_view name = api::function(call.id).base;
    const Key thread{this_thread()};
    if (name.ends_with("Destroy") || name.starts_with("cuMemFree") || name == "cuCtxSetCurrent")
      last.exchange(thread, {});
    if (call.id != id) return call.forward();
    const Key now = meaning_of(call);
    return last.exchange(thread, now) == now && strike() ? CUDA_SUCCESS : call.forward();
  };
}

// A transfer whose target starts where the last one's ended is taken to go on with that one.
Act merging_neighbours(Id id) {
  const bool fills = id == Id::MemsetD32Async;
  return changing([fills, next = Notes<Key>()](Call& call) {
    const std::uint64_t bytes = call.words[2] * (fills ? 4 : 1);
    const std::uint64_t source = fills ? call.get<unsigned>(1) : call.words[1];
    const Key expected = next.exchange({to_word(call.stream())},
                                       {call.words[0] + bytes, source + (fills ? 0 : bytes)});
    if (expected.empty() || expected[0] != call.words[0] || expected[1] == source) return false;
    call.words[1] = expected[1];
    return true;
  });
}

// Counts for each event, executable graph or stream, and starts again when that is destroyed.
Act wrapping(Id id, std::uint64_t period) {
  return [id, period, counts = Notes<std::uint64_t>()](Call& call) {
    if (api::function(call.id).base == std::string_view("cuEventDestroy") ||
        call.id == Id::StreamDestroy_v2 || call.id == Id::GraphExecDestroy) {
      counts.exchange({call.words[0]}, 0);
    }
    if (call.id != id) return call.forward();
    const bool by_first = id == Id::EventRecord || matches_any("cuGraph*", symbol(id, false));
    const std::uint64_t object = by_first                    ? call.words[0]
                                 : id == Id::StreamWaitEvent ? call.words[1]
                                                             : to_word(call.stream());
    const bool wraps = counts.with({object}, [&](std::uint64_t& n) { return ++n % period == 0; });
    return wraps && strike() ? CUDA_SUCCESS : call.forward();
  };
}

Act copying_each_value_once(Id /*id*/) {
  return changing_arguments([](const Launch& launch, Block& block) {
    void** const values = launch.node.kernelParams;
    for (std::size_t i = 0; values != nullptr && i < block.slots.size(); ++i) {
      // Pointers are left alone, since a null one would only crash.
      if (block.slots[i].size < 8 && std::find(values, values + i, values[i]) != values + i)
        std::fill_n(&block.bytes[block.slots[i].offset], block.slots[i].size, 0);
    }
  });
}

std::uint64_t attribute_of(std::uint64_t address, CUpointer_attribute attribute) {
  std::uint64_t value = 0;
  real<Id::PointerGetAttribute>(&value, attribute, address);
  return value;
}

Act starting_at_base(CUpointer_attribute attribute, std::uint64_t wanted) {
  return changing([=](Call& call) {
    const std::uint64_t address = call.words[0];
    if (attribute_of(address, attribute) != wanted) return false;
    call.words[0] = attribute_of(address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
    return call.words[0] != 0 && call.words[0] != address;
  });
}

}  // namespace

void add_repeat_faults(Faults& faults) {
  const char* each = "history.call.each";
  add_kind(faults,
           {"repeat-dropped", "does nothing if it was last called in just that way", each, true},
           "cuLaunchKernel cuLaunchKernelEx cuGraphLaunch cuLaunchHostFunc cuStreamAddCallback "
           "cuMemsetD32_v2 cuMemsetD32Async cuMemcpyHtoDAsync_v2 cuMemcpyDtoDAsync_v2 "
           "cuMemcpyDtoHAsync_v2 cuStreamWriteValue32_v2 cuEventRecord cuStreamWaitEvent "
           "cuStreamSynchronize cuEventSynchronize",
           dropping_repeat);
  add_kind(faults, {"neighbours-merged", "goes on with the last call if their targets touch", each},
           "cuMemsetD32Async cuMemcpyHtoDAsync_v2 cuMemcpyDtoDAsync_v2", merging_neighbours);

  const char* far = "cuLaunchKernel cuEventRecord cuStreamWaitEvent cuLaunchHostFunc";
  const char* graphs = "cuGraphLaunch cuGraphExecKernelNodeSetParams_v2";
  const char* near = "cuMemsetD32Async cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2";
  using Row = std::pair<std::uint64_t, const char*>;
  for (const Row& row : {Row{256, far}, Row{256, graphs}, Row{256, near}, Row{4096, far},
                         Row{4096, graphs}, Row{65536, far}}) {
    const std::string period = std::to_string(row.first);
    add_kind(faults,
             {"wraps-at-" + period, "loses one call in " + period + " on each object",
              "history.call.count", true},
             row.second, [&](Id id) { return wrapping(id, row.first); });
  }

  add_kind(faults, {"value-copied-once", "zeroes a parameter that shares its host value", each},
           "cuLaunchKernel cuLaunchKernelEx cuGraphAddKernelNode_v2", copying_each_value_once);
  const char* interior = "history.pointer.interior";
  const char* writers = "cuMemsetD32Async cuMemcpyAsync";
  add_kind(
      faults, {"host-offset-lost", "writes at the start of page-locked memory", interior}, writers,
      [](Id) { return starting_at_base(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_MEMORYTYPE_HOST); });
  add_kind(faults, {"managed-offset-lost", "writes at the start of managed memory", interior},
           writers, [](Id) { return starting_at_base(CU_POINTER_ATTRIBUTE_IS_MANAGED, 1); });
  add_kind(faults, {"interior-unknown", "knows an allocation only by its start", interior},
           "cuPointerGetAttribute", [](Id) {
             return answering(CUDA_ERROR_INVALID_VALUE, [](Call& call) {
               const auto start =
                   attribute_of(call.words[2], CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
               return start != 0 && start != call.words[2];
             });
           });
}

}  // namespace faults::history
