// Verbs for streams and events, and for the host's ways of waiting on them.
#include "exec/frame.hpp"

namespace cuconform::exec {
namespace {

using driver::OwnedEvent;
using driver::OwnedStream;

void create_stream(Frame& frame, const Statement& statement) {
  const unsigned flags =
      statement.word("flags") == "non-blocking" ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
  // Streams share hardware queues. A retry makes spares, so as not to get the same queue again.
  for (int spare = 0; spare < frame.run.request.patience; ++spare) {
    frame.objects.keep<OwnedStream>(frame.cu).make<Id::StreamCreate>(CU_STREAM_NON_BLOCKING);
  }
  auto& stream =
      frame.objects.name(statement.word("name"), frame.objects.keep<OwnedStream>(frame.cu));
  if (!statement.has("priority")) return stream.make<Id::StreamCreate>(flags);
  int lowest = 0;
  int highest = 0;
  frame.cu.call<Id::CtxGetStreamPriorityRange>(&lowest, &highest);
  stream.make<Id::StreamCreateWithPriority>(
      flags, statement.word("priority") == "high" ? highest : lowest);
}

void create_event(Frame& frame, const Statement& statement) {
  const unsigned flags = (statement.has("untimed") ? CU_EVENT_DISABLE_TIMING : 0) |
                         (statement.has("blocking-sync") ? CU_EVENT_BLOCKING_SYNC : 0);
  frame.objects.name(statement.word("name"), frame.objects.keep<OwnedEvent>(frame.cu))
      .make<Id::EventCreate>(flags);
}

CUevent event_of(const Frame& frame, const Statement& statement) {
  return frame.objects.get<OwnedEvent>(statement.word("event")).get();
}

bool is_idle(const Frame& frame, const Statement& statement) {
  return statement.has("event") ? frame.cu.ready<Id::EventQuery>(event_of(frame, statement))
                                : frame.cu.ready<Id::StreamQuery>(frame.stream(statement));
}

std::string target_of(const Statement& statement) {
  return statement.word("event", statement.word("stream"));
}

void query(Frame& frame, const Statement& statement) {
  const bool idle = is_idle(frame, statement);
  Gates& gates = frame.run.gates;
  if (const std::string lapse = gates.any_held() ? gates.lapse_cause() : ""; !lapse.empty()) {
    return frame.say_undecided(target_of(statement), {"busy", "idle"}, lapse);
  }
  frame.say(text("{} {}", target_of(statement), idle ? "idle" : "busy"));
}

void drain(Frame& frame, const Statement& statement) {
  std::atomic<int>& expiries = frame.run.state.expiries;
  if (expiries >= CaseState::enough) throw driver::Abandoned("not run: earlier waits never ended");
  if (poll(frame.scaled(3s), [&] { return is_idle(frame, statement); })) return;
  ++expiries;
  throw driver::Failure(
      text("'{}' stayed busy however often it was queried", target_of(statement)));
}

}  // namespace

void add_stream_verbs(Language& language) {
  language.add({
      {"stream <name:+stream> <flags:blocking|non-blocking> [priority <priority:high|low>]",
       create_stream},
      {"event <name:+event> [untimed] [blocking-sync]", create_event},
      {"record <event:event> [on <stream:stream>]",
       [](Frame& frame, const Statement& statement) {
         frame.cu.call<Id::EventRecord>(event_of(frame, statement), frame.stream(statement));
       }},
      {"wait <event:event> [on <stream:stream>]",
       [](Frame& frame, const Statement& statement) {
         frame.cu.call<Id::StreamWaitEvent>(frame.stream(statement), event_of(frame, statement),
                                            0U);
       }},
      {"synchronize <stream:stream>",
       [](Frame& frame, const Statement& statement) {
         frame.cu.call<Id::StreamSynchronize>(frame.stream(statement));
       }},
      {"synchronize <event:event>",
       [](Frame& frame, const Statement& statement) {
         frame.cu.call<Id::EventSynchronize>(event_of(frame, statement));
       }},
      {"synchronize context",
       [](Frame& frame, const Statement&) { frame.cu.call<Id::CtxSynchronize>(); }},
      {"query <stream:stream>", query},
      {"query <event:event>", query},
      {"drain <stream:stream>", drain},
      {"drain <event:event>", drain},
      {"destroy <stream:stream>",
       [](Frame& frame, const Statement& statement) {
         frame.objects.get<OwnedStream>(statement.word("stream")).destroy();
       }},
      {"destroy <event:event>",
       [](Frame& frame, const Statement& statement) {
         frame.objects.get<OwnedEvent>(statement.word("event")).destroy();
       }},
  });
}

}  // namespace cuconform::exec
