// Shares of a device's multiprocessors, and the green contexts that are made from them.
#include <algorithm>
#include <span>

#include "reference/context/context.hpp"
#include "reference/core/entry.hpp"

namespace reference {
namespace {

constexpr unsigned kFinestGroup = 2;

unsigned device_multiprocessors() {
  return profile().attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
}

// A group must be able to hold a cluster.
unsigned usual_group() {
  return std::min(profile().architecture() >= 90 ? 8 : kFinestGroup, device_multiprocessors());
}

CUdevResource resource_of(unsigned multiprocessors) {
  CUdevResource resource{};
  if (multiprocessors == 0) return resource;
  resource.type = CU_DEV_RESOURCE_TYPE_SM;
  resource.sm = {multiprocessors, usual_group(), usual_group(), 0, 0};
  return resource;
}

void check_type(CUdevResourceType type) {
  require(type == CU_DEV_RESOURCE_TYPE_SM, CUDA_ERROR_INVALID_RESOURCE_TYPE);
}

}  // namespace

Context& green_context_at(CUgreenCtx handle) {
  if (handle == nullptr) {
    Context& current = exact_context(nullptr);
    require(current.parent != nullptr, CUDA_ERROR_INVALID_CONTEXT);
    return current;
  }
  auto& contexts = all_contexts();
  const auto found =
      std::ranges::find(contexts.rbegin(), contexts.rend(), handle, &Context::green_handle);
  require(found != contexts.rend(), CUDA_ERROR_INVALID_CONTEXT);
  require(!found->destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return *found;
}

void entry::DeviceGetDevResource(CUdevice ordinal, CUdevResource* resource,
                                 CUdevResourceType type) {
  device_at(ordinal);
  check_type(type);
  deref(resource) = resource_of(device_multiprocessors());
}

void entry::CtxGetDevResource(CUcontext handle, CUdevResource* resource, CUdevResourceType type) {
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  const Context& context = exact_context(handle);
  check_type(type);
  deref(resource) =
      resource_of(context.parent != nullptr ? context.multiprocessors : device_multiprocessors());
}

void entry::DevSmResourceSplitByCount(CUdevResource* groups, unsigned* count,
                                      const CUdevResource* input, CUdevResource* remaining,
                                      unsigned flags, unsigned least) {
  check_type(deref(input).type);
  const unsigned all = input->sm.smCount;
  require(least <= all, CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION);
  require(flags <= CU_DEV_SM_RESOURCE_SPLIT_MAX_POTENTIAL_CLUSTER_SIZE);
  const unsigned unit =
      flags == CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING ? kFinestGroup : usual_group();
  const unsigned each = (std::max(least, 1U) + unit - 1) / unit * unit;
  deref(count) = groups != nullptr ? std::min(deref(count), all / each) : all / each;
  if (groups != nullptr) std::fill_n(groups, *count, resource_of(each));
  store_optional(remaining, resource_of(all - *count * each));
}

void entry::DevResourceGenerateDesc(CUdevResourceDesc* result, CUdevResource* resources,
                                    unsigned count) {
  require(result != nullptr && resources != nullptr && count > 0);
  auto share = std::make_shared<Share>();
  for (const CUdevResource& resource : std::span(resources, count)) {
    check_type(resource.type);
    share->multiprocessors += resource.sm.smCount;
  }
  require(share->multiprocessors <= device_multiprocessors(),
          CUDA_ERROR_INVALID_RESOURCE_CONFIGURATION);
  *result = handles<Share>().add(std::move(share));
}

void entry::CtxFromGreenCtx(CUcontext* result, CUgreenCtx handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  deref(result) = green_context_at(handle).handle;
}

void entry::GreenCtxGetId(CUgreenCtx handle, unsigned long long* id) {
  deref(id) = green_context_at(handle).id;
}

}  // namespace reference
