#include "reference/stream/capture.hpp"

#include <algorithm>

#include "reference/core/entry.hpp"
#include "reference/core/nodes.hpp"
#include "reference/core/thread.hpp"

namespace reference {
namespace {

using Captures = std::vector<std::shared_ptr<Capture>>;

Captures& ongoing_captures() { return immortal<Captures>(); }

template <class Predicate>
void spoil_captures_if(CUresult code, Predicate in_the_way) {
  bool any = false;
  for (const auto& capture : ongoing_captures()) {
    if (in_the_way(*capture)) any = capture->invalidated = true;
  }
  require(!any, code);
}

bool involves(const Capture& capture, const Context& context, bool blocking_only) {
  return std::any_of(capture.streams.begin(), capture.streams.end(), [&](const StreamPtr& stream) {
    return (stream->context == &context || stream->home == &context) &&
           (stream->blocking() || !blocking_only);
  });
}

Capture& valid_capture(const Stream& stream) {
  require(stream.capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  require(!stream.capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return *stream.capture;
}

void extend_tail(Stream& stream, const Dependencies& more) {
  Dependencies& tail = stream.capture_tail;
  for (const Dependency& next : more) {
    if (std::ranges::count(tail, next.node, &Dependency::node) == 0) tail.push_back(next);
  }
}

void check_capture_mode(CUstreamCaptureMode mode) {
  require(static_cast<unsigned>(mode) <= CU_STREAM_CAPTURE_MODE_RELAXED);
}

// A null graph asks for a new one.
void begin_capture(const StreamPtr& stream, CUstreamCaptureMode mode,
                   std::shared_ptr<Graph> graph) {
  check_capture_mode(mode);
  require(!stream->legacy(), CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!stream->capture, CUDA_ERROR_ILLEGAL_STATE);
  auto capture = std::make_shared<Capture>();
  capture->id = next_id();
  capture->mode = mode;
  capture->thread = this_thread().id;
  capture->owns_graph = !graph;
  capture->graph = graph ? std::move(graph) : create_graph();
  capture->graph->capturing = true;
  capture->streams = {stream};
  ongoing_captures().push_back(capture);
  stream->capture = std::move(capture);
}

// Whether the work of every other stream leads to the end of the first.
bool all_joined(const Capture& capture) {
  const std::vector<bool> joined = capture.graph->reaching(capture.streams[0]->capture_tail);
  for (const StreamPtr& stream : capture.streams) {
    for (const Dependency& last : stream->capture_tail) {
      if (!joined[capture.graph->index_of(last.node)]) return false;
    }
  }
  return true;
}

// By value, since the streams that let go of it here may have been its only owners.
// NOLINTNEXTLINE(performance-unnecessary-value-param)
void close_capture(std::shared_ptr<Capture> capture, bool keep_graph) {
  for (const StreamPtr& stream : capture->streams) {
    stream->capture = nullptr;
    stream->capture_tail.clear();
  }
  capture->streams.clear();
  capture->graph->capturing = false;
  if (!keep_graph && capture->owns_graph) destroy_graph(*capture->graph);
  capture->graph = nullptr;
  std::erase(ongoing_captures(), capture);
}

}  // namespace

void Capture::spoil(CUresult code) {
  invalidated = true;
  fail(code);
}

void capture_work(Stream& stream, Work work) {
  Graph& graph = *valid_capture(stream).graph;
  if (work.type != CU_GRAPH_NODE_TYPE_KERNEL) {  // only a kernel can wait for itself
    for (Dependency& last : stream.capture_tail) {
      if (last.data.type == CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC) last.data = {};
    }
  }
  stream.capture_tail = {{graph.add(std::move(work), stream.capture_tail).handle}};
}

void capture_record(Stream& stream, Event& event) {
  valid_capture(stream);
  event.record = nullptr;
  event.capture = stream.capture;
  event.captured_nodes = stream.capture_tail;
}

void capture_wait(const StreamPtr& stream, const Event& event) {
  if (stream->capture) valid_capture(*stream);
  if (!event.capture) {
    if (event.record) stream->capture->spoil(CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
    return;
  }
  Capture& capture = *event.capture;
  require(!capture.streams.empty());
  require(!capture.invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  if (stream->legacy()) capture.spoil(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  if (!stream->capture) {
    stream->capture = event.capture;
    capture.streams.push_back(stream);
  } else if (stream->capture != event.capture) {
    stream->capture->invalidated = true;
    capture.spoil(CUDA_ERROR_STREAM_CAPTURE_MERGE);
  }
  extend_tail(*stream, event.captured_nodes);
}

void forbid_capture(const Stream& stream) {
  if (stream.capture) stream.capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  if (!stream.legacy()) return;
  spoil_captures_if(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT, [&](const Capture& capture) {
    return involves(capture, *stream.context, true);
  });
}

void forbid_captures_in(const Context& context) {
  spoil_captures_if(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                    [&](const Capture& capture) { return involves(capture, context, false); });
}

void forbid_unsafe_call() {
  const HostThread& thread = this_thread();
  if (thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return;
  spoil_captures_if(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [&](const Capture& capture) {
    if (capture.thread == thread.id) return capture.mode != CU_STREAM_CAPTURE_MODE_RELAXED;
    return capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
           thread.capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
  });
}

void abandon_capture_begun_in(const Stream& stream) {
  if (stream.capture && stream.capture->streams[0].get() == &stream) {
    close_capture(stream.capture, false);
  }
}

void abandon_captures(const Context& context) {
  for (const auto& capture : Captures(ongoing_captures())) {
    if (involves(*capture, context, false)) close_capture(capture, false);
  }
}

void entry::ThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  check_capture_mode(deref(mode));
  std::swap(*mode, this_thread().capture_mode);
}

void entry::StreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
  begin_capture(stream_at(handle), mode, nullptr);
}

void entry::StreamBeginCaptureToGraph(CUstream handle, CUgraph graph_handle,
                                      const CUgraphNode* dependencies, const CUgraphEdgeData* data,
                                      size_t count, CUstreamCaptureMode mode) {
  const StreamPtr stream = stream_at(handle);
  const auto graph = graph_at(graph_handle);
  require(!graph->capturing, CUDA_ERROR_ILLEGAL_STATE);
  const Dependencies nodes = dependency_list(dependencies, count, data);
  graph->edges_to(CU_GRAPH_NODE_TYPE_KERNEL, nodes);
  begin_capture(stream, mode, graph);
  extend_tail(*stream, nodes);
}

void entry::StreamEndCapture(CUstream handle, CUgraph* result) {
  const StreamPtr stream = stream_at(handle);
  store_optional(result, nullptr);
  const auto capture = stream->capture;
  require(capture != nullptr, CUDA_ERROR_ILLEGAL_STATE);
  if (capture->streams[0] != stream) capture->spoil(CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  require(capture->mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture->thread == this_thread().id,
          CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  const bool joined = all_joined(*capture);
  const bool good = joined && !capture->invalidated;
  if (good) store_optional(result, capture->graph->handle);
  close_capture(capture, good && result != nullptr);
  require(!capture->invalidated, CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  require(joined, CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
}

void entry::StreamGetCaptureInfo_v3(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                    CUgraph* graph, const CUgraphNode** dependencies,
                                    const CUgraphEdgeData** data, size_t* count) {
  const StreamPtr stream = stream_at(handle);
  require(data == nullptr || dependencies != nullptr);
  for (const auto& capture : ongoing_captures()) {
    require(!stream->legacy() || !involves(*capture, *stream->context, true),
            CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
  }
  if (!stream->capture || stream->capture->invalidated) {
    deref(status) =
        stream->capture ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_NONE;
    return;
  }
  deref(status) = CU_STREAM_CAPTURE_STATUS_ACTIVE;
  stream->lent_nodes.clear();
  stream->lent_data.clear();
  for (const Dependency& last : stream->capture_tail) {
    require(dependencies == nullptr || data != nullptr || is_ordinary(last.data),
            CUDA_ERROR_LOSSY_QUERY);
    stream->lent_nodes.push_back(last.node);
    stream->lent_data.push_back(last.data);
  }
  store_optional(id, stream->capture->id);
  store_optional(graph, stream->capture->graph->handle);
  store_optional(dependencies, stream->lent_nodes.data());
  store_optional(data, stream->lent_data.data());
  store_optional(count, stream->capture_tail.size());
}

void entry::StreamUpdateCaptureDependencies_v2(CUstream handle, CUgraphNode* dependencies,
                                               const CUgraphEdgeData* data, size_t count,
                                               unsigned flags) {
  const StreamPtr stream = stream_at(handle);
  require(flags <= CU_STREAM_SET_CAPTURE_DEPENDENCIES);
  const Dependencies nodes = dependency_list(dependencies, count, data);
  valid_capture(*stream).graph->edges_to(CU_GRAPH_NODE_TYPE_KERNEL, nodes);
  if (flags == CU_STREAM_SET_CAPTURE_DEPENDENCIES) stream->capture_tail.clear();
  extend_tail(*stream, nodes);
}

}  // namespace reference
