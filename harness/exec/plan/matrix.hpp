// The axes that a case need not declare.
#pragma once

#include <vector>

#include "driver/library.hpp"
#include "script/expand.hpp"

namespace cuconform::exec {

enum class Method { Params, Extra };

// One combination of argument method, default-stream spelling and lookup.
struct Setting {
  Method method;
  driver::Family family;
  CUstream default_stream;
  driver::Lookup lookup;
  script::Bindings axes;
  Words prefixes;
};

const std::vector<Setting>& matrix();

// The values of args, stream or lookup.
Words axis_values(const std::string& axis);

}  // namespace cuconform::exec
