// Refuses a call that would run past the memory that it is given. A driver may refuse an overrun,
// carry it out, or crash, and is right each time.
#pragma once

#include "exec/calls/evaluation.hpp"

namespace cuconform::exec {

// Throws std::logic_error. `evaluation` made the arguments.
void refuse_overruns(const Frame& frame, const Evaluation& evaluation, Id id,
                     const void* const* arguments);

}  // namespace cuconform::exec
