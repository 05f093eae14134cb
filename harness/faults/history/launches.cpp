// Launches that take something from the one before.
#include <algorithm>

#include "faults/history/kinds.hpp"
#include "faults/launch.hpp"

namespace faults::history {
namespace {

// A launch that `alike` takes for the one before, of the same kernel, gets that one's bytes.
Act reusing_arguments(bool (*alike)(const Bytes&, const Bytes&)) {
  return changing_arguments([alike](const Launch&, Block& block) {
    const Words key{to_word(block.function), block.bytes.size()};
    if (const auto old = notes().find(key); old && alike(old->bytes, block.bytes))
      block.bytes = old->bytes;
    notes().put(key, {{}, block.bytes});
  });
}

bool start_alike(const Bytes& first, const Bytes& second) {
  return first.size() > 256 && std::equal(first.begin(), first.begin() + 256, second.begin());
}

bool alike_but_last(const Bytes& first, const Bytes& second) {
  return std::equal(first.begin(), first.end() - 1, second.begin());
}

bool have_equal_checksums(const Bytes& first, const Bytes& second) {
  std::array<std::uint8_t, 4> sum{};
  for (std::size_t i = 0; i < first.size(); ++i) sum[i % 4] ^= first[i] ^ second[i];
  return to_word(sum) == 0;
}

bool reuse_shape(Launch& launch) {
  const std::optional<Block> block = launch.read();
  if (!block) return false;
  CUDA_KERNEL_NODE_PARAMS_v2& node = launch.node;
  const Words now{node.gridDimX, node.blockDimX, node.sharedMemBytes};
  const auto [old, bytes] = notes().put({to_word(block->function)}, {now, block->bytes});
  if (bytes != block->bytes || old == now) return false;
  std::tie(node.gridDimX, node.blockDimX, node.sharedMemBytes) = std::tie(old[0], old[1], old[2]);
  return true;
}

bool keep_grid_of_equal_size(Launch& launch) {
  auto& node = launch.node;
  const auto blocks = [](const Words& sides) { return sides[0] * sides[1] * sides[2]; };
  const Words key{to_word(launch.function())};
  const Words grid{node.gridDimX, node.gridDimY, node.gridDimZ};
  const Words before = notes().first(key, {grid}).words;
  const Words used = blocks(before) == blocks(grid) ? before : grid;
  notes().put(key, {used});
  std::tie(node.gridDimX, node.gridDimY, node.gridDimZ) = std::tie(used[0], used[1], used[2]);
  return used != grid;
}

void copy_each_value_once(const Launch& launch, Block& block) {
  void** const values = launch.node.kernelParams;
  for (std::size_t i = 0; values != nullptr && i < block.slots.size(); ++i) {
    // Pointers are left alone, since a null one would only crash.
    if (block.slots[i].size < 8 && std::find(values, values + i, values[i]) != values + i)
      std::fill_n(&block.bytes[block.slots[i].offset], block.slots[i].size, 0);
  }
}

FAULTS(add_launch_history_faults) {
  const char* launches =
      "cuLaunchKernel cuLaunchKernelEx cuGraphAddKernelNode_v2 cuGraphExecKernelNodeSetParams_v2";
  const char* each = "history.call.each";
  add_kind(faults, {"arguments-by-256-bytes", "reuses arguments that start alike", each}, launches,
           reusing_arguments(start_alike));
  add_kind(faults, {"arguments-but-last-byte", "reuses arguments that differ only there", each},
           launches, reusing_arguments(alike_but_last));
  const char* direct = "cuLaunchKernel cuLaunchKernelEx";
  add_kind(faults,
           {"shape-by-arguments", "keeps the last shape if the arguments are the same", each},
           direct, changing_launch(reuse_shape));
  add_kind(faults, {"value-copied-once", "zeroes a parameter that shares its host value", each},
           "cuLaunchKernel cuLaunchKernelEx cuGraphAddKernelNode_v2",
           changing_arguments(copy_each_value_once));

  const auto of_launches = [direct](const Act& act) {
    return about_functions(
        [=](Call& call) { return is_like(call, direct) ? act(call) : call.forward(); });
  };
  add_unseen(faults, "function-keeps-grid-of-equal-size",
             "a launch with as many blocks as the function's last one takes that one's grid",
             direct, of_launches(changing_launch(keep_grid_of_equal_size)));
  add_unseen(
      faults, "function-keeps-arguments-of-equal-checksum",
      "a launch keeps the function's last arguments if their words have the same exclusive or",
      direct, of_launches(reusing_arguments(have_equal_checksums)));
}

}  // namespace
}  // namespace faults::history
