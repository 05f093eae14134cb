// What a loaded kernel says about itself, and the attributes that a caller can change.
#include <algorithm>

#include "reference/code/module.hpp"
#include "reference/core/entry.hpp"
#include "reference/core/limits.hpp"

namespace reference {
namespace {

// Every thread's share when a multiprocessor is full, so registers never limit a launch.
constexpr int kRegisters = 32;

int64_t initial_attribute(const Function& function, CUfunction_attribute attribute) {
  const ptx::Kernel& kernel = *function.kernel;
  const ptx::Dim3 cluster = kernel.required_cluster.value_or(ptx::Dim3{});
  const uint32_t shared = kernel.static_shared_bytes;
  return row_for<int64_t>(
      attribute, {{CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK, function.max_threads()},
                  {CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES, shared},
                  {CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES, kernel.local_bytes},
                  {CU_FUNC_ATTRIBUTE_NUM_REGS, kRegisters},
                  {CU_FUNC_ATTRIBUTE_PTX_VERSION, function.unit->target},
                  {CU_FUNC_ATTRIBUTE_BINARY_VERSION, profile().architecture()},
                  {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                   limits::kDefaultSharedBytes - std::min(shared, limits::kDefaultSharedBytes)},
                  {CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT, -1},
                  {CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH, cluster[0]},
                  {CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT, cluster[1]},
                  {CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH, cluster[2]},
                  {CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 0},
                  {CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE, 0},
                  {CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES, 0},
                  {CU_FUNC_ATTRIBUTE_CACHE_MODE_CA, 0},
                  {CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET, 0}});
}

void check_setting(const ptx::Kernel& kernel, CUfunction_attribute attribute, int value) {
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return require(value >= 0 && int64_t{value} + kernel.static_shared_bytes <=
                                       profile().attribute(
                                           CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return require(value >= -1 && value <= 100);
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      require(value >= 0);
      return require(!kernel.required_cluster, CUDA_ERROR_NOT_PERMITTED);
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
    case CU_FUNC_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE:
      return;
    default:
      fail(CUDA_ERROR_INVALID_VALUE);
  }
}

}  // namespace

std::shared_ptr<Function> function_at(CUfunction handle) {
  return handles<Function>().contains(handle) ? handles<Function>().at(handle)
                                              : function_in(current_context(), handle);
}

int Function::attribute(CUfunction_attribute name) const {
  if (settings.contains(name)) return settings.at(name);
  if (kernel_settings && kernel_settings->contains(name)) return kernel_settings->at(name);
  return static_cast<int>(initial_attribute(*this, name));
}

uint32_t Function::max_dynamic_shared_bytes() const {
  return attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
}

std::optional<ptx::Dim3> Function::required_cluster() const {
  const auto size = [this](CUfunction_attribute name) -> uint32_t { return attribute(name); };
  const ptx::Dim3 cluster{size(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH),
                          size(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT),
                          size(CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH)};
  return cluster == ptx::Dim3{} ? std::nullopt : std::optional(cluster);
}

uint32_t Function::max_threads() const {
  const auto& bound = kernel->required_threads ? kernel->required_threads : kernel->max_threads;
  return bound ? std::min<uint64_t>(volume(*bound), limits::kBlockThreads) : limits::kBlockThreads;
}

void describe_parameter(const ptx::Kernel& kernel, size_t index, size_t* offset, size_t* size) {
  require(index < kernel.parameters.size());
  deref(offset) = kernel.parameters[index].offset;
  store_optional(size, kernel.parameters[index].size);
}

void entry::FuncGetParamInfo(CUfunction handle, size_t index, size_t* offset, size_t* size) {
  require(handle != nullptr);
  describe_parameter(*function_at(handle)->kernel, index, offset, size);
}

void entry::FuncGetName(const char** name, CUfunction handle) {
  require(handle != nullptr);
  deref(name) = function_at(handle)->kernel->name.c_str();
}

void entry::FuncGetModule(CUmodule* module, CUfunction handle) {
  require(handle != nullptr);
  deref(module) = function_at(handle)->module;
}

void entry::FuncLoad(CUfunction handle) { function_at(handle); }

void entry::FuncIsLoaded(CUfunctionLoadingState* state, CUfunction handle) {
  function_at(handle);
  deref(state) = CU_FUNCTION_LOADING_STATE_LOADED;
}

void entry::FuncGetAttribute(int* result, CUfunction_attribute attribute, CUfunction handle) {
  deref(result) = function_at(handle)->attribute(attribute);
}

void entry::FuncSetAttribute(CUfunction handle, CUfunction_attribute attribute, int value) {
  const auto function = function_at(handle);
  check_setting(*function->kernel, attribute, value);
  function->settings[attribute] = value;
}

void entry::KernelGetAttribute(int* result, CUfunction_attribute attribute, CUkernel handle,
                               CUdevice device) {
  deref(result) = kernel_on(device, handle).attribute(attribute);
}

void entry::KernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel handle,
                               CUdevice device) {
  const Function function = kernel_on(device, handle);
  check_setting(*function.kernel, attribute, value);
  (*function.kernel_settings)[attribute] = value;
}

// There is no cache and there are no banks, so these preferences are only checked.
void entry::FuncSetCacheConfig(CUfunction handle, CUfunc_cache preference) {
  function_at(handle);
  require(preference <= CU_FUNC_CACHE_PREFER_EQUAL);
}

void entry::KernelSetCacheConfig(CUkernel handle, CUfunc_cache preference, CUdevice device) {
  kernel_on(device, handle);
  require(preference <= CU_FUNC_CACHE_PREFER_EQUAL);
}

void entry::FuncSetSharedMemConfig(CUfunction handle, CUsharedconfig preference) {
  function_at(handle);
  require(preference <= CU_SHARED_MEM_CONFIG_EIGHT_BYTE_BANK_SIZE);
}

}  // namespace reference
