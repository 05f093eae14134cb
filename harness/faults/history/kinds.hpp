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

// Adds NAME:SYMBOL for each function that matches. `act` is theirs, or gives each its own.
template <class Behaviour>
void add_kind(Faults& faults, const Mistake& kind, const char* functions, const Behaviour& act) {
  Fault row = lasting_fault({kind.name, "* " + kind.summary, kind.rules, functions, nullptr});
  row.sees_every_call = kind.sees_every_call;
  row.needs_reuse = kind.needs_reuse;
  if constexpr (std::is_invocable_v<Behaviour, Id>)
    faults.add_each(row, act);
  else
    faults.add_each(row, [&](Id) { return act; });
}

// For a fault that was written without sight of the cases. It names no rule, and is not tuned to
// what the suite catches.
inline void add_unseen(Faults& faults, const std::string& name, const char* summary,
                       const char* functions, Act act) {
  faults.push_back(watching_every_call({"unseen-" + name, summary, "", functions, std::move(act)}));
}

// Loses every `period`th call on each event, executable graph or stream.
Act wrapping(Id id, Word period);

}  // namespace faults::history
