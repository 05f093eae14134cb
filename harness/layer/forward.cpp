// The wrapped driver, and how a call reaches it.
#include <dlfcn.h>

#include <utility>
#include <vector>

#include "api/types.hpp"
#include "layer/layer.hpp"

namespace cuconform::layer {
namespace {

std::array<std::array<void*, 2>, api::function_count> wrapped_addresses;
// Found beforehand, since the dynamic linker asks for them while it holds its own lock.
std::vector<std::pair<std::string_view, void*>>* retired_addresses = nullptr;

// It is in the way of every launch of a watched program, so nothing is looked up.
template <class... Types>
constexpr auto caller_of(CUresult (*)(Types...)) {
  return []<std::size_t... index>(std::index_sequence<index...>) {
    return +[](void* function, [[maybe_unused]] const Call& call) {
      return reinterpret_cast<CUresult (*)(Types...)>(function)(call.get<Types>(index)...);
    };
  }
  (std::index_sequence_for<Types...>());
}

constexpr std::array callers{
#define CU_PLAIN(name, revision, ...) caller_of(api::Pointer<Id::name##revision>()),
#define CU_TWIN CU_PLAIN
#include "api/functions.def"
};

// The parameters of cuGetProcAddress.
enum : std::size_t { Name, Found, Version, Flags, Status };

std::optional<Id> revision_found(const Call& lookup) {
  const auto* name = lookup.get<const char*>(Name);
  const int version = lookup.get<int>(Version);
  // A revision from after our header has parameters that the table does not know.
  void* known = *lookup.get<void**>(Found);
  if (version > CUDA_VERSION)
    real<Id::GetProcAddress>(name, &known, CUDA_VERSION, lookup.words[Flags]);
  if (known != *lookup.get<void**>(Found)) return std::nullopt;
  std::optional<Id> newest;
  for (std::size_t row = 0; row < api::function_count; ++row) {
    const api::Function& function = api::functions[row];
    if (std::strcmp(function.base, name) == 0 && function.version <= version)
      newest = static_cast<Id>(row);
  }
  return newest;
}

void wrap_found(const Call& lookup) {
  void*& found = *lookup.get<void**>(Found);
  const std::optional<Id> id = found != nullptr ? revision_found(lookup) : std::nullopt;
  if (!id) return;
  const api::Function& function = api::function(*id);
  const bool twin = lookup.words[Flags] == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM &&
                    function.twin != nullptr && function.twin_version <= lookup.get<int>(Version);
  if (wrapped_address(*id, twin) == nullptr) return;
  found = entry_point(*id, twin);
  if (found == nullptr && lookup.words[Status] != 0) {
    *lookup.get<CUdriverProcAddressQueryResult*>(Status) = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  }
}

}  // namespace

bool open_wrapped(const char* path) {
  void* library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
  if (library == nullptr) return false;
  for (std::size_t row = 0; const api::Function& function : api::functions) {
    void* plain = dlsym(library, function.symbol);
    wrapped_addresses[row++] = {plain,
                                function.twin != nullptr ? dlsym(library, function.twin) : plain};
  }
#define CU_RETIRED(name) {"cu" #name, dlsym(library, "cu" #name)},
  retired_addresses = new std::vector<std::pair<std::string_view, void*>>{
#include "api/retired.def"
  };
  return true;
}

bool is_open() { return retired_addresses != nullptr; }

void* wrapped_address(Id id, bool twin) {
  return wrapped_addresses[static_cast<std::size_t>(id)][twin ? 1 : 0];
}

void* retired_address(const char* symbol) {
  if (!is_open()) return nullptr;
  for (const auto& [name, address] : *retired_addresses) {
    if (name == symbol) return address;
  }
  return nullptr;
}

std::array<const void*, api::most_parameters> arguments_of(const Call& call) {
  std::array<const void*, api::most_parameters> arguments{};
  for (std::size_t i = 0; const api::Field& parameter : api::parameters(call.id)) {
    const bool fits = parameter.type->size <= sizeof call.words[i];
    arguments[i] = fits ? &call.words[i] : call.get<const void*>(i);
    ++i;
  }
  return arguments;
}

CUresult forward_call(const Call& call) {
  void* function = wrapped_address(call.id, call.twin);
  if (function == nullptr) return CUDA_ERROR_NOT_FOUND;
  const CUresult result = callers[static_cast<std::size_t>(call.id)](function, call);
  const bool looks_up = call.id == Id::GetProcAddress || call.id == Id::GetProcAddress_v2;
  if (looks_up && result == CUDA_SUCCESS) wrap_found(call);
  return result;
}

}  // namespace cuconform::layer
