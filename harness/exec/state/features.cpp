// What a case may need of the device and the driver. Without it, the variant is not judged.
#include <climits>
#include <vector>

#include "exec/state/frame.hpp"

namespace cuconform::exec {
namespace {

struct Feature {
  std::string_view name;
  CUdevice_attribute attribute;
  int least = 1;
  int most = INT_MAX;
};

const std::vector<Feature> features{{
    {"access-window", CU_DEVICE_ATTRIBUTE_MAX_ACCESS_POLICY_WINDOW_SIZE},
    {"cluster-launch", CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH},
    {"concurrent-managed-access", CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS},
    {"cooperative-launch", CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH},
    {"first-value-calls", CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_MEM_OPS_V1},
    {"first-wide-values", CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS_V1},
    {"host-native-atomics", CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED},
    {"host-register", CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED},
    {"locking-registration", CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES, 0,
     0},
    {"managed-memory", CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY},
    {"memory-domains", CU_DEVICE_ATTRIBUTE_MEM_SYNC_DOMAIN_COUNT, 2},
    {"memory-pools", CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED},
    {"stream-priorities", CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED},
    {"unified-addressing", CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING},
    {"value-wait-nor", CU_DEVICE_ATTRIBUTE_CAN_USE_STREAM_WAIT_VALUE_NOR},
    {"wide-values", CU_DEVICE_ATTRIBUTE_CAN_USE_64_BIT_STREAM_MEM_OPS},
}};

}  // namespace

Words feature_names() { return names_in(features); }

void require_feature(const Frame& frame, std::string_view feature) {
  const Feature& row = row_named(features, feature);
  const int value = frame.device().attribute(frame.plumbing(), row.attribute);
  if (value < row.least || value > row.most) {
    throw driver::Unsupported(text("the device does not report {}", feature));
  }
}

}  // namespace cuconform::exec
