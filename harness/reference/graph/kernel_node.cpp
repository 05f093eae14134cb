// A kernel node's parameters and launch attributes.
#include <cstring>

#include "reference/code/launch.hpp"
#include "reference/core/entry.hpp"
#include "reference/graph/graph.hpp"

namespace reference {
namespace {

Work node_launch_work(KernelLaunch launch) {
  require(launch.suits_a_node());
  return kernel_work(std::move(launch));
}

}  // namespace

Work kernel_node_work(const CUDA_KERNEL_NODE_PARAMS_v3& params, const KernelLaunch* previous) {
  auto* handle = params.func != nullptr ? params.func : reinterpret_cast<CUfunction>(params.kern);
  require(handle != nullptr, CUDA_ERROR_INVALID_HANDLE);
  KernelLaunch launch;
  if (handles<Function>().contains(handle)) {
    launch.function = handles<Function>().at(handle);
  } else {
    launch.function =
        function_in(params.ctx != nullptr ? context_at(params.ctx) : current_context(), handle);
  }
  if (previous != nullptr) launch.attributes = previous->attributes;
  launch.shape.grid = {params.gridDimX, params.gridDimY, params.gridDimZ};
  launch.shape.block = {params.blockDimX, params.blockDimY, params.blockDimZ};
  launch.shape.dynamic_shared_bytes = params.sharedMemBytes;
  launch.copy_arguments(params.kernelParams, params.extra);
  return node_launch_work(std::move(launch));
}

void entry::GraphKernelNodeGetParams(CUgraphNode handle, CUDA_KERNEL_NODE_PARAMS_v1* params) {
  CUDA_KERNEL_NODE_PARAMS_v2 wide{};
  GraphKernelNodeGetParams_v2(handle, &wide);
  std::memcpy(&deref(params), &wide, sizeof *params);
}

void entry::GraphKernelNodeGetParams_v2(CUgraphNode handle, CUDA_KERNEL_NODE_PARAMS_v2* params) {
  const auto node = node_at(handle, CU_GRAPH_NODE_TYPE_KERNEL);
  const KernelLaunch& launch = *node->work.launch;
  auto* arguments = const_cast<std::byte*>(launch.arguments.data());
  auto& pointers = node->lent_pointers;
  pointers.clear();
  if (launch.packed) {
    node->lent_size = launch.arguments.size();
    pointers = {CU_LAUNCH_PARAM_BUFFER_POINTER, arguments, CU_LAUNCH_PARAM_BUFFER_SIZE,
                &node->lent_size, CU_LAUNCH_PARAM_END};
  } else {
    for (const ptx::Parameter& parameter : launch.function->kernel->parameters) {
      pointers.push_back(arguments + parameter.offset);
    }
  }
  const ptx::Launch& shape = launch.shape;
  deref(params) = {.func = launch.function->handle,
                   .gridDimX = shape.grid[0],
                   .gridDimY = shape.grid[1],
                   .gridDimZ = shape.grid[2],
                   .blockDimX = shape.block[0],
                   .blockDimY = shape.block[1],
                   .blockDimZ = shape.block[2],
                   .sharedMemBytes = shape.dynamic_shared_bytes,
                   .kernelParams = launch.packed ? nullptr : pointers.data(),
                   .extra = launch.packed ? pointers.data() : nullptr,
                   .kern = nullptr,
                   .ctx = launch.function->context->handle};
}

void entry::GraphKernelNodeGetAttribute(CUgraphNode handle, CUkernelNodeAttrID attribute,
                                        CUkernelNodeAttrValue* value) {
  require(belongs_to_kernel(attribute));
  deref(value) = node_at(handle, CU_GRAPH_NODE_TYPE_KERNEL)->work.launch->attribute(attribute);
}

void entry::GraphKernelNodeSetAttribute(CUgraphNode handle, CUkernelNodeAttrID attribute,
                                        const CUkernelNodeAttrValue* value) {
  const auto node = node_at(handle, CU_GRAPH_NODE_TYPE_KERNEL);
  require(belongs_to_kernel(attribute));
  KernelLaunch launch = *node->work.launch;
  launch.attributes[attribute] = deref(value);
  require(launch.device_updatable() || !is_device_updatable(*node), CUDA_ERROR_NOT_SUPPORTED);
  node->work = node_launch_work(std::move(launch));
}

void entry::GraphKernelNodeCopyAttributes(CUgraphNode to_handle, CUgraphNode from_handle) {
  const auto to = node_at(to_handle, CU_GRAPH_NODE_TYPE_KERNEL);
  const auto from = node_at(from_handle, CU_GRAPH_NODE_TYPE_KERNEL);
  KernelLaunch launch = *to->work.launch;
  require(!is_device_updatable(*to) && !is_device_updatable(*from), CUDA_ERROR_NOT_SUPPORTED);
  require(launch.function->context == from->work.launch->function->context);
  launch.attributes = from->work.launch->attributes;
  to->work = node_launch_work(std::move(launch));
}

}  // namespace reference
