// The state of running threads, blocks and clusters, and the ways in which threads meet.
#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <vector>

#include "reference/ptx/code.hpp"
#include "reference/ptx/engine.hpp"
#include "reference/ptx/weak_memory.hpp"

namespace reference::ptx {

struct Frame {
  const Function* function = nullptr;
  const Instruction* next = nullptr;
  uint32_t first_slot = 0;
  uint32_t first_byte = 0;
};

// Recognises a loop that only waits: it polls, stores nothing, and reads the same each time round.
struct SpinDetector {
  uint64_t reads = 0;  // a hash of this iteration's addresses and values
  uint64_t reads_before = 0;
  unsigned repeats = 0;
  bool polled = false;

  bool spinning() const { return repeats >= 2; }
  void end_iteration() {
    repeats = polled && reads == reads_before ? (repeats == 0 ? 1 : 2) : 0;
    reads_before = reads;
    reads = 0;
    polled = false;
  }
};

// An asynchronous copy. It is put off for as long as PTX allows.
struct Copy {
  Space to_space;
  uint64_t to;
  uint64_t from;
  uint32_t size;
  uint32_t read;  // the rest is filled with zeros
  uint8_t mode;
  uint64_t group;
};

struct Thread {
  enum State : uint8_t { Ready, AtBarrier, AtClusterBarrier, AtWarpBarrier, Exited };
  State state = Ready;
  uint32_t index = 0;  // in its block
  Frame frame;
  std::vector<Frame> callers;
  std::vector<uint64_t> slots;
  std::vector<std::byte> local;
  uint32_t waits_on = 0;      // a barrier's number, or a mask of lanes
  uint64_t arrived_in = 0;    // the cluster barrier's phase when the thread last arrived
  uint64_t sleeps_until = 0;  // 0 when awake
  std::vector<Copy> copies;
  std::array<uint64_t, 2> copy_groups{};  // how many are committed, by CopyMode
  SpinDetector spin;
  ThreadView view;

  uint64_t read(const Source& from) const {
    return slots[frame.first_slot + from.slot] + from.constant;
  }
  void write(const Destination& to, uint64_t value) {
    slots[frame.first_slot + to.slot] = value & to.mask;
  }
  // The instruction that it is executing, or waiting in.
  const Instruction& current() const { return frame.next[-1]; }
};

struct Block {
  struct Barrier {
    uint32_t arrived = 0;
    uint32_t expected = 0;  // 0 for every live thread
    uint32_t votes = 0;
  };
  Dim3 id{};
  uint32_t rank = 0;
  uint32_t live = 0;
  uint32_t at_barriers = 0;  // of either kind inside the block
  std::vector<Thread> threads;
  std::vector<std::byte> shared;
  std::array<Barrier, 16> barriers{};
  View view;
};

// The unit of scheduling. Without a cluster launch it holds one block.
struct Cluster {
  Dim3 id{};
  uint64_t number = 0;
  std::vector<Block> blocks;
  uint32_t live = 0;
  uint32_t arrived = 0;
  uint64_t phase = 1;
};

std::span<Thread> warp_of(Block& block, const Thread& thread);

// Each acts on the thread's current instruction, and may leave the thread waiting.
void arrive_at_barrier(Block& block, Thread& thread);
void arrive_in_warp(Block& block, Thread& thread);
// These two return whether the cluster's barrier completed.
bool arrive_in_cluster(Cluster& cluster, Thread& thread);
bool exit_thread(Cluster& cluster, Block& block, Thread& thread);

}  // namespace reference::ptx
