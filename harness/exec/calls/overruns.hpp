// Keeps a plain call within the memory that it is given.
#pragma once

#include "exec/state/frame.hpp"
#include "script/term.hpp"

namespace cuconform::exec {

// Throws std::logic_error if the call would go past the end of something whose size is known.
void require_room(const Frame& frame, const script::Term& call, const void* const* arguments);

}  // namespace cuconform::exec
