#include "exec/verbs/language.hpp"

#include "exec/kernel/launch.hpp"
#include "exec/order/work.hpp"
#include "exec/plan/table.hpp"
#include "exec/resources/memory.hpp"
#include "exec/verbs/all.hpp"

namespace cuconform::exec {
namespace {

Words routes_where(bool updates) {
  Words names;
  for (const Route& route : routes()) {
    if (route.is_update == updates) names.emplace_back(route.name);
  }
  return names;
}

Language assemble() {
  Language made;
  script::Grammar& grammar = made.grammar;
  grammar.axes = {
      {"args", {}},
      {"stream", {}},
      {"lookup", {}},
      {"context", {"primary", "created"}},
      {"launch", names_in(routes())},
      {"load", load_names()},
  };
  grammar.sets = work_sets();
  grammar.sets.insert({
      {"contexts", grammar.axes.at("context")},
      {"launches", routes_where(false)},
      {"updates", routes_where(true)},
      {"loads", load_names()},
      {"forms", form_names()},
      {"memory", memory_names()},
      {"host-memory", host_memory_names()},
  });
  (grammar.sets["host-places"] = host_memory_names()).emplace_back("host-view");
  grammar.built_in = {{"stream", {"default", "null", "legacy", "per-thread"}},
                      {"thread", {"main"}}};
  grammar.handle_types = {{"stream", "CUstream"},
                          {"event", "CUevent"},
                          {"graph", "CUgraph"},
                          {"node", "CUgraphNode"},
                          {"executable", "CUgraphExec"}};

  for (const Route& route : routes()) {
    if (!route.takes_extra) made.routes_without_extra.emplace_back(route.name);
  }

  add_callback_verbs(made);
  add_computation_verbs(made);
  add_contention_verbs(made);
  add_copy_verbs(made);
  add_flow_verbs(made);
  add_launch_verbs(made);
  add_memory_verbs(made);
  add_order_verbs(made);
  add_property_verbs(made);
  add_race_verbs(made);
  add_signal_verbs(made);
  add_stream_verbs(made);
  add_text_verbs(made);
  add_thread_verbs(made);
  add_capture_verbs(made);
  add_graph_verbs(made);
  add_lookup_verbs(made);
  add_value_verbs(made);
  add_wait_verbs(made);
  add_call_verbs(made);
  add_process_verbs(made);
  add_cost_verbs(made);
  return made;
}

}  // namespace

const Language& language() {
  static const Language assembled = assemble();
  return assembled;
}

}  // namespace cuconform::exec
