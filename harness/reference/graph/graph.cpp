// A graph's structure: making and copying it, and its nodes and edges as lists.
#include "reference/graph/graph.hpp"

#include <algorithm>
#include <fstream>

#include "reference/code/launch.hpp"
#include "reference/core/entry.hpp"

namespace reference {
namespace {

// Fills the caller's arrays of `*count` entries, padding with nulls, or only counts.
void copy_out(const Dependencies& list, CUgraphNode* nodes, CUgraphEdgeData* data, size_t* count) {
  const size_t room = nodes == nullptr ? list.size() : deref(count);
  require(nodes != nullptr || data == nullptr);
  for (size_t index = 0; nodes != nullptr && index < room; ++index) {
    const Dependency item = index < list.size() ? list[index] : Dependency{};
    require(data != nullptr || is_ordinary(item.data), CUDA_ERROR_LOSSY_QUERY);
    nodes[index] = item.node;
    if (data != nullptr) data[index] = item.data;
  }
  deref(count) = std::min(room, list.size());
}

Dependencies dependencies_of(const Node& node) {
  Dependencies list;
  for (const auto& [from, data] : node.edges)
    list.push_back({node.graph->nodes[from]->handle, data});
  return list;
}

std::shared_ptr<Graph> copy_graph(const Graph& original, bool with_handles) {
  const auto copy = with_handles ? create_graph() : std::make_shared<Graph>();
  copy->references = original.references;
  for (const auto& source : original.nodes) {
    const auto& node = copy->nodes.emplace_back(std::make_shared<Node>(*source));
    node->graph = copy.get();
    node->cloned_from = source->handle;
    if (with_handles) handles<Node>().add(node);
    for (auto& body : node->bodies) {
      body = copy_graph(*body, with_handles);
      body->owner = node.get();
    }
  }
  return copy;
}

}  // namespace

bool allocates_or_frees(const Node& node) { return node.work.memory != nullptr; }

bool is_conditional(const Node& node) { return node.condition != nullptr; }

bool is_device_updatable(const Node& node) {
  return node.work.launch && node.work.launch->device_updatable();
}

std::shared_ptr<Graph> clone_graph(const Graph& original) {
  require(original.find(allocates_or_frees) == nullptr && original.find(is_conditional) == nullptr,
          CUDA_ERROR_NOT_SUPPORTED);
  return copy_graph(original, true);
}

std::shared_ptr<Graph> snapshot(const Graph& original) { return copy_graph(original, false); }

void entry::GraphCreate(CUgraph* result, unsigned flags) {
  require(result != nullptr && flags == 0);
  *result = create_graph()->handle;
}

void entry::GraphDestroy(CUgraph handle) {
  const auto graph = graph_at(handle);
  require(!graph->capturing, CUDA_ERROR_ILLEGAL_STATE);
  require(graph->owner == nullptr);
  destroy_graph(*graph);
}

void entry::GraphClone(CUgraph* result, CUgraph handle) {
  require(result != nullptr);
  *result = clone_graph(*graph_at(handle))->handle;
}

void entry::GraphNodeFindInClone(CUgraphNode* result, CUgraphNode original, CUgraph clone) {
  node_at(original);
  const Node* found =
      graph_at(clone)->find([&](const Node& node) { return node.cloned_from == original; });
  deref(result) = deref(found).handle;
}

void entry::GraphDestroyNode(CUgraphNode handle) {
  const auto node = node_at(handle);
  Graph& graph = *node->graph;
  require(!graph.capturing, CUDA_ERROR_ILLEGAL_STATE);
  require(graph.find(allocates_or_frees) == nullptr && !is_device_updatable(*node),
          CUDA_ERROR_NOT_SUPPORTED);
  destroy_node(*node);
  std::erase(graph.nodes, node);
  for (const auto& other : graph.nodes) {
    if (other->index > node->index) --other->index;
    std::erase_if(other->edges, [&](const Edge& edge) { return edge.from == node->index; });
    for (Edge& edge : other->edges) {
      if (edge.from > node->index) --edge.from;
    }
  }
}

void entry::GraphNodeGetType(CUgraphNode handle, CUgraphNodeType* type) {
  deref(type) = node_at(handle)->work.type;
}

void entry::GraphGetNodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  Dependencies all;
  for (const auto& node : graph_at(handle)->nodes) all.push_back({node->handle});
  copy_out(all, nodes, nullptr, count);
}

void entry::GraphGetRootNodes(CUgraph handle, CUgraphNode* nodes, size_t* count) {
  Dependencies roots;
  for (const auto& node : graph_at(handle)->nodes) {
    if (node->edges.empty()) roots.push_back({node->handle});
  }
  copy_out(roots, nodes, nullptr, count);
}

void entry::GraphGetEdges_v2(CUgraph handle, CUgraphNode* from, CUgraphNode* to,
                             CUgraphEdgeData* data, size_t* count) {
  require((from == nullptr) == (to == nullptr));
  Dependencies sources;
  Dependencies targets;
  for (const auto& node : graph_at(handle)->nodes) {
    for (const Dependency& source : dependencies_of(*node)) {
      sources.push_back(source);
      targets.push_back({node->handle});
    }
  }
  size_t room = deref(count);
  copy_out(sources, from, data, &room);
  copy_out(targets, to, nullptr, count);
}

void entry::GraphNodeGetDependencies_v2(CUgraphNode handle, CUgraphNode* nodes,
                                        CUgraphEdgeData* data, size_t* count) {
  copy_out(dependencies_of(*node_at(handle)), nodes, data, count);
}

void entry::GraphNodeGetDependentNodes_v2(CUgraphNode handle, CUgraphNode* nodes,
                                          CUgraphEdgeData* data, size_t* count) {
  const auto node = node_at(handle);
  Dependencies dependents;
  for (const auto& other : node->graph->nodes) {
    for (const Edge& edge : other->edges) {
      if (edge.from == node->index) dependents.push_back({other->handle, edge.data});
    }
  }
  copy_out(dependents, nodes, data, count);
}

void entry::GraphAddDependencies_v2(CUgraph handle, const CUgraphNode* from, const CUgraphNode* to,
                                    const CUgraphEdgeData* data, size_t count) {
  const auto graph = graph_at(handle);
  const Dependencies sources = dependency_list(from, count, data);
  const Dependencies targets = dependency_list(to, count);
  for (size_t edge = 0; edge < count; ++edge) {
    Node& target = *graph->nodes[graph->index_of(targets[edge].node)];
    require(sources[edge].node != target.handle);
    Dependencies all = dependencies_of(target);
    all.push_back(sources[edge]);
    target.edges = graph->edges_to(target.work.type, all);
  }
}

void entry::GraphRemoveDependencies_v2(CUgraph handle, const CUgraphNode* from,
                                       const CUgraphNode* to, const CUgraphEdgeData* data,
                                       size_t count) {
  const auto graph = graph_at(handle);
  require(graph->find(allocates_or_frees) == nullptr, CUDA_ERROR_NOT_SUPPORTED);
  const Dependencies sources = dependency_list(from, count, data);
  const Dependencies targets = dependency_list(to, count);
  for (size_t edge = 0; edge < count; ++edge) {
    Node& target = *graph->nodes[graph->index_of(targets[edge].node)];
    const Edge unwanted{graph->index_of(sources[edge].node), sources[edge].data};
    require(std::erase(target.edges, unwanted) == 1);
  }
}

void entry::GraphDebugDotPrint(CUgraph handle, const char* path, unsigned /*flags*/) {
  const auto graph = graph_at(handle);
  std::ofstream file(&deref(path));
  file << "digraph {\n";
  for (const auto& node : graph->nodes) {
    file << "  " << node->index << " [label=\"type " << node->work.type << "\"];\n";
    for (const Edge& edge : node->edges)
      file << "  " << edge.from << " -> " << node->index << ";\n";
  }
  require((file << "}\n").flush().good(), CUDA_ERROR_OPERATING_SYSTEM);
}

}  // namespace reference
