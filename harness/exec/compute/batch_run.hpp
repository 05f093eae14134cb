// Compiles a batch on all cores, runs it, and compares the results with those that it lists.
#pragma once

#include "exec/compute/batch.hpp"
#include "exec/state/frame.hpp"

namespace cuconform::exec::compute {

struct Method {
  bool linker = true;  // NVIDIA's drivers load one module at a time, but link many at once
  bool also_level_0 = false;
  bool runs = true;
};

// By label, and each once. One that is wrong at level 0 ends in "@0".
std::vector<Wrong> wrong_results(Frame& frame, const script::Module& source, Method method);

}  // namespace cuconform::exec::compute
