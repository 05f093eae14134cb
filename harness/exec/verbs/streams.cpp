// Verbs for streams and events, and for the calls that take a whole context in a stream's place.
#include "exec/verbs/one_call.hpp"

namespace cuconform::exec {
namespace {

int priority_named(const Frame& frame, const std::string& name) {
  int lowest = 0;
  int highest = 0;
  frame.cu().call<Id::CtxGetStreamPriorityRange>(&lowest, &highest);
  if (name == "low") return lowest;
  return name == "high" ? highest : highest - 100;  // the driver clamps it
}

void create_stream(Frame& frame, const Statement& statement) {
  const unsigned flags =
      statement.word("flags") == "non-blocking" ? CU_STREAM_NON_BLOCKING : CU_STREAM_DEFAULT;
  // Streams share hardware queues. A retry makes spares, so as not to get the same queue again.
  for (int spare = 0; spare < frame.plan().request.patience; ++spare) {
    frame.owned<driver::OwnedStream, Id::StreamCreate>(CU_STREAM_NON_BLOCKING);
  }
  const std::string name = statement.word("name");
  const std::string priority = statement.word("priority", "none");
  if (priority == "none") return frame.make<Id::StreamCreate>(name, flags);
  frame.make<Id::StreamCreateWithPriority>(name, flags, priority_named(frame, priority));
}

void create_event(Frame& frame, const Statement& statement) {
  const unsigned flags = (statement.has("untimed") ? CU_EVENT_DISABLE_TIMING : 0) |
                         (statement.has("blocking-sync") ? CU_EVENT_BLOCKING_SYNC : 0);
  frame.make<Id::EventCreate>(statement.word("name"), flags);
}

void record_event(Frame& frame, const Statement& statement) {
  auto* const event = frame.handle<CUevent>(statement, "event");
  CUstream stream = frame.stream(statement);
  if (!statement.has("with-flags")) return frame.cu().call<Id::EventRecord>(event, stream);
  frame.cu().call<Id::EventRecordWithFlags>(event, stream, CU_EVENT_RECORD_DEFAULT);
}

// Finds the context that a statement names, and leaves the current one as it was.
void find_context(Frame& frame, const Statement& statement) {
  Frame there = frame;
  there.switch_to(statement.word("which"));
  frame.set_aside(statement, there.context());
  frame.attach();
}

}  // namespace

void add_stream_verbs(Language& language) {
  language.grammar.sets["priorities"] = {"none", "low", "high", "excessive"};
  language.add({
      {"stream <name:+stream> <flags:blocking|non-blocking> [priority <priority:@priorities>]",
       create_stream},
      {"event <name:+event> [untimed] [blocking-sync]", create_event},
      {"record <event:event> [on <stream:stream>] [with-flags]", record_event},
      {"wait <event:event> [on <stream:stream>]", calling<Id::StreamWaitEvent>},
      {"record <event:event> on context <which:own|other|peer>", calling<Id::CtxRecordEvent>,
       find_context},
      {"wait <event:event> on context <which:own|other|peer>", calling<Id::CtxWaitEvent>,
       find_context},
      {"synchronize context", calling<Id::CtxSynchronize>},
      {"synchronize context <which:own|other|peer>", calling<Id::CtxSynchronize_v2>, find_context},
      {"synchronize context null", calling<Id::CtxSynchronize_v2>},
      {"destroy <stream:stream>", destroying_named<Id::StreamDestroy_v2>},
      {"destroy <event:event>", destroying_named<Id::EventDestroy_v2>},
  });
}

}  // namespace cuconform::exec
