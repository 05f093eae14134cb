#include "reference/core/entry.hpp"
#include "reference/core/scheduler.hpp"
#include "reference/stream/capture.hpp"
#include "reference/stream/stream.hpp"

namespace reference {
namespace {

std::shared_ptr<Event> event_to_observe(CUevent handle) {
  auto event = handles<Event>().at(handle);
  event->context->throw_fault();
  if (event->capture) event->capture->spoil(CUDA_ERROR_CAPTURED_EVENT);
  return event;
}

}  // namespace

void entry::EventCreate(CUevent* result, unsigned flags) {
  auto event = std::make_shared<Event>();
  event->context = &current_context();
  event->flags = flags;
  constexpr unsigned kKnown =
      CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS;
  require(result != nullptr && (flags & ~kKnown) == 0);
  require((flags & CU_EVENT_INTERPROCESS) == 0 || (flags & CU_EVENT_DISABLE_TIMING) != 0);
  if ((flags & CU_EVENT_INTERPROCESS) != 0) event->shared = std::make_shared<SharedEvent>();
  *result = handles<Event>().add(std::move(event));
}

void entry::EventDestroy_v2(CUevent handle) { handles<Event>().remove(handle); }

void entry::EventRecordWithFlags(CUevent event_handle, CUstream stream_handle, unsigned flags) {
  const StreamPtr stream = stream_at(stream_handle);
  const auto event = handles<Event>().at(event_handle);
  require(event->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
  require(flags <= CU_EVENT_RECORD_EXTERNAL);
  if (flags == CU_EVENT_RECORD_EXTERNAL) {
    require(stream->capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    enqueue(*stream, {.type = CU_GRAPH_NODE_TYPE_EVENT_RECORD, .event = event});
  } else if (stream->capture) {
    capture_record(*stream, *event);
  } else if (event->shared) {
    event->set(enqueue(*stream, event->shared->record()));
    scheduler().query({});  // another process's wait cannot make lazy work start
  } else {
    event->set(enqueue(*stream, {}));
  }
}

void entry::StreamWaitEvent(CUstream stream_handle, CUevent event_handle, unsigned flags) {
  const StreamPtr stream = stream_at(stream_handle);
  if (stream->capture && event_handle == nullptr) stream->capture->spoil(CUDA_ERROR_INVALID_HANDLE);
  const auto event = handles<Event>().at(event_handle);
  require(flags <= CU_EVENT_WAIT_EXTERNAL);
  if (flags == CU_EVENT_WAIT_EXTERNAL) {
    require(stream->capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
    enqueue(*stream, {.type = CU_GRAPH_NODE_TYPE_WAIT_EVENT, .event = event});
  } else if (stream->capture || event->capture) {
    capture_wait(stream, *event);
  } else if (event->shared) {
    enqueue(*stream, event->shared->wait());
  } else {
    enqueue(*stream, {}, {event->record});
  }
}

void entry::EventQuery(CUevent handle) {
  const auto event = event_to_observe(handle);
  forbid_unsafe_call();
  const bool done = scheduler().query({event->record});
  event->context->throw_fault();
  require(event->shared ? event->shared->wait().step() == Step::Done : done, CUDA_ERROR_NOT_READY);
}

void entry::EventSynchronize(CUevent handle) {
  const auto event = event_to_observe(handle);
  forbid_unsafe_call();
  scheduler().wait({event->shared
                        ? scheduler().submit(event->shared->wait(), event->context->fault, {})
                        : event->record});
  event->context->throw_fault();
}

void entry::EventElapsedTime(float* milliseconds, CUevent start_handle, CUevent end_handle) {
  require(milliseconds != nullptr, CUDA_ERROR_INVALID_HANDLE);
  const auto start = event_to_observe(start_handle);
  const auto end = event_to_observe(end_handle);
  require(start->record && end->record && start->context == end->context &&
              ((start->flags | end->flags) & CU_EVENT_DISABLE_TIMING) == 0,
          CUDA_ERROR_INVALID_HANDLE);
  require(scheduler().query({start->record, end->record}), CUDA_ERROR_NOT_READY);
  const auto elapsed = end->record->done_at - start->record->done_at;
  *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
}

}  // namespace reference
