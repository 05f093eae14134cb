#include "reference/stream/stream.hpp"

#include <algorithm>

#include "reference/core/entry.hpp"
#include "reference/core/scheduler.hpp"
#include "reference/core/thread.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

// The stream's own work and, for the legacy stream, that of every blocking stream.
void add_covered_work(const Stream& stream, Ops& ops) {
  ops.push_back(stream.tail);
  if (!stream.legacy()) return;
  for (const Tail& tail : stream.home->tails) {
    if (tail.blocking) ops.push_back(tail.op);
  }
}

Ops work_to_observe(Stream& stream) {
  forbid_capture(stream);
  forbid_unsafe_call();
  Ops ops;
  add_covered_work(stream, ops);
  return ops;
}

// Like NVIDIA's driver, it takes some questions for calls that cannot be captured.
StreamPtr uncaptured_stream_at(CUstream handle) {
  StreamPtr stream = stream_at(handle);
  if (stream->capture) stream->capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  return stream;
}

void check_stream_attribute(CUstreamAttrID attribute) {
  require(attribute == CU_STREAM_ATTRIBUTE_ACCESS_POLICY_WINDOW ||
          attribute == CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY ||
          attribute == CU_STREAM_ATTRIBUTE_PRIORITY ||
          attribute == CU_STREAM_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP ||
          attribute == CU_STREAM_ATTRIBUTE_MEM_SYNC_DOMAIN);
}

CUstreamAttrValue stream_attribute(const Stream& stream, CUstreamAttrID attribute) {
  const auto found = stream.attributes.find(attribute);
  if (found != stream.attributes.end()) return found->second;
  CUstreamAttrValue initial{};
  if (attribute == CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY) {
    initial.syncPolicy = CU_SYNC_POLICY_AUTO;
  }
  return initial;
}

void set_priority(Stream& stream, int priority) {
  stream.attributes[CU_STREAM_ATTRIBUTE_PRIORITY].priority =
      std::clamp(priority, greatest_priority(), kLeastPriority);
}

Context& current_home() {
  current_context();
  return exact_context(nullptr);
}

StreamPtr created_stream_at(CUstream handle) {
  StreamPtr stream = handles<Stream>().at(handle);
  require(!stream->home->destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return stream;
}

void create_stream(CUstream* result, Context& home, unsigned flags, int priority) {
  StreamPtr stream = make_stream(home);
  require(result != nullptr && (flags & ~CU_STREAM_NON_BLOCKING) == 0);
  stream->flags = flags;
  if (priority != kLeastPriority) set_priority(*stream, priority);
  *result = handles<Stream>().add(std::move(stream));
}

}  // namespace

StreamPtr make_stream(Context& context) {
  auto stream = std::make_shared<Stream>();
  stream->context = &context.owner();
  stream->home = &context;
  stream->id = next_id();
  return stream;
}

StreamPtr stream_at(CUstream handle) {
  HostThread& thread = this_thread();
  if (handle == nullptr) handle = thread.per_thread_entry ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY;
  if (handle == CU_STREAM_LEGACY) return current_home().legacy_stream;
  if (handle == CU_STREAM_PER_THREAD) {
    Context& context = current_home();
    StreamPtr& stream = context.per_thread_streams[thread.id];
    if (!stream) {
      stream = make_stream(context);
      // The work in it lives on, and still orders the legacy stream.
      thread.at_exit.emplace_back(
          [&context, id = thread.id] { context.per_thread_streams.erase(id); });
    }
    return stream;
  }
  StreamPtr stream = created_stream_at(handle);
  stream->context->throw_fault();
  return stream;
}

OpPtr enqueue(Stream& stream, Work work, Ops also_after) {
  if (stream.capture) {
    capture_work(stream, std::move(work));
    return nullptr;
  }
  forbid_capture(stream);
  Context& context = *stream.home;
  Ops blockers = std::move(also_after);
  add_covered_work(stream, blockers);
  blockers.push_back(context.barrier);
  if (context.parent != nullptr) blockers.push_back(context.parent->barrier);
  if (stream.blocking()) blockers.push_back(context.legacy_stream->tail);
  OpPtr op = scheduler().submit(std::move(work), stream.context->fault, blockers);

  std::erase_if(context.tails,
                [&](const Tail& tail) { return tail.op->done || tail.op == stream.tail; });
  context.tails.push_back({op, stream.blocking()});
  stream.tail = op;
  return op;
}

void await(const Stream& stream, const OpPtr& op) {
  scheduler().wait({op});
  stream.context->throw_fault();
}

void entry::StreamCreateWithPriority(CUstream* result, unsigned flags, int priority) {
  create_stream(result, current_home(), flags, priority);
}

void entry::GreenCtxStreamCreate(CUstream* result, CUgreenCtx green, unsigned flags, int priority) {
  require(green != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  require(flags == CU_STREAM_NON_BLOCKING);
  create_stream(result, green_context_at(green), flags, priority);
}

void entry::StreamDestroy_v2(CUstream handle) {
  abandon_capture_begun_in(*created_stream_at(handle));
  handles<Stream>().remove(handle);
}

void entry::StreamQuery(CUstream handle) {
  const StreamPtr stream = stream_at(handle);
  const bool done = scheduler().query(work_to_observe(*stream));
  stream->context->throw_fault();
  require(done, CUDA_ERROR_NOT_READY);
}

void entry::StreamSynchronize(CUstream handle) {
  const StreamPtr stream = stream_at(handle);
  scheduler().wait(work_to_observe(*stream));
  stream->context->throw_fault();
}

void entry::LaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  enqueue(*stream_at(handle), host_function_work(function, data));
}

void entry::StreamAddCallback(CUstream handle, CUstreamCallback callback, void* data,
                              unsigned flags) {
  const StreamPtr stream = stream_at(handle);
  require(callback != nullptr && flags == 0);
  forbid_capture(*stream);
  enqueue(*stream, {.type = CU_GRAPH_NODE_TYPE_HOST,
                    .host_function = [=](CUresult fault) { callback(handle, fault, data); }});
}

Work host_function_work(CUhostFn function, void* data) {
  require(function != nullptr);
  return {.type = CU_GRAPH_NODE_TYPE_HOST, .host_function = [=](CUresult fault) {
            if (fault == CUDA_SUCCESS) function(data);
          }};
}

void entry::StreamGetId(CUstream handle, unsigned long long* id) {
  deref(id) = uncaptured_stream_at(handle)->id;
}

void entry::StreamGetPriority(CUstream handle, int* priority) {
  deref(priority) = stream_attribute(*stream_at(handle), CU_STREAM_ATTRIBUTE_PRIORITY).priority;
}

void entry::StreamGetFlags(CUstream handle, unsigned* flags) {
  deref(flags) = uncaptured_stream_at(handle)->flags;
}

void entry::StreamGetCtx(CUstream handle, CUcontext* context) {
  deref(context) = stream_at(handle)->home->handle;
}

void entry::StreamGetCtx_v2(CUstream handle, CUcontext* context, CUgreenCtx* green_context) {
  const StreamPtr stream = stream_at(handle);
  require(context != nullptr || green_context != nullptr);
  store_optional(context, stream->context->handle);
  store_optional(green_context, stream->home->green_handle);
}

void entry::StreamGetGreenCtx(CUstream handle, CUgreenCtx* green_context) {
  deref(green_context) = stream_at(handle)->home->green_handle;
}

void entry::StreamGetDevice(CUstream handle, CUdevice* device) {
  deref(device) = uncaptured_stream_at(handle)->context->device;
}

void entry::StreamGetAttribute(CUstream handle, CUstreamAttrID attribute,
                               CUstreamAttrValue* value) {
  check_stream_attribute(attribute);
  deref(value) = stream_attribute(*stream_at(handle), attribute);
}

void entry::StreamSetAttribute(CUstream handle, CUstreamAttrID attribute,
                               const CUstreamAttrValue* value) {
  const StreamPtr stream = stream_at(handle);
  check_stream_attribute(attribute);
  check_attribute(attribute, deref(value));
  if (attribute == CU_STREAM_ATTRIBUTE_SYNCHRONIZATION_POLICY) {
    require(value->syncPolicy >= CU_SYNC_POLICY_AUTO &&
            value->syncPolicy <= CU_SYNC_POLICY_BLOCKING_SYNC);
  }
  stream->attributes[attribute] = *value;
  if (attribute == CU_STREAM_ATTRIBUTE_PRIORITY) set_priority(*stream, value->priority);
}

void entry::StreamCopyAttributes(CUstream destination, CUstream source) {
  const StreamPtr to = stream_at(destination);
  const StreamPtr from = stream_at(source);
  require(to->context == from->context);
  to->attributes = from->attributes;
}

}  // namespace reference
