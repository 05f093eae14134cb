// The library's surface: an entry point for each row of the table.
#include "api/export.hpp"
#include "layer/layer.hpp"

namespace cuconform::layer {
namespace {

template <Id id, bool twin, class = api::Pointer<id>>
struct Thunk;

template <Id id, bool twin, class... Types>
struct Thunk<id, twin, CUresult (*)(Types...)> {
  static CUresult enter(Types... arguments) {
    if (waves_through(id))
      return reinterpret_cast<api::Pointer<id>>(wrapped_address(id, twin))(arguments...);
    return intercept({id, twin, {to_word(arguments)...}});
  }
};

}  // namespace

void* entry_point(Id id, bool twin) {
  // A program that is linked with `-z now` asks before the wrapped driver can be opened.
  if (is_open() && (wrapped_address(id, twin) == nullptr || hides(id, twin))) return nullptr;
#define THUNK(row, twin) reinterpret_cast<void*>(Thunk<Id::row, twin>::enter)
#define CU_PLAIN(name, revision, ...) {THUNK(name##revision, false), THUNK(name##revision, false)},
#define CU_TWIN(name, revision, ...) {THUNK(name##revision, false), THUNK(name##revision, true)},
  static void* const thunks[][2]{
#include "api/functions.def"
  };
#undef THUNK
  return thunks[static_cast<std::size_t>(id)][twin ? 1 : 0];
}

#define EXPORT(row, suffix, twin) CU_EXPORT_INDIRECT(row, suffix, entry_point(Id::row, twin))
#define CU_PLAIN(name, revision, ...) EXPORT(name##revision, , false)
#define CU_TWIN(name, revision, version, arity, suffix, twin_version) \
  EXPORT(name##revision, , false) EXPORT(name##revision, suffix, true)
#include "api/functions.def"
#undef EXPORT

// A client that is linked to the wrapped driver leaves these to the loader.
#ifndef LAYER_NEEDS_WRAPPED
#define CU_RETIRED(name) CU_EXPORT_INDIRECT(name, , retired_address("cu" #name))
#include "api/retired.def"
#endif

}  // namespace cuconform::layer
