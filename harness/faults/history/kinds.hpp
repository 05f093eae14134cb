// Faults that depend on what the process did before. Each needs a process of its own.
#pragma once

#include "faults/history/notes.hpp"

namespace faults::history {

struct Mistake {
  std::string name;
  std::string summary;  // follows the function's symbol
  const char* rules;
  bool sees_every_call = false;
  bool needs_reuse = false;
};

// Adds NAME:SYMBOL for each function that matches.
inline void add_kind(Faults& faults, const Mistake& kind, const char* functions,
                     const std::function<Act(Id)>& make) {
  for (const Id id : functions_like(functions)) {
    const std::string where = symbol(id, false);
    Fault& added = faults.emplace_back(lasting_fault(
        {kind.name + ":" + where, where + " " + kind.summary, kind.rules, {id}, make(id)}));
    added.sees_every_call = kind.sees_every_call;
    added.needs_reuse = kind.needs_reuse;
  }
}

// For a fault that was written without sight of the cases. It names no rule, and is not tuned to
// what the suite catches.
inline void add_unseen(Faults& faults, const std::string& name, const char* summary,
                       const char* functions, Act act) {
  faults.push_back(watching_every_call(
      {"unseen-" + name, summary, "", functions_like(functions), std::move(act)}));
}

// Loses every `period`th call on each event, executable graph or stream.
Act wrapping(Id id, Word period);

}  // namespace faults::history
