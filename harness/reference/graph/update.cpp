// Changing an executable graph, one node at a time or as a whole.
#include "reference/code/launch.hpp"
#include "reference/core/entry.hpp"
#include "reference/graph/graph.hpp"

namespace reference {
namespace {

CUgraphExecUpdateResult compare_kernels(const KernelLaunch& old, const KernelLaunch& fresh,
                                        cuuint64_t flags) {
  if (old.function->context != fresh.function->context) {
    return CU_GRAPH_EXEC_UPDATE_ERROR_UNSUPPORTED_FUNCTION_CHANGE;
  }
  const bool same_priority = (flags & CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY) == 0 ||
                             old.attribute(CU_LAUNCH_ATTRIBUTE_PRIORITY).priority ==
                                 fresh.attribute(CU_LAUNCH_ATTRIBUTE_PRIORITY).priority;
  return same_priority && old.shape.cooperative == fresh.shape.cooperative
             ? CU_GRAPH_EXEC_UPDATE_SUCCESS
             : CU_GRAPH_EXEC_UPDATE_ERROR_ATTRIBUTES_CHANGED;
}

CUgraphExecUpdateResult compare_nodes(const Node& old, const Node& fresh, cuuint64_t flags) {
  if (old.edges != fresh.edges) return CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED;
  if (old.work.type != fresh.work.type) return CU_GRAPH_EXEC_UPDATE_ERROR_NODE_TYPE_CHANGED;
  if (old.bodies.size() != fresh.bodies.size() ||
      (is_conditional(old) && old.params.conditional.type != fresh.params.conditional.type)) {
    return CU_GRAPH_EXEC_UPDATE_ERROR_PARAMETERS_CHANGED;
  }
  if (!old.work.launch) return CU_GRAPH_EXEC_UPDATE_SUCCESS;
  return compare_kernels(*old.work.launch, *fresh.work.launch, flags);
}

// Nodes are paired by the order in which they were added.
CUgraphExecUpdateResultInfo compare_graphs(const Graph& old, const Graph& fresh, cuuint64_t flags) {
  if (old.nodes.size() != fresh.nodes.size()) {
    return {CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED, nullptr, nullptr};
  }
  for (const auto& node : fresh.nodes) {
    const Node& paired = *old.nodes[node->index];
    CUgraphExecUpdateResultInfo info{compare_nodes(paired, *node, flags), node->handle, nullptr};
    for (size_t body = 0; body < node->bodies.size() && info.result == CU_GRAPH_EXEC_UPDATE_SUCCESS;
         ++body) {
      info = compare_graphs(*paired.bodies[body], *node->bodies[body], flags);
    }
    if (info.result != CU_GRAPH_EXEC_UPDATE_SUCCESS) return info;
  }
  return {CU_GRAPH_EXEC_UPDATE_SUCCESS, nullptr, nullptr};
}

void adopt(Graph& old, const Graph& fresh) {
  old.references = fresh.references;
  for (const auto& source : fresh.nodes) {
    Node& node = *old.nodes[source->index];
    node.work = source->work;
    node.params = source->params;
    node.condition = source->condition;
    for (size_t body = 0; body < node.bodies.size(); ++body) {
      adopt(*node.bodies[body], *source->bodies[body]);
    }
  }
}

Node& node_in(const Executable& executable, CUgraphNode source) {
  return deref(executable.graph->find([&](const Node& node) { return node.handle == source; }));
}

Node& switchable_node(CUgraphExec handle, CUgraphNode source) {
  Node& node = node_in(*executable_at(handle), source);
  const CUgraphNodeType type = node.work.type;
  require(type == CU_GRAPH_NODE_TYPE_KERNEL || type == CU_GRAPH_NODE_TYPE_MEMCPY ||
          type == CU_GRAPH_NODE_TYPE_MEMSET);
  return node;
}

}  // namespace

void entry::GraphExecNodeSetParams(CUgraphExec handle, CUgraphNode source,
                                   CUgraphNodeParams* params) {
  const auto executable = executable_at(handle);
  Node& node = node_in(*executable, source);
  require(deref(params).type == node.work.type);
  if (params->type == CU_GRAPH_NODE_TYPE_GRAPH) {
    const auto fresh = graph_at(params->graph.graph);
    require(compare_graphs(*node.bodies[0], *fresh, executable->flags).result ==
            CU_GRAPH_EXEC_UPDATE_SUCCESS);
    return adopt(*node.bodies[0], *fresh);
  }
  if (params->type == CU_GRAPH_NODE_TYPE_MEMCPY) {
    require(params->memcpy.copyParams.Height == 1 && params->memcpy.copyParams.Depth == 1);
  }
  if (params->type == CU_GRAPH_NODE_TYPE_BATCH_MEM_OP) require(params->memOp.count > 0);
  Node changed = node;
  configure(changed, *params);
  require(compare_nodes(node, changed, executable->flags) == CU_GRAPH_EXEC_UPDATE_SUCCESS);
  node = std::move(changed);
}

void entry::GraphExecUpdate(CUgraphExec handle, CUgraph graph, CUgraphNode* error_node,
                            CUgraphExecUpdateResult* result) {
  CUgraphExecUpdateResultInfo info{CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
  const auto report = [&] {
    store_optional(error_node, info.errorNode);
    store_optional(result, info.result);
  };
  try {
    GraphExecUpdate_v2(handle, graph, &info);
  } catch (const Error&) {
    report();
    throw;
  }
  report();
}

void entry::GraphExecUpdate_v2(CUgraphExec handle, CUgraph graph_handle,
                               CUgraphExecUpdateResultInfo* info) {
  CUgraphExecUpdateResultInfo unwanted{};
  if (info == nullptr) info = &unwanted;
  *info = {CU_GRAPH_EXEC_UPDATE_ERROR, nullptr, nullptr};
  const auto executable = executable_at(handle);
  const auto graph = graph_at(graph_handle);
  require(!graph->moved && graph->find(is_device_updatable) == nullptr &&
              executable->graph->find(is_device_updatable) == nullptr,
          CUDA_ERROR_NOT_SUPPORTED);
  *info = compare_graphs(*executable->graph, *graph, executable->flags);
  require(info->result == CU_GRAPH_EXEC_UPDATE_SUCCESS, CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  adopt(*executable->graph, *graph);
}

void entry::GraphNodeSetEnabled(CUgraphExec handle, CUgraphNode source, unsigned enabled) {
  switchable_node(handle, source).enabled = enabled != 0;
}

void entry::GraphNodeGetEnabled(CUgraphExec handle, CUgraphNode source, unsigned* enabled) {
  deref(enabled) = switchable_node(handle, source).enabled ? 1 : 0;
}

}  // namespace reference
