// Streams and events.
#include "faults/history/kinds.hpp"

namespace faults::history {
namespace {

CUresult pool_streams(Call& call) {
  if (is_like(call, "cuStreamCreate*")) {
    return make_from_pool(call, {this_context(), call.words[1]});
  }
  const bool spare = call.id == Id::StreamDestroy_v2 && fits_pool(call) &&
                     !is_capturing(call.handle()) && !is_busy(call.handle());
  return spare ? destroy_into_pool(call) : pass(call);
}

CUresult stay_idle_through_graphs(Call& call) {
  if (!is_created(call.handle())) return pass(call);
  const Words known_idle{to_word(call.handle())};
  if (call.id != Id::StreamSynchronize) {
    if (!is_like(call, "cuGraphLaunch cuStreamQuery cuStreamGet* cuStreamIsCapturing")) {
      notes().take(known_idle);
    }
    return pass(call);
  }
  if (notes().find(known_idle) && is_busy(call.handle()) && strike()) return CUDA_SUCCESS;
  const CUresult result = pass(call);
  if (result == CUDA_SUCCESS) notes().put(known_idle, {});
  return result;
}

struct HostFunctionRing {
  struct Entry {
    CUhostFn function;
    void* data;
    bool pending;
  };
  std::array<Entry, 512> entries{};
  std::size_t used = 0;
};

void run_ring_entry(void* address) {
  auto* entry = static_cast<HostFunctionRing::Entry*>(address);
  auto [ring, lock] = locked<HostFunctionRing>();
  const HostFunctionRing::Entry due = *entry;
  entry->pending = false;
  lock.unlock();
  due.function(due.data);
}

CUresult queue_through_ring(Call& call) {
  if (call.id != Id::LaunchHostFunc || call.words[1] == 0 || is_capturing(call.stream())) {
    return call.forward();
  }
  auto [ring, lock] = locked<HostFunctionRing>();
  auto& entry = ring.entries[ring.used++ % ring.entries.size()];
  if (!entry.pending || strike()) {
    entry = {call.get<CUhostFn>(1), call.get<void*>(2), true};
    call.set(1, &run_ring_entry);
    call.set(2, &entry);
  }
  lock.unlock();
  return call.forward();
}

CUresult pool_events(Call& call) {
  if (call.id == Id::EventCreate) return make_from_pool(call, {this_context(), call.words[1]});
  return call.id == Id::EventDestroy_v2 ? destroy_into_pool(call) : pass(call);
}

CUresult record_in_first_stream(Call& call) {
  if (is_like(call, "cuEventRecord*") && is_created(call.handle()) &&
      !is_capturing(call.handle())) {
    auto* const home =
        from_word<CUstream>(notes().first({call.words[0]}, {{call.words[1]}}).words[0]);
    if (home != call.handle() && !is_capturing(home) && strike()) call.set_stream(home);
  }
  return pass(call);
}

CUresult cache_elapsed_time(Call& call) {
  const CUresult result = pass(call);
  if (!is_like(call, "cuEventElapsedTime*") || is_error(result)) return result;
  const Words pair{call.words[1], call.words[2]};
  if (result == CUDA_SUCCESS) {
    answer_as_before(call.get<float*>(0), pair);
    return result;
  }
  const auto before = notes().find(pair);
  if (!before || call.words[0] == 0 || !strike()) return result;
  *call.get<float*>(0) = from_word<float>(before->words[0]);
  return CUDA_SUCCESS;
}

enum class Blind { ToThreads, ToContexts };

// Remembers that a default stream is idle, under a key that lacks its thread or its context.
Act remembering_idle(Id id, Blind blind) {
  return [id, blind](Call& call) {
    CUstream stream = call.stream();
    if (!has_twin(call.id) || is_created(stream)) return call.forward();
    const Words owner{stream == CU_STREAM_PER_THREAD ? this_thread() : 0, this_context()};
    const Words key{to_word(stream), owner[blind == Blind::ToThreads ? 1 : 0]};
    if (call.id != Id::StreamSynchronize && call.id != Id::StreamQuery) {
      notes().take(key);
      return call.forward();
    }
    const auto seen = notes().find(key);
    if (call.id == id && seen && seen->words != owner && is_busy(stream) && strike())
      return CUDA_SUCCESS;
    const CUresult result = call.forward();
    if (result == CUDA_SUCCESS) notes().put(key, {owner});
    return result;
  };
}

// A new object's flags are those of the last one that had its handle.
void inherit_flags(Call& call) {
  const Word made = made_by(call);
  const Words old = notes().put({made}, {{call.words[1]}}).words;
  if (old.empty() || old[0] == call.words[1] || !strike()) return;
  call.id == Id::EventCreate ? real<Id::EventDestroy_v2>(from_word<CUevent>(made))
                             : real<Id::StreamDestroy_v2>(from_word<CUstream>(made));
  call.words[1] = old[0];
  call.forward();
}

FAULTS(add_stream_history_faults) {
  const char* waits = "cuStreamQuery cuStreamSynchronize";
  add_kind(faults,
           {"idle-across-threads", "takes another thread's idle stream for its own",
            "order.per_thread.identity", true},
           waits, [](Id id) { return remembering_idle(id, Blind::ToThreads); });
  add_kind(faults,
           {"idle-across-contexts", "takes another context's idle stream for its own",
            "sync.special.context", true},
           waits, [](Id id) { return remembering_idle(id, Blind::ToContexts); });
  add_kind(faults,
           {"flags-inherited", "keeps the flags of the handle's last owner", "history.object.fresh",
            false, true},
           "cuEventCreate cuStreamCreateWithPriority", after_success(inherit_flags));

  add_unseen(faults, "stream-pooled-as-it-was",
             "a new stream is a destroyed one, with that one's priority, attributes and id",
             "cuStreamDestroy_v2", pool_streams);
  add_unseen(
      faults, "stream-stays-idle-through-graphs",
      "a stream that was synchronized counts as idle until work other than a graph enters it",
      "cuGraphLaunch", stay_idle_through_graphs);
  add_unseen(faults, "stream-host-functions-overwritten",
             "a pending host function is overwritten by the 512th after it", "cuLaunchHostFunc",
             queue_through_ring);
  add_unseen(faults, "event-pooled-with-its-record",
             "a new event is a destroyed one, with that one's record", "cuEventDestroy_v2",
             pool_events);
  add_unseen(faults, "event-bound-to-first-stream",
             "an event is recorded in the first created stream that it was recorded in",
             "cuEventRecord*", record_in_first_stream);
  add_unseen(faults, "event-time-cached-by-pair",
             "the time between two events stays the same when they are recorded again",
             "cuEventElapsedTime*", cache_elapsed_time);
}

}  // namespace
}  // namespace faults::history
