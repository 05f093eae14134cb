#include "faults/call.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <set>
#include <stdexcept>

#include "api/reading.hpp"

namespace faults {
namespace {

// The first parameter that is a stream, or the arity.
std::size_t stream_parameter(Id id) {
  static const api::Type* const stream = &api::type_named("CUstream");
  const auto parameters = api::parameters(id);
  return std::ranges::find(parameters, stream, &api::Field::type) - parameters.begin();
}

}  // namespace

CUlaunchConfig& Call::config() {
  if (const auto* given = get<const CUlaunchConfig*>(0)) config_copy = *given;
  set(0, &config_copy);
  return config_copy;
}

CUstream Call::handle() const {
  if (id == Id::LaunchKernelEx) return words[0] != 0 ? get<CUlaunchConfig*>(0)->hStream : nullptr;
  return takes_stream(id) ? get<CUstream>(stream_parameter(id)) : nullptr;
}

CUstream Call::stream() const {
  if (handle() != nullptr) return handle();
  return twin ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
}

void Call::set_stream(CUstream stream) {
  if (id == Id::LaunchKernelEx) {
    config().hStream = stream;
  } else {
    set(stream_parameter(id), stream);
  }
}

CUresult Call::forward() const {
  const CUresult result = forward_call(*this);
  if (result == CUDA_SUCCESS) track(*this);
  return result;
}

std::size_t arity(Id id) { return api::parameters(id).size(); }

bool takes_stream(Id id) { return id == Id::LaunchKernelEx || stream_parameter(id) < arity(id); }

bool has_twin(Id id) { return api::function(id).twin != nullptr; }

Ids functions_where(bool (*wanted)(Id)) {
  Ids all = api::every_function();
  std::erase_if(all, [&](Id id) { return !wanted(id); });
  return all;
}

bool matches_any(const char* patterns, const char* name) {
  for (std::string_view rest = patterns; !rest.empty();) {
    if (fnmatch(std::string(api::take_word(rest, " ")).c_str(), name, 0) == 0) return true;
  }
  return false;
}

Ids functions_like(const char* patterns) {
  std::set<Id> found;
  for (std::string_view rest = patterns; !rest.empty();) {
    const std::string pattern(api::take_word(rest, " "));
    bool any = false;
    for (const Id id : every_function()) {
      if (fnmatch(pattern.c_str(), symbol(id), 0) != 0) continue;
      found.insert(id);
      any = true;
    }
    if (!any) throw std::logic_error("no function is like " + pattern);
  }
  return {found.begin(), found.end()};
}

CUcontext current_context() {
  CUcontext context = nullptr;
  real<Id::CtxGetCurrent>(&context);
  return context;
}

CUdevice current_device() {
  CUdevice device = -1;
  real<Id::CtxGetDevice>(&device);
  return device;
}

std::uint64_t attribute_of(std::uint64_t address, CUpointer_attribute attribute) {
  std::uint64_t value = 0;
  real<Id::PointerGetAttribute>(&value, attribute, address);
  return value;
}

bool is_device_address(std::uint64_t address) {
  return attribute_of(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) == CU_MEMORYTYPE_DEVICE &&
         attribute_of(address, CU_POINTER_ATTRIBUTE_IS_MANAGED) == 0;
}

bool is_pinned(std::uint64_t address) {
  return attribute_of(address, CU_POINTER_ATTRIBUTE_MEMORY_TYPE) == CU_MEMORYTYPE_HOST;
}

std::vector<CUgraphNode> nodes_of(CUgraph graph) {
  std::size_t count = 0;
  real<Id::GraphGetNodes>(graph, nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count > 0) real<Id::GraphGetNodes>(graph, nodes.data(), &count);
  return nodes;
}

bool is_created(CUstream stream) { return to_word(stream) > to_word(CU_STREAM_PER_THREAD); }

bool is_capturing(CUstream stream) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return real<Id::StreamIsCapturing>(stream, &status) == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

bool is_busy(CUstream stream) {
  return !is_capturing(stream) && real<Id::StreamQuery>(stream) == CUDA_ERROR_NOT_READY;
}

std::optional<Id> async_sibling(Id id) {
  if (id == Id::Memcpy2DUnaligned_v2) return Id::Memcpy2DAsync_v2;
  const std::string wanted = std::string(api::function(id).base) + "Async";
  for (std::size_t row = 0; has_twin(id) && row < api::function_count; ++row) {
    if (api::functions[row].base == wanted) return static_cast<Id>(row);
  }
  return std::nullopt;
}

CUresult forward_in(Call call, CUstream stream) {
  if (!takes_stream(call.id)) call.id = async_sibling(call.id).value_or(call.id);
  call.set_stream(stream);
  return call.forward();
}

CUresult forward_unordered(const Call& call) {
  CUstream aside = nullptr;
  if (real<Id::StreamCreate>(&aside, CU_STREAM_NON_BLOCKING) != CUDA_SUCCESS) return call.forward();
  const CUresult result = forward_in(call, aside);
  if (!takes_stream(call.id)) real<Id::StreamSynchronize>(aside);
  real<Id::StreamDestroy_v2>(aside);
  return result;
}

}  // namespace faults
