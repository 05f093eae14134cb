// Work that takes a place in a stream and leaves no trace of when it ran. Its stream shows in what
// a capture picks up, in the legacy stream's barrier, or in a refusal.
#pragma once

#include "exec/order/job.hpp"

namespace cuconform::exec {

std::vector<WorkKind> traceless_work();

}  // namespace cuconform::exec
