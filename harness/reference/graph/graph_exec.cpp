// Executable graphs: snapshots of a graph that become ops at each launch.
#include <algorithm>

#include "reference/code/launch.hpp"
#include "reference/core/entry.hpp"
#include "reference/core/scheduler.hpp"
#include "reference/graph/graph.hpp"
#include "reference/memory/graph_memory.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

// Orders the graph and its bodies. The result is a node in or after a cycle, or null.
const Node* put_in_order(Graph& graph) {
  std::vector<size_t>& order = graph.order;
  std::vector<size_t> unmet(graph.nodes.size());
  std::vector<std::vector<size_t>> dependents(graph.nodes.size());
  for (const auto& node : graph.nodes) {
    unmet[node->index] = node->edges.size();
    if (node->edges.empty()) order.push_back(node->index);
    for (const Edge& edge : node->edges) dependents[edge.from].push_back(node->index);
  }
  for (size_t next = 0; next < order.size(); ++next) {
    for (const size_t index : dependents[order[next]]) {
      if (--unmet[index] == 0) order.push_back(index);
    }
  }
  for (const auto& node : graph.nodes) {
    if (unmet[node->index] != 0) return node.get();
    for (const auto& body : node->bodies) {
      if (const Node* stuck = put_in_order(*body)) return stuck;
    }
  }
  return nullptr;
}

bool needs_host(const Node& node) {
  const CUgraphNodeType type = node.work.type;
  return type != CU_GRAPH_NODE_TYPE_KERNEL && type != CU_GRAPH_NODE_TYPE_MEMCPY &&
         type != CU_GRAPH_NODE_TYPE_MEMSET && type != CU_GRAPH_NODE_TYPE_EMPTY &&
         node.bodies.empty();
}

bool has_unfit_body(const Node& node) {
  return is_conditional(node) && std::ranges::any_of(node.bodies, [](const auto& body) {
           return body->find(needs_host) != nullptr;
         });
}

using Steps = std::vector<std::function<Step()>>;

void add_steps(const Graph& graph, Steps& steps);

// A whole conditional node as one piece of work, which runs a body's nodes one after another.
class ConditionalRun {
 public:
  explicit ConditionalRun(const Node& node)
      : type_(node.params.conditional.type), condition_(node.condition) {
    for (const auto& body : node.bodies) add_steps(*body, bodies_.emplace_back());
  }

  Step operator()() {
    if (next_ == running_.size()) {
      const uint32_t value = condition_->value();
      const size_t chosen = type_ == CU_GRAPH_COND_TYPE_SWITCH ? value : value == 0 ? 1 : 0;
      if (chosen >= bodies_.size()) return Step::Done;
      running_ = bodies_[chosen];
      next_ = 0;
    }
    for (; next_ < running_.size(); ++next_) {
      if (const Step step = running_[next_](); step != Step::Done) return step;
    }
    return type_ == CU_GRAPH_COND_TYPE_WHILE ? Step::Busy : Step::Done;
  }

 private:
  CUgraphConditionalNodeType type_;
  std::shared_ptr<Condition> condition_;
  std::vector<Steps> bodies_;
  Steps running_;
  size_t next_ = 0;
};

void add_steps(const Graph& graph, Steps& steps) {
  for (const size_t index : graph.order) {
    const Node& node = *graph.nodes[index];
    if (is_conditional(node)) {
      steps.emplace_back(ConditionalRun(node));
    } else if (!node.bodies.empty()) {
      add_steps(*node.bodies[0], steps);
    } else if (node.enabled && node.work.step) {
      steps.push_back(node.work.step);
    }
  }
}

// One launch. Every edge is honoured in full, even one that would let a kernel start early.
class GraphRun {
 public:
  GraphRun(const Graph& graph, Context& context) : context_(context) { gather(graph); }

  Work start() const {
    return instant_work(CU_GRAPH_NODE_TYPE_EMPTY, [conditions = conditions_] {
      for (const auto& each : conditions) each->value() = each->initial.value_or(each->value());
    });
  }

  // It holds the user objects until the launch is over.
  Work end() const {
    return instant_work(CU_GRAPH_NODE_TYPE_EMPTY, [held = objects_] {});
  }

  Ops submit(const Graph& graph, const Ops& before) {
    Ops ops(graph.nodes.size());
    for (const size_t index : graph.order) {
      const Node& node = *graph.nodes[index];
      Ops blockers = before;
      for (const Edge& edge : node.edges) blockers.push_back(ops[edge.from]);
      ops[index] = submit(node, std::move(blockers));
    }
    ops.insert(ops.end(), before.begin(), before.end());
    return ops;
  }

 private:
  void gather(const Graph& graph) {
    for (const auto& [object, count] : graph.references) objects_.push_back(object);
    for (const auto& node : graph.nodes) {
      if (node->condition) conditions_.push_back(node->condition);
      for (const auto& body : node->bodies) gather(*body);
    }
  }

  OpPtr submit(const Node& node, Ops blockers) {
    Work work = node.enabled ? node.work : Work{};
    if (work.type == CU_GRAPH_NODE_TYPE_GRAPH) blockers = submit(*node.bodies[0], blockers);
    if (work.type == CU_GRAPH_NODE_TYPE_WAIT_EVENT) blockers.push_back(work.event->record);
    if (is_conditional(node)) work.step = ConditionalRun(node);
    if (work.memory) note_launch(work);
    Context& context = work.launch ? *work.launch->function->context : context_;
    OpPtr op = scheduler().submit(work, context.fault, blockers);
    if (work.type == CU_GRAPH_NODE_TYPE_EVENT_RECORD) work.event->set(op);
    return op;
  }

  Context& context_;
  std::vector<std::shared_ptr<Condition>> conditions_;
  std::vector<std::shared_ptr<UserObject>> objects_;
};

bool is_still_allocated(const Node& node) {
  return node.work.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC && node.work.memory->live;
}

bool allows_one_executable(const Node& node) {
  return allocates_or_frees(node) || is_conditional(node) || is_device_updatable(node);
}

}  // namespace

std::shared_ptr<Executable> executable_at(CUgraphExec handle) {
  return handles<Executable>().at(handle, CUDA_ERROR_INVALID_VALUE);
}

void entry::GraphInstantiateWithFlags(CUgraphExec* result, CUgraph graph,
                                      unsigned long long flags) {
  require((flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) == 0);
  CUDA_GRAPH_INSTANTIATE_PARAMS params{};
  params.flags = flags;
  GraphInstantiateWithParams(result, graph, &params);
}

void entry::GraphInstantiateWithParams(CUgraphExec* result, CUgraph handle,
                                       CUDA_GRAPH_INSTANTIATE_PARAMS* params) {
  deref(params).result_out = CUDA_GRAPH_INSTANTIATE_ERROR;
  params->hErrNode_out = nullptr;
  const auto graph = graph_at(handle);
  require(!graph->capturing, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  require(!graph->moved, CUDA_ERROR_NOT_SUPPORTED);
  require(result != nullptr &&
          params->flags < 2ULL * CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY);
  require(graph->executable.expired() || graph->find(allows_one_executable) == nullptr,
          CUDA_ERROR_NOT_SUPPORTED);
  auto executable = std::make_shared<Executable>();
  executable->graph = snapshot(*graph);
  executable->flags = params->flags & ~cuuint64_t{CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD};
  const auto refuse = [&](const Node* node, CUgraphInstantiateResult why) {
    if (node == nullptr) return;
    params->result_out = why;
    params->hErrNode_out = node->handle;
    fail(CUDA_ERROR_INVALID_VALUE);
  };
  refuse(put_in_order(*executable->graph), CUDA_GRAPH_INSTANTIATE_INVALID_STRUCTURE);
  refuse(graph->find(has_unfit_body), CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED);
  if ((params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH) != 0) {
    refuse(graph->find(needs_host), CUDA_GRAPH_INSTANTIATE_NODE_OPERATION_NOT_SUPPORTED);
  }
  if ((params->flags & CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD) != 0) {
    const StreamPtr stream = stream_at(params->hUploadStream);
    forbid_capture(*stream);
    executable->last_launch = enqueue(*stream, {});
  }
  graph->executable = executable;
  *result = handles<Executable>().add(std::move(executable));
  params->result_out = CUDA_GRAPH_INSTANTIATE_SUCCESS;
}

void entry::GraphExecGetFlags(CUgraphExec handle, cuuint64_t* flags) {
  deref(flags) = executable_at(handle)->flags;
}

void entry::GraphUpload(CUgraphExec handle, CUstream stream_handle) {
  const StreamPtr stream = stream_at(stream_handle);
  forbid_capture(*stream);
  const auto executable = executable_at(handle);
  executable->last_launch = enqueue(*stream, {}, {executable->last_launch});
}

void entry::GraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  const StreamPtr stream = stream_at(stream_handle);
  forbid_capture(*stream);
  const auto executable = executable_at(handle);
  const Graph& graph = *executable->graph;
  require((executable->flags & CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH) != 0 ||
          graph.find(is_still_allocated) == nullptr);
  // Two markers in the stream enclose the nodes, which follow only their edges.
  GraphRun run(graph, *stream->context);
  const OpPtr start = enqueue(*stream, run.start(), {executable->last_launch});
  executable->last_launch = enqueue(*stream, run.end(), run.submit(graph, {start}));
  block_if_asked(*stream, executable->last_launch);
}

void entry::GraphExecDestroy(CUgraphExec handle) {
  handles<Executable>().remove(handle, CUDA_ERROR_INVALID_VALUE);
}

}  // namespace reference
