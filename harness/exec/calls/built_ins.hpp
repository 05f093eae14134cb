// The words that stand for a device, a context, a NUMA node or a host function in a plain call.
#pragma once

#include "exec/state/frame.hpp"

namespace cuconform::exec {

struct BuiltIn {
  std::string_view name;
  std::string_view type;
  std::uint64_t (*value)(Frame&);
  std::string_view code = {};  // a function's name in an exported program
};

std::span<const BuiltIn> built_ins();

}  // namespace cuconform::exec
