// What the host and the kernels of a race share. ptx/harness/race.ptx has the same offsets.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace cuconform::exec::race {

constexpr std::size_t most_parties = 8;
constexpr std::size_t most_cells = 16;  // of memory, and of columns
constexpr std::size_t posts_per_group = 16;

// One word for each instance. An odd multiple of the spacing as `step` scatters them.
struct Cell {
  std::uint64_t base;
  std::uint32_t step;
  std::uint32_t mask;
  std::uint32_t initial;
  std::uint32_t unused;

  [[nodiscard]] std::uint32_t offset(std::uint32_t instance) const {
    return instance * step & mask;
  }
};

// The choices for one launch.
struct Plan {
  std::uint64_t posts;    // where the blocks of a group meet
  std::uint64_t scratch;  // what the stress updates
  std::uint64_t ran;      // for each instance, how many of its parties have finished
  std::uint64_t tally;
  std::uint64_t patience;   // nanoseconds to wait at the meeting
  std::uint32_t stamp;      // even, and greater in each round
  std::uint32_t attendees;  // the blocks of a group and the host, or 0 for no meeting
  std::uint32_t turn;       // rotates the blocks of a group
  std::uint32_t twist;      // changes which lanes share an instance
  std::uint32_t primed;     // a bit for each location that is read beforehand
  std::uint32_t delay;      // the most steps by which a warp starts late
  std::uint32_t stress;     // updates by each thread of an added row
  std::uint32_t stress_mask;
  std::uint32_t rows;  // parties in the fullest block
  std::uint32_t noise;
  std::uint32_t locations;
  std::uint32_t columns;
  std::uint32_t parties;  // on the device
  std::uint32_t lanes;    // instances in a group
  std::array<Cell, 2 * most_cells> cells;
};

// A hash table of outcomes.
struct Tally {
  static constexpr std::size_t slots = 2048;

  std::array<std::uint64_t, slots> keys;
  std::array<std::array<std::uint32_t, most_cells>, slots> values;
  std::array<std::array<std::uint64_t, slots>, 16> counts;
  std::uint64_t overflowed;
};

static_assert(sizeof(Cell) == 24 && offsetof(Plan, turn) == 48 && offsetof(Plan, cells) == 96);
static_assert(offsetof(Tally, counts) == 147456 && offsetof(Tally, overflowed) == 409600);

}  // namespace cuconform::exec::race
