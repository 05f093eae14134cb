// Faults in how graphs are built, captured, updated and run.
#include <algorithm>
#include <atomic>

#include "faults/fault.hpp"

namespace faults {
namespace {

std::vector<CUgraphNode> nodes_of_type(CUgraph graph, CUgraphNodeType wanted) {
  std::vector<CUgraphNode> nodes = nodes_of(graph);
  std::erase_if(nodes, [&](CUgraphNode node) {
    CUgraphNodeType type{};
    return real<Id::GraphNodeGetType>(node, &type) != CUDA_SUCCESS || type != wanted;
  });
  return nodes;
}

void clear_attribute(CUgraph graph, CUlaunchAttributeID id) {
  for (CUgraphNode node : nodes_of_type(graph, CU_GRAPH_NODE_TYPE_KERNEL)) {
    const CUlaunchAttributeValue none{};
    CUlaunchAttributeValue value{};
    real<Id::GraphKernelNodeGetAttribute>(node, id, &value);
    const bool is_set = std::ranges::any_of(value.pad, [](char byte) { return byte != 0; });
    if (is_set && strike()) real<Id::GraphKernelNodeSetAttribute>(node, id, &none);
  }
}

void lose_priorities(Call& call) {
  clear_attribute(*call.get<CUgraph*>(0), CU_LAUNCH_ATTRIBUTE_PRIORITY);
}

CUresult lose_cluster_shapes(Call& call) {
  clear_attribute(call.get<CUgraph>(1), CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION);
  return call.forward();
}

// As 580 and 590 do. It knows the graph that was instantiated last, while that lives.
CUresult keep_cluster_shape(Call& call) {
  static std::vector<CUlaunchAttributeValue> shapes;
  const auto nodes = nodes_of_type(call.get<CUgraph>(1), CU_GRAPH_NODE_TYPE_KERNEL);
  const bool updates = call.id == Id::GraphExecUpdate_v2;
  if (!updates) shapes.assign(nodes.size(), {});
  for (std::size_t i = 0; i < std::min(nodes.size(), shapes.size()); ++i) {
    CUlaunchAttributeValue now{};
    real<Id::GraphKernelNodeGetAttribute>(nodes[i], CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION, &now);
    if (!updates) shapes[i] = now;
    if (!std::ranges::equal(now.pad, shapes[i].pad) && strike()) {
      real<Id::GraphKernelNodeSetAttribute>(nodes[i], CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                            &shapes[i]);
    }
  }
  return call.forward();
}

Act update_ignoring(CUgraphNodeType type) {
  return [type](Call& call) {
    if (nodes_of_type(call.get<CUgraph>(1), type).empty() || !strike()) return call.forward();
    *call.get<CUgraphExecUpdateResultInfo*>(2) = {};
    return CUDA_SUCCESS;
  };
}

void update_enables(Call& call) {
  for (CUgraphNode node : nodes_of_type(call.get<CUgraph>(1), CU_GRAPH_NODE_TYPE_KERNEL)) {
    unsigned enabled = 1;
    real<Id::GraphNodeGetEnabled>(call.get<CUgraphExec>(0), node, &enabled);
    if (enabled == 0 && strike()) real<Id::GraphNodeSetEnabled>(call.get<CUgraphExec>(0), node, 1U);
  }
}

CUresult update_claims_success(Call& call) {
  const CUresult result = call.forward();
  if (result != CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE || !strike()) return result;
  *call.get<CUgraphExecUpdateResultInfo*>(2) = {};
  return CUDA_SUCCESS;
}

// An executable graph's node gets that field from the source graph's node.
Act exec_update_keeping(unsigned CUDA_KERNEL_NODE_PARAMS_v2::*field) {
  return [field](Call& call) {
    CUDA_KERNEL_NODE_PARAMS_v2 old{};
    CUDA_KERNEL_NODE_PARAMS_v2 fresh = *call.get<const CUDA_KERNEL_NODE_PARAMS_v2*>(2);
    const bool known =
        real<Id::GraphKernelNodeGetParams_v2>(call.get<CUgraphNode>(1), &old) == CUDA_SUCCESS;
    if (known && fresh.*field != old.*field && strike()) fresh.*field = old.*field;
    call.set(2, &fresh);
    return call.forward();
  };
}

CUresult lose_last_join_edge(Call& call) {
  auto* graph = call.get<CUgraph>(1);
  for (CUgraphNode node : nodes_of_type(graph, CU_GRAPH_NODE_TYPE_KERNEL)) {
    std::array<CUgraphNode, 16> before{};
    std::size_t count = before.size();
    if (real<Id::GraphNodeGetDependencies>(node, before.data(), &count) == CUDA_SUCCESS &&
        count > 1 && strike()) {
      real<Id::GraphRemoveDependencies>(graph, &before.at(count - 1), &node, std::size_t{1});
    }
  }
  return call.forward();
}

// A ring of 256 slots for executable graphs' arguments.
CUresult update_older_executable(Call& call) {
  static std::array<std::atomic<CUgraphExec>, 256> slots;
  static std::atomic<std::size_t> next;
  auto* older = slots.at(next++ % slots.size()).exchange(call.get<CUgraphExec>(0));
  Call astray = call;
  astray.set(0, older);
  if (older != nullptr && older != call.get<CUgraphExec>(0) && astray.forward() == CUDA_SUCCESS)
    strike();
  return call.forward();
}

CUresult query_spoils_capture(Call& call) {
  static std::atomic<CUstream> capturing;
  if (call.id == Id::StreamBeginCapture_v2) capturing = call.stream();
  if (call.id == Id::StreamEndCapture) capturing = nullptr;
  if (call.id == Id::MemGetInfo_v2 && capturing != nullptr && is_capturing(capturing) && strike()) {
    real<Id::StreamQuery>(capturing.load());
  }
  return call.forward();
}

// For a conditional node with that many bodies.
Act mistaking(CUgraphConditionalNodeType type, unsigned bodies, CUgraphConditionalNodeType other) {
  return [=](Call& call) {
    CUgraphNodeParams& node = *call.get<CUgraphNodeParams*>(5);
    if (node.type == CU_GRAPH_NODE_TYPE_CONDITIONAL && node.conditional.type == type &&
        node.conditional.size == bodies && strike()) {
      node.conditional.type = other;
    }
    return call.forward();
  };
}

FAULTS(add_update_faults) {
  const char* update = "cuGraphExecUpdate_v2";
  const char* exec_kernel = "cuGraphExecKernelNodeSetParams_v2";
  for (const auto& [word, type] : std::initializer_list<std::pair<std::string, CUgraphNodeType>>{
           {"copy", CU_GRAPH_NODE_TYPE_MEMCPY},
           {"memset", CU_GRAPH_NODE_TYPE_MEMSET},
           {"host", CU_GRAPH_NODE_TYPE_HOST},
           {"child", CU_GRAPH_NODE_TYPE_GRAPH},
           {"wait", CU_GRAPH_NODE_TYPE_WAIT_EVENT},
           {"record", CU_GRAPH_NODE_TYPE_EVENT_RECORD},
           {"batch", CU_GRAPH_NODE_TYPE_BATCH_MEM_OP},
           {"conditional", CU_GRAPH_NODE_TYPE_CONDITIONAL}}) {
    faults.push_back({"update-skips:" + word,
                      "an update of a graph with a " + word + " node does nothing",
                      "graph.update.nodes", update, update_ignoring(type)});
  }
  faults.add({
      {"update-keeps-cluster", "a whole-graph update keeps the old cluster shape",
       "graph.update.attributes", "cuGraphInstantiateWithFlags cuGraphExecUpdate_v2",
       keep_cluster_shape},
      {"update-keeps-shared", "an executable graph's node keeps its size of shared memory",
       "graph.update.nodes", exec_kernel,
       exec_update_keeping(&CUDA_KERNEL_NODE_PARAMS_v2::sharedMemBytes)},
      {"update-keeps-block-depth", "an executable graph's node keeps its block's depth",
       "graph.update.nodes", exec_kernel,
       exec_update_keeping(&CUDA_KERNEL_NODE_PARAMS_v2::blockDimZ)},
      {"update-enables-nodes", "a whole-graph update enables disabled kernels",
       "graph.node.enabled", update, after_success(update_enables)},
      {"update-claims-success", "a refused update reports success", "graph.update.refused", update,
       update_claims_success},
      {"executables-share-slot",
       "a change to an executable graph also reaches the one changed 256 changes before",
       "graph.update.nodes", exec_kernel, update_older_executable},
  });
}

FAULTS(add_graph_faults) {
  faults.add_each(
      {"node-is-root", "the new node has no dependencies", "graph.node.work graph.*",
       "cuGraphAddMemcpyNode cuGraphAddMemsetNode cuGraphAddHostNode cuGraphAddChildGraphNode "
       "cuGraphAddEmptyNode cuGraphAddBatchMemOpNode cuGraphAddMemFreeNode "
       "cuGraphAddKernelNode_v2",
       at_most(3, 0)});
  const char* add_node = "cuGraphAddNode_v2";
  const char* instantiate = "cuGraphInstantiateWithFlags";
  faults.add({
      {"node-is-root:cuGraphAddNode_v2", "the new node has no dependencies", "graph.node.work",
       add_node, at_most(4, 0)},
      {"join-loses-edge", "instantiation drops the last edge into a join",
       "graph.launch.order graph.capture.fork_join", instantiate, lose_last_join_edge},
      {"edge-data-lost", "a new node's edges lose their data", "graph.edge.data", add_node,
       at_most(3, 0)},
      {"clone-loses-priority", "a clone's kernels lose their priority", "graph.node.attributes",
       "cuGraphClone", after_success(lose_priorities)},
      {"instantiate-loses-cluster", "instantiation drops cluster shapes",
       "launch.ex.equivalent graph.update.attributes", instantiate, lose_cluster_shapes},
      {"memset-node-one-row", "a memset node sets its first row only", "graph.node.work",
       "cuGraphAddMemsetNode",
       changing_pointee<CUDA_MEMSET_NODE_PARAMS>(
           4, [](auto& set) { return std::exchange(set.height, 1) > 1; })},
      {"copy-node-one-layer", "a copy node copies its first layer only", "graph.node.work",
       "cuGraphAddMemcpyNode",
       changing_pointee<CUDA_MEMCPY3D>(
           4, [](auto& copy) { return std::exchange(copy.Depth, 1) > 1; })},
      {"while-runs-once", "a WHILE node acts as an IF node", "graph.conditional", add_node,
       mistaking(CU_GRAPH_COND_TYPE_WHILE, 1, CU_GRAPH_COND_TYPE_IF)},
      {"else-is-switch", "an IF node with two bodies acts as a SWITCH node", "graph.conditional",
       add_node, mistaking(CU_GRAPH_COND_TYPE_IF, 2, CU_GRAPH_COND_TYPE_SWITCH)},
      {"condition-is-byte", "a condition's default value is cut to 8 bits", "graph.conditional",
       "cuGraphConditionalHandleCreate", masking(3, 0xff)},
      {"auto-free-ignored", "a graph does not free its allocations on launch",
       "graph.memory graph.instantiate", instantiate, masking(2, ~1ULL)},
      {"user-object-move-copies", "moving a reference to a graph makes another",
       "graph.user_object", "cuGraphRetainUserObject", at_most(3, 0)},
      {"capture-ignores-start", "a capture into a graph starts with no dependencies",
       "graph.capture.info", "cuStreamBeginCaptureToGraph", at_most(4, 0)},
      {"capture-add-replaces", "adding to a capture's dependencies replaces them",
       "graph.capture.info", "cuStreamUpdateCaptureDependencies_v2",
       changing([](Call& call) { return std::exchange(call.words[4], 1) == 0; })},
      {"capture-always-global", "a thread-local capture restricts other threads too",
       "graph.capture.mode", "cuStreamBeginCapture_v2", changing([](Call& call) {
         return std::exchange(call.words[1], 0) == CU_STREAM_CAPTURE_MODE_THREAD_LOCAL;
       })},
      with_effect(Effect::Legal, {"query-spoils-capture", "asking for free memory spoils a capture",
                                  "graph.capture.queries",
                                  "cuStreamBeginCapture_v2 cuStreamEndCapture cuMemGetInfo_v2",
                                  query_spoils_capture}),
  });
}

}  // namespace
}  // namespace faults
