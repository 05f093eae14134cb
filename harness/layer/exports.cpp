// The library's surface: a wrapper for each row of the table.
#include "api/export.hpp"
#include "faults/fault.hpp"

namespace faults {
namespace {

template <class Pointer>
struct Thunks;

template <class... Types>
struct Thunks<CUresult (*)(Types...)> {
  template <Id id, bool twin>
  static CUresult enter(Types... arguments) {
    Call call{id, twin, {to_word(arguments)...}};
    return dispatch(call);
  }

  template <Id id, bool twin>
  static Shape describe() {
    std::size_t stream = 0;
    (void)((std::is_same_v<Types, CUstream> || (++stream, false)) || ...);
    return {sizeof...(Types),
            stream,
            {reinterpret_cast<void*>(enter<id, false>), reinterpret_cast<void*>(enter<id, twin>)}};
  }
};

}  // namespace

const Shape& shape(Id id) {
#define SHAPE(row, twin) Thunks<api::Pointer<Id::row>>::describe<Id::row, twin>(),
#define CU_PLAIN(name, revision, ...) SHAPE(name##revision, false)
#define CU_TWIN(name, revision, ...) SHAPE(name##revision, true)
  static const std::array<Shape, api::function_count> shapes{{
#include "api/functions.def"
  }};
#undef SHAPE
  return shapes[static_cast<std::size_t>(id)];
}

#define EXPORT(row, suffix, twin) CU_EXPORT_INDIRECT(row, suffix, entry_point(Id::row, twin))
#define CU_PLAIN(name, revision, ...) EXPORT(name##revision, , false)
#define CU_TWIN(name, revision, version, arity, suffix, twin_version) \
  EXPORT(name##revision, , false) EXPORT(name##revision, suffix, true)
#include "api/functions.def"
#undef EXPORT

#define CU_RETIRED(name) CU_EXPORT_INDIRECT(name, , wrapped_symbol("cu" #name))
#include "api/retired.def"

}  // namespace faults
