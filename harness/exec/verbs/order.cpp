// Verbs that decide order: hold a stream, submit work, and probe whether it waited.
#include "exec/order/hold.hpp"
#include "exec/order/probe.hpp"
#include "exec/order/work.hpp"

namespace cuconform::exec {
namespace {

// With no control, a call counts as blocked after this long. Loading a module takes a third of it.
constexpr auto observed_block = 40ms;

// How long the variant's host calls took with nothing held.
struct Rehearsal {
  static constexpr const char* key = "the rehearsal";
  Clock::duration took{};
};

Job& make_control(Frame& frame, const WorkKind& subject) {
  const log::Aside aside;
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
  frame.objects().name(statement.word("name"), job);
  if (!kind.control.empty()) frame.set_aside(statement, make_control(frame, kind), "control");
}

void submit(Frame& frame, const Statement& statement) {
  Job& job = frame.pick_up<Job>(statement);
  const bool implied = contains(split(job.kind.sets), "implied");
  CUstream stream = implied ? nullptr : frame.stream(statement);
  const std::string name = statement.word("name");
  if (!name.empty()) frame.objects().name(name, job);
  if (name.empty() || job.kind.control.empty() || frame.watched || !frame.gates().any_shut()) {
    return job.submit(frame, stream);
  }
  job.answer = probe_call(
      frame, {name}, {&frame.pick_up<Job>(statement, "control")},
      [&] { job.submit(frame, stream); }, [&] { return job.landed_on_host(); });
}

// Shows on streams of its own that such work can overtake a gate, and how long that takes. A
// control beside the subject would stall with it if, say, the non-blocking flag were ignored.
std::optional<Clock::duration> overtake_apart(Frame& frame, const WorkKind& kind) {
  const log::Aside aside;
  Job& control = make_control(frame, kind);
  frame.context().scratch.upload();
  frame.plumbing().call<Id::CtxSynchronize>();
  hold(frame, "a control's stream", "", frame.context().observer());
  const Clock::time_point start = Clock::now();
  const Subject never{.name = "", .look = [](Clock::duration) { return Progress::Pending; }};
  const bool overtook = probe(frame, never, {&control}).patient;
  const Clock::duration took = Clock::now() - start;
  release(frame, "a control's stream");
  frame.plumbing().call<Id::CtxSynchronize>();
  // The upload that ends the preparation must not erase the control's trace.
  frame.context().scratch.download();
  return overtook ? std::optional(took) : std::nullopt;
}

void prepare_probe(Frame& frame, const Statement& statement) {
  const WorkKind& kind = frame.objects().get<Job>(statement.word("work")).kind;
  if (!statement.has("alone")) {
    frame.set_aside(statement, make_control(frame, kind));
    return;
  }
  using Window = std::optional<Clock::duration>;
  frame.set_aside(statement, frame.objects().keep<Window>(overtake_apart(frame, kind)));
}

void probe_work(Frame& frame, const Statement& statement) {
  const std::string name = statement.word("work");
  Job& job = frame.objects().get<Job>(name);
  const auto tell = [&](Said said) {
    const log::Value test =
        log::term(Op::Overtakes, said.patient ? 100 : 1000, job.is_done(frame, true));
    frame.tell(std::move(said), log::either(name, test, "overtook", "waited"));
  };
  if (job.answer) {
    tell(*std::exchange(job.answer, std::nullopt));
  } else if (!statement.has("alone")) {
    tell(probe(frame, subject_of(frame, name, job), {&frame.pick_up<Job>(statement)}));
  } else if (const auto window = frame.pick_up<std::optional<Clock::duration>>(statement)) {
    tell(probe(frame, subject_of(frame, name, job),
               {nullptr, *window + (frame.observing ? frame.scaled(observed_start) : 0ms)}));
  } else {
    frame.say_undecided(name, {"waited", "overtook"}, "the control never overtook its gate");
  }
}

void peek(Frame& frame, const Statement& statement) {
  const std::string name = statement.word("work");
  Job& job = frame.objects().get<Job>(name);
  Progress seen = Progress::Pending;
  poll(frame.observing ? frame.scaled(observed_start) : 0ms, [&] {
    seen = job.progress(frame, frame.scaled(500ms));
    return seen != Progress::Pending;
  });
  std::string doubt = frame.gates().lapse_while_held();
  if (seen == Progress::Unknown) doubt = "device memory could not be read";
  if (!doubt.empty()) return frame.say_undecided(name, {"done", "pending"}, doubt);
  frame.say(name + (seen == Progress::Done ? " done" : " pending"),
            log::either(name, job.is_done(frame, false), "done", "pending"));
}

// The call is made once beforehand, so that being slow is not taken for being blocked.
void prepare_host_call(Frame& frame, const Statement& statement) {
  const std::string name = statement.word("call");
  const std::function<void()> trial = ready_host_call(frame, name);
  const Clock::time_point start = Clock::now();
  trial();
  frame.objects().obtain<Rehearsal>(Rehearsal::key).took += Clock::now() - start;
  frame.set_aside(statement,
                  frame.objects().keep<std::function<void()>>(ready_host_call(frame, name)));
}

Clock::duration blocking_threshold(const Frame& frame) {
  const auto* rehearsal = frame.objects().find<Rehearsal>(Rehearsal::key);
  const Clock::duration slowness = rehearsal != nullptr ? 2 * rehearsal->took : 0ms;
  return std::min(frame.scaled(observed_block) + slowness, frame.scaled(400ms));
}

// For more calls than could return within one probe. The warden knows if any of them blocked.
void watch_calls(Frame& frame, const Statement& statement) {
  Gates& gates = frame.gates();
  std::string doubt = gates.lapse_cause();
  log::note(Op::Refuse, "only the runner can watch many calls");
  frame.perform(statement.get<script::Block>("body"));
  const std::string blocked = gates.blocked_call();
  if (doubt.empty() && !blocked.empty()) {
    if (gate_trial(frame).streams_overlap)
      return frame.out->push_back({blocked + " blocked", true});
    doubt = no_overlap;
  }
  if (doubt.empty()) doubt = gates.lapse_cause();
  if (!doubt.empty()) return frame.say_undecided("calls", {"blocked", "returned"}, doubt);
  frame.say("calls returned");
}

void prepare_watch(Frame& frame, const Statement& statement) {
  frame.set_aside(statement, make_control(frame, work_kind("kernel")));
  frame.prepare(statement.get<script::Block>("body"));
}

void watch(Frame& frame, const Statement& statement) {
  const auto& body = statement.get<script::Block>("body");
  const std::string& verb = body.front().verb;
  if (!frame.gates().any_held()) {
    frame.perform(body);
    return frame.say_undecided(verb, {"blocked", "returned"}, gates_were_opened);
  }
  // Whether a call blocks at all is told by time alone, since it may take any lock.
  const Control control = frame.observing ? Control{nullptr, blocking_threshold(frame)}
                                          : Control{&frame.pick_up<Job>(statement)};
  const std::optional<Said> said =
      probe_call(frame, {verb, "returned", "blocked"}, control, [&] { frame.perform(body); });
  const log::Value how = log::either(verb, {Op::Blocked}, "blocked", "returned");
  if (said) return frame.tell(*said, how);
  const std::string lapse = frame.gates().lapse_cause();
  if (!lapse.empty()) return frame.say_undecided(verb, {"blocked", "returned"}, lapse);
  frame.say(verb + " returned", how);
}

// Catches gates that are misused in the order written, which is the order run outside `threads`.
void check_gates(const script::Program& program) {
  Words held;
  script::walk(program.statements, [&](const Statement& statement) {
    if (statement.verb == "hold") {
      held.push_back(statement.word("stream"));
    } else if ((statement.verb == "probe" || statement.verb == "watch") && held.empty()) {
      statement.fail(text("'{}' shows nothing unless a stream is held", statement.verb));
    } else if (statement.verb == "release") {
      const std::string name = statement.word("stream");
      if (std::erase_if(held, [&](const auto& gate) { return name.empty() || gate == name; }) ==
          0) {
        statement.fail(name.empty() ? "no stream is held" : text("'{}' is not held", name));
      }
    }
  });
}

void check_probes(const script::Program& program) {
  std::map<std::string, const WorkKind*> named;
  script::walk(program.statements, [&](const Statement& statement) {
    if (statement.verb == "submit")
      named[statement.word("name")] = &work_kind(statement.word("work"));
    if (statement.verb != "probe" && statement.verb != "peek") return;
    const WorkKind& kind = *named.at(statement.word("work"));
    const Where trace = kind.effect.to;
    if (trace == Where::Traceless) {
      statement.fail(text("{} leaves no trace; probe work that follows it", kind.name));
    }
    if (statement.has("alone") &&
        (trace == Where::Device || trace == Where::Array || !kind.control.empty())) {
      statement.fail(text("{} cannot be probed 'alone'", kind.name));
    }
  });
}

}  // namespace

void add_order_verbs(Language& language) {
  language.checks.insert(language.checks.end(), {check_gates, check_probes});
  language.grammar.sets["gates"] = gate_names();
  language.grammar.sets["device-gates"] = device_gate_names();
  language.grammar.sets["host-calls"] = host_call_names();
  language.add({
      {"hold <stream:stream> [with <gate:@gates>]",
       [](Frame& frame, const Statement& statement) {
         hold(frame, statement.word("stream"), statement.word("gate"), frame.stream(statement));
       },
       [](Frame& frame, const Statement& statement) {
         prepare_gate(frame, statement.word("gate"));
       }},
      {"release <stream:stream>",
       [](Frame& frame, const Statement& statement) { release(frame, statement.word("stream")); }},
      {"release", [](Frame& frame, const Statement&) { release(frame, ""); }},
      {"submit <work:@work> [on <stream:stream>] [as <name:+work>]", submit, prepare_submit,
       check_submit},
      {"probe <work:work> [alone]", probe_work, prepare_probe},
      {"peek <work:work>", peek},
      {"watch calls <body:block>", watch_calls, prepare_watch},
      {"watch <body:statement>", watch, prepare_watch},
      {"call <call:@host-calls>",
       [](Frame& frame, const Statement& statement) {
         frame.pick_up<std::function<void()>>(statement)();
       },
       prepare_host_call},
  });
}

}  // namespace cuconform::exec
