#include "faults/launch.hpp"

#include <algorithm>

namespace faults {
namespace {

using Node = CUDA_KERNEL_NODE_PARAMS_v2;

// The fields that follow the function in cuLaunchKernel, and that open a CUlaunchConfig.
constexpr std::array shape_fields{&Node::gridDimX,      &Node::gridDimY,  &Node::gridDimZ,
                                  &Node::blockDimX,     &Node::blockDimY, &Node::blockDimZ,
                                  &Node::sharedMemBytes};
constexpr std::array config_fields{&CUlaunchConfig::gridDimX,      &CUlaunchConfig::gridDimY,
                                   &CUlaunchConfig::gridDimZ,      &CUlaunchConfig::blockDimX,
                                   &CUlaunchConfig::blockDimY,     &CUlaunchConfig::blockDimZ,
                                   &CUlaunchConfig::sharedMemBytes};

bool is_direct(Id id) { return id == Id::LaunchKernel || id == Id::LaunchCooperativeKernel; }

std::size_t node_bytes(Id id) {
  return api::function(id).version < 12000 ? sizeof(CUDA_KERNEL_NODE_PARAMS_v1) : sizeof(Node);
}

std::vector<Slot> slots_of(CUfunction function) {
  const bool is_handle = is_kernel_handle(function);
  std::vector<Slot> slots;
  for (Slot slot{};; slots.push_back(slot)) {
    const CUresult result =
        is_handle ? real<Id::KernelGetParamInfo>(reinterpret_cast<CUkernel>(function), slots.size(),
                                                 &slot.offset, &slot.size)
                  : real<Id::FuncGetParamInfo>(function, slots.size(), &slot.offset, &slot.size);
    if (result != CUDA_SUCCESS) return slots;
  }
}

bool same_parameters(const Block& before, const Block& after) {
  return std::ranges::all_of(before.slots, [&](const Slot& slot) {
    return std::memcmp(&before.bytes[slot.offset], &after.bytes[slot.offset], slot.size) == 0;
  });
}

}  // namespace

const Ids& launch_functions() {
  static const Ids* const ids = new Ids(
      functions_like("cuLaunch*Kernel* cuGraphAddKernelNode* cuGraph*KernelNodeSetParams*"));
  return *ids;
}

bool is_launch(Id id) { return std::ranges::binary_search(launch_functions(), id); }

Launch::Launch(const Call& call) : call_(call) {
  if (is_direct(call.id)) {
    node.func = call.get<CUfunction>(0);
    for (std::size_t i = 0; i < shape_fields.size(); ++i) {
      node.*shape_fields[i] = call.get<unsigned>(i + 1);
    }
    node.kernelParams = call.get<void**>(9);
    node.extra = call.get<void**>(10);
  } else if (call.id == Id::LaunchKernelEx) {
    node.func = call.get<CUfunction>(1);
    for (std::size_t i = 0; i < shape_fields.size(); ++i) {
      node.*shape_fields[i] = call_.config().*config_fields[i];
    }
    node.kernelParams = call.get<void**>(2);
    node.extra = call.get<void**>(3);
  } else if (const void* given = call.get<void*>(arity(call.id) - 1)) {
    std::memcpy(&node, given, node_bytes(call.id));
  }
}

CUresult Launch::forward() {
  if (is_direct(call_.id)) {
    for (std::size_t i = 0; i < shape_fields.size(); ++i) call_.set(i + 1, node.*shape_fields[i]);
    call_.set(9, node.kernelParams);
    call_.set(10, node.extra);
  } else if (call_.id == Id::LaunchKernelEx) {
    for (std::size_t i = 0; i < shape_fields.size(); ++i) {
      call_.config().*config_fields[i] = node.*shape_fields[i];
    }
    call_.set(2, node.kernelParams);
    call_.set(3, node.extra);
  } else {
    call_.set(arity(call_.id) - 1, &node);
  }
  return call_.forward();
}

std::string Launch::route() const {
  if (takes_stream(call_.id) && is_capturing(call_.stream())) return "capture";
  if (call_.id == Id::LaunchKernel) return "kernel";
  if (call_.id == Id::LaunchKernelEx) return "ex";
  if (call_.id == Id::LaunchCooperativeKernel) return "cooperative";
  const std::string_view name = api::function(call_.id).base;
  if (name == "cuGraphAddKernelNode") return "graph";
  return name == "cuGraphKernelNodeSetParams" ? "node-update" : "exec-update";
}

CUfunction Launch::function() const {
  return node.func != nullptr ? node.func : reinterpret_cast<CUfunction>(node.kern);
}

void* Launch::extra_value(void* key) const {
  for (void** entry = node.extra; entry != nullptr && *entry != CU_LAUNCH_PARAM_END; entry += 2) {
    if (*entry == key) return entry[1];
  }
  return nullptr;
}

std::optional<Block> Launch::read() const {
  if (function() == nullptr || (node.kernelParams == nullptr) == (node.extra == nullptr)) return {};
  Block block{function(), slots_of(function()), {}};
  if (block.slots.empty()) return {};
  block.bytes.resize(block.slots.back().offset + block.slots.back().size);
  if (node.kernelParams != nullptr) {
    for (std::size_t i = 0; i < block.slots.size(); ++i) {
      if (node.kernelParams[i] == nullptr) return {};
      std::memcpy(&block.bytes[block.slots[i].offset], node.kernelParams[i], block.slots[i].size);
    }
    return block;
  }
  const void* buffer = extra_value(CU_LAUNCH_PARAM_BUFFER_POINTER);
  const auto* size = static_cast<std::size_t*>(extra_value(CU_LAUNCH_PARAM_BUFFER_SIZE));
  if (buffer == nullptr || size == nullptr || *size != block.bytes.size()) return {};
  std::memcpy(block.bytes.data(), buffer, *size);
  return block;
}

void Launch::write(Block block) {
  block_ = std::move(block);
  size_ = block_.bytes.size();
  pointers_.clear();
  if (node.kernelParams != nullptr) {
    for (const Slot& slot : block_.slots) pointers_.push_back(&block_.bytes[slot.offset]);
    node.kernelParams = pointers_.data();
  } else {
    pointers_ = {CU_LAUNCH_PARAM_BUFFER_POINTER, block_.bytes.data(), CU_LAUNCH_PARAM_BUFFER_SIZE,
                 &size_, CU_LAUNCH_PARAM_END};
    node.extra = pointers_.data();
  }
}

Act changing_launch(std::function<bool(Launch&)> change) {
  return [change = std::move(change)](Call& call) {
    Launch launch(call);
    return change(launch) && strike() ? launch.forward() : call.forward();
  };
}

Act changing_arguments(std::function<void(const Launch&, Block&)> change) {
  return changing_launch([change = std::move(change)](Launch& launch) {
    const std::optional<Block> given = launch.read();
    if (!given) return false;
    Block changed = *given;
    change(launch, changed);
    if (same_parameters(*given, changed)) return false;
    launch.write(std::move(changed));
    return true;
  });
}

Act refusing_launch(CUresult result, std::function<bool(const Launch&)> when) {
  return answering(result, [when = std::move(when)](Call& call) { return when(Launch(call)); });
}

}  // namespace faults
