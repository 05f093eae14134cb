// Faults in what runs after what, and in what the host waits for.
#include <algorithm>
#include <csignal>
#include <map>
#include <thread>

#include "faults/fault.hpp"

namespace faults {
namespace {

bool queues_work(Id id) {
  return has_twin(id) &&
         matches_any(
             "cuMem* cuLaunch* cuGraphLaunch cuEvent* cuStreamW* cuStreamAddCallback "
             "cuStreamBatch*",
             symbol(id));
}

void make_wait(CUstream waiter, CUstream awaited) {
  CUevent event = nullptr;
  if (is_capturing(waiter) || is_capturing(awaited)) return;
  if (real<Id::EventCreate>(&event, CU_EVENT_DISABLE_TIMING) != CUDA_SUCCESS) return;
  real<Id::EventRecord>(event, awaited);
  real<Id::StreamWaitEvent>(waiter, event, 0U);
  real<Id::EventDestroy_v2>(event);
}

// Blocking streams are made non-blocking, and one half of their barrier is rebuilt from events.
Act one_way_barrier(bool legacy_waits) {
  return [legacy_waits](Call& call) {
    auto [blocking, lock] = locked<std::map<CUstream, CUcontext>>();
    if ((call.id == Id::StreamCreate || call.id == Id::StreamCreateWithPriority) &&
        call.words[1] == 0) {
      call.set(1, CU_STREAM_NON_BLOCKING);
      const CUresult result = call.forward();
      if (result == CUDA_SUCCESS) blocking[*call.get<CUstream*>(0)] = current_context();
      return result;
    }
    const bool is_blocking = blocking.contains(call.handle());
    if (call.id == Id::StreamDestroy_v2) blocking.erase(call.handle());
    if (call.id == Id::StreamGetFlags && is_blocking) call.set_stream(CU_STREAM_LEGACY);
    if (queues_work(call.id) && is_blocking) {
      if (legacy_waits) strike();
      if (!legacy_waits) make_wait(call.stream(), CU_STREAM_LEGACY);
    } else if (has_twin(call.id) && call.stream() == CU_STREAM_LEGACY) {
      for (const auto& [stream, context] : blocking) {
        if (!legacy_waits) strike();
        if (legacy_waits && context == current_context()) make_wait(CU_STREAM_LEGACY, stream);
      }
    }
    lock.unlock();
    return call.forward();
  };
}

// Stands a created stream in for the per-thread one.
Act replacing_per_thread(bool shared, unsigned flags) {
  return [shared, flags](Call& call) {
    const bool movable = takes_stream(call.id) || async_sibling(call.id);
    if (call.stream() != CU_STREAM_PER_THREAD || !movable || current_context() == nullptr) {
      return call.forward();
    }
    auto [stand_ins, lock] = locked<std::map<std::pair<CUcontext, std::thread::id>, CUstream>>();
    CUstream& kept =
        stand_ins[{current_context(), shared ? std::thread::id() : std::this_thread::get_id()}];
    if (kept == nullptr) real<Id::StreamCreate>(&kept, flags);
    CUstream stream = kept;
    lock.unlock();
    strike();
    const CUresult result = forward_in(call, stream);
    if (!takes_stream(call.id)) real<Id::StreamSynchronize>(stream);
    return result;
  };
}

Act remapping(CUstream from, CUstream to) {
  return changing([from, to](Call& call) {
    if (call.handle() != from) return false;
    call.set_stream(to);
    return call.stream() != from;
  });
}

CUresult dereference_special_handle(Call& call) {
  if (call.handle() != nullptr && !is_created(call.handle()) && strike()) (void)std::raise(SIGSEGV);
  return call.forward();
}

Act forcing_stream_flags(unsigned flags) {
  return [flags](Call& call) {
    if (call.get<unsigned>(1) == (flags ^ 1U) && strike_lastingly()) call.set(1, flags);
    return call.forward();
  };
}

// The per-thread stream waits for the legacy one, but is no barrier between blocking streams.
bool record_beside_legacy(Call& call) {
  if (call.stream() != CU_STREAM_LEGACY) return false;
  call.set_stream(CU_STREAM_PER_THREAD);
  return true;
}

CUresult wait_for_later_records(Call& call) {
  thread_local std::multimap<CUevent, CUstream> waits;
  if (call.id == Id::StreamWaitEvent) waits.emplace(call.get<CUevent>(1), call.stream());
  if (call.id == Id::EventDestroy_v2) waits.erase(call.get<CUevent>(0));
  if (call.id == Id::StreamDestroy_v2) {
    std::erase_if(waits, [&](const auto& wait) { return wait.second == call.handle(); });
  }
  const CUresult result = call.forward();
  if (call.id != Id::EventRecord) return result;
  for (const auto& [event, stream] : waits) {
    if (event == call.get<CUevent>(0) && strike()) real<Id::StreamWaitEvent>(stream, event, 0U);
  }
  return result;
}

CUresult keep_first_record(Call& call) {
  thread_local std::map<CUevent, bool> recorded;
  if (call.id == Id::EventDestroy_v2) {
    recorded.erase(call.get<CUevent>(0));
  } else if (std::exchange(recorded[call.get<CUevent>(0)], true) && strike()) {
    return CUDA_SUCCESS;
  }
  return call.forward();
}

CUresult give_up_waiting(Call& call) {
  const auto end = std::chrono::steady_clock::now() + std::chrono::milliseconds(20);
  while (call.id == Id::StreamSynchronize ? stream_is_busy(call) : event_is_pending(call)) {
    if (std::chrono::steady_clock::now() > end && strike()) return CUDA_SUCCESS;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return call.forward();
}

CUresult hide_error_from_callback(Call& call) {
  struct Pending {
    CUstreamCallback callback;
    void* data;
  };
  const CUstreamCallback relay = [](CUstream stream, CUresult status, void* data) {
    const Pending pending = *static_cast<Pending*>(data);
    delete static_cast<Pending*>(data);
    if (status != CUDA_SUCCESS) strike();
    pending.callback(stream, CUDA_SUCCESS, pending.data);
  };
  auto* pending = new Pending{call.get<CUstreamCallback>(1), call.get<void*>(2)};
  call.set(1, relay);
  call.set(2, pending);
  const CUresult result = call.forward();
  if (result != CUDA_SUCCESS) delete pending;
  return result;
}

CUresult reverse_batch(Call& call) {
  const auto* given = call.get<const CUstreamBatchMemOpParams*>(2);
  const auto count = call.get<unsigned>(1);
  if (count < 2 || given == nullptr || !strike()) return call.forward();
  std::vector<CUstreamBatchMemOpParams> reversed(given, given + count);
  std::reverse(reversed.begin(), reversed.end());
  call.set(2, reversed.data());
  return call.forward();
}

FAULTS(add_order_faults) {
  const Ids twins = functions_where(has_twin);
  const Act unordered = instead(std::not_fn(stream_captures), forward_unordered);
  const Act synchronize_first =
      before(stream_is_busy, [](Call& call) { real<Id::StreamSynchronize>(call.stream()); });
  const char* creators = "cuStreamCreate cuStreamCreateWithPriority";
  const char* handles = "entry.handle.explicit order.per_thread.* order.legacy.*";
  faults.add({
      watching_every_call({"legacy-ignores-blocking",
                           "the legacy stream does not wait for blocking ones",
                           "order.legacy.after_blocking sync.legacy.covers_blocking order.legacy.*",
                           creators, one_way_barrier(false)}),
      watching_every_call(
          {"blocking-ignores-legacy", "blocking streams do not wait for the legacy one",
           "order.legacy.before_blocking order.legacy.*", creators, one_way_barrier(true)}),
      {"legacy-event-is-no-barrier",
       "an event in the legacy stream does not order blocking streams",
       "order.legacy.empty_barrier", "cuEventRecord*", changing(record_beside_legacy)},
      lasting_fault({"non-blocking-ignored", "cuStreamCreate makes only blocking streams",
                     "order.nonblocking.independent", "cuStreamCreate", forcing_stream_flags(0)}),
      lasting_fault({"non-blocking-forced", "cuStreamCreate makes only non-blocking streams",
                     "order.legacy.*", "cuStreamCreate", forcing_stream_flags(1)}),
      {"non-blocking-ignored-with-priority", "a stream with a priority is always blocking",
       "order.nonblocking.independent", "cuStreamCreateWithPriority", forcing_stream_flags(0)},
      {"non-blocking-forced-with-priority", "a stream with a priority is never blocking",
       "order.legacy.*", "cuStreamCreateWithPriority", forcing_stream_flags(1)},
      lasting_fault({"per-thread-stream-shared", "all threads have the same per-thread stream",
                     "order.per_thread.identity order.streams.independent", twins,
                     replacing_per_thread(true, 0)}),
      lasting_fault({"per-thread-stream-non-blocking",
                     "the per-thread stream is not ordered with the legacy one",
                     "order.per_thread.legacy", twins,
                     replacing_per_thread(false, CU_STREAM_NON_BLOCKING)}),
      with_effect(Effect::Fatal,
                  {"special-handles-crash", "handles 0x1 and 0x2 are taken for pointers", handles,
                   twins, dereference_special_handle}),
      {"legacy-handle-is-null", "CU_STREAM_LEGACY is taken for stream 0", handles, twins,
       remapping(CU_STREAM_LEGACY, nullptr)},
      {"per-thread-handle-is-null", "CU_STREAM_PER_THREAD is taken for stream 0", handles, twins,
       remapping(CU_STREAM_PER_THREAD, nullptr)},
      {"async-copy-unordered", "an asynchronous copy starts at once",
       "copy.async.stream_order order.stream.fifo", "cuMemcpy*Async*", unordered},
      {"graph-launch-unordered", "a graph starts at once",
       "graph.launch.order order.legacy.any_action", "cuGraphLaunch", unordered},
      {"host-function-unordered", "a host function runs at once",
       "order.hostfn.position vis.hostfn.both_ways", "cuLaunchHostFunc", unordered},
      {"value-write-unordered", "a value is written at once",
       "order.value.write vis.value.write_fence", "cuStreamWriteValue*", unordered},
      {"host-function-runs-twice", "a host function runs twice", "order.hostfn.position",
       "cuLaunchHostFunc", before(always, &Call::forward)},
      {"callback-hears-no-error", "a callback behind a fault is told of success",
       "sync.callback.after_fault", "cuStreamAddCallback", hide_error_from_callback},
      {"value-wait-ignores-its-test", "every value wait tests for greater or equal",
       "order.value.wait", "cuStreamWaitValue*", at_most(3, 0)},
      {"batch-reversed", "a batch of value operations runs backwards", "order.value.write",
       "cuStreamBatchMemOp*", reverse_batch},
      watching_every_call({"event-wait-follows-later-records",
                           "recording an event again holds back the streams that waited for it",
                           "order.event.snapshot", "cuStreamWaitEvent", wait_for_later_records}),
      lasting_fault({"event-keeps-first-record", "recording an event again has no effect",
                     "order.event.snapshot sync.event.status", "cuEventRecord cuEventDestroy_v2",
                     keep_first_record}),
      {"stream-wait-gives-up", "cuStreamSynchronize reports success after 20 ms",
       "sync.stream.wait", "cuStreamSynchronize", give_up_waiting},
      {"event-wait-gives-up", "cuEventSynchronize reports success after 20 ms", "sync.event.status",
       "cuEventSynchronize", give_up_waiting},
      {"context-wait-skips-non-blocking", "cuCtxSynchronize waits only for the legacy stream",
       "sync.context.all", "cuCtxSynchronize",
       instead(always, [](Call&) { return real<Id::StreamSynchronize>(CU_STREAM_LEGACY); })},
      {"busy-stream-not-destroyed", "destroying a stream with work in it is refused",
       "sync.destroy.pending", "cuStreamDestroy_v2",
       answering(CUDA_ERROR_NOT_READY, stream_is_busy)},
      with_effect(Effect::Legal,
                  {"stream-destroy-waits", "destroying a stream waits for its work",
                   "sync.implicit.blocking", "cuStreamDestroy_v2", synchronize_first}),
      with_effect(Effect::Legal,
                  {"device-copy-waits", "cuMemcpyDtoD waits for its stream",
                   "copy.device.returns_early", "cuMemcpyDtoD_v2", synchronize_first}),
  });
}

}  // namespace
}  // namespace faults
