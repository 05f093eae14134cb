// Graphs as data: nodes of work, and the edges between them. Captures and graph calls build them.
#pragma once

#include <map>

#include "reference/core/work.hpp"

namespace reference {

struct Condition;
struct Graph;
struct UserObject;

// An edge as a caller names it.
struct Dependency {
  CUgraphNode node = nullptr;
  CUgraphEdgeData data{};
};

using Dependencies = std::vector<Dependency>;

struct Edge {
  size_t from = 0;  // an index in the graph
  CUgraphEdgeData data{};

  bool operator==(const Edge& other) const;
};

struct Node : KnownBy<CUgraphNode> {
  CUgraphNode cloned_from = nullptr;
  Graph* graph = nullptr;
  size_t index = 0;
  std::vector<Edge> edges;

  Work work;
  CUgraphNodeParams params{};  // as a graph call gave them; zeros for captured work
  std::vector<CUstreamBatchMemOpParams> operations;
  std::vector<std::shared_ptr<Graph>> bodies;  // a child graph, or a conditional node's
  std::shared_ptr<Condition> condition;
  bool enabled = true;

  // The arrays that the driver lends to a caller who asks for parameters.
  std::vector<void*> lent_pointers;
  size_t lent_size = 0;
  std::vector<CUgraph> lent_bodies;
};

struct Graph : KnownBy<CUgraph> {
  std::vector<std::shared_ptr<Node>> nodes;
  std::vector<size_t> order;  // in an executable graph: every node after its dependencies
  bool capturing = false;
  const Node* owner = nullptr;  // of which it is a body
  bool moved = false;           // into its owner, which did not clone it
  std::weak_ptr<void> executable;
  std::vector<std::shared_ptr<Condition>> conditions;
  std::map<std::shared_ptr<UserObject>, unsigned> references;

  Node& add(Work work, const Dependencies& dependencies);
  // Fails for a node of another graph.
  size_t index_of(CUgraphNode node) const;
  // Fails for an edge that is listed twice, or that a node of that type cannot have.
  std::vector<Edge> edges_to(CUgraphNodeType type, const Dependencies& dependencies) const;
  // For each node, whether it is one of `ends` or comes before one.
  std::vector<bool> reaching(const Dependencies& ends) const;
  // The first node that matches, looking into bodies too, or null.
  Node* find(const std::function<bool(const Node&)>& matches) const;
};

std::shared_ptr<Node> node_at(CUgraphNode handle);
std::shared_ptr<Node> node_at(CUgraphNode handle, CUgraphNodeType type);
std::shared_ptr<Graph> create_graph();
std::shared_ptr<Graph> graph_at(CUgraph handle);
void destroy_node(Node& node);
void destroy_graph(Graph& graph);

// Checks a caller's arrays, of which `data` is optional.
Dependencies dependency_list(const CUgraphNode* nodes, size_t count,
                             const CUgraphEdgeData* data = nullptr);
bool is_ordinary(const CUgraphEdgeData& data);

}  // namespace reference
