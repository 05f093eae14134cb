// What cuda.h does not say in its types: which function undoes which.
#pragma once

#include "api/types.hpp"

namespace cuconform::api {

// Functions go by the name that cuGetProcAddress takes, so a row covers every revision.
struct Making {
  std::string_view maker;
  std::string_view undoer;
  // The undoer's arguments, as the numbers of the maker's parameters. A star follows a pointer.
  std::string_view arguments = "*0";
  bool outlives_context = false;
  bool is_shared = false;  // it may give what it has given before, and counts the holders
};

const Making* making(Id maker);

struct Undoing {
  std::string_view undoer;  // as in a Making, which may name another function with the same effect
  std::size_t parameter;    // the one that says what is undone
};

std::optional<Undoing> undoing(Id id);

}  // namespace cuconform::api
