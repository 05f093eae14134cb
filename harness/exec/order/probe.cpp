#include "exec/order/probe.hpp"

#include <array>

#include "exec/order/hold.hpp"
#include "exec/resources/host_thread.hpp"

namespace cuconform::exec {
namespace {

constexpr std::array patience_factors{1, 20, 400};

// How long a control may take. A driver that cannot overlap would cost this much for every probe.
Clock::duration stall_limit(Frame& frame) {
  const int patience = frame.plan().request.patience;
  if (!gate_trial(frame).streams_overlap) return frame.scaled(patience > 0 ? 2ms : 100us);
  if (patience > 0) return frame.scaled(50ms * patience);
  return frame.scaled(frame.case_state().stalls >= CaseState::enough ? 1ms : 20ms);
}

// After the control, the subject gets as long again and a little more. An observation is compared
// from run to run and never retried, so it starts with more.
Clock::duration grace(const Frame& frame, Clock::duration control_took) {
  const Clock::duration wanted = (frame.scaled(frame.observing ? 1ms : 50us) + control_took) *
                                 patience_factors.at(frame.plan().request.patience);
  return std::min(wanted, frame.scaled(150ms));
}

void start_control(Frame& frame, const Control& control) {
  if (control.gate.empty()) return control.job->submit(frame, frame.context().control());
  frame.gates().release(control.gate);
}

bool control_is_done(Frame& frame, const Control& control, Clock::duration limit) {
  const bool idle = frame.cu().ready<Id::StreamQuery>(frame.context().control());
  return control.gate.empty() ? control.job->progress(frame, limit) == Progress::Done : idle;
}

}  // namespace

Said probe(Frame& frame, const Subject& subject, const Control& control) {
  const log::Aside aside;
  Gates& gates = frame.gates();
  const Clock::duration limit = stall_limit(frame);
  Progress seen = Progress::Pending;
  const auto settled = [&] {
    seen = subject.look(limit);
    return seen != Progress::Pending || !gates.any_shut();
  };

  std::string doubt;
  if (!gate_trial(frame).streams_overlap) {
    // Where unrelated streams hold each other up, a control that overtakes was only lucky.
    if (!poll(limit, settled) || seen == Progress::Unknown) doubt = no_overlap;
  } else if (!settled()) {
    const Clock::time_point start = Clock::now();
    if (control.job != nullptr) {
      start_control(frame, control);
      const bool ended =
          poll(limit, [&] { return control_is_done(frame, control, limit) || settled(); });
      if (!ended) doubt = "the control never overtook the gate, so waiting shows nothing";
    }
    if (doubt.empty() && seen == Progress::Pending) {
      poll(control.window + grace(frame, Clock::now() - start), settled);
    }
  }
  if (seen == Progress::Unknown && doubt.empty()) {
    doubt = "device memory could not be read while the gate was shut";
  }
  if (!doubt.empty()) ++frame.case_state().stalls;
  if (!gates.any_held()) doubt = gates_were_opened;
  if (const std::string lapse = gates.lapse_cause(); !lapse.empty()) doubt = lapse;

  if (!doubt.empty()) {
    frame.report().doubt(doubt);
    return {subject.name + " undecided", false, {subject.if_pending, subject.if_done}};
  }
  const bool done = seen == Progress::Done;
  return {text("{} {}", subject.name, done ? subject.if_done : subject.if_pending), !done};
}

std::optional<Said> probe_call(Frame& frame, Subject subject, Control control,
                               const std::function<void()>& call,
                               const std::function<bool()>& landed) {
  Gates& gates = frame.gates();
  // A blocked copy holds a lock that every submission to NVIDIA's driver needs, though queries do
  // not. So the control is queued now, behind a gate of its own, and let go once the call blocks.
  const GateTrial& trial = gate_trial(frame);
  if (control.job != nullptr && trial.mapped_memory_is_live && trial.streams_overlap) {
    const log::Aside aside;
    control.gate = text("control {}", static_cast<void*>(control.job));
    hold(frame, control.gate, "kernel", frame.context().control());
    control.job->submit(frame, frame.context().control());
  }
  const auto free_control = [&] {
    if (!control.gate.empty()) gates.release(control.gate);
  };

  std::atomic<bool> ready = false;
  std::atomic<bool> entered = false;
  std::atomic<bool> returned = false;
  subject.look = [&](Clock::duration) {
    return returned || (landed && landed()) ? Progress::Done : Progress::Pending;
  };
  std::optional<Said> answer;
  // One for each calling thread, kept so that a probe does not pay for starting a thread.
  thread_local HostThread helper;
  helper.start([&, aside = frame]() mutable {
    try {
      aside.attach();
      ready = true;
      while (!entered) std::this_thread::yield();
      poll(aside.scaled(30us), [&] { return returned.load(); });
      if (!returned) answer = probe(aside, subject, control);
      free_control();
      // A call that has returned by now did so while the gates were shut, whatever the probe saw.
      if (answer && answer->answers.empty() && (!answer->patient || returned)) answer.reset();
      if (answer && !returned) gates.release("");
    } catch (const std::exception&) {
      ready = true;
      gates.release("");
      throw;
    }
  });
  while (!ready) std::this_thread::yield();

  std::exception_ptr thrown;
  const bool was_watched = std::exchange(frame.watched, true);
  ++gates.calls_watched;
  entered = true;
  try {
    const log::Block watched(Op::Watch);
    call();
  } catch (const std::exception&) {
    thrown = std::current_exception();
  }
  returned = true;
  --gates.calls_watched;
  frame.watched = was_watched;
  const std::exception_ptr thrown_aside = helper.finish();
  if (thrown || thrown_aside) std::rethrow_exception(thrown ? thrown : thrown_aside);
  return answer;
}

}  // namespace cuconform::exec
