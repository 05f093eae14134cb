// Decides whether something waited for the gates or overtook them.
//
// Seeing it done while the gates are shut is proof that it overtook. Not seeing it is evidence that
// it waited only if a control, like work submitted later to an independent stream, did overtake.
#pragma once

#include "exec/job.hpp"

namespace cuconform::exec {

struct Subject {
  std::string name;
  std::function<Progress(Frame&, Clock::duration limit)> look;
  const char* if_done = "overtook";
  const char* if_pending = "waited";
};

// With no control, waits for `window` and takes that as enough.
Said probe(Frame& frame, const Subject& subject, Job* control, Clock::duration window = {});

// Makes `call` on this thread. If it blocks, another thread runs `decide` and then opens the gates,
// unless `decide` gives true for "it has overtaken". `decide` is told whether the call has
// returned.
void call_watched(Frame& frame, const std::function<void()>& call,
                  const std::function<bool(Frame&, const std::atomic<bool>&)>& decide);

}  // namespace cuconform::exec
