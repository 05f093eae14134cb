// What the calls that build, update and run graphs share.
#pragma once

#include <optional>

#include "reference/core/nodes.hpp"
#include "reference/memory/memory.hpp"

namespace reference {

// A conditional handle is the device address of its word, which is how a kernel sets it.
struct Condition {
  explicit Condition(Context& context);
  Condition(const Condition&) = delete;
  Condition& operator=(const Condition&) = delete;
  ~Condition();

  uint32_t& value() const { return *reinterpret_cast<uint32_t*>(word->bytes); }

  AllocationPtr word;
  std::optional<uint32_t> initial;  // assigned at each launch
  bool has_node = false;
};

struct Executable : KnownBy<CUgraphExec> {
  std::shared_ptr<Graph> graph;  // a snapshot
  cuuint64_t flags = 0;
  OpPtr last_launch;
};

std::shared_ptr<Executable> executable_at(CUgraphExec handle);

// A copy with handles of its own. Fails for a graph that cannot be cloned.
std::shared_ptr<Graph> clone_graph(const Graph& original);
// A copy that nobody can change, whose nodes keep the handles of the original's.
std::shared_ptr<Graph> snapshot(const Graph& original);

bool allocates_or_frees(const Node& node);
bool is_conditional(const Node& node);
bool is_device_updatable(const Node& node);

// Gives new parameters to a node whose type has no bodies or memory of its own.
void configure(Node& node, const CUgraphNodeParams& params);
Work kernel_node_work(const CUDA_KERNEL_NODE_PARAMS_v3& params, const KernelLaunch* previous);

}  // namespace reference
