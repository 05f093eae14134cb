// Whether the code that a program loads reaches the driver's compiler.
#pragma once

#include "log/entry.hpp"

namespace cuconform::watcher {

// "ptx" or "binary", for an image or a file that the driver has accepted.
const char* kind_of_code(const log::Value& address);

// It also shows compiling that private entry points asked for, but not what came from the cache.
bool is_compiler_loaded();

}  // namespace cuconform::watcher
