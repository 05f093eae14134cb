// The functions for one type of node each. They put their parameters in the tagged union.
#include <cstring>

#include "reference/core/entry.hpp"
#include "reference/graph/graph.hpp"
#include "reference/memory/graph_memory.hpp"

namespace reference {
namespace {

// Each member of the union starts as its type's own struct does, and a copy's has flags first.
template <class Own>
CUgraphNodeParams tagged(CUgraphNodeType type, const Own* own) {
  CUgraphNodeParams params{};
  params.type = type;
  if constexpr (std::is_same_v<Own, CUDA_MEMCPY3D>) {
    params.memcpy.copyParams = deref(own);
  } else {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the struct may be one handle
    std::memcpy(static_cast<void*>(params.reserved1), &deref(own), sizeof(Own));
  }
  return params;
}

template <class Own>
CUgraphNodeParams add_typed(CUgraphNode* result, CUgraph graph, const CUgraphNode* dependencies,
                            size_t count, CUgraphNodeType type, const Own* own) {
  CUgraphNodeParams params = tagged(type, own);
  entry::GraphAddNode(result, graph, dependencies, count, &params);
  return params;
}

template <class Own>
void set_typed(CUgraphNode node, CUgraphNodeType type, const Own* own) {
  CUgraphNodeParams params = tagged(type, own);
  entry::GraphNodeSetParams(node, &params);
}

template <class Own>
void update_typed(CUgraphExec executable, CUgraphNode node, CUgraphNodeType type, const Own* own) {
  CUgraphNodeParams params = tagged(type, own);
  entry::GraphExecNodeSetParams(executable, node, &params);
}

template <class Own>
void get_typed(CUgraphNode handle, CUgraphNodeType type, Own* own) {
  const auto node = node_at(handle, type);
  if (node->params.type != type) lack("the parameters of captured work other than kernels");
  if constexpr (std::is_same_v<Own, CUDA_MEMCPY3D>) {
    deref(own) = node->params.memcpy.copyParams;
  } else {
    // NOLINTNEXTLINE(bugprone-sizeof-expression): the struct may be one handle
    std::memcpy(static_cast<void*>(&deref(own)), node->params.reserved1, sizeof(Own));
  }
}

}  // namespace

// `own` is the parameter's type, and `address` makes a pointer of it. Then come any more
// parameters.
#define DEFINE_NODE_CALLS(Name, Setter, revision, TYPE, Own, address, ...)                      \
  void entry::GraphAdd##Name##Node##revision(CUgraphNode* result, CUgraph graph,                \
                                             const CUgraphNode* dependencies, size_t count,     \
                                             Own own __VA_OPT__(, ) __VA_ARGS__) {              \
    add_typed(result, graph, dependencies, count, CU_GRAPH_NODE_TYPE_##TYPE, address own);      \
  }                                                                                             \
  void entry::Graph##Name##Node##Setter##revision(CUgraphNode node, Own own) {                  \
    set_typed(node, CU_GRAPH_NODE_TYPE_##TYPE, address own);                                    \
  }                                                                                             \
  void entry::GraphExec##Name##Node##Setter##revision(CUgraphExec executable, CUgraphNode node, \
                                                      Own own __VA_OPT__(, ) __VA_ARGS__) {     \
    update_typed(executable, node, CU_GRAPH_NODE_TYPE_##TYPE, address own);                     \
  }

DEFINE_NODE_CALLS(Kernel, SetParams, , KERNEL, const CUDA_KERNEL_NODE_PARAMS_v1*, )
DEFINE_NODE_CALLS(Kernel, SetParams, _v2, KERNEL, const CUDA_KERNEL_NODE_PARAMS_v2*, )
DEFINE_NODE_CALLS(Memcpy, SetParams, , MEMCPY, const CUDA_MEMCPY3D*, , CUcontext)
DEFINE_NODE_CALLS(Memset, SetParams, , MEMSET, const CUDA_MEMSET_NODE_PARAMS*, , CUcontext)
DEFINE_NODE_CALLS(Host, SetParams, , HOST, const CUDA_HOST_NODE_PARAMS*, )
DEFINE_NODE_CALLS(BatchMemOp, SetParams, , BATCH_MEM_OP, const CUDA_BATCH_MEM_OP_NODE_PARAMS*, )
DEFINE_NODE_CALLS(EventRecord, SetEvent, , EVENT_RECORD, CUevent, &)
DEFINE_NODE_CALLS(EventWait, SetEvent, , WAIT_EVENT, CUevent, &)
#undef DEFINE_NODE_CALLS

#define DEFINE_GETTER(name, TYPE, Own) \
  void entry::name(CUgraphNode node, Own* own) { get_typed(node, CU_GRAPH_NODE_TYPE_##TYPE, own); }

DEFINE_GETTER(GraphMemcpyNodeGetParams, MEMCPY, CUDA_MEMCPY3D)
DEFINE_GETTER(GraphMemsetNodeGetParams, MEMSET, CUDA_MEMSET_NODE_PARAMS)
DEFINE_GETTER(GraphHostNodeGetParams, HOST, CUDA_HOST_NODE_PARAMS)
DEFINE_GETTER(GraphEventRecordNodeGetEvent, EVENT_RECORD, CUevent)
DEFINE_GETTER(GraphEventWaitNodeGetEvent, WAIT_EVENT, CUevent)
#undef DEFINE_GETTER

void entry::GraphBatchMemOpNodeGetParams(CUgraphNode node, CUDA_BATCH_MEM_OP_NODE_PARAMS* params) {
  get_typed(node, CU_GRAPH_NODE_TYPE_BATCH_MEM_OP, params);
  params->paramArray = node_at(node)->operations.data();
}

void entry::GraphAddEmptyNode(CUgraphNode* result, CUgraph graph, const CUgraphNode* dependencies,
                              size_t count) {
  CUgraphNodeParams params{};
  params.type = CU_GRAPH_NODE_TYPE_EMPTY;
  GraphAddNode(result, graph, dependencies, count, &params);
}

void entry::GraphAddChildGraphNode(CUgraphNode* result, CUgraph graph,
                                   const CUgraphNode* dependencies, size_t count, CUgraph child) {
  add_typed(result, graph, dependencies, count, CU_GRAPH_NODE_TYPE_GRAPH, &child);
}

void entry::GraphExecChildGraphNodeSetParams(CUgraphExec executable, CUgraphNode node,
                                             CUgraph child) {
  update_typed(executable, node, CU_GRAPH_NODE_TYPE_GRAPH, &child);
}

void entry::GraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph* child) {
  deref(child) = node_at(node, CU_GRAPH_NODE_TYPE_GRAPH)->bodies[0]->handle;
}

void entry::GraphAddMemAllocNode(CUgraphNode* result, CUgraph graph,
                                 const CUgraphNode* dependencies, size_t count,
                                 CUDA_MEM_ALLOC_NODE_PARAMS* params) {
  const CUgraphNodeParams made =
      add_typed(result, graph, dependencies, count, CU_GRAPH_NODE_TYPE_MEM_ALLOC, params);
  params->dptr = made.alloc.dptr;
}

void entry::GraphMemAllocNodeGetParams(CUgraphNode node, CUDA_MEM_ALLOC_NODE_PARAMS* params) {
  const Allocation& allocation =
      *node_at(node, CU_GRAPH_NODE_TYPE_MEM_ALLOC)->work.memory->allocation;
  deref(params) = {};
  params->poolProps.allocType = CU_MEM_ALLOCATION_TYPE_PINNED;
  params->poolProps.location = {CU_MEM_LOCATION_TYPE_DEVICE, allocation.device};
  params->bytesize = allocation.size;
  params->dptr = allocation.address;
}

void entry::GraphAddMemFreeNode(CUgraphNode* result, CUgraph graph, const CUgraphNode* dependencies,
                                size_t count, CUdeviceptr address) {
  add_typed(result, graph, dependencies, count, CU_GRAPH_NODE_TYPE_MEM_FREE, &address);
}

void entry::GraphMemFreeNodeGetParams(CUgraphNode handle, CUdeviceptr* address) {
  deref(address) = node_at(handle, CU_GRAPH_NODE_TYPE_MEM_FREE)->work.memory->allocation->address;
}

}  // namespace reference
