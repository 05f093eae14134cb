#include "reference/core/profile.hpp"

#include <algorithm>
#include <climits>
#include <cstdlib>
#include <sstream>
#include <vector>

#include "reference/core/limits.hpp"

namespace reference {
namespace {

using Attributes = std::map<CUdevice_attribute, int>;

// A profile is a list of these, each of which changes what came before it.
struct Trait {
  std::string_view name;
  Attributes attributes{};
  Release release{};
  int oldest_api_version = 0;  // that can drive such a device
  bool mig = false;
};

#define ATTRIBUTE(name, value) \
  { CU_DEVICE_ATTRIBUTE_##name, value }

Attributes common_attributes() {
  return {
      ATTRIBUTE(MULTIPROCESSOR_COUNT, ptx::kMultiprocessors),
      ATTRIBUTE(WARP_SIZE, limits::kWarp),
      ATTRIBUTE(MAX_THREADS_PER_BLOCK, limits::kBlockThreads),
      ATTRIBUTE(MAX_BLOCK_DIM_X, limits::kBlock[0]),
      ATTRIBUTE(MAX_BLOCK_DIM_Y, limits::kBlock[1]),
      ATTRIBUTE(MAX_BLOCK_DIM_Z, limits::kBlock[2]),
      ATTRIBUTE(MAX_GRID_DIM_X, limits::kGrid[0]),
      ATTRIBUTE(MAX_GRID_DIM_Y, limits::kGrid[1]),
      ATTRIBUTE(MAX_GRID_DIM_Z, limits::kGrid[2]),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, limits::kDefaultSharedBytes),
      ATTRIBUTE(MAX_REGISTERS_PER_BLOCK, 65536),
      ATTRIBUTE(MAX_REGISTERS_PER_MULTIPROCESSOR, 65536),
      ATTRIBUTE(TOTAL_CONSTANT_MEMORY, 65536),
      ATTRIBUTE(MAX_PITCH, INT_MAX),
      ATTRIBUTE(TEXTURE_ALIGNMENT, 512),
      ATTRIBUTE(TEXTURE_PITCH_ALIGNMENT, 32),
      ATTRIBUTE(MAXIMUM_TEXTURE1D_LINEAR_WIDTH, 1 << 28),
      ATTRIBUTE(DEFERRED_MAPPING_CUDA_ARRAY_SUPPORTED, 1),
      ATTRIBUTE(CLOCK_RATE, 1'000'000),
      ATTRIBUTE(ASYNC_ENGINE_COUNT, 2),
      ATTRIBUTE(GPU_OVERLAP, 1),
      ATTRIBUTE(CONCURRENT_KERNELS, 1),
      ATTRIBUTE(STREAM_PRIORITIES_SUPPORTED, 1),
      ATTRIBUTE(COMPUTE_PREEMPTION_SUPPORTED, 1),
      ATTRIBUTE(COOPERATIVE_LAUNCH, 1),
      ATTRIBUTE(COOPERATIVE_MULTI_DEVICE_LAUNCH, 1),
      ATTRIBUTE(UNIFIED_ADDRESSING, 1),
      ATTRIBUTE(CAN_MAP_HOST_MEMORY, 1),
      ATTRIBUTE(HOST_REGISTER_SUPPORTED, 1),
      ATTRIBUTE(READ_ONLY_HOST_REGISTER_SUPPORTED, 1),
      ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 1),
      ATTRIBUTE(HOST_NATIVE_ATOMIC_SUPPORTED, 1),
      ATTRIBUTE(MANAGED_MEMORY, 1),
      ATTRIBUTE(CONCURRENT_MANAGED_ACCESS, 1),
      ATTRIBUTE(MEMORY_POOLS_SUPPORTED, 1),
      ATTRIBUTE(HOST_MEMORY_POOLS_SUPPORTED, 1),
      ATTRIBUTE(HOST_NUMA_MEMORY_POOLS_SUPPORTED, 1),
      ATTRIBUTE(MEMPOOL_SUPPORTED_HANDLE_TYPES, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR),
      ATTRIBUTE(VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1),
      ATTRIBUTE(HOST_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1),
      ATTRIBUTE(HOST_NUMA_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, 1),
      ATTRIBUTE(HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1),
      ATTRIBUTE(IPC_EVENT_SUPPORTED, 1),
      ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS, 1),
      ATTRIBUTE(CAN_USE_STREAM_WAIT_VALUE_NOR, 1),
      ATTRIBUTE(CAN_USE_STREAM_MEM_OPS_V1, 1),
      ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS_V1, 1),
      ATTRIBUTE(CAN_USE_STREAM_WAIT_VALUE_NOR_V1, 1),
      ATTRIBUTE(HOST_NUMA_ID, -1),
  };
}

// The limits are those of one multiprocessor.
Attributes hardware(int architecture, int threads, int blocks, int shared_kib) {
  return {
      ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, architecture / 10),
      ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, architecture % 10),
      ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR, threads),
      ATTRIBUTE(MAX_BLOCKS_PER_MULTIPROCESSOR, blocks),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, shared_kib * 1024),
      ATTRIBUTE(MAX_SHARED_MEMORY_PER_MULTIPROCESSOR, shared_kib * 1024),
      ATTRIBUTE(MAX_ACCESS_POLICY_WINDOW_SIZE, architecture >= 80 ? 1 << 27 : 0),
      ATTRIBUTE(MEM_SYNC_DOMAIN_COUNT, architecture >= 90 ? 4 : 1),
      ATTRIBUTE(CLUSTER_LAUNCH, architecture >= 90 ? 1 : 0),
      ATTRIBUTE(TENSOR_MAP_ACCESS_SUPPORTED, architecture >= 90 ? 1 : 0),
  };
}

std::vector<Trait> known_traits() {
  constexpr int kEvery = CU_DEVICE_ATTRIBUTE_ONLY_PARTIAL_HOST_NATIVE_ATOMIC_SUPPORTED;  // of 13.0
  return {
      {"sm_70", hardware(70, 2048, 32, 96)},
      {"sm_75", hardware(75, 1024, 16, 64)},
      {"sm_80", hardware(80, 2048, 32, 163)},
      {"sm_86", hardware(86, 1536, 16, 99)},
      {"sm_89", hardware(89, 1536, 24, 99)},
      {"sm_90", hardware(90, 2048, 32, 227)},
      {.name = "sm_100", .attributes = hardware(100, 2048, 32, 227), .oldest_api_version = 12080},
      {.name = "sm_120", .attributes = hardware(120, 1536, 24, 99), .oldest_api_version = 12080},

      {"cuda-12.0", {}, {12000, 80, 129}},
      {"cuda-12.1", {}, {12010, 81, 132}},
      {"cuda-12.2", {}, {12020, 82, 134}},
      {"cuda-12.3", {}, {12030, 83, 134}},
      {"cuda-12.4", {}, {12040, 84, 134}},
      {"cuda-12.5", {}, {12050, 85, 135}},
      {"cuda-12.6", {}, {12060, 85, 135}},
      {"cuda-12.8", {}, {12080, 87, 143}},
      {"cuda-12.9", {}, {12090, 88, 143}},
      {"cuda-13.0", {}, {13000, 90, kEvery}},
      {"cuda-13.1", {}, {13010, 91, kEvery}},
      {"cuda-13.2", {}, {13020, 92, kEvery}},

      {"exclusive-process", {ATTRIBUTE(COMPUTE_MODE, CU_COMPUTEMODE_EXCLUSIVE_PROCESS)}},
      {.name = "mig", .attributes = {ATTRIBUTE(MULTIPROCESSOR_COUNT, 4)}, .mig = true},
      {"mps", {ATTRIBUTE(MPS_ENABLED, 1)}},
      {"host-page-tables",
       {ATTRIBUTE(PAGEABLE_MEMORY_ACCESS, 1),
        ATTRIBUTE(PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 1)}},
      {"flush-remote-writes", {ATTRIBUTE(CAN_FLUSH_REMOTE_WRITES, 1)}},
      {"one-memory-domain", {ATTRIBUTE(MEM_SYNC_DOMAIN_COUNT, 1)}},
      {"no-access-window", {ATTRIBUTE(MAX_ACCESS_POLICY_WINDOW_SIZE, 0)}},
      {"no-host-register",
       {ATTRIBUTE(HOST_REGISTER_SUPPORTED, 0), ATTRIBUTE(READ_ONLY_HOST_REGISTER_SUPPORTED, 0),
        ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 0)}},
      {"no-mapped-memory",
       {ATTRIBUTE(CAN_MAP_HOST_MEMORY, 0), ATTRIBUTE(UNIFIED_ADDRESSING, 0),
        ATTRIBUTE(HOST_NATIVE_ATOMIC_SUPPORTED, 0),
        ATTRIBUTE(CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM, 0)}},
      {"no-managed-memory",
       {ATTRIBUTE(MANAGED_MEMORY, 0), ATTRIBUTE(CONCURRENT_MANAGED_ACCESS, 0)}},
      {"no-concurrent-managed-access", {ATTRIBUTE(CONCURRENT_MANAGED_ACCESS, 0)}},
      {"no-memory-pools",
       {ATTRIBUTE(MEMORY_POOLS_SUPPORTED, 0), ATTRIBUTE(HOST_MEMORY_POOLS_SUPPORTED, 0),
        ATTRIBUTE(HOST_NUMA_MEMORY_POOLS_SUPPORTED, 0),
        ATTRIBUTE(MEMPOOL_SUPPORTED_HANDLE_TYPES, 0)}},
      {"no-cooperative-launch",
       {ATTRIBUTE(COOPERATIVE_LAUNCH, 0), ATTRIBUTE(COOPERATIVE_MULTI_DEVICE_LAUNCH, 0)}},
      {"no-stream-priorities", {ATTRIBUTE(STREAM_PRIORITIES_SUPPORTED, 0)}},
      {"no-first-value-calls",
       {ATTRIBUTE(CAN_USE_STREAM_MEM_OPS_V1, 0), ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS_V1, 0),
        ATTRIBUTE(CAN_USE_STREAM_WAIT_VALUE_NOR_V1, 0)}},
      {"no-wide-values",
       {ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS, 0),
        ATTRIBUTE(CAN_USE_64_BIT_STREAM_MEM_OPS_V1, 0)}},
      {"no-value-wait-nor",
       {ATTRIBUTE(CAN_USE_STREAM_WAIT_VALUE_NOR, 0),
        ATTRIBUTE(CAN_USE_STREAM_WAIT_VALUE_NOR_V1, 0)}},
  };
}

#undef ATTRIBUTE

Profile read_profile() {
  const char* given = std::getenv("CUCONFORM_REFERENCE_PROFILE");
  std::istringstream names(std::string("sm_90,cuda-13.0,") + (given != nullptr ? given : ""));
  const std::vector<Trait> traits = known_traits();
  Profile result;
  result.attributes = common_attributes();
  int oldest_api_version = 0;
  for (std::string name; std::getline(names, name, ',');) {
    const auto trait = std::ranges::find(traits, name, &Trait::name);
    if (trait == traits.end()) {
      result.problem = "names with commas between them, from:";
      for (const Trait& known : traits) result.problem.append(" ").append(known.name);
      return result;
    }
    for (const auto& [attribute, value] : trait->attributes) result.attributes[attribute] = value;
    if (trait->release.api_version != 0) result.release = trait->release;
    oldest_api_version = std::max(oldest_api_version, trait->oldest_api_version);
    result.mig = result.mig || trait->mig;
  }
  if (result.release.api_version < oldest_api_version) {
    result.problem = "a CUDA version that knows sm_" + std::to_string(result.architecture());
  }
  return result;
}

}  // namespace

int Profile::attribute(CUdevice_attribute name) const {
  const auto found = attributes.find(name);
  return found != attributes.end() ? found->second : 0;
}

int Profile::architecture() const {
  return attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) * 10 +
         attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

void check_attribute(CUlaunchAttributeID id, const CUlaunchAttributeValue& value) {
  if (id == CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP) {
    require(std::max(value.memSyncDomainMap.default_, value.memSyncDomainMap.remote) <
            profile().attribute(CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT));
  } else if (id == CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW) {
    const size_t most = profile().attribute(CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE);
    require(value.accessPolicyWindow.num_bytes <= most);
  }
}

const Profile& profile() {
  static const Profile* const instance = new Profile(read_profile());  // threads may outlive main()
  return *instance;
}

}  // namespace reference
