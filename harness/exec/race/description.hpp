// What a `race` statement says.
#pragma once

#include "exec/race/formula.hpp"
#include "script/program.hpp"

namespace cuconform::exec::race {

// One instruction of the party that the host plays.
struct HostStep {
  enum class Kind { Load, Store, Fence, SequentialFence };

  Kind kind = Kind::Fence;
  bool ordered = false;  // the load acquires, or the store releases
  std::size_t location = 0;
  std::size_t column = 0;                 // the register that is loaded or stored
  std::optional<std::uint32_t> constant;  // stored in place of a register
};

struct Description {
  // Fails at the statement if its parts do not fit together.
  explicit Description(const script::Statement& statement);

  // The number of the location that a column shows, unless it shows a register.
  [[nodiscard]] std::optional<std::size_t> location_of(std::size_t column) const;

  std::string name;
  std::uint32_t number;  // among the races that the kernel can play
  Values parties;        // in each block
  Words locations;
  Values initial;
  Words columns;
  Formula sought;
  std::vector<HostStep> host;
  std::uint64_t instances;  // 0 leaves the choice to the device
  std::uint64_t seed;
};

}  // namespace cuconform::exec::race
