// Shows where a runner crashed.
#pragma once

namespace cuconform::runner {

// From now on a fatal signal or a driver's exit writes the stack to stderr, and ends the process.
// SIGRTMAX does so for the thread that is in a driver call, to show where it hangs.
void print_backtrace_on_crash();

}  // namespace cuconform::runner
