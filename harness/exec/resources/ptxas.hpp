// A toolkit's assembler, when it is the compiler under test in place of the driver's.
#pragma once

#include <string>

namespace cuconform::exec {

// Whether CUCONFORM_PTXAS names one.
bool uses_ptxas();

// The cubin. Throws CallFailed, as a driver's refusal does, if ptxas refuses the PTX or crashes.
std::string assembled(const std::string& ptx, int architecture, bool at_level_0);

}  // namespace cuconform::exec
