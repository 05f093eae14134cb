// Stale loads, within the PTX memory model.
//
// Stores reach memory at once; only loads are made weak. The threads of a block share a View, which
// hides what other blocks and the host write. A thread may also lag behind the latest store of a
// neighbour in its own block. Two invariants make this sound:
//   - a load returns a value that memory held since the last event that may have synchronised the
//     thread with the writer;
//   - for each thread and byte, the moments of those values never go backwards.
#pragma once

#include <cstdint>
#include <unordered_map>

#include "reference/ptx/code.hpp"

namespace reference::ptx {

// SplitMix64: the same sequence from a seed on every platform.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}
  uint64_t next() {
    uint64_t z = state_ += 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    z = (z ^ z >> 27) * 0x94d049bb133111eb;
    return z ^ z >> 31;
  }

 private:
  uint64_t state_;
};

// A naturally aligned value of up to 8 bytes in global memory.
struct Cell {
  uint64_t address = 0;
  unsigned size = 0;
  uint64_t value = 0;
};

// What a store replaced. Time is counted in the stores of this grid.
struct Overwritten {
  uint64_t value = 0;
  uint64_t at = 0;
  unsigned size = 0;
  uint64_t caught_up = 0;  // the ThreadView::bit of each neighbour that is past this value
};

struct View {
  struct Word {
    uint64_t value = 0;
    uint64_t known = 0;  // a mask of bits
  };
  std::unordered_map<uint64_t, Word> words;          // by address / 8
  std::unordered_map<uint64_t, Overwritten> recent;  // by address: the block's own stores
  uint64_t refreshed_at = 0;
  uint64_t met_at = 0;             // the last barrier
  uint64_t releases_covered = 0;   // the View is newer than this many releases
  uint64_t releases_observed = 0;  // how many there were at the last strong read
  bool has_observed = false;       // there was a strong read since the refresh
};

struct ThreadView {
  View* block = nullptr;
  uint64_t bit = 0;  // threads that share a bit only see fresher values for it
  uint64_t observed_at = 0;
  uint64_t acquired_at = 0;
};

// Counts a release, in any grid of the process. It is also a full fence on the host.
uint64_t count_release();

class WeakMemory {
 public:
  WeakMemory(uint64_t seed, bool clustered);

  void start(View& view) const;
  // `now` holds what is in memory; returns what the load sees.
  uint64_t load(ThreadView& thread, const Cell& now, Semantics semantics);
  // A load that must not be stale.
  void read_fresh(ThreadView& thread, const Cell& now) const;
  void store(ThreadView& thread, const Cell& now, uint64_t before);
  void note_strong_read(ThreadView& thread) const;
  void acquire(ThreadView& thread, Semantics semantics) const;
  void release(View& view, Semantics semantics) const;
  void meet_in_block(View& view) const { view.met_at = stores_; }
  void refresh(View& view) const;

 private:
  bool leaves_block(Scope scope) const {
    return scope > Scope::Cluster || (scope == Scope::Cluster && clustered_);
  }
  void make_room(View& view) const;

  Random random_;
  bool clustered_;
  uint64_t releases_at_start_;
  uint64_t stores_ = 0;
  std::unordered_map<uint64_t, Overwritten> history_;  // by address
};

}  // namespace reference::ptx
