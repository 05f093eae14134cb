// Faults in launch attributes, in a kernel's own attributes and in occupancy.
#include <algorithm>
#include <span>

#include "faults/fault.hpp"

namespace faults {
namespace {

// `change` says whether it changed the attribute.
Act changing_attribute(CUlaunchAttributeID id, bool (*change)(CUlaunchAttribute&)) {
  return [=](Call& call) {
    Call changed = call;
    CUlaunchConfig& config = changed.config();
    if (config.attrs == nullptr) return call.forward();
    std::vector<CUlaunchAttribute> list(config.attrs, config.attrs + config.numAttrs);
    const auto found = std::ranges::find(list, id, &CUlaunchAttribute::id);
    config.attrs = list.data();
    return found != list.end() && change(*found) && strike() ? changed.forward() : call.forward();
  };
}

bool ignore_attribute(CUlaunchAttribute& attribute) {
  attribute.id = CU_LAUNCH_ATTRIBUTE_IGNORE;
  return true;
}

// Both attributes that this serves have one int.
bool switch_on(CUlaunchAttribute& attribute) {
  return std::exchange(attribute.value.cooperative, 1) == 0;
}

// Its fault starts the kernel at once, and the wait for the one before does nothing.
bool may_start_early(Call& call) {
  const CUlaunchConfig& config = *call.get<const CUlaunchConfig*>(0);
  return config.attrs != nullptr && !stream_captures(call) &&
         std::ranges::any_of(std::span(config.attrs, config.numAttrs), [](const auto& each) {
           return each.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION &&
                  each.value.programmaticStreamSerializationAllowed != 0;
         });
}

void set_on_function_too(Call& call) {
  CUfunction function = nullptr;
  if (real<Id::KernelGetFunction>(&function, call.get<CUkernel>(2)) == CUDA_SUCCESS && strike()) {
    real<Id::FuncSetAttribute>(function, call.get<CUfunction_attribute>(0), call.get<int>(1));
  }
}

FAULTS(add_attribute_faults) {
  const char* ex = "cuLaunchKernelEx";
  faults.add({
      {"cooperative-off-is-on", "the cooperative attribute counts even when it is 0",
       "launch.attribute.harmless", ex,
       changing_attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE, switch_on)},
      {"early-start-off-is-on", "a kernel may start early even when that attribute is 0",
       "launch.attribute.harmless launch.dependent.captured", ex,
       changing_attribute(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION, switch_on)},
      {"dependent-does-not-wait", "a kernel that may start early is ordered after nothing",
       "launch.dependent", ex, instead(may_start_early, forward_unordered)},
      {"programmatic-event-ignored", "a launch does not record its programmatic event",
       "launch.dependent.event", ex,
       changing_attribute(CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT, ignore_attribute)},
      {"completion-event-ignored", "a launch does not record its completion event",
       "launch.dependent.event", ex,
       changing_attribute(CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT, ignore_attribute)},
      {"launch-domain-ignored", "a launch's memory domain is dropped", "graph.node.attributes", ex,
       changing_attribute(CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN, ignore_attribute)},
      {"kernel-setting-wins", "an attribute set on a kernel overrides its function's",
       "launch.function.precedence", "cuKernelSetAttribute", after_success(set_on_function_too)},
      {"occupancy-too-low", "one block too few is said to fit", "launch.occupancy",
       "cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags",
       misreporting<int>(0, [](int blocks) { return blocks > 1 ? blocks - 1 : blocks; })},
      {"occupancy-ignores-limit", "a suggested block size ignores the caller's limit",
       "launch.occupancy", "cuOccupancyMaxPotentialBlockSize", at_most(5, 0)},
      {"available-shared-too-high", "1 KiB too much shared memory is said to be available",
       "launch.occupancy", "cuOccupancyAvailableDynamicSMemPerBlock",
       misreporting<std::size_t>(0, [](std::size_t bytes) { return bytes + 1024; })},
      {"cluster-size-not-portable", "a cluster of 16 is suggested unasked", "launch.occupancy",
       "cuOccupancyMaxPotentialClusterSize",
       misreporting<int>(0, [](int blocks) { return blocks == 8 ? 16 : blocks; })},
  });
}

}  // namespace
}  // namespace faults
