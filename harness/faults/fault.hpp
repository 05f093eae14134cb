// A fault is one named way for a driver to misbehave. A process has at most one.
#pragma once

#include <functional>

#include "faults/call.hpp"

namespace faults {

using Act = std::function<CUresult(Call&)>;
using When = std::function<bool(Call&)>;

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

struct Faults : std::vector<Fault> {
  void add(std::initializer_list<Fault> rows) { insert(end(), rows); }
  void add_lasting(std::initializer_list<Fault> rows);
  // Makes a fault NAME:SYMBOL for each of the row's calls, whose act `make` may give. The symbol
  // also takes the place of a * that opens the summary.
  void add_each(const Fault& row, const std::function<Act(Id)>& make = nullptr);
};

// Opens the function in which a file adds its faults. It runs when they are first needed.
#define FAULTS(name)                                                       \
  void name(Faults& faults);                                               \
  __attribute__((constructor(101))) void enlist_##name() { enlist(name); } \
  void name(Faults& faults)
void enlist(void (*add)(Faults&));

// Asked at the point where the fault would change something, which it may only if this is true.
// It is what reports that the fault was triggered.
bool strike();
// For a change that outlives the call, such as a wrong function pointer.
bool strike_lastingly();
// For a fault outside the driver's functions, which has no `act`.
bool is_chosen(const char* pattern);
inline bool strikes_as(const char* name) { return is_chosen(name) && strike(); }

// For the tables.
Act instead(When when, Act other);
Act changing(When change);  // forwards the changed call if that returns true
Act answering(CUresult result, When when);
// Does `more`, and then forwards the call.
Act before(When when, std::function<void(Call&)> more);
// Gives `wrong` for each result that is `right`.
Act turning(CUresult right, CUresult wrong);
// Forwards the call, and then does `more` if it succeeded.
Act after_success(std::function<void(Call&)> more);
// Spins for that share of the time that those calls take. From then on, others go past the layer.
Act slower_by(double share, const Ids& calls);
// These change the number that is parameter `index`.
Act at_most(std::size_t index, std::uint64_t most);
Act masking(std::size_t index, std::uint64_t kept_bits);

inline bool always(Call& /*call*/) { return true; }
inline bool stream_is_busy(Call& call) { return is_busy(call.stream()); }
inline bool stream_captures(Call& call) { return is_capturing(call.stream()); }
bool event_is_pending(Call& call);
bool use_legacy_twin(Call& call);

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

// Drivers that are broken rather than subtly wrong. They take patterns, and so are not listed.
std::optional<Fault> broken_driver(const std::string& name);

}  // namespace faults
