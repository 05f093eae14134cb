#include "exec/state/ledger.hpp"

#include <unistd.h>

#include <algorithm>

#include "log/logger.hpp"

namespace cuconform::exec {
namespace {

using api::Id;

std::uint64_t bits(const void* handle) { return reinterpret_cast<std::uint64_t>(handle); }

bool ends_context(std::string_view undoer) {
  return undoer == "cuCtxDestroy" || undoer == "cuGreenCtxDestroy" ||
         undoer == "cuDevicePrimaryCtxRelease";
}

// `which` is as in api::Making: "1", or "*0".
std::uint64_t pick(Id id, const void* const* arguments, const std::string& which) {
  const auto index = static_cast<std::size_t>(which.back() - '0');
  const api::Type& type = *api::parameters(id)[index].type;
  if (!which.starts_with('*')) return type.load(arguments[index]);
  const void* pointer = argument<const void*>(arguments, index);
  return pointer == nullptr ? 0 : type.element->load(pointer);
}

bool is_open(const driver::Api& cu, CUstream capturing) {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  (void)cu.attempt<Id::StreamIsCapturing>(capturing, &status);
  return status != CU_STREAM_CAPTURE_STATUS_NONE;
}

void quietly(const std::function<void()>& step) {
  try {
    step();
  } catch (const std::runtime_error&) {
    // The rest is still worth undoing.
  }
}

}  // namespace

void Ledger::add(Entry entry) {
  // A driver that wrote no handle has made nothing that could be destroyed.
  if (entry.arguments[0] == 0xCDCDCDCDCDCDCDCD) return;
  const std::lock_guard lock(mutex_);
  entries_.push_front(std::move(entry));
  script::limits::require_keepable(entries_.size(), "objects");
}

void Ledger::remove(std::string_view undoer, std::uint64_t handle) {
  const std::lock_guard lock(mutex_);
  if (undoer == "cuMemFree") allocations.forget(handle);
  if (undoer == "cuStreamDestroy") capturing_.erase(reinterpret_cast<CUstream>(handle));
  if (undoer == "cuGraphDestroy") captured_into_.erase(reinterpret_cast<CUgraph>(handle));
  const auto found = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.undoer == undoer && entry.arguments[0] == handle;
  });
  if (found != entries_.end()) entries_.erase(found);
}

void Ledger::own(Id maker, const void* handle) {
  if (handle == nullptr) return;
  add({api::making(maker)->undoer, {bits(handle)}, nullptr, driver::Lifetime::current()});
}

void Ledger::forget(Id undoer, std::uint64_t handle) {
  remove(api::undoing(undoer)->undoer, handle);
}

bool Ledger::owns(std::uint64_t handle) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(
      entries_, [&](const Entry& entry) { return !entry.action && entry.arguments[0] == handle; });
}

std::size_t Ledger::objects() const {
  const std::lock_guard lock(mutex_);
  return files.size() +
         std::ranges::count_if(entries_, [](const Entry& entry) { return !entry.action; });
}

bool Ledger::is_capturing(const driver::Api& cu) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(capturing_, [&](const auto& each) {
    return !each.second.is_over() && is_open(cu, each.first);
  });
}

void Ledger::restore(const Context* context, std::function<void()> action, bool last) {
  add({"",
       {},
       context,
       context != nullptr ? context->lifetime : driver::Lifetime(),
       std::move(action),
       last});
}

bool Ledger::is_first_change(std::string setting) {
  const std::lock_guard lock(mutex_);
  return changed_.insert(std::move(setting)).second;
}

void Ledger::note(Id id, const void* const* arguments, const Context* context) {
  if (const std::uint64_t size = allocations.note(id, arguments); size != 0)
    leftovers.note_allocation(size, api::making(id)->undoer == "cuMemFreeHost");
  if (const api::Making* making = api::making(id)) {
    Entry entry{making->undoer, {}, context};
    if (!making->outlives_context && context != nullptr) entry.lifetime = context->lifetime;
    const Words picks = split(making->arguments);
    for (std::size_t i = 0; i < picks.size(); ++i)
      entry.arguments.at(i) = pick(id, arguments, picks[i]);
    add(std::move(entry));
  } else if (const std::optional<api::Undoing> undoing = api::undoing(id)) {
    remove(undoing->undoer, pick(id, arguments, std::to_string(undoing->parameter)));
  } else {
    note_special(id, arguments, context);
  }
}

void Ledger::own_graph_memory(CUdeviceptr start, std::size_t size, const Context* context) {
  add({"cuMemFree", {start}, context});
  allocations.add({start, start + size, false});
}

// Where what is made depends on the arguments.
void Ledger::note_special(Id id, const void* const* arguments, const Context* context) {
  const std::string_view name = api::function(id).base;
  const std::size_t last = api::parameters(id).size() - 1;
  if (name == "cuStreamBeginCapture" || name == "cuStreamBeginCaptureToGraph") {
    begin_capture(argument<CUstream>(arguments, 0),
                  name.ends_with("Graph") ? argument<CUgraph>(arguments, 1) : nullptr);
  } else if (name == "cuStreamEndCapture") {
    own_captured(reinterpret_cast<CUgraph>(pick(id, arguments, "*1")));
  } else if (name == "cuGraphAddMemAllocNode") {
    const auto& node = *argument<CUDA_MEM_ALLOC_NODE_PARAMS*>(arguments, last);
    own_graph_memory(node.dptr, node.bytesize, context);
  } else if (name == "cuGraphAddNode") {
    const CUgraphNodeParams& node = *argument<CUgraphNodeParams*>(arguments, last);
    if (node.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC)
      own_graph_memory(node.alloc.dptr, node.alloc.bytesize, context);
    if (node.type == CU_GRAPH_NODE_TYPE_MEM_FREE) remove("cuMemFree", node.free.dptr);
    if (node.type == CU_GRAPH_NODE_TYPE_GRAPH &&
        node.graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE) {
      remove("cuGraphDestroy", bits(node.graph.graph));
    }
  } else if (name.ends_with("ExportToShareableHandle")) {
    if (argument<CUmemAllocationHandleType>(arguments, 2) !=
        CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR)
      return;
    const std::lock_guard lock(mutex_);
    if (const int file = *argument<int*>(arguments, 0); file > STDERR_FILENO)
      files.emplace_back(file);
  } else if (name == "cuCtxFromGreenCtx") {
    const std::lock_guard lock(mutex_);
    green_[argument<CUgreenCtx>(arguments, 1)] = *argument<CUcontext*>(arguments, 0);
  }
}

void Ledger::begin_capture(CUstream stream, CUgraph into) {
  const std::lock_guard lock(mutex_);
  const auto made = std::ranges::find_if(entries_, [&](const Entry& entry) {
    return entry.undoer == "cuStreamDestroy" && entry.arguments[0] == bits(stream);
  });
  capturing_[stream != nullptr ? stream : CU_STREAM_PER_THREAD] =
      made != entries_.end() ? made->lifetime : driver::Lifetime();
  if (into != nullptr) captured_into_.insert(into);
}

void Ledger::own_captured(CUgraph graph) {
  const std::lock_guard lock(mutex_);
  if (!captured_into_.contains(graph)) own(Id::GraphCreate, graph);
}

void Ledger::end_captures(const driver::Api& cu) {
  const std::lock_guard lock(mutex_);
  for (const auto& [stream, lifetime] : std::exchange(capturing_, {})) {
    if (lifetime.is_over() || !is_open(cu, stream)) continue;
    log::note(log::Op::EndCapture, stream);
    CUgraph graph = nullptr;
    if (cu.attempt<Id::StreamEndCapture>(stream, &graph) == CUDA_SUCCESS) {
      own_captured(graph);
    }
  }
}

CUcontext Ledger::retained(CUdevice device, std::size_t most) const {
  const std::lock_guard lock(mutex_);
  std::vector<std::uint64_t> retained;
  for (const Entry& entry : entries_) {
    if (entry.undoer == "cuDevicePrimaryCtxRelease" &&
        entry.arguments[0] == static_cast<std::uint64_t>(device)) {
      retained.push_back(entry.arguments[1]);
    }
  }
  return !retained.empty() && retained.size() <= most ? reinterpret_cast<CUcontext>(retained[0])
                                                      : nullptr;
}

CUcontext Ledger::context_of(CUgreenCtx green) const {
  const std::lock_guard lock(mutex_);
  const auto found = green_.find(green);
  return found == green_.end() ? nullptr : found->second;
}

void Ledger::undo(const driver::Api& cu, Session& session, bool contexts) {
  const std::lock_guard lock(mutex_);
  files.clear();
  for (auto next = entries_.begin(); next != entries_.end();) {
    if ((next->last || ends_context(next->undoer)) != contexts) {
      ++next;
      continue;
    }
    const Entry entry = std::move(*next);
    next = entries_.erase(next);
    if (entry.lifetime.is_over()) continue;
    quietly([&] {
      auto* const handle = reinterpret_cast<void*>(entry.arguments[0]);
      Context* ending = entry.undoer == "cuCtxDestroy"
                            ? session.find(static_cast<CUcontext>(handle))
                        : entry.undoer == "cuGreenCtxDestroy"
                            ? session.find(context_of(static_cast<CUgreenCtx>(handle)))
                            : nullptr;
      if (ending != nullptr) {
        session.make_current(ending);
        ending->empty();
        ending->lifetime.end();
        session.make_current(nullptr);
      } else if (entry.context != nullptr && !ends_context(entry.undoer)) {
        entry.context->lifetime.is_over() ? (void)session.enter(session.device(), "primary")
                                          : session.make_current(entry.context);
      }
      if (entry.action) return entry.action();
      const std::array<const void*, 2> arguments{entry.arguments.data(), &entry.arguments[1]};
      (void)cu.invoke(*api::find_function(entry.undoer), arguments.data());
    });
  }
}

}  // namespace cuconform::exec
