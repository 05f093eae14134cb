// Shows where a runner crashed.
#pragma once

namespace cuconform::runner {

// From now on a fatal signal writes the stack to stderr, and then ends the process as before.
// SIGRTMAX does so for the thread that is in a driver call, to show where it hangs.
void print_backtrace_on_crash();

}  // namespace cuconform::runner
