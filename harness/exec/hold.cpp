#include "exec/hold.hpp"

#include <array>
#include <thread>

#include "exec/host_word.hpp"
#include "exec/launch.hpp"
#include "exec/table.hpp"

namespace cuconform::exec {
namespace {

// Past the warden's limit, so that the warden can name the cause; under a display's watchdog.
constexpr auto gate_deadline = 1500ms;

struct Holding {
  Frame& frame;
  CUstream stream;
  GateWords* words;
  CUdeviceptr address;
};

std::uint64_t in_nanoseconds(Clock::duration duration) {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(duration).count();
}

CUfunction gate_kernel(Frame& frame) {
  return frame.run.session.own_kernel(frame.context(), "gate", "gate");
}

void spin_on_device(const Holding& gate, std::string_view route) {
  launch_own(gate.frame, route, gate_kernel(gate.frame), {gate.address, gate.words->nanoseconds},
             gate.stream);
}

void wait_on_host(void* pointer) {
  auto* words = static_cast<GateWords*>(pointer);
  const Clock::time_point end = Clock::now() + std::chrono::nanoseconds(words->nanoseconds);
  store_release<std::uint32_t>(&words->state, GateWords::Running);
  while (load_acquire(&words->open) == 0 && Clock::now() < end) std::this_thread::sleep_for(10us);
  store_release<std::uint32_t>(
      &words->state, load_acquire(&words->open) != 0 ? GateWords::Opened : GateWords::Expired);
}

struct GateKind {
  std::string_view name;
  void (*enqueue)(const Holding&);
  bool on_device = true;
  bool reports = true;
};

constexpr std::array<GateKind, 6> gate_kinds{{
    {"kernel", [](const Holding& gate) { spin_on_device(gate, "kernel"); }},
    {"ex", [](const Holding& gate) { spin_on_device(gate, "ex"); }},
    {"graph", [](const Holding& gate) { spin_on_device(gate, "graph"); }},
    {"host-function",
     [](const Holding& gate) {
       gate.frame.cu.call<Id::LaunchHostFunc>(gate.stream, wait_on_host, gate.words);
     },
     false},
    {"callback",
     [](const Holding& gate) {
       const CUstreamCallback callback = [](CUstream, CUresult, void* words) {
         wait_on_host(words);
       };
       gate.frame.cu.call<Id::StreamAddCallback>(gate.stream, callback, gate.words, 0U);
     },
     false},
    {"value-wait",
     [](const Holding& gate) {
       gate.frame.cu.call<Id::StreamWaitValue32_v2>(gate.stream, gate.address, 1U, 0U);
     },
     true, false},
}};

GateTrial try_gate(Frame& frame, Clock::duration deadline) {
  Session& session = frame.run.session;
  const driver::Api& cu = session.plumbing;
  Context& context = frame.context();
  CUfunction mark = session.own_kernel(context, "mark", "mark");
  CUfunction gate = gate_kernel(frame);
  CUstream held = context.observer();
  CUstream other = context.control();
  const Span marked = context.scratch.pinned(sizeof(std::uint32_t));
  const Span span = context.scratch.pinned(sizeof(GateWords));
  auto* words = reinterpret_cast<GateWords*>(span.host);
  launch_plainly(session, mark, marked.device, 0, other);
  cu.call<Id::CtxSynchronize>();

  GateTrial trial;
  const Clock::time_point start = Clock::now();
  launch_plainly(session, gate, span.device, in_nanoseconds(deadline), held);
  trial.launches_block = Clock::now() - start > deadline * 3 / 4;
  const bool seen_running = poll(deadline / 4,
                                 [&] {
                                   return cu.ready<Id::StreamQuery>(held) ||
                                          load_acquire(&words->state) != GateWords::Queued;
                                 }) &&
                            load_acquire(&words->state) == GateWords::Running;
  // With too few hardware queues, only work that waits behind the gate holds up other streams.
  launch_plainly(session, mark, marked.device, 1, held);
  launch_plainly(session, mark, marked.device, 1, other);
  trial.streams_overlap = poll(deadline / 4, [&] { return cu.ready<Id::StreamQuery>(other); }) &&
                          load_acquire(&words->state) < GateWords::Opened;
  store_release<std::uint64_t>(&words->open, 1);
  cu.call<Id::CtxSynchronize>();
  trial.mapped_memory_is_live = seen_running && load_acquire(&words->state) == GateWords::Opened;
  return trial;
}

}  // namespace

Words gate_names() { return names_in(gate_kinds); }

const GateTrial& gate_trial(Frame& frame) {
  std::optional<GateTrial>& known = frame.run.session.gate_trial;
  if (known) return *known;
  GateTrial trial = try_gate(frame, frame.scaled(100ms));
  // A busy machine can spoil one try. What was seen to work in either does work.
  if (trial.launches_block || !trial.mapped_memory_is_live || !trial.streams_overlap) {
    const GateTrial again = try_gate(frame, frame.scaled(800ms));
    trial = {trial.launches_block && again.launches_block,
             trial.mapped_memory_is_live || again.mapped_memory_is_live,
             trial.streams_overlap || again.streams_overlap};
  }
  return known.emplace(trial);
}

void prepare_gate(Frame& frame) {
  gate_trial(frame);
  gate_kernel(frame);
  frame.context().scratch.pinned(0);
}

void hold(Frame& frame, const std::string& name, std::string_view kind_name, CUstream stream) {
  const GateTrial& trial = gate_trial(frame);
  if (kind_name.empty()) {
    const bool fall_back = !trial.mapped_memory_is_live && !trial.launches_block;
    kind_name = fall_back ? "host-function" : "kernel";
    if (fall_back) frame.run.observe("gate", "host-function, since mapped memory is not live");
  }
  const GateKind& kind = row_named(gate_kinds, kind_name);
  const Span span = frame.context().scratch.pinned(sizeof(GateWords));
  auto* words = reinterpret_cast<GateWords*>(span.host);
  words->nanoseconds = in_nanoseconds(frame.scaled(gate_deadline));

  Gates& gates = frame.run.gates;
  if (trial.launches_block) {
    gates.lapse("launches wait for their kernel, as with CUDA_LAUNCH_BLOCKING=1");
  } else if (kind.on_device && !trial.mapped_memory_is_live) {
    throw driver::Abandoned("this gate needs mapped memory that a running kernel can see change");
  }
  gates.add({name, words, 1, kind.reports});
  kind.enqueue({frame, stream, words, span.device});
}

void release(Frame& frame, std::string_view name) {
  const auto running = frame.run.gates.release(name);
  if (!frame.run.gates.any_shut()) return;
  for (const Gate& gate : running) {
    poll(frame.scaled(20ms),
         [&] { return load_acquire(&gate.words->state) != GateWords::Running; });
  }
}

}  // namespace cuconform::exec
