// Streams and events.
#include "faults/history/notes.hpp"
#include "faults/tracking.hpp"

namespace faults::unseen {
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
  std::mutex mutex;
  std::array<Entry, 512> entries{};
  std::size_t used = 0;
};

void run_ring_entry(void* address) {
  auto* entry = static_cast<HostFunctionRing::Entry*>(address);
  std::unique_lock lock(lasting<HostFunctionRing>().mutex);
  const HostFunctionRing::Entry due = *entry;
  entry->pending = false;
  lock.unlock();
  due.function(due.data);
}

CUresult queue_through_ring(Call& call) {
  if (call.id != Id::LaunchHostFunc || call.words[1] == 0 || is_capturing(call.stream())) {
    return call.forward();
  }
  auto& ring = lasting<HostFunctionRing>();
  std::unique_lock lock(ring.mutex);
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

}  // namespace

Rows stream_faults() {
  return {
      {"stream-pooled-as-it-was",
       "a new stream is a destroyed one, with that one's priority, attributes and id",
       "cuStreamDestroy_v2", pool_streams},
      {"stream-stays-idle-through-graphs",
       "a stream that was synchronized counts as idle until work other than a graph enters it",
       "cuGraphLaunch", stay_idle_through_graphs},
      {"stream-host-functions-overwritten",
       "a pending host function is overwritten by the 512th after it", "cuLaunchHostFunc",
       queue_through_ring},
      {"event-pooled-with-its-record", "a new event is a destroyed one, with that one's record",
       "cuEventDestroy_v2", pool_events},
      {"event-bound-to-first-stream",
       "an event is recorded in the first created stream that it was recorded in", "cuEventRecord*",
       record_in_first_stream},
      {"event-time-cached-by-pair",
       "the time between two events stays the same when they are recorded again",
       "cuEventElapsedTime*", cache_elapsed_time},
  };
}

}  // namespace faults::unseen
