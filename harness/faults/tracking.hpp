// What the faults need to know of the program's allocations and kernels.
#pragma once

#include <string>

#include "faults/call.hpp"

namespace faults {

// Learns from a call that succeeded.
void track(const Call& call);

bool is_device_address(std::uint64_t address);
bool is_pinned(std::uint64_t address);
bool is_kernel_handle(CUfunction function);

bool is_ptx(const void* image);
// A kernel's text from its name on, as it was loaded; empty if it did not come from PTX.
std::string source_of(CUfunction function);

}  // namespace faults
