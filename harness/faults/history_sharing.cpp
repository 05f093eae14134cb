// State that leaks between threads, contexts, an object and its copy, or a handle's two lives.
#include "faults/history/kinds.hpp"
#include "faults/launch.hpp"

namespace faults::history {
namespace {

enum class Blind { ToThreads, ToContexts };

// Remembers that a default stream is idle, under a key that lacks its thread or its context.
Act remembering_idle(Id id, Blind blind) {
  return [id, blind, idle = Notes<Key>()](Call& call) {
    CUstream stream = call.stream();
    if (!has_twin(call.id) || is_created(stream)) return call.forward();
    const Key owner{stream == CU_STREAM_PER_THREAD ? this_thread() : 0, to_word(current_context())};
    const Key key{to_word(stream), owner[blind == Blind::ToThreads ? 1 : 0]};
    if (call.id != Id::StreamSynchronize && call.id != Id::StreamQuery) {
      idle.exchange(key, {});
      return call.forward();
    }
    const Key seen_by = idle.at(key);
    if (call.id == id && !seen_by.empty() && seen_by != owner && is_busy(stream) && strike())
      return CUDA_SUCCESS;
    const CUresult result = call.forward();
    if (result == CUDA_SUCCESS) idle.exchange(key, owner);
    return result;
  };
}

// A new object's flags are those of the last one that had its handle.
Act inheriting_flags(Id id) {
  const bool is_event = id == Id::EventCreate;
  return [is_event, flags = Notes<unsigned>()](Call& call) {
    const CUresult result = call.forward();
    if (result != CUDA_SUCCESS) return result;
    const std::uint64_t made = *call.get<std::uint64_t*>(0);
    const unsigned old = flags.exchange({made}, call.get<unsigned>(1) + 1);
    if (old == 0 || old == call.get<unsigned>(1) + 1 || !strike()) return result;
    is_event ? real<Id::EventDestroy_v2>(from_word<CUevent>(made))
             : real<Id::StreamDestroy_v2>(from_word<CUstream>(made));
    call.set(1, old - 1);
    return call.forward();
  };
}

// A push on top of a push loses the context beneath.
Act shallow_stack(Id /*id*/) {
  return [](Call& call) {
    thread_local int depth = 0;
    if (call.id == Id::CtxPopCurrent_v2 && depth > 0) --depth;
    if (call.id != Id::CtxPushCurrent_v2 || ++depth < 2 || !strike()) return call.forward();
    return real<Id::CtxSetCurrent>(call.get<CUcontext>(0));
  };
}

// The context that any thread chose last.
Act one_current_context(Id /*id*/) {
  return [chosen = Notes<CUcontext>()](Call& call) {
    const CUresult result = call.forward();
    if (result != CUDA_SUCCESS) return result;
    if (call.id == Id::CtxGetCurrent) {
      CUcontext& answer = *call.get<CUcontext*>(0);
      if (CUcontext last = chosen.at({}); last != nullptr && last != answer && strike())
        answer = last;
    } else if (matches_any("cuCtx*Current* cuCtxCreate* cuCtxDestroy*", symbol(call.id, false))) {
      chosen.exchange({}, current_context());
    }
    return result;
  };
}

// Pairs of a thing and what was made from it, for as long as both last.
class Offspring {
 public:
  using Pair = std::pair<std::uint64_t, std::uint64_t>;

  void add(std::uint64_t parent, std::uint64_t child) const {
    pairs_.with({}, [&](auto& all) { all.emplace_back(parent, child); });
  }
  void forget(std::uint64_t gone) const {
    pairs_.with({}, [&](auto& all) {
      std::erase_if(all,
                    [&](const Pair& pair) { return pair.first == gone || pair.second == gone; });
    });
  }
  [[nodiscard]] std::vector<Pair> all() const { return pairs_.at({}); }

 private:
  Notes<std::vector<Pair>> pairs_;
};

std::vector<CUgraphNode> nodes_of(std::uint64_t graph) {
  std::size_t count = 0;
  real<Id::GraphGetNodes>(from_word<CUgraph>(graph), nullptr, &count);
  std::vector<CUgraphNode> nodes(count);
  if (count > 0) real<Id::GraphGetNodes>(from_word<CUgraph>(graph), nodes.data(), &count);
  return nodes;
}

// Changing a node changes its twin in a clone, or in the original.
Act editing_twin(bool from_clone) {
  return [from_clone, clones = Offspring()](Call& call) {
    const CUresult result = call.forward();
    if (result != CUDA_SUCCESS) return result;
    if (call.id == Id::GraphClone) clones.add(call.words[1], *call.get<std::uint64_t*>(0));
    if (call.id == Id::GraphDestroy) clones.forget(call.words[0]);
    if (call.id != Id::GraphKernelNodeSetParams_v2) return result;
    for (const auto& [original, clone] : clones.all()) {
      for (CUgraphNode node : nodes_of(original)) {
        CUgraphNode twin = nullptr;
        if (real<Id::GraphNodeFindInClone>(&twin, node, from_word<CUgraph>(clone)) != CUDA_SUCCESS)
          continue;
        if (call.get<CUgraphNode>(0) != (from_clone ? twin : node) || !strike()) continue;
        Call other = call;
        other.set(0, from_clone ? node : twin);
        other.forward();
      }
    }
    return result;
  };
}

enum class Leak { ToSiblings, ToGraph, UndoneByLaunch };

// What becomes of an update to an executable graph's node.
Act misplacing_update(Leak leak) {
  return [leak, made = Offspring(), updated = Notes<bool>()](Call& call) {
    const CUresult result = call.forward();
    if (result != CUDA_SUCCESS) return result;
    if (call.id == Id::GraphInstantiateWithFlags)
      made.add(call.words[1], *call.get<std::uint64_t*>(0));
    if (call.id == Id::GraphDestroy || call.id == Id::GraphExecDestroy) made.forget(call.words[0]);
    const bool updates = call.id == Id::GraphExecKernelNodeSetParams_v2;
    if (!updates && call.id != Id::GraphLaunch) return result;
    const bool was_updated = updated.exchange({call.words[0]}, updates);
    if (updates && leak == Leak::ToGraph && strike()) {
      real<Id::GraphKernelNodeSetParams_v2>(call.get<CUgraphNode>(1),
                                            call.get<const CUDA_KERNEL_NODE_PARAMS_v2*>(2));
    }
    for (const auto& [graph, executable] : made.all()) {
      const bool is_it = executable == call.words[0];
      if (updates && leak == Leak::ToSiblings && !is_it) {
        Call other = call;
        other.words[0] = executable;
        if (other.forward() == CUDA_SUCCESS) strike();
      } else if (!updates && leak == Leak::UndoneByLaunch && is_it && was_updated && strike()) {
        CUgraphExecUpdateResultInfo info{};
        real<Id::GraphExecUpdate_v2>(call.get<CUgraphExec>(0), from_word<CUgraph>(graph), &info);
      }
    }
    return result;
  };
}

// Only an executable graph's first update takes effect.
Act updating_once(Id id) {
  return [id, done = Notes<bool>()](Call& call) {
    if (call.id == Id::GraphExecDestroy) done.exchange({call.words[0]}, false);
    const bool skips = call.id == id && done.exchange({call.words[0]}, true) && strike();
    return skips ? CUDA_SUCCESS : call.forward();
  };
}

}  // namespace

void add_sharing_faults(Faults& faults) {
  const char* waits = "cuStreamQuery cuStreamSynchronize";
  add_kind(faults,
           {"idle-across-threads", "takes another thread's idle stream for its own",
            "order.per_thread.identity", true},
           waits, [](Id id) { return remembering_idle(id, Blind::ToThreads); });
  add_kind(faults,
           {"idle-across-contexts", "takes another context's idle stream for its own",
            "sync.special.context", true},
           waits, [](Id id) { return remembering_idle(id, Blind::ToContexts); });
  add_kind(faults,
           {"flags-inherited", "keeps the flags of the handle's last owner", "history.object.fresh",
            false, true},
           "cuEventCreate cuStreamCreateWithPriority", inheriting_flags);
  add_kind(faults, {"shallow-stack", "replaces the top after one push", "context.stack", true},
           "cuCtxPushCurrent_v2", shallow_stack);
  add_kind(faults, {"shared-by-threads", "gives any thread's last choice", "context.stack", true},
           "cuCtxGetCurrent", one_current_context);

  const char* set = "cuGraphKernelNodeSetParams_v2";
  add_kind(faults, {"reaches-original", "in a clone changes the original", "graph.snapshot", true},
           set, [](Id) { return editing_twin(true); });
  add_kind(faults, {"reaches-clone", "in an original changes its clones", "graph.snapshot", true},
           set, [](Id) { return editing_twin(false); });
  const char* update = "cuGraphExecKernelNodeSetParams_v2";
  const char* rule = "graph.exec.update";
  add_kind(faults, {"reaches-siblings", "changes each executable of the graph", rule, true}, update,
           [](Id) { return misplacing_update(Leak::ToSiblings); });
  add_kind(faults, {"reaches-graph", "changes the graph too", rule, true}, update,
           [](Id) { return misplacing_update(Leak::ToGraph); });
  add_kind(faults, {"lasts-one-launch", "holds for one launch", rule, true}, update,
           [](Id) { return misplacing_update(Leak::UndoneByLaunch); });
  add_kind(faults, {"works-once", "does nothing after an executable's first update", rule, true},
           "cuGraphExecKernelNodeSetParams_v2 cuGraphExecUpdate_v2", updating_once);
}

}  // namespace faults::history

void faults::add_history_faults(Faults& faults) {
  history::add_cache_faults(faults);
  history::add_repeat_faults(faults);
  history::add_sharing_faults(faults);
}
