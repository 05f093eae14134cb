#include "exec/calls/repetition.hpp"

#include <algorithm>
#include <cstring>

namespace cuconform::exec {

using script::Block;

// A layer may hook only cuGetProcAddress, through which the CUDA runtime finds every function.
static void* entry_point(const driver::Api& cu, Id id) {
  const driver::Library& library = cu.library();
  static const std::string asked = driver::library_holding(library.exported("cuGetProcAddress_v2"));
  void* usual = library.resolve(id, cu.family(), cu.lookup());
  if (asked.empty() || asked == library.path() || driver::library_holding(usual) != library.path())
    return usual;
  return library.resolve(id, cu.family(), driver::Lookup::GetProc);
}

Clock::duration time_in_driver(Frame& frame, const Block& lines) {
  const Clock::rep before = frame.cu().spent;
  frame.perform(lines);
  return Clock::duration(frame.cu().spent - before);
}

void let_work_finish(Frame& frame) {
  const Context* context = frame.context_or_null();
  if (context != nullptr && !context->lifetime.is_over() && !frame.gates().any_held() &&
      !frame.ledger().is_capturing(frame.plumbing())) {
    frame.plumbing().call<Id::CtxSynchronize>();
  }
}

Repetition::Repetition(Frame& frame, const Block& lines) : frame_(frame), lines_(lines) {
  const std::size_t objects = frame.ledger().objects();
  frame.perform(lines);
  script::walk(lines, [&](const Statement& statement) {
    script::walk_terms(statement, [&](const Term& term) {
      if (term.form != Term::Form::NewVariable) return;
      written_.insert(term.name);
      writes_address_ |= term.type->element->is_address();
    });
  });
  // The ledger does not see bound calls, so they must leave it nothing to undo.
  if (frame.ledger().objects() != objects || !bind(lines, true, false)) stretches_.clear();
}

bool Repetition::bind(const Block& lines, bool timed, bool may_fail) {
  constexpr std::size_t most_arguments = 100'000;
  return std::ranges::all_of(lines, [&](const Statement& each) {
    if (each.verb.starts_with("cu")) {
      const Term& term = each.get<Term>("function");
      Call call{term.function(), entry_point(frame_.cu(), term.function()),
                may_fail ? 0 : each.location.line};
      for (const Term& part : term.parts) call.arguments.push_back(argument(part));
      if (std::ranges::count(call.arguments, nullptr) != 0) return false;
      call.label = frame_.cu().label_of(call.id, call.arguments.data());
      if (stretches_.empty() || stretches_.back().second != timed)
        stretches_.push_back({{}, timed});
      stretches_.back().first.push_back(call);
      return storage_.size() < most_arguments;
    }
    const bool tries = each.verb == "try" || each.verb == "fails";
    const bool loops = each.verb == "loop" && !each.has("name") &&
                       each.get<Term>("count").form == Term::Form::Number;
    bool bound = loops || tries || each.verb == "untimed" || each.verb == "observe";
    for (auto left = loops ? each.get<Term>("count").number : 1; bound && left > 0; --left)
      bound = bind(each.get<Block>("body"), timed && each.verb != "untimed", may_fail || tries);
    return bound;
  });
}

// Null if it would have to be worked out in each turn. A result goes to the variable that the first
// turn made, and later calls read it from there.
const void* Repetition::argument(const Term& term) {
  using enum Term::Form;
  if (term.form == Variable && fresh_.contains(term.name)) {
    const Value& value = frame_.variables().get(term.name);
    const bool fits = &value.type == term.type && value.type.size >= term.slot->size;
    return fits ? value.bytes().data() : nullptr;
  }
  bool varies = false;
  script::walk(term, [&](const Term& part) {
    varies |= (part.form == Variable && written_.contains(part.name)) ||
              (part.form == NewVariable && !part.parts.empty()) ||
              (part.form == Arguments && writes_address_);
  });
  if (varies) return nullptr;
  std::uint8_t* at = storage_.emplace_back(*term.slot).bytes().data();
  if (term.form != NewVariable) {
    evaluation_.write(term, *term.slot, at);
    return at;
  }
  const Value& value = frame_.variables().get(term.name);
  const void* result = value.bytes().data();
  std::memcpy(at, static_cast<const void*>(&result), sizeof result);
  fresh_.insert(term.name);
  return &value.type == term.type->element ? at : nullptr;
}

void Repetition::make_calls(const std::vector<Call>& calls) const {
  for (const Call& call : calls) {
    if (calls.size() > 1) driver::relabel(call.label);
    const CUresult result = api::call_through(call.id, call.function, call.arguments.data());
    if (result == CUDA_SUCCESS || call.line == 0) continue;
    frame_.report().blame(call.line);
    frame_.report().outcome().restart = true;  // what this turn has made is in no ledger
    frame_.cu().check(call.id, result);
  }
}

Clock::duration Repetition::run(std::uint64_t turns) {
  Clock::duration spent{};
  const std::uint64_t together = stretches_.size() == 1 ? turns : 1;
  for (std::uint64_t done = 0; done < turns; done += together) {
    for (const auto& [calls, timed] : stretches_) {
      const driver::Activity activity = frame_.cu().begin(calls[0].id, calls[0].arguments.data());
      const Clock::time_point start = Clock::now();
      for (std::uint64_t turn = 0; turn < together; ++turn) make_calls(calls);
      if (timed) spent += Clock::now() - start;
    }
    if (is_bound()) continue;
    Transcript unsaid;
    Frame again = frame_;
    again.out = &unsaid;
    spent += time_in_driver(again, lines_);
  }
  return spent;
}

}  // namespace cuconform::exec
