// Declares one function for each row of the table, with the row's parameters and no result.
// Each is called with the driver's lock held. To implement a function, define it: one that has no
// definition gives NOT_SUPPORTED. The errors, the handles and the profile come with this file.
#pragma once

#include "api/functions.hpp"
#include "reference/core/handles.hpp"
#include "reference/core/profile.hpp"

namespace reference::entry {

template <class... Types>
auto without_result(CUresult (*)(Types...)) -> void (*)(Types...);

template <cuconform::api::Id id>
using Implementation =
    std::remove_pointer_t<decltype(without_result(cuconform::api::Pointer<id>{}))>;

// Weak, so that an undefined one is null, and hidden, so that no other library supplies it.
#pragma GCC visibility push(hidden)
#define CU_PLAIN(name, revision, ...) \
  __attribute__((weak)) Implementation<cuconform::api::Id::name##revision> name##revision;
#define CU_TWIN CU_PLAIN
#include "api/functions.def"
#pragma GCC visibility pop

}  // namespace reference::entry
