// The routes by which a kernel reaches a stream.
#pragma once

#include "exec/kernel/arguments.hpp"
#include "exec/state/frame.hpp"

namespace cuconform::exec {

struct Launch {
  CUfunction function = nullptr;
  bool is_kernel_handle = false;
  script::Dimensions grid{1, 1, 1};
  script::Dimensions block{1, 1, 1};
  unsigned shared_bytes = 0;
  std::vector<CUlaunchAttribute> attributes;  // for cuLaunchKernelEx and graph nodes
  bool attributes_counted = true;             // otherwise numAttrs is 0
  bool captured = false;                      // the route's call is captured, and then replayed
  Handover arguments;
  // Called as soon as the driver has promised to have its own copy of the arguments.
  std::function<void()> taken = [] {};

  [[nodiscard]] CUDA_KERNEL_NODE_PARAMS_v2 as_node() const;
  [[nodiscard]] CUlaunchConfig as_config(CUstream stream) const;  // without the attributes
  // Gives the node, which depends on none.
  CUgraphNode add_to(const driver::Api& cu, CUgraph graph) const;
};

struct Route {
  std::string_view name;
  void (*launch)(Frame&, Launch&, CUstream);
  bool takes_extra = true;
  bool takes_attributes = false;      // such as a cluster's shape
  bool takes_attribute_list = false;  // and so can be given a padded or an uncounted one
  bool is_one_call = false;           // which a stream can capture
  bool is_update = false;
};

std::span<const Route> routes();

void launch(Frame& frame, std::string_view route, Launch& what, CUstream stream);

// Launches one of the runner's own kernels by the variant's argument method.
void launch_own(Frame& frame, std::string_view route, CUfunction function,
                std::initializer_list<std::uint64_t> arguments, CUstream stream);

// The same by kernelParams, through the plumbing.
void launch_plainly(const Session& session, CUfunction function, std::uint64_t first,
                    std::uint64_t second, CUstream stream);

}  // namespace cuconform::exec
