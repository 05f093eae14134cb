// A kernel with its shape and its own copy of the arguments, whichever route it came by.
#pragma once

#include "reference/code/module.hpp"

namespace reference {

struct KernelLaunch {
  std::shared_ptr<const Function> function;
  ptx::Launch shape;
  std::vector<std::byte> arguments;
  bool packed = false;  // they came through `extra`
  std::map<CUlaunchAttributeID, CUlaunchAttributeValue> attributes;

  void copy_arguments(void** params, void** extra);
  // Zeros for one that was never given.
  CUlaunchAttributeValue attribute(CUlaunchAttributeID id) const;
  // A cooperative node cannot take its arguments in `extra`.
  bool suits_a_node() const;
  bool device_updatable() const;
};

// Whether a kernel node keeps this attribute. The others concern a stream, or one launch into it.
bool belongs_to_kernel(CUlaunchAttributeID id);

// Checks the launch against the limits of the device and the function.
Work kernel_work(KernelLaunch launch);

// Honours CUDA_LAUNCH_BLOCKING.
void block_if_asked(const Stream& stream, const OpPtr& op);

}  // namespace reference
