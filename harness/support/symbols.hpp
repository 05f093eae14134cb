#pragma once

#include <set>
#include <string>

namespace cuconform {

// The names that a loaded library may define or need, and in which a capital follows `prefix`.
std::set<std::string> symbols_named(const std::string& path, const std::string& prefix);

}  // namespace cuconform
