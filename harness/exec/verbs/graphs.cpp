// Verbs that build graphs node by node, change them and launch them.
#include <cstring>

#include "exec/kernel/call.hpp"
#include "exec/verbs/one_call.hpp"

namespace cuconform::exec {
namespace {

CUgraph graph_of(const Frame& frame, const Statement& statement) {
  return frame.handle<CUgraph>(statement, "graph");
}

CUgraphExec executable_of(const Frame& frame, const Statement& statement) {
  return frame.handle<CUgraphExec>(statement, "executable");
}

CUgraphNode node_of(const Frame& frame, const Statement& statement) {
  return frame.handle<CUgraphNode>(statement, "node");
}

std::string arguments_key(CUgraphNode node) {
  return text("the arguments of {}", static_cast<void*>(node));
}

// For `inspect`.
void remember_arguments(Frame& frame, CUgraphNode node) {
  frame.objects().obtain<SentArguments>(arguments_key(node)) = SentArguments::latest(frame);
}

// The structure before CUDA 12.0 is the newer one without its last two members.
CUDA_KERNEL_NODE_PARAMS_v1 older(const CUDA_KERNEL_NODE_PARAMS_v2& newer) {
  CUDA_KERNEL_NODE_PARAMS_v1 old{};
  std::memcpy(&old, &newer, sizeof old);
  return old;
}

template <Id old_id, Id new_id, class... Leading>
void call_with_node(Frame& frame, const Statement& statement, Leading... leading) {
  const PreparedCall call(frame, statement);
  const CUDA_KERNEL_NODE_PARAMS_v2 parameters = call.launch.as_node();
  const CUDA_KERNEL_NODE_PARAMS_v1 old_parameters = older(parameters);
  if (statement.word("revision") == "1") {
    frame.cu().call<old_id>(leading..., &old_parameters);
  } else {
    frame.cu().call<new_id>(leading..., &parameters);
  }
  call.launch.taken();
}

void add_node(Frame& frame, const Statement& statement) {
  const bool follows = statement.has("after");
  CUgraphNode after = follows ? frame.handle<CUgraphNode>(statement, "after") : nullptr;
  CUgraphNode node = nullptr;
  call_with_node<Id::GraphAddKernelNode, Id::GraphAddKernelNode_v2>(
      frame, statement, &node, graph_of(frame, statement), follows ? &after : nullptr,
      follows ? 1U : 0U);
  remember_arguments(frame, node);
  frame.variables().set(statement.word("name"), api::type_named("CUgraphNode"),
                        static_cast<const void*>(&node));
}

void change_node(Frame& frame, const Statement& statement) {
  CUgraphNode node = node_of(frame, statement);
  if (statement.has("executable")) {
    return call_with_node<Id::GraphExecKernelNodeSetParams, Id::GraphExecKernelNodeSetParams_v2>(
        frame, statement, executable_of(frame, statement), node);
  }
  call_with_node<Id::GraphKernelNodeSetParams, Id::GraphKernelNodeSetParams_v2>(frame, statement,
                                                                                node);
  remember_arguments(frame, node);
}

void make_cooperative(Frame& frame, const Statement& statement) {
  CUkernelNodeAttrValue value{};
  value.cooperative = 1;
  frame.cu().call<Id::GraphKernelNodeSetAttribute>(node_of(frame, statement),
                                                   CU_KERNEL_NODE_ATTRIBUTE_COOPERATIVE, &value);
}

// The packed buffer in an `extra` list, if the list states at least `size` bytes.
const std::uint8_t* packed_in(void** extra, std::size_t size) {
  const std::uint8_t* buffer = nullptr;
  std::size_t stated = 0;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (*extra == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<std::uint8_t*>(extra[1]);
    if (*extra == CU_LAUNCH_PARAM_BUFFER_SIZE) stated = *static_cast<std::size_t*>(extra[1]);
  }
  return stated >= size ? buffer : nullptr;
}

std::string describe_node(const Frame& frame, CUgraphNode node, const SentArguments& sent) {
  CUDA_KERNEL_NODE_PARAMS_v2 held{};
  frame.cu().call<Id::GraphKernelNodeGetParams_v2>(node, &held);
  if (held.kernelParams == nullptr && held.extra == nullptr) return "holds no arguments";
  const std::uint8_t* packed =
      held.extra != nullptr ? packed_in(held.extra, sent.layout.size) : nullptr;
  bool same = held.extra == nullptr || packed != nullptr;
  for (std::size_t i = 0; same && i < sent.layout.offsets.size(); ++i) {
    const std::size_t offset = sent.layout.offsets[i];
    const void* value = packed != nullptr ? packed + offset : held.kernelParams[i];
    same = std::memcmp(value, &sent.packed[offset], sent.call->arguments[i].size) == 0;
  }
  return text("holds {} as {}", same ? "its values" : "other values",
              held.extra != nullptr ? "extra" : "params");
}

void inspect_node(Frame& frame, const Statement& statement) {
  const std::string name = statement.word("node");
  CUgraphNode node = node_of(frame, statement);
  const auto* sent = frame.objects().find<SentArguments>(arguments_key(node));
  if (sent == nullptr) throw std::logic_error("'inspect' takes a node that 'node' made");
  frame.say(text("{} {}", name, describe_node(frame, node, *sent)));
}

// For a graph made by capturing the latest launch.
void inspect_captured(Frame& frame, const Statement& statement) {
  CUgraphNode node = nullptr;
  std::size_t count = 1;
  frame.cu().call<Id::GraphGetNodes>(graph_of(frame, statement), &node, &count);
  if (count == 0) throw driver::Failure("the graph has no node");
  frame.say(text("{} {}", statement.word("graph"),
                 describe_node(frame, node, SentArguments::latest(frame))));
}

void count_parts(Frame& frame, const Statement& statement) {
  std::size_t nodes = 0;
  std::size_t edges = 0;
  frame.cu().call<Id::GraphGetNodes>(graph_of(frame, statement), nullptr, &nodes);
  frame.cu().call<Id::GraphGetEdges>(graph_of(frame, statement), nullptr, nullptr, &edges);
  frame.say_from_answers(text("{}: nodes {}, edges {}", statement.word("graph"), nodes, edges));
}

void instantiate(Frame& frame, const Statement& statement) {
  frame.make<Id::GraphInstantiateWithFlags>(statement.word("name"), graph_of(frame, statement),
                                            0ULL);
}

}  // namespace

void add_graph_verbs(Language& language) {
  language.add({
      {"graph <name:+graph> [from <graph:graph>]",
       [](Frame& frame, const Statement& statement) {
         const std::string name = statement.word("name");
         if (!statement.has("graph")) return frame.make<Id::GraphCreate>(name, 0U);
         frame.make<Id::GraphClone>(name, graph_of(frame, statement));
       }},
      {"node <name:+node> in <graph:graph> <call:call> [after <after:node>] [grid "
       "<grid:dimensions>] "
       "[block <block:dimensions>] [with <form:@forms>] [revision <revision:1|2>]",
       add_node, PreparedCall::prepare},
      {"change <node:node> to cooperative", make_cooperative},
      {"change <node:node> to <call:call> [in <executable:executable>] [grid <grid:dimensions>] "
       "[block <block:dimensions>] [with <form:@forms>] [revision <revision:1|2>]",
       change_node, PreparedCall::prepare},
      {"inspect <node:node>", inspect_node},
      {"inspect <graph:graph>", inspect_captured},
      {"count <graph:graph>", count_parts},
      {"instantiate <name:+executable> from <graph:graph>", instantiate},
      {"update <executable:executable> from <graph:graph>",
       [](Frame& frame, const Statement& statement) {
         CUgraphExecUpdateResultInfo result{};
         frame.cu().call<Id::GraphExecUpdate_v2>(executable_of(frame, statement),
                                                 graph_of(frame, statement), &result);
       }},
      {"replay <executable:executable> [on <stream:stream>]", calling<Id::GraphLaunch>},
      {"destroy <graph:graph>", destroying_named<Id::GraphDestroy>},
      {"destroy <executable:executable>", destroying_named<Id::GraphExecDestroy>},
  });
}

}  // namespace cuconform::exec
