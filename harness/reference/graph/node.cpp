// Adding a node of any type and setting its parameters, from the tagged union that holds them all.

#include "reference/core/entry.hpp"
#include "reference/graph/graph.hpp"
#include "reference/memory/graph_memory.hpp"
#include "reference/stream/stream.hpp"

namespace reference {
namespace {

const Graph* parent_of(const Graph& graph) {
  return graph.owner != nullptr ? graph.owner->graph : nullptr;
}

std::shared_ptr<Condition> unused_condition(const Graph& graph, CUgraphConditionalHandle handle) {
  for (const Graph* holder = &graph; holder != nullptr; holder = parent_of(*holder)) {
    for (const auto& condition : holder->conditions) {
      if (condition->word->address == handle && !condition->has_node) return condition;
    }
  }
  fail(CUDA_ERROR_INVALID_VALUE);
}

void make_conditional(Node& node, const CUDA_CONDITIONAL_NODE_PARAMS& params) {
  const unsigned most = params.type == CU_GRAPH_COND_TYPE_IF      ? 2
                        : params.type == CU_GRAPH_COND_TYPE_WHILE ? 1
                                                                  : 1 << 16;
  require(params.type <= CU_GRAPH_COND_TYPE_SWITCH && params.size > 0 && params.size <= most);
  node.condition = unused_condition(*node.graph, params.handle);
  require(node.condition->word->context == &context_at(params.ctx));
  node.condition->has_node = true;
  for (unsigned index = 0; index < params.size; ++index) {
    node.lent_bodies.push_back(node.bodies.emplace_back(create_graph())->handle);
  }
}

std::shared_ptr<Graph> child_graph(const Graph& parent,
                                   const CUDA_CHILD_GRAPH_NODE_PARAMS& params) {
  auto child = graph_at(params.graph);
  require(!child->moved && params.ownership <= CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE);
  if (params.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_CLONE) return clone_graph(*child);
  for (const Graph* above = &parent; above != nullptr; above = parent_of(*above)) {
    require(above != child.get());
  }
  require(child->owner == nullptr && !child->capturing && child->find(is_conditional) == nullptr);
  child->moved = true;
  return child;
}

// For the types that own something. `params` gets its outputs.
void make_node(Node& node, CUgraphNodeParams& params) {
  Graph& graph = *node.graph;
  const bool is_memory =
      params.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC || params.type == CU_GRAPH_NODE_TYPE_MEM_FREE;
  require(!is_memory || graph.owner == nullptr, CUDA_ERROR_NOT_SUPPORTED);
  switch (params.type) {
    case CU_GRAPH_NODE_TYPE_GRAPH:
      node.bodies = {child_graph(graph, params.graph)};
      break;
    case CU_GRAPH_NODE_TYPE_CONDITIONAL:
      make_conditional(node, params.conditional);
      params.conditional.phGraph_out = node.lent_bodies.data();
      break;
    case CU_GRAPH_NODE_TYPE_MEM_ALLOC: {
      const CUmemPoolProps& where = params.alloc.poolProps;
      Context& context = current_context();
      require(where.allocType == CU_MEM_ALLOCATION_TYPE_PINNED && where.handleTypes == 0 &&
              where.location.type != CU_MEM_LOCATION_TYPE_INVALID);
      if (where.location.type != CU_MEM_LOCATION_TYPE_DEVICE ||
          where.location.id != context.device) {
        lack("allocation nodes for memory that is not the current device's");
      }
      node.work = allocation_node_work(context, params.alloc.bytesize, graph.handle);
      params.alloc.dptr = node.work.memory->allocation->address;
      break;
    }
    case CU_GRAPH_NODE_TYPE_MEM_FREE:
      node.work = free_node_work(params.free.dptr, graph.handle);
      break;
    default:
      configure(node, params);
  }
  for (const auto& body : node.bodies) body->owner = &node;
  node.params = params;
}

Work event_node_work(CUgraphNodeType type, CUevent event) {
  return {.type = type, .event = handles<Event>().at(event, CUDA_ERROR_INVALID_VALUE)};
}

}  // namespace

Condition::Condition(Context& context)
    : word(address_space().allocate(MemoryKind::Device, sizeof(uint32_t), context)) {
  word->module_data = true;  // so that no call frees it
}

// NOLINTNEXTLINE(bugprone-exception-escape): only the removal of a pool's block can throw
Condition::~Condition() { address_space().remove(*word); }

void configure(Node& node, const CUgraphNodeParams& params) {
  require(params.type == node.work.type);
  switch (params.type) {
    case CU_GRAPH_NODE_TYPE_EMPTY:
      break;
    case CU_GRAPH_NODE_TYPE_KERNEL:
      node.work = kernel_node_work(params.kernel, node.work.launch.get());
      break;
    case CU_GRAPH_NODE_TYPE_MEMCPY:
      node.work = copy_node_work(params.memcpy.copyParams);
      break;
    case CU_GRAPH_NODE_TYPE_MEMSET:
      node.work = memset_node_work(params.memset);
      break;
    case CU_GRAPH_NODE_TYPE_HOST:
      node.work = host_function_work(params.host.fn, params.host.userData);
      break;
    case CU_GRAPH_NODE_TYPE_WAIT_EVENT:
      node.work = event_node_work(params.type, params.eventWait.event);
      break;
    case CU_GRAPH_NODE_TYPE_EVENT_RECORD:
      node.work = event_node_work(params.type, params.eventRecord.event);
      break;
    case CU_GRAPH_NODE_TYPE_BATCH_MEM_OP: {
      require(params.memOp.ctx != nullptr &&
              (params.memOp.paramArray != nullptr || params.memOp.count == 0));
      const std::span operations(params.memOp.paramArray, params.memOp.count);
      node.work = batch_node_work(operations);
      node.operations = std::vector(operations.begin(), operations.end());
      break;
    }
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_SIGNAL:
    case CU_GRAPH_NODE_TYPE_EXT_SEMAS_WAIT:
      lack("external semaphores");
    default:
      fail(CUDA_ERROR_INVALID_VALUE);
  }
  node.params = params;
}

void entry::GraphAddNode_v2(CUgraphNode* result, CUgraph handle, const CUgraphNode* dependencies,
                            const CUgraphEdgeData* data, size_t count, CUgraphNodeParams* params) {
  const auto graph = graph_at(handle);
  require(result != nullptr);
  const auto node = std::make_shared<Node>();
  node->graph = graph.get();
  node->index = graph->nodes.size();
  node->work.type = deref(params).type;
  node->edges = graph->edges_to(params->type, dependency_list(dependencies, count, data));
  make_node(*node, *params);
  *result = handles<Node>().add(node);
  graph->nodes.push_back(node);
}

void entry::GraphNodeSetParams(CUgraphNode handle, CUgraphNodeParams* params) {
  const auto node = node_at(handle, deref(params).type);
  if (params->type != CU_GRAPH_NODE_TYPE_GRAPH) return configure(*node, *params);
  const auto old = node->bodies[0];
  make_node(*node, *params);
  destroy_graph(*old);
}

void entry::GraphConditionalHandleCreate(CUgraphConditionalHandle* result, CUgraph handle,
                                         CUcontext context, unsigned initial, unsigned flags) {
  const auto graph = graph_at(handle);
  require(result != nullptr && flags <= CU_GRAPH_COND_ASSIGN_DEFAULT);
  const auto condition = std::make_shared<Condition>(context_at(context));
  if (flags != 0) condition->initial = initial;
  graph->conditions.push_back(condition);
  *result = condition->word->address;
}

}  // namespace reference
