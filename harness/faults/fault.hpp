// A fault is one named way for a driver to misbehave. A process has at most one.
#pragma once

#include <functional>
#include <string>

#include "faults/call.hpp"

namespace faults {

using Act = std::function<CUresult(Call&)>;

enum class Effect {
  Violation,  // a case must fail
  Fatal,      // a case must fail or crash
  Legal,      // `diff --strict` must show it
  Costly,     // a figure must be worse, by enough to be felt
  Unknown,    // any of the first three will do
};

// A row names its functions as a user would, by symbols or patterns.
struct Calls : Ids {
  using Ids::Ids;
  Calls(Ids ids) : Ids(std::move(ids)) {}
  Calls(const char* patterns) : Ids(functions_like(patterns)) {}
};

struct Fault {
  std::string name;  // systematic ones are KIND:WHERE
  std::string summary;
  std::string rules;  // the rules that it breaks, the most direct first; globs may stand for them
  Calls calls;        // only a program that calls one of these can meet it
  Act act;            // takes over those calls
  Effect effect = Effect::Violation;
  bool sees_every_call = false;  // `act` takes over the others too
  bool lasts = false;            // its effect outlives a case, so it needs a process of its own
  bool needs_weak_memory = false;
  bool needs_reuse = false;  // of handles and addresses
  unsigned one_in = 1;
  std::string occasion = {};  // narrower than `calls`: one of argument_occasions(), or a failure
  std::function<bool(const char* symbol)> hides = nullptr;
};

using Faults = std::vector<Fault>;

// Asked at the point where the fault would change something, which it may only if this is true.
// It is what reports that the fault was triggered.
bool strike();
// For a change that outlives the call, such as a wrong function pointer.
bool strike_lastingly();
// For a fault outside the driver's functions, which has no `act`.
bool is_chosen(const char* pattern);
inline bool strikes_as(const char* name) { return is_chosen(name) && strike(); }

// For the tables.
Act changing(std::function<bool(Call&)> change);  // forwards the changed call if that returns true
Act answering(CUresult result, std::function<bool(Call&)> when);
// Forwards the call, and then does `more` if it succeeded.
Act after_success(std::function<void(Call&)> more);
// Spins for that share of the call's own time.
Act slower_by(double share);
// These change the number that is parameter `index`.
Act at_most(std::size_t index, std::uint64_t most);
Act masking(std::size_t index, std::uint64_t kept_bits);

// Changes a copy of what parameter `index` points to. `change` says whether it changed anything.
template <class Value>
Act changing_pointee(std::size_t index, std::function<bool(Value&)> change) {
  return [index, change = std::move(change)](Call& call) {
    if (call.words[index] == 0) return call.forward();
    Value copy = *call.get<const Value*>(index);
    if (change(copy) && strike()) call.set(index, &copy);
    return call.forward();
  };
}

// Changes the result that parameter `index` points to.
template <class Number>
Act misreporting(std::size_t index, Number (*change)(Number)) {
  return after_success([=](Call& call) {
    Number& answer = *call.get<Number*>(index);
    if (change(answer) != answer && strike()) answer = change(answer);
  });
}

Fault watching_every_call(Fault fault);
Fault lasting_fault(Fault fault);
Fault with_effect(Effect effect, Fault fault);

// The name under which calls of a function that return an error are counted.
std::string failure_occasion(Id id);
// The names of the kinds of launch that systematic argument faults need, and those that a call is.
std::vector<std::string> argument_occasions();
std::vector<std::size_t> argument_occasions_in(const Call& call);

void add_allocator_faults(Faults& faults);
void add_argument_faults(Faults& faults);
void add_attribute_faults(Faults& faults);
void add_batch_faults(Faults& faults);
void add_cost_faults(Faults& faults);
void add_entry_point_faults(Faults& faults);
void add_graph_faults(Faults& faults);
void add_jit_faults(Faults& faults);
void add_launch_faults(Faults& faults);
void add_lookup_faults(Faults& faults);
void add_memory_faults(Faults& faults);
void add_miscompiling_faults(Faults& faults);
void add_nvml_faults(Faults& faults);
void add_order_faults(Faults& faults);
void add_sharing_faults(Faults& faults);
void add_size_faults(Faults& faults);
namespace history {
void add_call_faults(Faults& faults);
void add_code_faults(Faults& faults);
void add_context_faults(Faults& faults);
void add_graph_faults(Faults& faults);
void add_launch_faults(Faults& faults);
void add_memory_faults(Faults& faults);
void add_stream_faults(Faults& faults);
}  // namespace history

// Drivers that are broken rather than subtly wrong. They take patterns, and so are not listed.
std::optional<Fault> broken_driver(const std::string& name);

}  // namespace faults
