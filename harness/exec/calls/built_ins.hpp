// The words that stand for a device, a context, a NUMA node or a host function in a plain call.
#pragma once

#include "exec/state/frame.hpp"

namespace cuconform::exec {

struct BuiltIn {
  std::string_view name;
  std::string_view type;
  std::uint64_t (*value)(Frame&);
  Op function = Op::None;  // what a host function is to the log
};

std::span<const BuiltIn> built_ins();

}  // namespace cuconform::exec
