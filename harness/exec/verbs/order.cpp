// Verbs that decide order: hold a stream, submit work, and probe whether it waited.
#include "exec/hold.hpp"
#include "exec/probe.hpp"
#include "exec/work.hpp"

namespace cuconform::exec {
namespace {

// With no control, a call counts as blocked after this long. Loading a module takes a third of it.
constexpr auto observed_block = 40ms;

Job& make_control(Frame& frame, const WorkKind& subject) {
  prepare_gate(frame);
  frame.context().control();
  return Job::make(frame, subject.control.empty() ? subject : work_kind(subject.control));
}

Subject subject_of(Frame& frame, const std::string& name, Job& job) {
  return {.name = name, .look = [&frame, &job](Clock::duration limit) {
            job.nudge(frame);
            return job.progress(frame, limit);
          }};
}

void check_submit(const Statement& statement) {
  const WorkKind& kind = work_kind(statement.word("work"));
  if (contains(split(kind.sets), "implied") && statement.word("stream", "null") != "null") {
    statement.fail(text("{} takes no stream; leave out 'on'", kind.name));
  }
}

void prepare_submit(Frame& frame, const Statement& statement) {
  const WorkKind& kind = work_kind(statement.word("work"));
  Job& job = frame.set_aside(statement, Job::make(frame, kind));
  if (!statement.has("name")) return;
  frame.objects.name(statement.word("name"), job);
  if (!kind.control.empty()) frame.set_aside(statement, make_control(frame, kind), "control");
}

void submit(Frame& frame, const Statement& statement) {
  Job& job = frame.pick_up<Job>(statement);
  const bool implied = contains(split(job.kind.sets), "implied");
  CUstream stream = implied ? nullptr : frame.stream(statement);
  const std::string name = statement.word("name");
  if (!name.empty()) frame.objects.name(name, job);
  if (name.empty() || job.kind.control.empty() || frame.watched || !frame.run.gates.any_shut()) {
    return job.submit(frame, stream);
  }
  job.answer = probe_call(
      frame, {name}, {&frame.pick_up<Job>(statement, "control")},
      [&] { job.submit(frame, stream); }, [&] { return job.landed_on_host(); });
}

// Shows on streams of its own that such work can overtake a gate, and how long that takes. A
// control beside the subject would stall with it if, say, the non-blocking flag were ignored.
std::optional<Clock::duration> overtake_apart(Frame& frame, const WorkKind& kind) {
  Job& control = make_control(frame, kind);
  frame.context().scratch.upload();
  frame.run.session.plumbing.call<Id::CtxSynchronize>();
  hold(frame, "a control's stream", "", frame.context().observer());
  const Clock::time_point start = Clock::now();
  const Subject never{.name = "", .look = [](Clock::duration) { return Progress::Pending; }};
  const bool overtook = probe(frame, never, {&control}).patient;
  const Clock::duration took = Clock::now() - start;
  release(frame, "a control's stream");
  frame.run.session.plumbing.call<Id::CtxSynchronize>();
  return overtook ? std::optional(took) : std::nullopt;
}

void prepare_probe(Frame& frame, const Statement& statement) {
  const WorkKind& kind = frame.objects.get<Job>(statement.word("work")).kind;
  if (!statement.has("alone")) {
    frame.set_aside(statement, make_control(frame, kind));
    return;
  }
  if (kind.effect.to != Where::Mark) throw std::logic_error("only a kernel can be probed 'alone'");
  using Window = std::optional<Clock::duration>;
  frame.set_aside(statement, frame.objects.keep<Window>(overtake_apart(frame, kind)));
}

void probe_work(Frame& frame, const Statement& statement) {
  const std::string name = statement.word("work");
  Job& job = frame.objects.get<Job>(name);
  if (job.answer) {
    frame.out->push_back(*std::exchange(job.answer, std::nullopt));
  } else if (!statement.has("alone")) {
    frame.out->push_back(
        probe(frame, subject_of(frame, name, job), {&frame.pick_up<Job>(statement)}));
  } else if (const auto window = frame.pick_up<std::optional<Clock::duration>>(statement)) {
    frame.out->push_back(probe(frame, subject_of(frame, name, job), {nullptr, *window}));
  } else {
    frame.say_undecided(name, {"waited", "overtook"}, "the control never overtook its gate");
  }
}

void prepare_watch(Frame& frame, const Statement& statement) {
  frame.set_aside(statement, make_control(frame, work_kind("kernel")));
  frame.prepare(statement.get<script::Block>("body"));
}

void watch(Frame& frame, const Statement& statement) {
  const auto& body = statement.get<script::Block>("body");
  const std::string& verb = body.front().verb;
  // Whether a call blocks at all is told by time alone, since it may take any lock.
  const Control control = frame.observing ? Control{nullptr, frame.scaled(observed_block)}
                                          : Control{&frame.pick_up<Job>(statement)};
  const std::optional<Said> said =
      probe_call(frame, {verb, "returned", "blocked"}, control, [&] { frame.perform(body); });
  if (said) return frame.out->push_back(*said);
  const std::string lapse = frame.run.gates.lapse_cause();
  if (!lapse.empty()) return frame.say_undecided(verb, {"blocked", "returned"}, lapse);
  frame.say(verb + " returned");
}

}  // namespace

void add_order_verbs(Language& language) {
  language.grammar.sets["gates"] = gate_names();
  language.add({
      {"hold <stream:stream> [with <gate:@gates>]",
       [](Frame& frame, const Statement& statement) {
         hold(frame, statement.word("stream"), statement.word("gate"), frame.stream(statement));
       },
       [](Frame& frame, const Statement&) { prepare_gate(frame); }},
      {"release <stream:stream>",
       [](Frame& frame, const Statement& statement) { release(frame, statement.word("stream")); }},
      {"release", [](Frame& frame, const Statement&) { release(frame, ""); }},
      {"submit <work:@work> [on <stream:stream>] [as <name:+work>]", submit, prepare_submit,
       check_submit},
      {"probe <work:work> [alone]", probe_work, prepare_probe},
      {"watch <body:statement>", watch, prepare_watch},
  });
}

}  // namespace cuconform::exec
