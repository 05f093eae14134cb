#include "reference/code/launch.hpp"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <fstream>

#include "reference/core/entry.hpp"
#include "reference/core/limits.hpp"
#include "reference/core/scheduler.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

std::span<const std::byte> packed_buffer(void** extra) {
  const std::byte* buffer = nullptr;
  size_t size = 0;
  for (; extra != nullptr && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      buffer = static_cast<const std::byte*>(extra[1]);
    } else {
      require(extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE);
      size = deref(static_cast<const size_t*>(extra[1]));
    }
  }
  require(buffer != nullptr || size == 0);
  return {buffer, size};
}

void check_cluster(const Function& function, const ptx::Dim3& cluster, const ptx::Dim3& grid) {
  bool valid = volume(cluster) <= function.max_cluster_blocks() &&
               cluster == function.required_cluster().value_or(cluster);
  for (size_t axis = 0; axis < cluster.size(); ++axis) {
    valid = valid && cluster[axis] > 0 && grid[axis] % cluster[axis] == 0;
  }
  require(valid, CUDA_ERROR_INVALID_CLUSTER_SIZE);
}

void check_shape(const Function& function, const ptx::Launch& shape) {
  for (size_t axis = 0; axis < shape.grid.size(); ++axis) {
    require(shape.grid[axis] > 0 && shape.grid[axis] <= limits::kGrid[axis]);
    require(shape.block[axis] > 0 && shape.block[axis] <= limits::kBlock[axis]);
  }
  require(volume(shape.block) <= function.max_threads());
  require(shape.block == function.kernel->required_threads.value_or(shape.block));
  require(shape.dynamic_shared_bytes <= function.max_dynamic_shared_bytes());
  if (shape.cluster) check_cluster(function, *shape.cluster, shape.grid);
  if (shape.cooperative) {
    require_ability(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH);
    const uint64_t each =
        function.blocks_per_multiprocessor(volume(shape.block), shape.dynamic_shared_bytes);
    require(
        volume(shape.grid) <= each * profile().attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
        CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  }
}

CUresult fault_code(ptx::Fault::Kind kind) {
  if (kind == ptx::Fault::Kind::IllegalAddress) return CUDA_ERROR_ILLEGAL_ADDRESS;
  if (kind == ptx::Fault::Kind::MisalignedAddress) return CUDA_ERROR_MISALIGNED_ADDRESS;
  if (kind == ptx::Fault::Kind::OutOfResources) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  return CUDA_ERROR_LAUNCH_FAILED;
}

ptx::Launch with_personality(ptx::Launch shape) {
  shape.random = behaves(Personality::Random);
  shape.weak = behaves(Personality::Weak);
  shape.seed = scheduler().random();
  return shape;
}

// The process's own readable mapping that holds the address, if any.
ptx::Region host_mapping(uint64_t address) {
  std::ifstream maps("/proc/self/maps");
  uint64_t start = 0;
  uint64_t end = 0;
  char dash = 0;
  for (std::string rest; std::getline(maps >> std::hex >> start >> dash >> end, rest);) {
    if (address < start || address >= end || !rest.starts_with(" r")) continue;
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return {start, end - start, reinterpret_cast<void*>(start), rest.starts_with(" rw")};
  }
  return {};
}

// A kernel that has started, and the memory it can reach.
class RunningKernel final : ptx::Memory {
 public:
  explicit RunningKernel(const KernelLaunch& launch)
      : context_(launch.function->context),
        grid_(*launch.function->kernel, with_personality(launch.shape), launch.arguments, *this) {}

  Step step() {
    const ptx::Progress progress = grid_.run(scheduler().slice());
    if (progress == ptx::Progress::Finished) return Step::Done;
    if (progress == ptx::Progress::Running) return Step::Busy;
    if (progress == ptx::Progress::Spinning) return Step::Stalled;
    std::fprintf(stderr, "cuconform reference driver: %s\n", grid_.fault().message.c_str());
    fail(fault_code(grid_.fault().kind));
  }

 private:
  ptx::Region find(uint64_t address) override {
    const AllocationPtr memory = address_space().find(address);
    if (!memory && device_has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS)) {
      return host_mapping(address);
    }
    if (!memory) return {};
    const Window window = memory->window(address, *context_);
    if (window.size == 0) return {};
    return {window.address, window.size, memory->at(window.address), window.writable};
  }

  const Context* context_;
  ptx::Grid grid_;
};

// An event that a launch records, and the edge that a wait for it becomes in a capture.
struct LaunchEvent {
  std::shared_ptr<Event> event;
  CUgraphEdgeData edge{};
};

LaunchEvent launch_event(const Stream& stream, CUevent handle, int flags, uint8_t port,
                         uint8_t type) {
  LaunchEvent made{handles<Event>().at(handle), {port, 0, type, {}}};
  require(flags == 0 && made.event->context == stream.context &&
          (made.event->flags & (CU_EVENT_DISABLE_TIMING | CU_EVENT_INTERPROCESS)) ==
              CU_EVENT_DISABLE_TIMING);
  return made;
}

// What a launch's attributes say about order. A kernel never starts early, as it need not, so
// all that remains of that permission is the data of a captured edge.
struct LaunchOrder {
  bool may_start_early = false;
  std::vector<LaunchEvent> events;

  void add(const Stream& stream, CUlaunchAttributeID id, const CUlaunchAttributeValue& value) {
    if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      may_start_early = value.programmaticStreamSerializationAllowed != 0;
    } else if (id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_EVENT) {
      auto [event, flags, at_start] = value.programmaticEvent;
      const uint8_t port = at_start != 0 ? CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER
                                         : CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC;
      events.push_back(
          launch_event(stream, event, flags, port, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC));
    } else if (id == CU_LAUNCH_ATTRIBUTE_LAUNCH_COMPLETION_EVENT) {
      auto [event, flags] = value.launchCompletionEvent;
      events.push_back(
          launch_event(stream, event, flags, CU_GRAPH_KERNEL_NODE_PORT_LAUNCH_ORDER, 0));
    } else {
      require(id == CU_LAUNCH_ATTRIBUTE_IGNORE);
    }
  }

  OpPtr enqueue_kernel(Stream& stream, Work work) const {
    for (Dependency& last : stream.capture_tail) {
      if (!may_start_early || !node_at(last.node)->work.launch || !is_ordinary(last.data)) continue;
      last.data = {
          CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC, 0, CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC, {}};
    }
    OpPtr op = enqueue(stream, std::move(work));
    for (const auto& [event, edge] : events) {
      event->set(op);
      if (!stream.capture) continue;
      capture_record(stream, *event);
      event->captured_nodes[0].data = edge;
    }
    return op;
  }
};

void launch_kernel(const CUlaunchConfig& config, CUfunction handle, void** params, void** extra) {
  const StreamPtr stream = stream_at(config.hStream);
  KernelLaunch launch;
  launch.function = function_in(*stream->context, handle);
  launch.shape.grid = {config.gridDimX, config.gridDimY, config.gridDimZ};
  launch.shape.block = {config.blockDimX, config.blockDimY, config.blockDimZ};
  launch.shape.dynamic_shared_bytes = config.sharedMemBytes;
  if (stream->capture && (volume(launch.shape.grid) == 0 || volume(launch.shape.block) == 0)) {
    stream->capture->spoil(CUDA_ERROR_INVALID_VALUE);
  }
  require(config.attrs != nullptr || config.numAttrs == 0);
  for (const auto& [id, value] : stream->attributes) {
    if (belongs_to_kernel(id)) launch.attributes[id] = value;
  }
  LaunchOrder order;
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (belongs_to_kernel(attribute.id)) {
      launch.attributes[attribute.id] = attribute.value;
    } else {
      order.add(*stream, attribute.id, attribute.value);
    }
  }
  require(stream->capture || !launch.device_updatable(), CUDA_ERROR_NOT_SUPPORTED);
  launch.copy_arguments(params, extra);
  require(!stream->capture || launch.suits_a_node());
  block_if_asked(*stream, order.enqueue_kernel(*stream, kernel_work(std::move(launch))));
}

}  // namespace

void KernelLaunch::copy_arguments(void** params, void** extra) {
  const ptx::Kernel& kernel = *function->kernel;
  const std::span<const std::byte> buffer = packed_buffer(extra);
  if (kernel.parameters.empty()) return;
  packed = params == nullptr;
  if (packed) {
    require(!buffer.empty());
    require(buffer.size() <= kernel.parameter_bytes, CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES);
    arguments.assign(buffer.begin(), buffer.end());
    return;
  }
  require(extra == nullptr || extra[0] == CU_LAUNCH_PARAM_END);
  arguments.resize(kernel.parameter_bytes);
  for (const ptx::Parameter& parameter : kernel.parameters) {
    const auto* value = static_cast<const std::byte*>(*params++);
    std::memcpy(arguments.data() + parameter.offset, &deref(value), parameter.size);
  }
}

CUlaunchAttributeValue KernelLaunch::attribute(CUlaunchAttributeID id) const {
  return attributes.contains(id) ? attributes.at(id) : CUlaunchAttributeValue{};
}

bool KernelLaunch::suits_a_node() const {
  return attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative == 0 || !packed;
}

bool KernelLaunch::device_updatable() const {
  const auto value = attribute(CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE);
  return value.deviceUpdatableKernelNode.deviceUpdatable != 0;
}

bool belongs_to_kernel(CUlaunchAttributeID id) {
  constexpr std::array kKept{CU_LAUNCH_ATTRIBUTE_ACCESS_POLICY_WINDOW,
                             CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                             CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                             CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
                             CU_LAUNCH_ATTRIBUTE_PRIORITY,
                             CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN_MAP,
                             CU_LAUNCH_ATTRIBUTE_MEM_SYNC_DOMAIN,
                             CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION,
                             CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE,
                             CU_LAUNCH_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                             CU_LAUNCH_ATTRIBUTE_NVLINK_UTIL_CENTRIC_SCHEDULING};
  return std::ranges::count(kKept, id) != 0;
}

Work kernel_work(KernelLaunch launch) {
  for (const auto& [id, value] : launch.attributes) check_attribute(id, value);
  const auto [x, y, z] = launch.attribute(CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION).clusterDim;
  launch.shape.cluster =
      (x | y | z) != 0 ? ptx::Dim3{x, y, z} : launch.function->required_cluster();
  launch.shape.cooperative = launch.attribute(CU_LAUNCH_ATTRIBUTE_COOPERATIVE).cooperative != 0;
  launch.shape.data_address = launch.function->data_address;
  check_shape(*launch.function, launch.shape);
  const auto fixed = std::make_shared<const KernelLaunch>(std::move(launch));
  auto step = [fixed, running = std::shared_ptr<RunningKernel>()]() mutable {
    if (!running) running = std::make_shared<RunningKernel>(*fixed);
    return running->step();
  };
  return {.type = CU_GRAPH_NODE_TYPE_KERNEL, .step = std::move(step), .launch = fixed};
}

void block_if_asked(const Stream& stream, const OpPtr& op) {
  if (settings().launch_blocking) await(stream, op);
}

void entry::LaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                         unsigned block_x, unsigned block_y, unsigned block_z,
                         unsigned shared_bytes, CUstream stream, void** params, void** extra) {
  launch_kernel({grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, {}, 0},
                function, params, extra);
}

void entry::LaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** params,
                           void** extra) {
  launch_kernel(deref(config), function, params, extra);
}

void entry::LaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y,
                                    unsigned grid_z, unsigned block_x, unsigned block_y,
                                    unsigned block_z, unsigned shared_bytes, CUstream stream,
                                    void** params) {
  CUlaunchAttribute cooperative{};
  cooperative.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE;
  cooperative.value.cooperative = 1;
  launch_kernel(
      {grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes, stream, &cooperative, 1},
      function, params, nullptr);
}

void entry::LaunchCooperativeKernelMultiDevice(CUDA_LAUNCH_PARAMS* launches, unsigned count,
                                               unsigned /*flags*/) {
  const CUDA_LAUNCH_PARAMS& only = deref(launches);
  require(count > 0);
  require(handles<Stream>().contains(only.hStream), CUDA_ERROR_INVALID_HANDLE);
  if (count > 1) lack("one launch on several devices");
  forbid_capture(*stream_at(only.hStream));
  LaunchCooperativeKernel(only.function, only.gridDimX, only.gridDimY, only.gridDimZ,
                          only.blockDimX, only.blockDimY, only.blockDimZ, only.sharedMemBytes,
                          only.hStream, only.kernelParams);
}

}  // namespace reference
