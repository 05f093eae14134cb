// The same few mistakes, made in one function at a time.
#include <set>
#include <span>

#include "faults/fault.hpp"

namespace faults {
namespace {

// The first row that matches a function gives the rules that its faults break.
constexpr std::array<std::pair<const char*, const char*>, 23> rules_by_function{{
    {"cuMemcpy*BatchAsync*", "copy.async.stream_order order.stream.fifo copy.batch.*"},
    {"cuMemAlloc*Async cuMemFreeAsync", "order.stream.fifo pool.*"},
    {"cuMemPrefetch* cuMemDiscard*", "order.stream.fifo managed.*"},
    {"cuMemcpy*Async* cuMemset*Async", "copy.async.stream_order order.stream.fifo"},
    {"cuMemcpy* cuMemset*", "copy.sync.default_stream copy.*"},
    {"cuLaunchHostFunc cuStreamAddCallback", "order.hostfn.position order.legacy.any_action"},
    {"cuLaunch*", "order.stream.fifo vis.kernel.boundary launch.* param.both.rejected"},
    {"cuStreamWaitValue*", "order.value.wait"},
    {"cuStreamWriteValue* cuStreamBatchMemOp*", "order.value.write"},
    {"cuStreamWaitEvent", "order.event.* graph.capture.fork_join"},
    {"cuEvent*", "sync.event.* order.event.wait vis.host.after_sync"},
    {"cuStreamSynchronize",
     "sync.stream.wait sync.legacy.* vis.host.after_sync graph.capture.invalidate"},
    {"cuStreamQuery",
     "sync.stream.query sync.query.progress sync.legacy.* graph.capture.invalidate"},
    {"cuCtxSynchronize*", "sync.context.all launch.fault.sticky"},
    {"cuCtx*Event", "sync.context.event"},
    {"cuStreamGetId", "order.per_thread.identity"},
    {"cuStreamGetCtx* cuStreamGetDevice", "sync.special.context sync.created.*"},
    {"cuStreamGetFlags cuStreamGetPriority", "sync.created.properties entry.default.properties"},
    {"*Captur*", "graph.capture.*"},
    {"*ParamInfo", "param.info.*"},
    {"cuGraph*", "graph.*"},
    {"cuPointerSetAttribute cuCtxSetFlags", "copy.sync_memops"},
    {"*", "order.stream.fifo"},
}};

// These change an answer only where the documents promise none. With one device, that is true of a
// stream's device too.
constexpr const char* legal_mistakes =
    "ignores-stream:cuStreamGetDevice twin-is-legacy:cuStreamGetPriority "
    "twin-is-legacy:cuMemcpy3DBatchAsync* hides-errors:cu*GetParamInfo "
    "twin-is-legacy:cuMemPrefetchBatchAsync twin-is-legacy:cuMemDiscard* "
    "hides-errors:cuStreamBeginCapture_v2";

constexpr const char* idle = "it only returns success";
constexpr const char* hidden = "it returns success in place of an error";

std::string rules_of(Id id) {
  for (const auto& [patterns, rules] : rules_by_function) {
    if (matches_any(patterns, symbol(id))) return rules;
  }
  return "";
}

bool use_null_stream(Call& call) {
  if (!is_created(call.handle())) return false;
  call.set_stream(nullptr);
  return true;
}

CUresult hide_error(Call& call) {
  const CUresult result = call.forward();
  return is_error(result) && strike() ? CUDA_SUCCESS : result;
}

CUresult only_queue(Call& call) { return forward_in(call, call.stream()); }

// Two mistakes can be made in any function, so each that the table leaves out gets them here, with
// no rule. A call that is skipped or has failed may leave the driver in any state.
void add_for_other_functions(Faults& faults, const Act& succeed_idly) {
  std::set<std::string> taken;
  for (const Fault& fault : faults) taken.insert(fault.name);
  const auto add = [&](Fault fault) {
    if (!taken.contains(fault.name)) faults.push_back(lasting_fault(std::move(fault)));
  };
  for (const Id id : every_function()) {
    const std::string function = symbol(id);
    add({"does-nothing:" + function, idle, "", {id}, succeed_idly, Effect::Fatal});
    Fault hiding{"hides-errors:" + function, hidden, "", {id}, hide_error, Effect::Unknown};
    hiding.occasion = failure_occasion(id);
    add(std::move(hiding));
  }
}

FAULTS(add_entry_point_faults) {
  const Act succeed_idly = answering(CUDA_SUCCESS, always);
  const char* early = "it returns before the work is done";
  // The rules of a row come before those of each function.
  const std::vector<Fault> mistakes{
      {"ignores-stream", "a created stream is taken for stream 0", "",
       functions_where([](Id id) { return has_twin(id) && takes_stream(id); }),
       changing(use_null_stream)},
      {"ignores-stream", "it does not wait for the default stream", "",
       functions_where([](Id id) { return async_sibling(id).has_value(); }),
       instead(always, forward_unordered)},
      {"twin-is-legacy", "its per-thread twin is the legacy function", "entry.null.per_thread ",
       functions_where(has_twin), changing(use_legacy_twin)},
      {"does-nothing", idle, "", functions_where(has_twin), succeed_idly},
      {"does-nothing", idle, "",
       "cuCtx*Event cuGraph*KernelNode?etParams_v2 cuPointerSetAttribute cuCtxSetFlags",
       succeed_idly},
      {"returns-early", early, "", "cuCtxSynchronize*", succeed_idly},
      {"returns-early", early, "", "cuStreamSynchronize", answering(CUDA_SUCCESS, stream_is_busy)},
      {"returns-early", early, "", "cuEventSynchronize", answering(CUDA_SUCCESS, event_is_pending)},
      {"returns-early",
       early,
       "",
       {Id::StreamQuery, Id::EventQuery},
       turning(CUDA_ERROR_NOT_READY, CUDA_SUCCESS)},
      {"returns-early", early, "copy.dtoh.complete copy.htod.* ",
       "cuMemcpy cuMemcpy[HD]to[HD]_v2 cuMemcpyAtoH_v2 cuMemcpy2D_v2 "
       "cuMemcpy2DUnaligned_v2 cuMemcpy3D_v2",
       instead(always, only_queue)},
      {"returns-early", early, "copy.memset.pinned ", "cuMemset*_v2", instead(always, only_queue)},
      {"hides-errors", hidden, "",
       "cuLaunch*Kernel cuLaunchKernelEx cuGraphAddKernelNode_v2 cuCtxSynchronize "
       "cuEventRecord "
       "cuStreamSynchronize cuStreamQuery cuStreamGetCtx cuStreamIsCapturing "
       "cuStreamBeginCapture_v2 cuStreamEndCapture cu*GetParamInfo",
       hide_error},
  };
  const std::size_t first = faults.size();
  for (const Fault& mistake : mistakes) faults.add_each(mistake);
  for (Fault& fault : std::span(faults).subspan(first)) {
    fault.rules += rules_of(fault.calls[0]);
    if (matches_any(legal_mistakes, fault.name.c_str())) fault.effect = Effect::Legal;
  }
  add_for_other_functions(faults, succeed_idly);
}

}  // namespace
}  // namespace faults
