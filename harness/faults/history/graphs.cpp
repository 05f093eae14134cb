// Graphs and executable graphs.
#include <atomic>

#include "faults/history/kinds.hpp"
#include "faults/launch.hpp"

namespace faults::history {
namespace {

// How many calls that change some graph there have been, counting this one.
Word edits_up_to(const Call& call) {
  static std::atomic<Word> edits = 0;
  const bool is_edit = is_like(call,
                               "cuGraphAdd* cuGraphRemove* cuGraphDestroyNode cuGraph*NodeSet* "
                               "cuGraph*CopyAttributes cuStreamBeginCaptureToGraph") &&
                       !is_like(call, "cuGraphExec* cuGraphNodeSetEnabled");
  return is_edit ? ++edits : edits.load();
}

// The graph from which the call made a clone or an executable, and what it made.
void note_source(const Call& call) {
  notes().put({Source, made_by(call)}, {{call.words[1], made_by(call)}});
}

CUresult cache_edge_count(Call& call) {
  if (takes_stream(call.id) || is_like(call, "cuGraphAdd*Node* cuGraphDestroyNode")) {
    notes().clear();
  }
  const CUresult result = pass(call);
  if (is_like(call, "cuGraphGetEdges*") && call.words[1] == 0 && result == CUDA_SUCCESS) {
    answer_as_before(call.get<std::size_t*>(arity(call.id) - 1), {call.words[0]});
  }
  return result;
}

CUresult clone_the_ancestor(Call& call) {
  const Word edits = edits_up_to(call);
  if (call.id != Id::GraphClone) return pass(call);
  const auto source = notes().find({call.words[1]});
  if (source && source->words[1] != edits && strike()) call.words[1] = source->words[0];
  const CUresult result = pass(call);
  if (result == CUDA_SUCCESS) notes().put({made_by(call)}, {{call.words[1], edits}});
  return result;
}

CUresult compare_argument_addresses(Call& call) {
  if (!is_like(call, "cuGraphKernelNodeSetParams*")) return pass(call);
  const Launch launch(call);
  const auto& node = launch.node;
  const auto block = launch.read();
  if (!block) return pass(call);
  const Words fields{to_word(launch.function()),
                     to_word(node.kernelParams),
                     to_word(node.extra),
                     node.gridDimX,
                     node.gridDimY,
                     node.gridDimZ,
                     node.blockDimX,
                     node.blockDimY,
                     node.blockDimZ,
                     node.sharedMemBytes};
  const auto before = notes().find({call.words[0]});
  if (before && before->words == fields && before->bytes != block->bytes && strike()) {
    return CUDA_SUCCESS;
  }
  const CUresult result = pass(call);
  if (result == CUDA_SUCCESS) notes().put({call.words[0]}, {fields, block->bytes});
  return result;
}

CUresult share_executables(Call& call) {
  const Word edits = edits_up_to(call);
  if (call.id == Id::GraphExecDestroy) return destroy_shared_object(call);
  if (call.id != Id::GraphInstantiateWithFlags) return pass(call);
  return make_shared_object(call, {call.words[1], call.words[2], edits});
}

CUresult skip_update_from_same_graph(Call& call) {
  const Word edits = edits_up_to(call);
  if (call.id != Id::GraphExecUpdate_v2 || call.words[2] == 0) return pass(call);
  const auto before = notes().find({call.words[0]});
  if (before && before->words[0] == call.words[1] && before->words[1] != edits && strike()) {
    *call.get<CUgraphExecUpdateResultInfo*>(2) = {CU_GRAPH_EXEC_UPDATE_SUCCESS, nullptr, nullptr};
    return CUDA_SUCCESS;
  }
  const CUresult result = pass(call);
  if (result == CUDA_SUCCESS) notes().put({call.words[0]}, {{call.words[1], edits}});
  return result;
}

void undo_patch_away_from_home(const Call& launch) {
  const Word executable = launch.words[0];
  const Word stream = to_word(launch.stream());
  const auto patch = notes().find({Patch, executable});
  if (!patch || notes().first({Home, executable}, {{stream}}).words[0] == stream) return;
  auto* const node = from_word<CUgraphNode>(patch->words[0]);
  CUDA_KERNEL_NODE_PARAMS_v2 original{};
  if (real<Id::GraphKernelNodeGetParams_v2>(node, &original) == CUDA_SUCCESS && strike()) {
    real<Id::GraphExecKernelNodeSetParams_v2>(launch.get<CUgraphExec>(0), node, &original);
    notes().take({Patch, executable});
  }
}

CUresult patch_for_one_stream(Call& call) {
  if (call.id == Id::GraphLaunch) undo_patch_away_from_home(call);
  const CUresult result = pass(call);
  if (result != CUDA_SUCCESS) return result;
  if (is_like(call, "cuGraphInstantiate*")) {
    note_source(call);
  } else if (call.id == Id::GraphExecUpdate_v2) {
    notes().take({Patch, call.words[0]});
  } else if (is_like(call, "cuGraphExecKernelNodeSetParams*")) {
    notes().take({Home, call.words[0]});
    // The note names the graph, so that it goes when the node does.
    if (const auto graph = notes().find({Source, call.words[0]})) {
      notes().put({Patch, call.words[0]}, {{call.words[1], graph->words[0]}});
    }
  }
  return result;
}

// Changing a node changes its twin in a clone, or in the original.
Act editing_twin(bool from_clone) {
  return after_passing([from_clone](Call& call) {
    if (call.id == Id::GraphClone) note_source(call);
    if (call.id != Id::GraphKernelNodeSetParams_v2) return;
    for (const Note& pair : notes().all(Source)) {
      for (CUgraphNode node : nodes_of(from_word<CUgraph>(pair.words[0]))) {
        CUgraphNode twin = nullptr;
        if (real<Id::GraphNodeFindInClone>(&twin, node, from_word<CUgraph>(pair.words[1])) !=
            CUDA_SUCCESS)
          continue;
        if (call.get<CUgraphNode>(0) != (from_clone ? twin : node) || !strike()) continue;
        Call other = call;
        other.set(0, from_clone ? node : twin);
        other.forward();
      }
    }
  });
}

enum class Leak { ToSiblings, ToGraph, UndoneByLaunch };

// What becomes of an update to an executable graph's node.
Act misplacing_update(Leak leak) {
  return after_passing([leak](Call& call) {
    if (call.id == Id::GraphInstantiateWithFlags) note_source(call);
    const bool updates = call.id == Id::GraphExecKernelNodeSetParams_v2;
    if (!updates && call.id != Id::GraphLaunch) return;
    const bool was_updated = notes().take({Patch, call.words[0]}).has_value();
    if (updates) notes().put({Patch, call.words[0]}, {});
    if (updates && leak == Leak::ToGraph && strike()) {
      real<Id::GraphKernelNodeSetParams_v2>(call.get<CUgraphNode>(1),
                                            call.get<const CUDA_KERNEL_NODE_PARAMS_v2*>(2));
    }
    for (const Note& pair : notes().all(Source)) {
      const Word graph = pair.words[0];
      const Word executable = pair.words[1];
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
  });
}

// Only an executable graph's first update takes effect.
Act updating_once(Id id) {
  return [id](Call& call) {
    const bool skips = call.id == id && notes().add({call.words[0]}, 1) > 1 && strike();
    return skips ? CUDA_SUCCESS : pass(call);
  };
}

// Switching a node on finds the arguments that the last node in its place had, and fails to run it
// unless they happen to be its own.
CUresult enable_with_leftovers(Call& call) {
  if (call.id == Id::GraphNodeSetEnabled && call.words[2] != 0 &&
      notes().find({Patch, call.words[1]}) && strike()) {
    return CUDA_SUCCESS;
  }
  const CUresult result = pass(call);
  const bool is_kernel = is_like(call, "cuGraphAddKernelNode*");
  if (result != CUDA_SUCCESS || (!is_kernel && call.id != Id::GraphAddMemsetNode)) return result;
  const Note own = is_kernel ? Note{{}, Launch(call).read().value_or(Block()).bytes}
                             : Note{{call.get<const CUDA_MEMSET_NODE_PARAMS*>(4)->dst}};
  const auto place = static_cast<Word>(notes().add({Count, call.words[1]}, 1));
  notes().take({Patch, made_by(call)});
  // The leftovers are kept as a hash, since a note that names an address goes when that is freed.
  const Note hashed{{hash_of({reinterpret_cast<const char*>(own.bytes.data()), own.bytes.size()}) ^
                     ~(is_kernel ? 0 : own.words[0])}};
  if (notes().put({Latest, Word{is_kernel}, place}, hashed) != hashed)
    notes().put({Patch, made_by(call)}, {});
  return result;
}

FAULTS(add_graph_history_faults) {
  const char* set = "cuGraphKernelNodeSetParams_v2";
  add_kind(faults, {"reaches-original", "in a clone changes the original", "graph.snapshot", true},
           set, editing_twin(true));
  add_kind(faults, {"reaches-clone", "in an original changes its clones", "graph.snapshot", true},
           set, editing_twin(false));
  const char* update = "cuGraphExecKernelNodeSetParams_v2";
  const char* rule = "graph.exec.update";
  add_kind(faults, {"reaches-siblings", "changes each executable of the graph", rule, true}, update,
           misplacing_update(Leak::ToSiblings));
  add_kind(faults, {"reaches-graph", "changes the graph too", rule, true}, update,
           misplacing_update(Leak::ToGraph));
  add_kind(faults, {"lasts-one-launch", "holds for one launch", rule, true}, update,
           misplacing_update(Leak::UndoneByLaunch));
  add_kind(faults, {"works-once", "does nothing after an executable's first update", rule, true},
           "cuGraphExecKernelNodeSetParams_v2 cuGraphExecUpdate_v2", updating_once);
  add_kind(faults,
           {"needs-leftovers", "works only if an earlier graph left the node's arguments in place",
            "graph.node.enabled", true},
           "cuGraphNodeSetEnabled", enable_with_leftovers);

  add_unseen(faults, "graph-edge-count-stale",
             "a count of edges misses those added since, until a node is added", "cuGraphGetEdges*",
             cache_edge_count);
  add_unseen(faults, "graph-clone-skips-a-generation",
             "a clone of a clone copies the first graph, not the second", "cuGraphClone",
             clone_the_ancestor);
  add_unseen(faults, "graph-node-compares-addresses",
             "a node's second change is dropped if its arguments lie at the same host address",
             "cuGraphKernelNodeSetParams*", compare_argument_addresses);
  add_unseen(
      faults, "executables-of-one-graph-are-one",
      "instantiating an unchanged graph twice gives one executable, so an update changes both",
      "cuGraphInstantiateWithFlags", share_executables);
  add_unseen(faults, "executable-updated-once-per-graph",
             "a second update in a row from the same graph does nothing", "cuGraphExecUpdate_v2",
             skip_update_from_same_graph);
  add_unseen(faults, "executable-change-holds-for-one-stream",
             "a change to an executable's node is lost when it is launched in a second stream",
             "cuGraphExecKernelNodeSetParams*", patch_for_one_stream);
  add_unseen(faults, "executable-launch-count-wraps",
             "every 4,096th launch of an executable is dropped", "cuGraphLaunch",
             wrapping(Id::GraphLaunch, 4096));
}

}  // namespace
}  // namespace faults::history
