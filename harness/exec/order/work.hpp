// The tables of what `submit` can put in a stream and `call` can call: a row for each function.
#pragma once

#include "exec/order/job.hpp"

namespace cuconform::exec {

// By name or alias.
const WorkKind& work_kind(std::string_view name);

// @work, which has every name and alias, and the sets that the rows name.
script::Sets work_sets();

std::vector<WorkKind> traceless_work();

Words host_call_names();

// Makes what the call needs, and gives the call itself, to be made once.
std::function<void()> ready_host_call(Frame& frame, std::string_view name);

}  // namespace cuconform::exec
