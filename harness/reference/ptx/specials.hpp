// The special registers, and the other values that tell a thread where it is.
#pragma once

#include "reference/ptx/threads.hpp"

namespace reference::ptx {

struct Seat {
  const Launch& launch;
  const Code& code;
  const Dim3& clusters;
  const Dim3& cluster_size;
  bool explicit_cluster;
  uint64_t static_shared_bytes;
  const Cluster& cluster;
  const Block& block;
  const Thread& thread;
};

inline Dim3 position_in(const Dim3& extents, uint64_t index) {
  if (index < extents[0]) return {static_cast<uint32_t>(index), 0, 0};
  return {static_cast<uint32_t>(index % extents[0]),
          static_cast<uint32_t>(index / extents[0] % extents[1]),
          static_cast<uint32_t>(index / extents[0] / extents[1])};
}

inline uint64_t module_data(const Seat& at, uint32_t /*index*/) { return at.launch.data_address; }
inline uint64_t frame_start(const Seat& at, uint32_t /*index*/) {
  return at.thread.frame.first_byte;
}
// 0 is the carry, and 1 lies between the two halves of an instruction.
inline uint64_t scratch(const Seat& /*at*/, uint32_t index) { return index; }

inline uint64_t shared_variable(const Seat& at, uint32_t number) {
  const auto found = at.code.shared_offsets.find(number);
  return found == at.code.shared_offsets.end() ? at.code.dynamic_shared_offset : found->second;
}

inline uint64_t lane_mask(const Seat& at, uint32_t relations) {
  const unsigned lane = at.thread.index % kWarpSize;
  return ((relations & kLess) != 0 ? low_mask(lane) : 0) |
         ((relations & kEqual) != 0 ? 1ULL << lane : 0) |
         ((relations & kGreater) != 0 ? low_mask(kWarpSize) & ~low_mask(lane + 1) : 0);
}

struct SpecialRegister {
  std::string_view name;
  Special special;
  uint32_t index = 0;
};

inline constexpr uint32_t kByAxis = ~0U;

#define IS(value) \
  []([[maybe_unused]] const Seat& at, [[maybe_unused]] uint32_t axis) -> uint64_t { return value; }
constexpr SpecialRegister kSpecialRegisters[] = {
    {"%tid", IS(position_in(at.launch.block, at.thread.index)[axis]), kByAxis},
    {"%ntid", IS(at.launch.block[axis]), kByAxis},
    {"%ctaid", IS(at.block.id[axis]), kByAxis},
    {"%nctaid", IS(at.launch.grid[axis]), kByAxis},
    {"%clusterid", IS(at.cluster.id[axis]), kByAxis},
    {"%nclusterid", IS(at.clusters[axis]), kByAxis},
    {"%cluster_ctaid", IS(at.block.id[axis] % at.cluster_size[axis]), kByAxis},
    {"%cluster_nctaid", IS(at.cluster_size[axis]), kByAxis},
    {"%cluster_ctarank", IS(at.block.rank)},
    {"%cluster_nctarank", IS(volume(at.cluster_size))},
    {"%is_explicit_cluster", IS(at.explicit_cluster)},
    {"%laneid", IS(at.thread.index % kWarpSize)},
    {"%lanemask_eq", lane_mask, kEqual},
    {"%lanemask_lt", lane_mask, kLess},
    {"%lanemask_le", lane_mask, kLess | kEqual},
    {"%lanemask_gt", lane_mask, kGreater},
    {"%lanemask_ge", lane_mask, kGreater | kEqual},
    {"%warpid", IS(at.thread.index / kWarpSize)},
    {"%nwarpid", IS(64)},
    {"%smid", IS((at.cluster.number * volume(at.cluster_size) + at.block.rank) % kMultiprocessors)},
    {"%nsmid", IS(kMultiprocessors)},
    {"%dynamic_smem_size", IS(at.launch.dynamic_shared_bytes)},
    {"%total_smem_size", IS(at.static_shared_bytes + at.launch.dynamic_shared_bytes)},
};
#undef IS

}  // namespace reference::ptx
