// A kernel and its arguments, whichever function they were given to.
#pragma once

#include <string>

#include "faults/fault.hpp"

namespace faults {

struct Slot {
  std::size_t offset;
  std::size_t size;
};

// A kernel's parameter block, laid out as the wrapped driver says.
struct Block {
  CUfunction function = nullptr;
  std::vector<Slot> slots;
  Bytes bytes;
};

// Every function that takes a kernel's arguments.
const Ids& launch_functions();
bool is_launch(Id id);

class Launch {
 public:
  explicit Launch(const Call& call);
  Launch(const Launch&) = delete;
  Launch& operator=(const Launch&) = delete;

  // "kernel", "ex", "cooperative", "capture", "graph", "node-update" or "exec-update".
  [[nodiscard]] std::string route() const;
  [[nodiscard]] std::string method() const {
    return node.kernelParams != nullptr ? "params" : "extra";
  }
  [[nodiscard]] CUfunction function() const;
  [[nodiscard]] void* extra_value(void* key) const;

  // Nothing for a launch that is malformed or has no parameters.
  [[nodiscard]] std::optional<Block> read() const;
  // Sends these bytes in place of the caller's, by the caller's method.
  void write(Block block);
  CUresult forward();

  // The fields of every route, in the form that a graph node has them. Faults may change them.
  CUDA_KERNEL_NODE_PARAMS_v2 node{};

 private:
  Call call_;
  Block block_;
  std::size_t size_ = 0;
  std::vector<void*> pointers_;
};

// Strikes when `change` alters a byte of some parameter.
Act changing_arguments(std::function<void(const Launch&, Block&)> change);
Act changing_launch(std::function<bool(Launch&)> change);
Act refusing_launch(CUresult result, std::function<bool(const Launch&)> when);

}  // namespace faults
