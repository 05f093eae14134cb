#include "exec/kernel/launch.hpp"

#include <array>

namespace cuconform::exec {
namespace {

void launch_directly(Frame& frame, Launch& what, CUstream stream) {
  frame.cu().call<Id::LaunchKernel>(what.function, what.grid[0], what.grid[1], what.grid[2],
                                    what.block[0], what.block[1], what.block[2], what.shared_bytes,
                                    stream, what.arguments.params, what.arguments.extra);
  what.taken();
}

void launch_extended(Frame& frame, Launch& what, CUstream stream) {
  CUlaunchConfig config = what.as_config(stream);
  config.attrs = what.attributes.data();
  config.numAttrs = what.attributes_counted ? what.attributes.size() : 0;
  frame.cu().call<Id::LaunchKernelEx>(&config, what.function, what.arguments.params,
                                      what.arguments.extra);
  what.taken();
}

void launch_cooperatively(Frame& frame, Launch& what, CUstream stream) {
  require_feature(frame, "cooperative-launch");
  frame.cu().call<Id::LaunchCooperativeKernel>(
      what.function, what.grid[0], what.grid[1], what.grid[2], what.block[0], what.block[1],
      what.block[2], what.shared_bytes, stream, what.arguments.params);
  what.taken();
}

CUgraph new_graph(const Frame& frame) {
  return frame.owned<driver::OwnedGraph, Id::GraphCreate>(0U).get();
}

CUgraphExec executable_from(const Frame& frame, CUgraph graph) {
  return frame.owned<driver::OwnedExecutable, Id::GraphInstantiateWithFlags>(graph, 0ULL).get();
}

void replay(Frame& frame, CUgraph graph, CUstream stream) {
  frame.cu().call<Id::GraphLaunch>(executable_from(frame, graph), stream);
}

void launch_as_node(Frame& frame, Launch& what, CUstream stream) {
  CUgraph graph = new_graph(frame);
  CUgraphNode node = what.add_to(frame.cu(), graph);
  what.taken();
  for (const CUlaunchAttribute& attribute : what.attributes) {
    frame.cu().call<Id::GraphKernelNodeSetAttribute>(node, attribute.id, &attribute.value);
  }
  replay(frame, graph, stream);
}

// The node starts with poison for every argument. It is changed in the graph, or in its executable.
template <bool in_executable>
void launch_updated(Frame& frame, Launch& what, CUstream stream) {
  constexpr std::size_t most_bytes = 32764;
  static script::Bytes poison(most_bytes, script::poison);
  static std::vector<void*> params(most_bytes, poison.data());
  Launch poisoned = what;
  poisoned.arguments = {log::meaning(params.data(), {Op::PoisonedArguments})};
  CUgraph graph = new_graph(frame);
  CUgraphNode node = poisoned.add_to(frame.cu(), graph);
  const CUDA_KERNEL_NODE_PARAMS_v2 parameters = what.as_node();
  CUgraphExec executable = in_executable ? executable_from(frame, graph) : nullptr;
  if (in_executable) {
    frame.cu().call<Id::GraphExecKernelNodeSetParams_v2>(executable, node, &parameters);
  } else {
    frame.cu().call<Id::GraphKernelNodeSetParams_v2>(node, &parameters);
  }
  what.taken();
  frame.cu().call<Id::GraphLaunch>(in_executable ? executable : executable_from(frame, graph),
                                   stream);
}

using Launcher = void (*)(Frame&, Launch&, CUstream);

// The legacy stream cannot be captured, so another stands in for it until the graph is launched.
// Each thread keeps one for each context, since a stream takes device memory.
CUstream stand_in(Frame& frame) {
  const std::string key =
      text("the stand-in of {} in {}", std::hash<std::thread::id>()(std::this_thread::get_id()),
           static_cast<void*>(frame.context().handle));
  if (const auto* known = frame.objects().find<driver::OwnedStream>(key)) return known->get();
  auto& stream = frame.owned<driver::OwnedStream, Id::StreamCreate>(CU_STREAM_NON_BLOCKING);
  return frame.objects().name(key, stream).get();
}

void capture_and_replay(Frame& frame, Launcher launcher, Launch& what, CUstream stream) {
  const bool is_legacy = stream == CU_STREAM_LEGACY ||
                         (stream == nullptr && frame.cu().family() == driver::Family::Plain);
  CUstream captured = is_legacy ? stand_in(frame) : stream;
  auto& graph = frame.objects().keep<driver::OwnedGraph>(frame.cu());
  const auto end_capture = [&] {
    CUgraph made = nullptr;
    const CUresult result = frame.cu().attempt<Id::StreamEndCapture>(captured, &made);
    if (result == CUDA_SUCCESS) graph.adopt(made);
    return result;
  };
  frame.cu().call<Id::StreamBeginCapture_v2>(captured, CU_STREAM_CAPTURE_MODE_RELAXED);
  try {
    launcher(frame, what, captured);
  } catch (const std::exception&) {
    end_capture();
    throw;
  }
  frame.cu().check(Id::StreamEndCapture, end_capture());
  std::size_t nodes = 0;
  frame.cu().call<Id::GraphGetNodes>(graph.get(), nullptr, &nodes);
  if (!log::check(nodes == 1, {Op::SameAnswer}, "capturing one launch did not give one node"))
    throw driver::Failure(text("capturing one launch gave {} nodes", nodes));
  replay(frame, graph.get(), stream);
}

void launch_by_capture(Frame& frame, Launch& what, CUstream stream) {
  capture_and_replay(frame, what.attributes.empty() ? launch_directly : launch_extended, what,
                     stream);
}

// Clusters of up to 8 blocks are portable, but not to a small slice of a GPU.
void excuse_cluster_without_room(const Frame& frame, const Launch& what) {
  constexpr unsigned portable_blocks = 8;
  for (const CUlaunchAttribute& attribute : what.attributes) {
    if (attribute.id != CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) continue;
    const auto& [x, y, z] = attribute.value.clusterDim;
    const CUlaunchConfig config = what.as_config(nullptr);
    int most = 0;
    try {
      frame.plumbing().call<Id::OccupancyMaxPotentialClusterSize>(&most, what.function, &config);
    } catch (const std::runtime_error&) {
      return;  // with no answer, the refusal stands
    }
    const std::uint64_t blocks = std::uint64_t{x} * y * z;
    if (most > 0 && blocks > static_cast<unsigned>(most) && blocks <= portable_blocks) {
      throw driver::Unsupported(
          text("the device has room for clusters of {} blocks, not {}", most, blocks));
    }
  }
}

}  // namespace

std::span<const Route> routes() {
  // clang-format off
  static constexpr std::array<Route, 7> rows{{
    {.name = "kernel",      .launch = launch_directly,      .is_one_call = true},
    {.name = "ex",          .launch = launch_extended,      .takes_attributes = true, .takes_attribute_list = true, .is_one_call = true},
    {.name = "cooperative", .launch = launch_cooperatively, .takes_extra = false, .is_one_call = true},
    {.name = "graph",       .launch = launch_as_node,       .takes_attributes = true},
    {.name = "capture",     .launch = launch_by_capture,    .takes_attributes = true, .takes_attribute_list = true},
    {.name = "node-update", .launch = launch_updated<false>, .is_update = true},
    {.name = "exec-update", .launch = launch_updated<true>,  .is_update = true},
  }};
  // clang-format on
  return rows;
}

CUDA_KERNEL_NODE_PARAMS_v2 Launch::as_node() const {
  return {is_kernel_handle ? nullptr : function,
          grid[0],
          grid[1],
          grid[2],
          block[0],
          block[1],
          block[2],
          shared_bytes,
          arguments.params,
          arguments.extra,
          is_kernel_handle ? reinterpret_cast<CUkernel>(function) : nullptr,
          nullptr};
}

CUlaunchConfig Launch::as_config(CUstream stream) const {
  return {grid[0], grid[1], grid[2], block[0], block[1], block[2], shared_bytes, stream, {}, 0};
}

CUgraphNode Launch::add_to(const driver::Api& cu, CUgraph graph) const {
  const CUDA_KERNEL_NODE_PARAMS_v2 parameters = as_node();
  CUgraphNode node = nullptr;
  cu.call<Id::GraphAddKernelNode_v2>(&node, graph, nullptr, 0U, &parameters);
  return node;
}

void launch(Frame& frame, std::string_view route, Launch& what, CUstream stream) {
  const Launcher launcher = row_named(routes(), route).launch;
  try {
    what.captured ? capture_and_replay(frame, launcher, what, stream)
                  : launcher(frame, what, stream);
  } catch (const driver::CallFailed&) {
    excuse_cluster_without_room(frame, what);
    throw;
  }
}

void launch_own(Frame& frame, std::string_view route, CUfunction function,
                std::initializer_list<std::uint64_t> arguments, CUstream stream) {
  std::vector<script::Datum> data;
  for (const std::uint64_t value : arguments)
    data.push_back(script::u64_datum(log::embedded(value)));
  auto& storage = frame.objects().keep<ArgumentStorage>(data, script::lay_out(data), false);
  storage.fill(data, {});
  Launch what;
  what.function = function;
  what.arguments = storage.hand_over(
      row_named(routes(), route).takes_extra ? frame.plan().setting.method : Method::Params, "",
      storage.layout().size);
  launch(frame, route, what, stream);
}

void launch_plainly(const Session& session, CUfunction function, std::uint64_t first,
                    std::uint64_t second, CUstream stream) {
  std::array<void*, 2> params{&first, &second};
  if (log::is_exporting()) log::add_sizes(params.data(), {sizeof first, sizeof second});
  session.plumbing.call<Id::LaunchKernel>(function, 1U, 1U, 1U, 1U, 1U, 1U, 0U, stream,
                                          params.data(), nullptr);
}

}  // namespace cuconform::exec
