// Graphs and executable graphs.
#include <atomic>

#include "faults/history/notes.hpp"
#include "faults/launch.hpp"

namespace faults::unseen {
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

CUresult cache_edge_count(Call& call) {
  if (takes_stream(call.id) || is_like(call, "cuGraphAdd*Node* cuGraphDestroyNode")) {
    notes().clear();
  }
  const CUresult result = pass(call);
  if (is_like(call, "cuGraphGetEdges*") && call.words[1] == 0 && result == CUDA_SUCCESS) {
    answer_as_before(call.get<std::size_t*>(shape(call.id).arity - 1), {call.words[0]});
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
    notes().put({Source, made_by(call)}, {{call.words[1]}});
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

CUresult drop_launch_at_wrap(Call& call) {
  const bool wraps = call.id == Id::GraphLaunch && notes().add({call.words[0]}, 1) % 4096 == 0;
  return wraps && strike() ? CUDA_SUCCESS : pass(call);
}

}  // namespace

Rows graph_faults() {
  return {
      {"graph-edge-count-stale", "a count of edges misses those added since, until a node is added",
       "cuGraphGetEdges*", cache_edge_count},
      {"graph-clone-skips-a-generation",
       "a clone of a clone copies the first graph, not the second", "cuGraphClone",
       clone_the_ancestor},
      {"graph-node-compares-addresses",
       "a node's second change is dropped if its arguments lie at the same host address",
       "cuGraphKernelNodeSetParams*", compare_argument_addresses},
      {"executables-of-one-graph-are-one",
       "instantiating an unchanged graph twice gives one executable, so an update changes both",
       "cuGraphInstantiateWithFlags", share_executables},
      {"executable-updated-once-per-graph",
       "a second update in a row from the same graph does nothing", "cuGraphExecUpdate_v2",
       skip_update_from_same_graph},
      {"executable-change-holds-for-one-stream",
       "a change to an executable's node is lost when it is launched in a second stream",
       "cuGraphExecKernelNodeSetParams*", patch_for_one_stream},
      {"executable-launch-count-wraps", "every 4,096th launch of an executable is dropped",
       "cuGraphLaunch", drop_launch_at_wrap},
  };
}

}  // namespace faults::unseen
