#include "exec/order/hold.hpp"

#include <array>
#include <thread>

#include "exec/kernel/launch.hpp"
#include "exec/resources/host_word.hpp"

namespace cuconform::exec {
namespace {

// Past the warden's limit, so that the warden can name the cause; under a display's watchdog.
constexpr auto gate_deadline = 1500ms;

constexpr const char* launches_block =
    "launches wait for their kernel, as with CUDA_LAUNCH_BLOCKING=1";

struct Holding {
  Frame& frame;
  CUstream stream;
  GateWords* words;
  CUdeviceptr address;
};

std::uint64_t in_nanoseconds(Clock::duration duration) {
  return std::chrono::duration_cast<std::chrono::nanoseconds>(duration).count();
}

CUfunction gate_kernel(Frame& frame) { return frame.own_kernel("gate", "gate"); }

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

void wait_in_batch(const Holding& gate) {
  CUstreamBatchMemOpParams wait{};
  wait.operation = CU_STREAM_MEM_OP_WAIT_VALUE_32;
  wait.waitValue.address = gate.address;
  wait.waitValue.value = 1;
  gate.frame.cu().call<Id::StreamBatchMemOp_v2>(gate.stream, 1U, &wait, 0U);
}

template <bool as_callback = false>
void run_on_host(const Holding& gate) {
  gate.frame.run_on_host<wait_on_host>(gate.stream, as_callback, Op::WaitAtGate, gate.words);
}

bool needs_host_gate(const GateTrial& trial) {
  return !trial.mapped_memory_is_live && !trial.launches_block;
}

// The stream itself gets only a wait, for an event behind a gate in another.
void wait_for_event(const Holding& gate) {
  Frame& frame = gate.frame;
  auto& aside = frame.owned<driver::OwnedStream, Id::StreamCreate>(CU_STREAM_NON_BLOCKING);
  auto& event = frame.owned<driver::OwnedEvent, Id::EventCreate>(CU_EVENT_DISABLE_TIMING);
  const Holding there{frame, aside.get(), gate.words, gate.address};
  needs_host_gate(gate_trial(frame)) ? run_on_host(there) : spin_on_device(there, "kernel");
  frame.cu().call<Id::EventRecord>(event.get(), aside.get());
  frame.cu().call<Id::StreamWaitEvent>(gate.stream, event.get(), 0U);
}

struct GateKind {
  std::string_view name;
  void (*enqueue)(const Holding&);
  bool needs_live_memory = true;
  bool reports = true;
};

constexpr std::array<GateKind, 10> gate_kinds{{
    {"kernel", [](const Holding& gate) { spin_on_device(gate, "kernel"); }},
    {"ex", [](const Holding& gate) { spin_on_device(gate, "ex"); }},
    {"cooperative", [](const Holding& gate) { spin_on_device(gate, "cooperative"); }},
    {"graph", [](const Holding& gate) { spin_on_device(gate, "graph"); }},
    {"host-function", run_on_host<false>, false},
    {"callback", run_on_host<true>, false},
    {"value-wait",
     [](const Holding& gate) {
       gate.frame.cu().call<Id::StreamWaitValue32_v2>(gate.stream, gate.address, 1U, 0U);
     },
     true, false},
    {"wide-value-wait",
     [](const Holding& gate) {
       gate.frame.cu().call<Id::StreamWaitValue64_v2>(gate.stream, gate.address, 1U, 0U);
     },
     true, false},
    {"batch", wait_in_batch, true, false},
    {"event", wait_for_event, false},
}};

Holding new_holding(Frame& frame, CUstream stream) {
  const Span span = frame.context().scratch.pinned(sizeof(GateWords));
  auto* words = reinterpret_cast<GateWords*>(span.host);
  if (needs_host_gate(gate_trial(frame)) && !log::is_exporting()) {
    // Only the host waits at it, and a mirror would write stale words over those in mapped memory.
    static std::array<GateWords, 4096> unmapped;
    static std::atomic<std::size_t> taken;
    words = &(unmapped[taken++ % unmapped.size()] = {});
  }
  words->nanoseconds = in_nanoseconds(frame.scaled(gate_deadline));
  return {frame, stream, words, span.device};
}

void add_gate(Frame& frame, const Gate& gate, bool needs_live_memory) {
  const GateTrial& trial = gate_trial(frame);
  if (trial.launches_block) {
    frame.gates().lapse(launches_block);
  } else if (needs_live_memory && !trial.mapped_memory_is_live) {
    throw driver::Abandoned(
        "this gate needs mapped memory that the host and a kernel share at once");
  }
  frame.gates().add(gate);
}

GateTrial try_gate(Frame& frame, Clock::duration deadline) {
  const log::Aside aside;
  Session& session = frame.session();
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
  // The answer must come with no driver call: a gate is often opened while one is blocked.
  const auto has_ended = [&] { return load_acquire(&words->state) != GateWords::Running; };
  trial.mapped_memory_is_live = seen_running && poll(deadline / 2, has_ended) &&
                                load_acquire(&words->state) == GateWords::Opened;
  cu.call<Id::CtxSynchronize>();
  // A mirror that runs on a timer gets this far. There, a missing write shows nothing about order.
  for (std::uint32_t value = 2; value < 6 && trial.mapped_memory_is_live; ++value) {
    launch_plainly(session, mark, marked.device, value, other);
    cu.call<Id::CtxSynchronize>();
    trial.mapped_memory_is_live =
        load_acquire(reinterpret_cast<std::uint32_t*>(marked.host)) == value;
  }
  return trial;
}

}  // namespace

Words gate_names() { return names_in(gate_kinds); }

Words device_gate_names() {
  Words names = gate_names();
  std::erase_if(names, [](auto& name) { return name == "host-function" || name == "callback"; });
  return names;
}

const GateTrial& gate_trial(Frame& frame) {
  std::optional<GateTrial>& known = frame.session().gate_trial;
  if (known) return *known;
  GateTrial trial = try_gate(frame, frame.scaled(100ms));
  // A busy machine can spoil one try. What was seen to work in either does work.
  if (trial.launches_block || !trial.mapped_memory_is_live || !trial.streams_overlap) {
    const GateTrial again = try_gate(frame, frame.scaled(800ms));
    trial = {trial.launches_block && again.launches_block,
             trial.mapped_memory_is_live || again.mapped_memory_is_live,
             trial.streams_overlap || again.streams_overlap};
  }
  if (needs_host_gate(trial)) Scratch::keep_pinned_small();
  return known.emplace(trial);
}

void require_prompt_launches(Frame& frame) {
  if (gate_trial(frame).launches_block) throw driver::Abandoned(launches_block);
}

void prepare_gate(Frame& frame, std::string_view kind) {
  const GateTrial& trial = gate_trial(frame);
  gate_kernel(frame);
  Context& context = frame.context();
  context.scratch.pinned(0);
  const Session& session = frame.session();
  if (kind == "wide-value-wait") require_feature(frame, "wide-values");
  // The first use of a kind can make the driver set things up, which waits for every stream.
  const std::string warm = text("{} gate", kind);
  if (kind.empty() || !trial.mapped_memory_is_live || context.warmed.contains(warm)) return;
  const Holding open = new_holding(frame, context.control());
  open.words->open = 1;
  log::note(Op::Preopen, Address(open.words));
  row_named(gate_kinds, kind).enqueue(open);
  session.plumbing.call<Id::CtxSynchronize>();
  context.warmed.insert(warm);
}

void hold(Frame& frame, const std::string& name, std::string_view kind_name, CUstream stream) {
  if (kind_name.empty()) {
    const bool fall_back = needs_host_gate(gate_trial(frame));
    kind_name = fall_back ? "host-function" : "kernel";
    if (fall_back) frame.report().observe("gate", "host-function, since mapped memory is not live");
  }
  const GateKind& kind = row_named(gate_kinds, kind_name);
  const Holding gate = new_holding(frame, stream);
  const auto owner = frame.is_per_thread(stream) ? std::this_thread::get_id() : std::thread::id();
  add_gate(frame, {name, gate.words, 1, kind.reports, owner}, kind.needs_live_memory);
  kind.enqueue(gate);
}

CUdeviceptr add_value_gate(Frame& frame, const std::string& name, std::uint64_t shut,
                           std::uint64_t key, std::uint64_t last_resort) {
  const Holding gate = new_holding(frame, nullptr);
  gate.words->open = shut;
  add_gate(frame, {name, gate.words, key, false}, true);
  frame.at_end([words = gate.words, last_resort] { store_release(&words->open, last_resort); });
  return gate.address;
}

void release(Frame& frame, std::string_view name) {
  const auto running = frame.gates().release(name);
  if (!frame.gates().any_shut()) return;
  for (const Gate& gate : running) {
    poll(frame.scaled(20ms),
         [&] { return load_acquire(&gate.words->state) != GateWords::Running; });
  }
}

}  // namespace cuconform::exec
