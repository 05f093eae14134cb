// The table of driver functions as C++: an id, a description and a pointer type for each row.
//
// The build writes api/functions.def from the headers, with a row for each revision. Define both
// macros, then include it:
//
//   CU_PLAIN(name, revision, version, arity)
//   CU_TWIN(name, revision, version, arity, twin_suffix, twin_version)
//
// "cu" + name is what cuGetProcAddress takes, and "cu" + name + revision is the exported symbol.
// version is the first cudaVersion that selects the revision. Names drop their "cu" so that the
// macros in cuda.h cannot rename them. api/retired.def has a row CU_RETIRED(name) for each further
// symbol of a libcuda, which no program can be compiled to call through cuda.h.
#pragma once

#include <cuda.h>
#include <cudaTypedefs.h>

#include <array>
#include <cstddef>
#include <tuple>
#include <vector>

#include "api/arities.def"

static_assert(CUDA_VERSION >= 13050, "install the nvidia-cuda-runtime that pyproject.toml names");

namespace cuconform::api {

enum class Id : unsigned short {
#define CU_PLAIN(name, revision, ...) name##revision,
#define CU_TWIN(name, revision, ...) name##revision,
#include "api/functions.def"
  Count
};

inline constexpr std::size_t function_count = static_cast<std::size_t>(Id::Count);
inline constexpr std::size_t most_parameters = CU_MOST_PARAMETERS;

struct Function {
  const char* base;    // the name for cuGetProcAddress
  const char* symbol;  // the exported legacy symbol
  int version;
  const char* twin;  // the exported per-thread symbol, or null
  int twin_version;

  [[nodiscard]] const char* symbol_for(bool per_thread) const {
    return per_thread && twin != nullptr ? twin : symbol;
  }
};

inline constexpr std::array<Function, function_count> functions{{
#define CU_PLAIN(name, revision, version, arity) \
  {"cu" #name, "cu" #name #revision, version, nullptr, 0},
#define CU_TWIN(name, revision, version, arity, suffix, twin_version) \
  {"cu" #name, "cu" #name #revision, version, "cu" #name #revision #suffix, twin_version},
#include "api/functions.def"
}};

constexpr const Function& function(Id id) { return functions[static_cast<std::size_t>(id)]; }

inline std::vector<Id> every_function() {
  std::vector<Id> all;
  for (std::size_t row = 0; row < function_count; ++row) all.push_back(static_cast<Id>(row));
  return all;
}

template <class Pointer>
struct Parameters;

template <class... Types>
struct Parameters<CUresult (*)(Types...)> {
  using Tuple = std::tuple<Types...>;
  static constexpr std::size_t count = sizeof...(Types);
};

template <Id id>
struct Signature;

#define CU_PLAIN(name, revision, version, arity)        \
  template <>                                           \
  struct Signature<Id::name##revision> {                \
    using Pointer = PFN_cu##name##_v##version;          \
    static_assert(Parameters<Pointer>::count == arity); \
  };
#define CU_TWIN(name, revision, version, arity, suffix, twin_version) \
  CU_PLAIN(name, revision, version, arity)
#include "api/functions.def"

template <Id id>
using Pointer = typename Signature<id>::Pointer;

template <Id id, std::size_t index>
using Parameter = std::tuple_element_t<index, typename Parameters<Pointer<id>>::Tuple>;

}  // namespace cuconform::api
