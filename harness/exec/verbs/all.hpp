// One function for each file in this folder. Only language.cpp includes this, so that a new file
// does not rebuild the others.
#pragma once

#include "exec/plan/language.hpp"

namespace cuconform::exec {

void add_call_verbs(Language& language);
void add_callback_verbs(Language& language);
void add_capture_verbs(Language& language);
void add_computation_verbs(Language& language);
void add_contention_verbs(Language& language);
void add_copy_verbs(Language& language);
void add_cost_verbs(Language& language);
void add_flow_verbs(Language& language);
void add_graph_verbs(Language& language);
void add_launch_verbs(Language& language);
void add_lookup_verbs(Language& language);
void add_memory_verbs(Language& language);
void add_order_verbs(Language& language);
void add_process_verbs(Language& language);
void add_property_verbs(Language& language);
void add_race_verbs(Language& language);
void add_signal_verbs(Language& language);
void add_stream_verbs(Language& language);
void add_text_verbs(Language& language);
void add_thread_verbs(Language& language);
void add_value_verbs(Language& language);
void add_wait_verbs(Language& language);

}  // namespace cuconform::exec
