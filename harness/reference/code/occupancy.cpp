// How many blocks and clusters of a kernel the device holds at once.
#include <algorithm>

#include "reference/code/module.hpp"
#include "reference/core/entry.hpp"
#include "reference/core/limits.hpp"

namespace reference {
namespace {

uint64_t device_limit(CUdevice_attribute name) { return profile().attribute(name); }

std::shared_ptr<Function> cluster_function(CUfunction handle, const CUlaunchConfig& config) {
  require(handle != nullptr && volume({config.gridDimX, config.gridDimY, config.gridDimZ}) > 0 &&
          volume({config.blockDimX, config.blockDimY, config.blockDimZ}) > 0);
  return function_at(handle);
}

}  // namespace

uint32_t Function::blocks_per_multiprocessor(uint64_t threads, size_t dynamic_shared_bytes) const {
  if (threads > max_threads() || dynamic_shared_bytes > max_dynamic_shared_bytes()) return 0;
  const uint64_t warps = (threads + limits::kWarp - 1) / limits::kWarp;
  const uint64_t shared = std::max<uint64_t>(kernel->static_shared_bytes + dynamic_shared_bytes, 1);
  return std::min(
      {device_limit(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR),
       device_limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR) / limits::kWarp / warps,
       device_limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / shared});
}

// Each block of a cluster takes a multiprocessor, of which a MIG slice has few.
uint32_t Function::max_cluster_blocks() const {
  if (!device_has(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH)) return 0;
  const bool large = attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) != 0;
  return std::min<uint32_t>(large ? limits::kClusterBlocks : limits::kPortableClusterBlocks,
                            device_limit(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
}

void entry::OccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, CUfunction handle,
                                                               int threads, size_t shared_bytes,
                                                               unsigned flags) {
  const auto function = function_at(handle);
  require(threads > 0 && flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
  deref(blocks) = static_cast<int>(function->blocks_per_multiprocessor(threads, shared_bytes));
}

void entry::OccupancyMaxPotentialBlockSizeWithFlags(int* grid, int* block, CUfunction handle,
                                                    CUoccupancyB2DSize sizer, size_t shared_bytes,
                                                    int limit, unsigned flags) {
  const auto function = function_at(handle);
  require(limit >= 0 && flags <= CU_OCCUPANCY_DISABLE_CACHING_OVERRIDE);
  constexpr int kStep = limits::kWarp;
  const int most = static_cast<int>(function->max_threads());
  int best = 0;
  deref(grid) = deref(block) = 0;
  for (int threads = limit == 0 ? most : std::min(limit, most); threads > 0;
       threads = (threads - 1) / kStep * kStep) {
    const int blocks = static_cast<int>(function->blocks_per_multiprocessor(
        threads, sizer != nullptr ? sizer(threads) : shared_bytes));
    if (blocks * threads <= best) continue;
    best = blocks * threads;
    *block = threads;
    *grid = blocks * profile().attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  }
}

void entry::OccupancyAvailableDynamicSMemPerBlock(size_t* bytes, CUfunction handle, int blocks,
                                                  int threads) {
  const auto function = function_at(handle);
  require(blocks > 0 && threads > 0 &&
          std::cmp_less_equal(blocks, function->blocks_per_multiprocessor(threads, 0)));
  const uint64_t each =
      device_limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / blocks;
  deref(bytes) = std::min<uint64_t>(each - function->kernel->static_shared_bytes,
                                    function->max_dynamic_shared_bytes());
}

void entry::OccupancyMaxPotentialClusterSize(int* blocks, CUfunction handle,
                                             const CUlaunchConfig* config) {
  const auto function = cluster_function(handle, deref(config));
  const auto required = function->required_cluster();
  deref(blocks) = static_cast<int>(required ? volume(*required) : function->max_cluster_blocks());
}

void entry::OccupancyMaxActiveClusters(int* clusters, CUfunction handle,
                                       const CUlaunchConfig* config) {
  const auto function = cluster_function(handle, deref(config));
  const auto required = function->required_cluster();
  ptx::Dim3 shape = required.value_or(ptx::Dim3{});
  require(config->attrs != nullptr || config->numAttrs == 0);
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    const auto [x, y, z] = attribute.value.clusterDim;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) shape = {x, y, z};
  }
  const uint64_t size = volume(shape);
  require(size > 0 && size <= function->max_cluster_blocks() && shape == required.value_or(shape),
          CUDA_ERROR_INVALID_CLUSTER_SIZE);
  const uint64_t threads = volume({config->blockDimX, config->blockDimY, config->blockDimZ});
  deref(clusters) =
      static_cast<int>(device_limit(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) / size *
                       function->blocks_per_multiprocessor(threads, config->sharedMemBytes));
}

}  // namespace reference
