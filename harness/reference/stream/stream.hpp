// Streams and events, which turn calls into ops with the right blockers.
#pragma once

#include "reference/context/context.hpp"
#include "reference/core/nodes.hpp"

namespace reference {

struct Capture;
class SharedEvent;

struct Stream : KnownBy<CUstream> {
  Context* context = nullptr;
  Context* home = nullptr;  // whose other streams it is ordered with: `context`, or a green child
  uint64_t id = 0;
  unsigned flags = 0;
  std::map<CUstreamAttrID, CUstreamAttrValue> attributes;
  OpPtr tail;

  std::shared_ptr<Capture> capture;
  Dependencies capture_tail;  // of the next captured node
  // The same, as cuStreamGetCaptureInfo lends it.
  std::vector<CUgraphNode> lent_nodes;
  std::vector<CUgraphEdgeData> lent_data;

  bool legacy() const { return home->legacy_stream.get() == this; }
  bool blocking() const { return (flags & CU_STREAM_NON_BLOCKING) == 0; }
};

using StreamPtr = std::shared_ptr<Stream>;

struct Event : KnownBy<CUevent> {
  Context* context = nullptr;
  unsigned flags = 0;
  // The latest record is an op, or a place in a capture, or there is none.
  OpPtr record;
  std::shared_ptr<Capture> capture;
  Dependencies captured_nodes;
  std::shared_ptr<SharedEvent> shared;  // an interprocess event has its records there

  void set(OpPtr op) {
    record = std::move(op);
    capture = nullptr;
  }
};

StreamPtr make_stream(Context& context);
// What a handle means in the current call. The stream's context must not have faulted.
StreamPtr stream_at(CUstream handle);

// Queues work after `also_after` and all that the stream rules demand. A capturing stream makes
// it a node instead, and the result is null.
OpPtr enqueue(Stream& stream, Work work, Ops also_after = {});
// Waits for an op of the stream, and reports the context's fault.
void await(const Stream& stream, const OpPtr& op);

Work host_function_work(CUhostFn function, void* data);

// The records of an interprocess event.
class SharedEvent {
 public:
  SharedEvent();
  explicit SharedEvent(const SharedPages::Name& name);

  SharedPages::Name name() const { return pages_.name(); }
  // Makes a new latest record, which the work completes.
  Work record() const;
  // Work that lasts until what is now the latest record is complete.
  Work wait() const;

 private:
  SharedPages pages_;
  HostRange words_;
};

}  // namespace reference
