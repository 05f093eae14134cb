#include "exec/probe.hpp"

#include <array>

#include "exec/hold.hpp"
#include "exec/host_thread.hpp"

namespace cuconform::exec {
namespace {

constexpr std::array patience_factors{1, 20, 400};

// How long a control may take. A driver that cannot overlap would cost this much for every probe.
Clock::duration stall_limit(Frame& frame) {
  const int patience = frame.run.request.patience;
  if (patience > 0) return frame.scaled(100ms * patience);
  if (!gate_trial(frame).streams_overlap) return frame.scaled(200us);
  return frame.scaled(frame.run.state.stalls >= CaseState::enough ? 1ms : 50ms);
}

// After the control, the subject gets as long again and a little more. An observation is compared
// from run to run and never retried, so it starts with more.
Clock::duration grace(const Frame& frame, Clock::duration control_took) {
  const Clock::duration wanted = (frame.scaled(frame.observing ? 1ms : 50us) + control_took) *
                                 patience_factors.at(frame.run.request.patience);
  return std::min(wanted, frame.scaled(150ms));
}

}  // namespace

Said probe(Frame& frame, const Subject& subject, Job* control, Clock::duration window) {
  Gates& gates = frame.run.gates;
  const Clock::duration limit = stall_limit(frame);
  Progress seen = Progress::Pending;
  const auto settled = [&] {
    seen = subject.look(frame, limit);
    return seen != Progress::Pending || !gates.any_shut();
  };

  std::string doubt;
  if (!gates.any_held()) {
    doubt = "the gates had been opened, to let a blocked call return";
  } else if (!settled()) {
    const Clock::time_point start = Clock::now();
    if (control != nullptr) {
      control->submit(frame, frame.context().control());
      const bool ended = poll(limit, [&] {
        control->nudge(frame);
        return control->progress(frame, limit) == Progress::Done || settled();
      });
      if (!ended) doubt = "the control never overtook the gate, so waiting shows nothing";
    }
    if (doubt.empty() && seen == Progress::Pending) {
      poll(window + grace(frame, Clock::now() - start), settled);
    }
  }
  if (seen == Progress::Unknown) doubt = "device memory could not be read while the gate was shut";
  if (!doubt.empty()) ++frame.run.state.stalls;
  if (const std::string lapse = gates.lapse_cause(); !lapse.empty()) doubt = lapse;

  if (!doubt.empty()) {
    frame.run.doubt(doubt);
    return {subject.name + " undecided", false, {subject.if_pending, subject.if_done}};
  }
  const bool done = seen == Progress::Done;
  return {text("{} {}", subject.name, done ? subject.if_done : subject.if_pending), !done};
}

void call_watched(Frame& frame, const std::function<void()>& call,
                  const std::function<bool(Frame&, const std::atomic<bool>&)>& decide) {
  Gates& gates = frame.run.gates;
  // One for each calling thread, kept so that a probe does not pay for starting a thread.
  thread_local HostThread helper;
  std::atomic<bool> ready = false;
  std::atomic<bool> entered = false;
  std::atomic<bool> returned = false;
  Frame aside = frame;

  helper.start([&] {
    try {
      ready = true;
      aside.attach();
      while (!entered) std::this_thread::yield();
      if (poll(aside.scaled(30us), [&] { return returned.load(); })) return;
      const bool overtook = decide(aside, returned);
      if (!overtook && !returned) gates.release("");
    } catch (const std::exception&) {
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
    call();
  } catch (const std::exception&) {
    thrown = std::current_exception();
  }
  returned = true;
  --gates.calls_watched;
  frame.watched = was_watched;
  const std::exception_ptr thrown_aside = helper.finish();
  if (thrown || thrown_aside) std::rethrow_exception(thrown ? thrown : thrown_aside);
}

}  // namespace cuconform::exec
