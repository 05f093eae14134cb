// Contexts and host threads.
#include <atomic>

#include "faults/history/kinds.hpp"

namespace faults::history {
namespace {

CUresult drop_push_of_current(Call& call) {
  const bool repeats =
      call.id == Id::CtxPushCurrent_v2 && call.words[0] != 0 && call.words[0] == this_context();
  return repeats && strike_lastingly() ? CUDA_SUCCESS : call.forward();
}

void share_limits(Call& call) {
  std::size_t value = 0;
  if (call.id == Id::CtxSetLimit &&
      real<Id::CtxGetLimit>(&value, call.get<CUlimit>(0)) == CUDA_SUCCESS) {
    notes().put({Latest, call.words[0]}, {{value, this_context()}});
  } else if (call.id == Id::CtxGetLimit && notes().find({Latest, call.words[1]})) {
    answer_as_before(call.get<std::size_t*>(0), {Latest, call.words[1]});
  }
}

void count_retains_in_a_byte(Call& call) {
  if (call.id == Id::DevicePrimaryCtxRetain) notes().add({call.words[1]}, 1);
  if (call.id != Id::DevicePrimaryCtxRelease_v2) return;
  const std::int64_t users = notes().add({call.words[0]}, -1);
  if (users > 0 && users % 256 == 0 && strike_lastingly())
    real<Id::DevicePrimaryCtxReset_v2>(call.get<CUdevice>(0));
}

// A thread's state, which goes to the next thread as it is.
struct ThreadState {
  static inline std::atomic<CUstreamCaptureMode> left_behind = CU_STREAM_CAPTURE_MODE_GLOBAL;
  CUstreamCaptureMode mode = left_behind.exchange(CU_STREAM_CAPTURE_MODE_GLOBAL);

  ThreadState() {
    CUstreamCaptureMode inherited = mode;
    if (mode != CU_STREAM_CAPTURE_MODE_GLOBAL && strike_lastingly()) {
      real<Id::ThreadExchangeStreamCaptureMode>(&inherited);
    }
  }
  ThreadState(const ThreadState&) = delete;
  ThreadState& operator=(const ThreadState&) = delete;
  ~ThreadState() { left_behind = mode; }
};

CUresult inherit_capture_mode(Call& call) {
  thread_local ThreadState state;
  if (call.id != Id::ThreadExchangeStreamCaptureMode || call.words[0] == 0) return call.forward();
  const CUstreamCaptureMode wanted = *call.get<CUstreamCaptureMode*>(0);
  const CUresult result = call.forward();
  if (result == CUDA_SUCCESS) state.mode = wanted;
  return result;
}

CUresult wait_in_first_context(Call& call) {
  if (!takes_stream(call.id) || call.stream() != CU_STREAM_PER_THREAD || this_context() == 0) {
    return pass(call);
  }
  const Word home = notes().first({Home, this_thread()}, {{this_context()}}).words[0];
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
  if (call.id == Id::CtxPushCurrent_v2) notes().put({Latest}, {{this_context(), this_thread()}});
  const CUresult result = pass(call);
  if (call.id != Id::CtxPopCurrent_v2 || result != CUDA_SUCCESS) return result;
  const auto saved = notes().take({Latest});
  if (saved && saved->words[1] != this_thread() && saved->words[0] != this_context() &&
      strike_lastingly()) {
    real<Id::CtxSetCurrent>(from_word<CUcontext>(saved->words[0]));
  }
  return result;
}

// A push on top of a push loses the context beneath.
CUresult shallow_stack(Call& call) {
  thread_local int depth = 0;
  if (call.id == Id::CtxPopCurrent_v2 && depth > 0) --depth;
  if (call.id != Id::CtxPushCurrent_v2 || ++depth < 2 || !strike()) return call.forward();
  return real<Id::CtxSetCurrent>(call.get<CUcontext>(0));
}

// The context that any thread chose last.
void one_current_context(Call& call) {
  static std::atomic<CUcontext> last_chosen = nullptr;
  if (is_like(call, "cuCtx[PS]*Current* cuCtxCreate* cuCtxDestroy*"))
    last_chosen = current_context();
  if (CUcontext last = last_chosen; call.id == Id::CtxGetCurrent && last != nullptr &&
                                    last != *call.get<CUcontext*>(0) && strike()) {
    *call.get<CUcontext*>(0) = last;
  }
}

FAULTS(add_context_history_faults) {
  add_kind(faults, {"shallow-stack", "replaces the top after one push", "context.stack", true},
           "cuCtxPushCurrent_v2", shallow_stack);
  add_kind(faults, {"shared-by-threads", "gives any thread's last choice", "context.stack", true},
           "cuCtxGetCurrent", after_success(one_current_context));

  add_unseen(faults, "context-push-not-repeated",
             "pushing the current context does nothing, but its pop does", "cuCtxPushCurrent_v2",
             drop_push_of_current);
  add_unseen(faults, "context-limits-shared", "a limit reads as it was last set in any context",
             "cuCtxSetLimit", after_passing(share_limits));
  add_unseen(faults, "context-retain-count-wraps",
             "the primary context is reset by a release that leaves it 256 users",
             "cuDevicePrimaryCtxRelease_v2", after_success(count_retains_in_a_byte));
  add_unseen(faults, "thread-inherits-capture-mode",
             "a new thread has the capture mode of the last that exited",
             "cuThreadExchangeStreamCaptureMode", inherit_capture_mode);
  add_unseen(
      faults, "thread-stream-waits-in-first-context",
      "a wait or query for the per-thread stream goes to the first context where the thread used "
      "it",
      "cuStreamSynchronize cuStreamQuery", wait_in_first_context);
  add_unseen(
      faults, "thread-pop-restores-anothers-context",
      "a pop restores the context that the latest push covered, in whichever thread that was",
      "cuCtxPopCurrent_v2", share_saved_context);
}

}  // namespace
}  // namespace faults::history
