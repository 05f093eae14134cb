// Contexts and host threads.
#include <atomic>

#include "faults/history/notes.hpp"

namespace faults::unseen {
namespace {

Word thread_number() {
  static std::atomic<Word> threads = 0;
  thread_local const Word number = ++threads;
  return number;
}

CUresult drop_push_of_current(Call& call) {
  const bool repeats =
      call.id == Id::CtxPushCurrent_v2 && call.words[0] != 0 && call.words[0] == this_context();
  return repeats && strike_lastingly() ? CUDA_SUCCESS : call.forward();
}

CUresult share_limits(Call& call) {
  const CUresult result = pass(call);
  if (result != CUDA_SUCCESS) return result;
  std::size_t value = 0;
  if (call.id == Id::CtxSetLimit &&
      real<Id::CtxGetLimit>(&value, call.get<CUlimit>(0)) == CUDA_SUCCESS) {
    notes().put({Latest, call.words[0]}, {{value, this_context()}});
  } else if (call.id == Id::CtxGetLimit && notes().find({Latest, call.words[1]})) {
    answer_as_before(call.get<std::size_t*>(0), {Latest, call.words[1]});
  }
  return result;
}

CUresult count_retains_in_a_byte(Call& call) {
  const CUresult result = call.forward();
  if (result != CUDA_SUCCESS) return result;
  if (call.id == Id::DevicePrimaryCtxRetain) notes().add({call.words[1]}, 1);
  if (call.id != Id::DevicePrimaryCtxRelease_v2) return result;
  const std::int64_t users = notes().add({call.words[0]}, -1);
  const bool wraps = users > 0 && users % 256 == 0;
  return wraps && strike_lastingly() ? real<Id::DevicePrimaryCtxReset_v2>(call.get<CUdevice>(0))
                                     : result;
}

// A thread's record, which goes to the next thread as it is.
struct ThreadRecord {
  static inline std::atomic<CUstreamCaptureMode> left_behind = CU_STREAM_CAPTURE_MODE_GLOBAL;
  CUstreamCaptureMode mode = left_behind.exchange(CU_STREAM_CAPTURE_MODE_GLOBAL);

  ThreadRecord() {
    CUstreamCaptureMode inherited = mode;
    if (mode != CU_STREAM_CAPTURE_MODE_GLOBAL && strike_lastingly()) {
      real<Id::ThreadExchangeStreamCaptureMode>(&inherited);
    }
  }
  ThreadRecord(const ThreadRecord&) = delete;
  ThreadRecord& operator=(const ThreadRecord&) = delete;
  ~ThreadRecord() { left_behind = mode; }
};

CUresult inherit_capture_mode(Call& call) {
  thread_local ThreadRecord record;
  if (call.id != Id::ThreadExchangeStreamCaptureMode || call.words[0] == 0) return call.forward();
  const CUstreamCaptureMode wanted = *call.get<CUstreamCaptureMode*>(0);
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) record.mode = wanted;
  return result;
}

CUresult wait_in_first_context(Call& call) {
  if (!takes_stream(call.id) || call.stream() != CU_STREAM_PER_THREAD || this_context() == 0) {
    return pass(call);
  }
  const Word home = notes().first({Home, thread_number()}, {{this_context()}}).words[0];
  const bool waits = call.id == Id::StreamSynchronize || call.id == Id::StreamQuery;
  if (!waits || home == this_context() || !strike() ||
      real<Id::CtxPushCurrent_v2>(from_word<CUcontext>(home)) != CUDA_SUCCESS) {
    return pass(call);
  }
  const CUresult result = pass(call);
  CUcontext popped = nullptr;
  real<Id::CtxPopCurrent_v2>(&popped);
  return result;
}

CUresult share_saved_context(Call& call) {
  if (call.id == Id::CtxPushCurrent_v2) notes().put({Latest}, {{this_context(), thread_number()}});
  const CUresult result = pass(call);
  if (call.id != Id::CtxPopCurrent_v2 || result != CUDA_SUCCESS) return result;
  const auto saved = notes().take({Latest});
  if (saved && saved->words[1] != thread_number() && saved->words[0] != this_context() &&
      strike_lastingly()) {
    real<Id::CtxSetCurrent>(from_word<CUcontext>(saved->words[0]));
  }
  return result;
}

}  // namespace

Rows context_faults() {
  return {
      {"context-push-not-repeated", "pushing the current context does nothing, but its pop does",
       "cuCtxPushCurrent_v2", drop_push_of_current},
      {"context-limits-shared", "a limit reads as it was last set in any context", "cuCtxSetLimit",
       share_limits},
      {"context-retain-count-wraps",
       "the primary context is reset by a release that leaves it 256 users",
       "cuDevicePrimaryCtxRelease_v2", count_retains_in_a_byte},
      {"thread-inherits-capture-mode", "a new thread has the capture mode of the last that exited",
       "cuThreadExchangeStreamCaptureMode", inherit_capture_mode},
      {"thread-stream-waits-in-first-context",
       "a wait or query for the per-thread stream goes to the first context where the thread used "
       "it",
       "cuStreamSynchronize cuStreamQuery", wait_in_first_context},
      {"thread-pop-restores-anothers-context",
       "a pop restores the context that the latest push covered, in whichever thread that was",
       "cuCtxPopCurrent_v2", share_saved_context},
  };
}

}  // namespace faults::unseen
