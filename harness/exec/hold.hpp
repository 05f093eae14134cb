// The ways to put a gate in a stream.
#pragma once

#include "exec/frame.hpp"

namespace cuconform::exec {

Words gate_names();

// Tries a gate, once for each process. Call it first while a variant is being prepared.
const GateTrial& gate_trial(Frame& frame);

void prepare_gate(Frame& frame);
// `kind` is one of gate_names(), or empty for the best that this driver allows.
void hold(Frame& frame, const std::string& name, std::string_view kind, CUstream stream);
// Returns once the gates that were running have ended, so that what follows is not merely late.
void release(Frame& frame, std::string_view name);

}  // namespace cuconform::exec
