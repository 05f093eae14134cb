#include "exec/verbs/language.hpp"

#include "exec/kernel/launch.hpp"
#include "exec/order/work.hpp"
#include "exec/resources/memory.hpp"

namespace cuconform::exec {

// Each file in this folder has one of these functions.
#define ADD(file)                     \
  void add_##file##_verbs(Language&); \
  add_##file##_verbs(language)

void add_verbs(Language& language) {
  ADD(callback);
  ADD(computation);
  ADD(contention);
  ADD(copy);
  ADD(flow);
  ADD(launch);
  ADD(memory);
  ADD(order);
  ADD(property);
  ADD(race);
  ADD(signal);
  ADD(stream);
  ADD(text);
  ADD(thread);
  ADD(capture);
  ADD(graph);
  ADD(lookup);
  ADD(value);
  ADD(wait);
  ADD(call);
  ADD(process);
  ADD(cost);
}
#undef ADD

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

  add_verbs(made);
  return made;
}

}  // namespace

const Language& language() {
  static const Language assembled = assemble();
  return assembled;
}

}  // namespace cuconform::exec
