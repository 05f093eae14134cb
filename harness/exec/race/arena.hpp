// Runs the instances of a race, launch after launch, and counts their outcomes.
#pragma once

#include <random>

#include "exec/kernel/arguments.hpp"
#include "exec/race/description.hpp"
#include "exec/race/plan.hpp"
#include "exec/state/frame.hpp"

namespace cuconform::exec::race {

struct Counts {
  std::map<Values, std::uint64_t> outcomes;
  std::uint64_t instances = 0;
  Clock::duration time{};
};

class Arena {
 public:
  // Loads the kernels and allocates.
  Arena(Frame& frame, const script::Statement& statement);

  // Throws unless every party of every instance ran and was counted.
  Counts run(Frame& frame);

  const Description race;

 private:
  void load_kernels(Frame& frame);
  void lay_out(Frame& frame);
  void clear(const Frame& frame) const;
  Plan next_plan();
  void launch_round(Frame& frame, const Plan& plan, CUdeviceptr uploaded);
  void collect(const Frame& frame, Counts& counts) const;

  bool small_;                // the device is the CPU reference
  std::uint32_t per_launch_;  // instances; a power of two
  std::uint32_t widest_;      // the greatest spacing between the words of a location, in bytes
  std::mt19937_64 random_;
  std::uint32_t round_ = 0;
  std::uint64_t met_host_ = 0;
  CUfunction racer_ = nullptr;
  CUfunction tally_ = nullptr;
  Buffer* shared_ = nullptr;  // the cells and the posts
  CUdeviceptr plans_ = 0;
  Plan fixed_{};  // what all plans have in common
  ArgumentStorage argument_;
};

// Plays the host's part in every instance of a launch that is under way. `shared` holds the plan's
// cells and posts. Returns the number of groups whose blocks had waited for the host.
std::uint64_t play_host(const Frame& frame, const Description& race, const Plan& plan,
                        const Buffer& shared, std::uint32_t instances);

}  // namespace cuconform::exec::race
