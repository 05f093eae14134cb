// Which axes can matter to a case, going by what its statements do.
#pragma once

#include <map>

#include "exec/plan/language.hpp"

namespace cuconform::exec {

// For an axis, each value that would run just as another does, and that other.
using Alike = std::map<std::string, script::Bindings>;

Alike alike_values(const script::Grammar& grammar, const std::vector<script::Program>& programs,
                   std::string_view source);

}  // namespace cuconform::exec
