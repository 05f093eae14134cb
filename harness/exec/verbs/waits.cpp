// Verbs for the host's ways of waiting for work, and of asking whether it is done.
#include <array>

#include "exec/order/probe.hpp"
#include "exec/resources/host_word.hpp"
#include "exec/verbs/one_call.hpp"

namespace cuconform::exec {
namespace {

std::string queried_name(const Statement& statement) {
  return statement.word("event", statement.word("stream"));
}

bool is_idle(const Frame& frame, const Statement& statement) {
  if (!statement.has("event")) return frame.cu().ready<Id::StreamQuery>(frame.stream(statement));
  return frame.cu().ready<Id::EventQuery>(frame.handle<CUevent>(statement, "event"));
}

// An exported program has one query where the runner may make thousands.
bool querying(const std::function<bool()>& ask) {
  try {
    const log::Aside aside;
    return ask();
  } catch (const driver::CallFailed&) {
    log::note(Op::Ask, Op::Query);
    throw;
  }
}

void query(Frame& frame, const Statement& statement) {
  const auto ask = [&] { return querying([&] { return is_idle(frame, statement); }); };
  // What is observed must not depend on whether the work has started yet.
  const bool idle = frame.observing ? poll(frame.scaled(observed_start), ask) : ask();
  Gates& gates = frame.gates();
  if (const std::string lapse = gates.lapse_while_held(); !lapse.empty()) {
    return frame.say_undecided(queried_name(statement), {"busy", "idle"}, lapse);
  }
  frame.say(text("{} {}", queried_name(statement), idle ? "idle" : "busy"),
            log::either(queried_name(statement), {Op::Query}, "idle", "busy"));
}

void query_until(Frame& frame, const std::string& name, const std::function<bool()>& done,
                 const log::Value& test = {Op::Query}) {
  std::atomic<int>& expiries = frame.case_state().expiries;
  if (expiries >= CaseState::enough) throw driver::Abandoned("not run: earlier waits never ended");
  const bool ended = querying([&] { return poll(frame.time_to_finish(3s), done); });
  log::note(Op::Until, test);
  if (ended) return;
  log::note(Op::Failed);
  ++expiries;
  throw driver::Failure(text("'{}' stayed busy however often it was queried", name));
}

void drain(Frame& frame, const Statement& statement) {
  query_until(frame, queried_name(statement), [&] { return is_idle(frame, statement); });
}

// One wait for a stream, with what it needs made in advance.
struct Settling {
  explicit Settling(const driver::Api& cu) : event(cu), follower(cu) {}

  std::string name;
  CUstream stream = nullptr;
  driver::OwnedEvent event;
  driver::OwnedStream follower;
  std::uint32_t reached = 0;
};

void by_event(Frame& frame, Settling& wait) {
  frame.cu().call<Id::EventSynchronize>(wait.event.get());
}

void by_follower(Frame& frame, Settling& wait) {
  frame.cu().call<Id::StreamWaitEvent>(wait.follower.get(), wait.event.get(), 0U);
  frame.cu().call<Id::StreamSynchronize>(wait.follower.get());
}

void reach(void* word) { store_release(static_cast<std::uint32_t*>(word), 1U); }

void by_host_function(Frame& frame, Settling& wait) {
  const log::Value reached =
      log::term(Op::AddressOf, log::term(Op::Counter, "reached", Address(&wait)));
  log::meaning(&wait.reached, reached);
  frame.run_on_host<reach>(wait.stream, false, Op::Increment, &wait.reached);
  query_until(
      frame, wait.name,
      [&] {
        (void)frame.cu().ready<Id::StreamQuery>(
            wait.stream);  // nothing else obliges a driver to start
        return load_acquire(&wait.reached) != 0;
      },
      log::term(Op::Then, Op::Query, log::term(Op::NonZero, log::term(Op::Flag, reached))));
}

struct WaitKind {
  std::string_view name;
  void (*wait)(Frame&, Settling&);
  std::optional<unsigned> event_flags = {};  // if an event is recorded in the stream first
};

constexpr std::array<WaitKind, 9> wait_kinds{{
    {"stream", [](Frame& f, Settling& w) { f.cu().call<Id::StreamSynchronize>(w.stream); }},
    {"stream-query",
     [](Frame& f, Settling& w) {
       query_until(f, w.name, [&] { return f.cu().ready<Id::StreamQuery>(w.stream); });
     }},
    {"event", by_event, CU_EVENT_DEFAULT},
    {"untimed-event", by_event, CU_EVENT_DISABLE_TIMING},
    {"blocking-sync-event", by_event, CU_EVENT_BLOCKING_SYNC},
    {"event-query",
     [](Frame& f, Settling& w) {
       query_until(f, w.name, [&] { return f.cu().ready<Id::EventQuery>(w.event.get()); });
     },
     CU_EVENT_DEFAULT},
    {"other-stream", by_follower, CU_EVENT_DISABLE_TIMING},
    {"host-function", by_host_function},
    {"context", [](Frame& f, Settling&) { f.cu().call<Id::CtxSynchronize>(); }},
}};

void prepare_settle(Frame& frame, const Statement& statement) {
  const WaitKind& kind = row_named(wait_kinds, statement.word("wait"));
  auto& wait = frame.set_aside(statement, frame.objects().keep<Settling>(frame.cu()));
  wait.name = statement.word("stream");
  if (kind.event_flags) wait.event.make<Id::EventCreate>(*kind.event_flags);
  if (kind.wait == by_follower) wait.follower.make<Id::StreamCreate>(CU_STREAM_NON_BLOCKING);
}

void settle(Frame& frame, const Statement& statement) {
  const WaitKind& kind = row_named(wait_kinds, statement.word("wait"));
  auto& wait = frame.pick_up<Settling>(statement);
  wait.stream = frame.stream(statement);
  if (kind.event_flags) frame.cu().call<Id::EventRecord>(wait.event.get(), wait.stream);
  kind.wait(frame, wait);
}

}  // namespace

void add_wait_verbs(Language& language) {
  language.grammar.sets["waits"] = names_in(wait_kinds);
  language.add({
      {"synchronize <stream:stream>", calling<Id::StreamSynchronize>},
      {"synchronize <event:event>", calling<Id::EventSynchronize>},
      {"query <stream:stream>", query},
      {"query <event:event>", query},
      {"drain <stream:stream>", drain},
      {"drain <event:event>", drain},
      {"settle <stream:stream> by <wait:@waits>", settle, prepare_settle},
  });
}

}  // namespace cuconform::exec
