// Counts a program's calls by function and by kind. To walk a call takes about as long as a launch,
// so it walks only the first of each kind, and knows the others by a key made of a few arguments.
#pragma once

#include <memory>

#include "layer/layer.hpp"
#include "log/views/profile.hpp"
#include "log/walker.hpp"
#include "watcher/memory.hpp"

namespace cuconform::watcher {

// For one thread at a time, since an atomic count after a launch would wait for the GPU's doorbell.
class Profiler {
 public:
  Profiler(const std::string& stem, Memory& memory) : tally(stem), memory_(memory) {
    walker_.most_elements = 1024;
  }

  // Makes the call.
  CUresult count(const layer::Call& call);
  // How many calls of the same function have begun.
  std::uint64_t calls_like(const layer::Call& call) { return plan_of(call).counter.count; }
  // Notes what no call tells. It takes some microseconds.
  void look_around();

  Tally tally;

 private:
  // How to make the key of one function's calls.
  struct Plan {
    Counter& counter;
    std::vector<std::pair<std::size_t, log::Detail>> details = {};  // by parameter
    std::vector<std::size_t> addresses = {};
    bool has_no_key = false;  // its kind lies behind pointers
    bool only_asks = false;
    bool loads_code = false;
    const char* allocates = nullptr;
    std::optional<std::size_t> frees = {};
  };

  const Plan& plan_of(const layer::Call& call);
  Plan make_plan(const layer::Call& call);
  std::uint64_t key_of(const layer::Call& call, const Plan& plan);
  std::string describe(const layer::Call& call, const Plan& plan);
  void count_success(const layer::Call& call, const Plan& plan);

  Memory& memory_;
  log::Walker walker_;
  std::array<std::array<std::unique_ptr<const Plan>, 2>, api::function_count> plans_{};
};

}  // namespace cuconform::watcher
