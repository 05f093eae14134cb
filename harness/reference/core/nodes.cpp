#include "reference/core/nodes.hpp"

#include <algorithm>
#include <cstring>

#include "reference/core/handles.hpp"

namespace reference {

bool Edge::operator==(const Edge& other) const {
  return from == other.from && std::memcmp(&data, &other.data, sizeof data) == 0;
}

bool is_ordinary(const CUgraphEdgeData& data) { return Edge{0, data} == Edge{}; }

std::shared_ptr<Node> node_at(CUgraphNode handle) {
  return handles<Node>().at(handle, CUDA_ERROR_INVALID_VALUE);
}

std::shared_ptr<Node> node_at(CUgraphNode handle, CUgraphNodeType type) {
  auto node = node_at(handle);
  require(node->work.type == type);
  return node;
}

Node& Graph::add(Work work, const Dependencies& dependencies) {
  auto node = std::make_shared<Node>();
  node->graph = this;
  node->index = nodes.size();
  node->edges = edges_to(work.type, dependencies);
  node->work = std::move(work);
  handles<Node>().add(node);
  return *nodes.emplace_back(node);
}

size_t Graph::index_of(CUgraphNode node_handle) const {
  const auto node = node_at(node_handle);
  require(node->graph == this);
  return node->index;
}

std::vector<Edge> Graph::edges_to(CUgraphNodeType type, const Dependencies& dependencies) const {
  std::vector<Edge> edges;
  for (auto [node, data] : dependencies) {
    const size_t from = index_of(node);
    require(std::ranges::count(edges, from, &Edge::from) == 0);
    require(data.from_port == 0 || nodes[from]->work.type == CU_GRAPH_NODE_TYPE_KERNEL);
    require(data.type == 0 || (data.from_port != 0 && type == CU_GRAPH_NODE_TYPE_KERNEL));
    edges.push_back({from, data});
  }
  return edges;
}

std::vector<bool> Graph::reaching(const Dependencies& ends) const {
  std::vector<bool> reached(nodes.size());
  std::vector<size_t> todo;
  for (const Dependency& end : ends) todo.push_back(index_of(end.node));
  while (!todo.empty()) {
    const Node& node = *nodes[todo.back()];
    todo.pop_back();
    if (reached[node.index]) continue;
    reached[node.index] = true;
    for (const Edge& edge : node.edges) todo.push_back(edge.from);
  }
  return reached;
}

Node* Graph::find(const std::function<bool(const Node&)>& matches) const {
  for (const auto& node : nodes) {
    if (matches(*node)) return node.get();
    for (const auto& body : node->bodies) {
      if (Node* found = body->find(matches)) return found;
    }
  }
  return nullptr;
}

std::shared_ptr<Graph> create_graph() {
  auto graph = std::make_shared<Graph>();
  handles<Graph>().add(graph);
  return graph;
}

std::shared_ptr<Graph> graph_at(CUgraph handle) {
  return handles<Graph>().at(handle, CUDA_ERROR_INVALID_VALUE);
}

void destroy_node(Node& node) {
  for (const auto& body : node.bodies) destroy_graph(*body);
  handles<Node>().remove(node.handle);
}

void destroy_graph(Graph& graph) {
  for (const auto& node : graph.nodes) destroy_node(*node);
  handles<Graph>().remove(graph.handle);
}

Dependencies dependency_list(const CUgraphNode* nodes, size_t count, const CUgraphEdgeData* data) {
  require(nodes != nullptr || count == 0);
  Dependencies list(count);
  for (size_t index = 0; index < count; ++index) {
    list[index].node = nodes[index];
    if (data == nullptr) continue;
    const CUgraphEdgeData& given = list[index].data = data[index];
    require(given.from_port <= CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER && given.to_port == 0 &&
            given.type <= CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC);
  }
  return list;
}

}  // namespace reference
