// Stale loads, within the PTX memory model.
//
// Stores reach memory at once; only loads are made weak. The threads of a block share a View, so
// synchronisation inside a block needs no work. Two invariants make this sound:
//   - a load returns a value that memory held at some moment since its View was last refreshed;
//   - for each byte, those moments never go backwards within a View.
// A View is refreshed by every acquire that may have synchronised with a thread outside its block.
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

struct View {
  struct Word {
    uint64_t value = 0;
    uint64_t known = 0;  // a mask of bits
  };
  std::unordered_map<uint64_t, Word> words;  // by address / 8
  uint64_t refreshed_at = 0;                 // in stores of this grid
  uint64_t releases_covered = 0;             // the View is newer than this many releases
  uint64_t releases_observed = 0;            // how many there were at the last strong read
  bool has_observed = false;                 // there was a strong read since the refresh
};

// Counts a release, in any grid of the process. It is also a full fence on the host.
uint64_t count_release();

class WeakMemory {
 public:
  WeakMemory(uint64_t seed, bool clustered);

  void start(View& view) const;
  // `now` holds what is in memory; returns what the load sees.
  uint64_t load(View& view, const Cell& now, Semantics semantics);
  void store(View& view, const Cell& now, uint64_t before);
  // A strong load that must not be stale.
  void read_fresh(View& view, const Cell& now) const;
  static void note_strong_read(View& view);
  void acquire(View& view, Semantics semantics) const;
  void release(View& view, Semantics semantics) const;
  void refresh(View& view) const;

 private:
  struct Overwritten {
    uint64_t value = 0;
    uint64_t at = 0;
    unsigned size = 0;
  };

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
