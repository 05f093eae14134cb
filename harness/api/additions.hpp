// The version of cuda.h in which a name first appeared.
#pragma once

#include <string_view>

namespace cuconform::api {

// For a constant, a function's symbol, or a field as TYPE.FIELD. It is 0 for one that 12.0 has, and
// for a function whose own version is right.
int added_in(std::string_view name);

}  // namespace cuconform::api
