// What a driver recycles still holds what the last variant put there, which is just what the next
// one expects. So it is taken once more when a variant is over, and overwritten.
#pragma once

#include <mutex>

#include "exec/state/session.hpp"

namespace cuconform::exec {

class Leftovers {
 public:
  void note_kernel(std::size_t argument_bytes);
  // For one that a plain call made. The runner's own buffers are filled before each use.
  void note_allocation(std::size_t size, bool on_host);
  // Call it when all that the variant made is gone. Errors are no part of its result.
  void overwrite(Session& session, Context& context, std::size_t executables) const;

 private:
  struct Allocation {
    std::size_t size;
    bool on_host;
  };

  void overwrite_allocations(const driver::Api& cu) const;

  std::mutex mutex_;
  std::size_t kernel_slots_ = 0;
  std::vector<Allocation> allocations_;
};

}  // namespace cuconform::exec
