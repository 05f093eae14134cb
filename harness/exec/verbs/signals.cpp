// Verbs for talking to a running kernel through flags in mapped memory.
#include <cstring>

#include "exec/order/hold.hpp"
#include "exec/resources/host_word.hpp"
#include "exec/state/spins.hpp"

namespace cuconform::exec {
namespace {

std::uint32_t* flag_of(const Frame& frame, const Statement& statement) {
  return reinterpret_cast<std::uint32_t*>(frame.host(statement.place("flag")));
}

void check_flag(const Statement& statement) {
  const script::Place& flag = statement.place("flag");
  if (flag.shape.count != 1 || flag.shape.type->size != 4) {
    statement.fail(text("'{}' is not a single 32-bit word", flag.text));
  }
}

// Of a 64-bit word, the low half is awaited.
void check_awaited(const Statement& statement) {
  const script::Shape& shape = statement.place("flag").shape;
  if (shape.count != 1 || shape.type->size != 8) check_flag(statement);
}

void prepare_raise(Frame& frame, const Statement& /*statement*/) { require_prompt_launches(frame); }

void raise_flag(Frame& frame, const Statement& statement) {
  log::note(Op::Raise, Address(flag_of(frame, statement)), statement.number("value", 1));
  drain_stores();
  store_release(flag_of(frame, statement),
                static_cast<std::uint32_t>(statement.number("value", 1)));
  drain_stores();
  if (Spins* spins = Spins::latest(frame)) spins->answered();
}

// Queries the stream meanwhile, since nothing else obliges a driver to start the kernel.
void await_flag(Frame& frame, const Statement& statement) {
  const std::uint32_t* flag = flag_of(frame, statement);
  const std::uint64_t wanted = statement.number("value", 1);
  CUstream stream = frame.stream(statement);
  Spins* spins = Spins::latest(frame);
  Clock::time_point last = Clock::now();
  bool raised = false;
  poll(frame.time_to_finish(5s), [&] {
    const log::Aside aside;
    const bool idle = frame.cu().ready<Id::StreamQuery>(stream);
    raised = load_acquire(flag) == wanted;
    // A long gap means that this thread was descheduled, or that the query ran the kernel itself.
    const Clock::duration gap = Clock::now() - last;
    last += gap;
    if (spins != nullptr && gap < frame.scaled(1ms)) spins->attentive += gap;
    return raised || idle;
  });
  log::note(Op::Until, log::term(Op::Then, Op::Query,
                                 log::term(Op::Equal, log::term(Op::Flag, Address(flag)), wanted)));
  if (raised) return;
  log::note(Op::Failed);
  ++frame.case_state().expiries;
  if (spins != nullptr && spins->late)
    throw driver::Abandoned("the host was too late for the kernel");
  throw driver::Failure(text("'{}' never became {}", statement.place("flag").text, wanted));
}

// For a flag that a thread of the driver's raises in its own time, with no stream to query.
void await_unaided(Frame& frame, const Statement& statement) {
  const std::uint32_t* flag = flag_of(frame, statement);
  poll(frame.scaled(1s), [&] { return load_acquire(flag) != 0; });
  log::note(Op::Until, log::term(Op::NonZero, log::term(Op::Flag, Address(flag))));
  if (load_acquire(flag) != 0) return;
  log::note(Op::Failed);
  throw driver::Failure(text("'{}' stayed 0", statement.place("flag").text));
}

log::Value reading_word(const Frame& frame, const Statement& statement) {
  return log::term(Op::FirstWord, frame.reading(statement.place("flag")));
}

std::uint32_t read_word(const Frame& frame, const Statement& statement) {
  std::uint32_t word = 0;
  std::memcpy(&word, frame.read(statement.place("flag")).data(), sizeof word);
  return word;
}

void report_spin(Frame& frame, const Statement& statement) {
  const std::string& name = statement.place("flag").text;
  const std::uint32_t status = read_word(frame, statement);
  const log::Value how = log::either(name, log::term(Op::Equal, reading_word(frame, statement), 1),
                                     "saw its flag", "expired");
  const log::Value above_one =
      log::term(Op::Operation, reading_word(frame, statement), log::word("-"), 1);
  if (status != 2)
    log::check(status == 1, log::term(Op::Operation, above_one, log::word("<"), 2),
               "a spin left a wrong status");
  if (status == 1) return frame.say(name + " saw its flag", how);
  if (status != 2)
    throw driver::Failure(text("the spin left {:#x} in '{}', not 1 or 2", status, name));
  const Spins* spins = Spins::latest(frame);
  const bool late = spins != nullptr && spins->late;
  if (late || !frame.observing) ++frame.case_state().expiries;
  if (late)
    throw driver::Abandoned("a spin expired because the host was held up before it could answer");
  // A case cannot pass by expecting this line.
  if (!frame.observing) frame.report().doubt("a spin expired");
  frame.say(name + " expired", how);
}

void assume(Frame& frame, const Statement& statement) {
  log::note(Op::Require,
            log::term(Op::Equal, reading_word(frame, statement), statement.number("value")),
            statement.word("reason"));
  if (read_word(frame, statement) == statement.number("value")) return;
  ++frame.case_state().expiries;
  throw driver::Abandoned(statement.word("reason"));
}

}  // namespace

void add_signal_verbs(Language& language) {
  language.add({
      {"raise <flag:place@host-places> [to <value:number>]", raise_flag, prepare_raise, check_flag},
      {"await <flag:place@host-places> unaided", await_unaided, nullptr, check_flag},
      {"await <flag:place@host-places> [is <value:number>] [on <stream:stream>]", await_flag,
       nullptr, check_awaited},
      {"spin <flag:place>", report_spin, nullptr, check_flag},
      {"assume <flag:place> is <value:number> else <reason:text>", assume, nullptr, check_flag},
  });
}

}  // namespace cuconform::exec
