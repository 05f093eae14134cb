// Makes a call that a case has written out, and shows the values that it gives.
#pragma once

#include "exec/calls/evaluation.hpp"

namespace cuconform::exec {

// Throws CallFailed unless the driver returns success.
void make_plain_call(Frame& frame, const script::Term& call);

// Before the call. Throws std::logic_error. `evaluation` made the arguments.
void refuse_overruns(const Frame& frame, const Evaluation& evaluation, Id id,
                     const void* const* arguments);

// Before the call: arranges for its effect to end with the variant.
void plan_restoration(Frame& frame, Id id, const void* const* arguments);

// The same in every run, so without addresses.
std::string show(const api::Type& type, const std::uint8_t* value);

}  // namespace cuconform::exec
