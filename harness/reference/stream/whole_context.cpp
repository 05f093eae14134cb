// The calls that wait for, record or hold back every stream of a context.
#include "reference/core/entry.hpp"
#include "reference/core/scheduler.hpp"
#include "reference/stream/capture.hpp"

namespace reference {

void entry::CtxSynchronize_v2(CUcontext handle) {
  Context& context = exact_context(handle);
  forbid_captures_in(context);
  drain(context);
  context.owner().throw_fault();
}

void entry::CtxRecordEvent(CUcontext handle, CUevent event_handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  Context& context = exact_context(handle);
  const auto event = handles<Event>().at(event_handle);
  require(event->context == &context.owner(), CUDA_ERROR_INVALID_HANDLE);
  context.owner().throw_fault();
  forbid_captures_in(context);
  event->set(scheduler().submit({}, context.owner().fault, context.pending_work()));
}

void entry::CtxWaitEvent(CUcontext handle, CUevent event_handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  Context& context = exact_context(handle);
  const auto event = handles<Event>().at(event_handle);
  context.owner().throw_fault();
  forbid_captures_in(context);
  if (event->capture) event->capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  context.barrier = scheduler().submit({}, context.owner().fault, {context.barrier, event->record});
}

void entry::GreenCtxRecordEvent(CUgreenCtx handle, CUevent event) {
  CtxRecordEvent(green_context_at(handle).handle, event);
}

void entry::GreenCtxWaitEvent(CUgreenCtx handle, CUevent event) {
  CtxWaitEvent(green_context_at(handle).handle, event);
}

}  // namespace reference
