// A call as faults see and change it, and what they ask of the wrapped driver.
#pragma once

#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "layer/layer.hpp"

namespace faults {

namespace api = cuconform::api;
using api::every_function;
using api::Id;
using cuconform::layer::from_word;
using cuconform::layer::real;
using cuconform::layer::to_word;
using Ids = std::vector<Id>;
using Bytes = std::vector<std::uint8_t>;

struct Call : cuconform::layer::Call {
  CUlaunchConfig config_copy{};

  // The configuration of cuLaunchKernelEx, as a copy that a fault may change.
  CUlaunchConfig& config();

  // The handle as given: null for a function that takes none.
  [[nodiscard]] CUstream handle() const;
  // The stream that is meant, spelt so that it means the same through either family.
  [[nodiscard]] CUstream stream() const;
  void set_stream(CUstream stream);

  CUresult forward() const;
};

std::size_t arity(Id id);
bool takes_stream(Id id);
bool has_twin(Id id);
inline const char* symbol(Id id, bool twin = false) { return api::function(id).symbol_for(twin); }
Ids functions_where(bool (*wanted)(Id));
// Those whose plain symbol matches one of the space-separated shell patterns. Each must match some.
Ids functions_like(const char* patterns);
bool matches_any(const char* patterns, const char* name);

inline bool is_error(CUresult result) {
  return result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY;
}

CUcontext current_context();
CUdevice current_device();  // -1 without a context
std::uint64_t attribute_of(std::uint64_t address, CUpointer_attribute attribute);  // or 0
bool is_device_address(std::uint64_t address);
bool is_pinned(std::uint64_t address);
std::vector<CUgraphNode> nodes_of(CUgraph graph);
bool is_created(CUstream stream);
// Also true for the legacy stream while a capture forbids its use.
bool is_capturing(CUstream stream);
bool is_busy(CUstream stream);

// The same copy or memset with a stream argument, for a function that implies its stream.
std::optional<Id> async_sibling(Id id);
CUresult forward_in(Call call, CUstream stream);
// Forwards in a new stream that is ordered with nothing. A synchronous call still waits for itself.
CUresult forward_unordered(const Call& call);

// State that lives as long as the process, since calls may come during exit.
template <class State>
State& lasting() {
  static auto* const state = new State;
  return *state;
}

// The same for any thread, with its lock taken.
template <class State>
std::pair<State&, std::unique_lock<std::mutex>> locked() {
  auto& [state, mutex] = lasting<std::pair<State, std::mutex>>();
  return {state, std::unique_lock(mutex)};
}

// What faults know of the program's modules and kernels. It learns from a call that succeeded.
void track(const Call& call);

bool is_kernel_handle(CUfunction function);

bool is_ptx(const void* image);
// A kernel's text from its name on, as it was loaded; empty if it did not come from PTX.
std::string source_of(CUfunction function);

}  // namespace faults
