#include "reference/ptx/threads.hpp"

#include <algorithm>
#include <bit>

namespace reference::ptx {
namespace {

void wake(Block& block, Thread& thread) {
  thread.state = Thread::Ready;
  --block.at_barriers;
}

void complete_barrier(Block& block, uint32_t number) {
  Block::Barrier& barrier = block.barriers[number];
  const uint32_t expected = barrier.expected == 0 ? block.live : barrier.expected;
  if (barrier.arrived == 0 || barrier.arrived < expected) return;
  const uint64_t reductions[] = {barrier.votes, barrier.votes == barrier.arrived ? 1U : 0U,
                                 barrier.votes != 0 ? 1U : 0U};
  for (Thread& thread : block.threads) {
    if (thread.state != Thread::AtBarrier || thread.waits_on != number) continue;
    thread.write(thread.current().out[0], reductions[thread.current().mode]);
    wake(block, thread);
  }
  barrier = {};
}

struct WarpValues {
  std::array<uint64_t, kWarpSize> offered{};
  uint32_t members = 0;
  uint32_t ballot = 0;
};

void finish_shuffle(Thread& thread, int lane, const WarpValues& warp) {
  const Instruction& instruction = thread.current();
  const auto operand = static_cast<int>(thread.read(instruction.in[2]) & 31);
  const uint64_t control = thread.read(instruction.in[3]);
  const auto segment = static_cast<int>(control >> 8 & 31);
  const int bound = (lane & segment) | (static_cast<int>(control & 31) & ~segment);
  const int choices[] = {lane - operand, lane + operand, lane ^ operand,
                         (lane & segment) | (operand & ~segment)};
  const int from = choices[instruction.mode];
  const bool inside = instruction.mode == kUp ? from >= bound : from <= bound;
  thread.write(instruction.out[0], warp.offered[inside ? from : lane]);
  thread.write(instruction.out[1], inside ? 1 : 0);
}

void finish_vote(Thread& thread, const WarpValues& warp) {
  const Instruction& instruction = thread.current();
  const uint64_t all = warp.ballot == warp.members ? 1 : 0;
  const uint64_t any = warp.ballot != 0 ? 1 : 0;
  const uint64_t results[] = {0, all, any, all | (any ^ 1), warp.ballot};
  thread.write(instruction.out[0], results[instruction.mode]);
}

void finish_match(Thread& thread, uint64_t own, const WarpValues& warp) {
  const Instruction& instruction = thread.current();
  uint32_t equal = 0;
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    if (instruction.type.extend(warp.offered[lane] ^ own) == 0) equal |= warp.members & 1U << lane;
  }
  const bool all = equal == warp.members;
  thread.write(instruction.out[0], instruction.mode == kAny || all ? equal : 0);
  thread.write(instruction.out[1], all ? 1 : 0);
}

void finish_reduction(Thread& thread, const WarpValues& warp) {
  const Instruction& instruction = thread.current();
  uint64_t result = warp.offered[std::countr_zero(warp.members)];
  for (uint32_t rest = warp.members & (warp.members - 1); rest != 0; rest &= rest - 1) {
    result = instruction.formula(instruction, {result, warp.offered[std::countr_zero(rest)]});
  }
  thread.write(instruction.out[0], result);
}

void complete_warp(Block& block, std::span<Thread> lanes, uint32_t mask) {
  WarpValues warp;
  for (size_t lane = lanes.size(); lane-- > 0;) {
    const Thread& thread = lanes[lane];
    if ((mask >> lane & 1) == 0 || thread.state == Thread::Exited) continue;
    if (thread.state != Thread::AtWarpBarrier || thread.waits_on != mask) return;
    warp.offered[lane] = thread.read(thread.current().in[1]);
    warp.members |= 1U << lane;
    warp.ballot |= static_cast<uint32_t>(warp.offered[lane] & 1) << lane;
  }
  for (size_t lane = 0; lane < lanes.size(); ++lane) {
    if ((warp.members >> lane & 1) == 0) continue;
    Thread& thread = lanes[lane];
    if (thread.current().op == Op::Shuffle) finish_shuffle(thread, static_cast<int>(lane), warp);
    if (thread.current().op == Op::Vote) finish_vote(thread, warp);
    if (thread.current().op == Op::Match) finish_match(thread, warp.offered[lane], warp);
    if (thread.current().op == Op::Reduce) finish_reduction(thread, warp);
    wake(block, thread);
  }
}

bool complete_cluster_barrier(Cluster& cluster) {
  if (cluster.arrived == 0 || cluster.arrived < cluster.live) return false;
  cluster.arrived = 0;
  ++cluster.phase;
  for (Block& block : cluster.blocks) {
    for (Thread& thread : block.threads) {
      if (thread.state == Thread::AtClusterBarrier) thread.state = Thread::Ready;
    }
  }
  return true;
}

}  // namespace

std::span<Thread> warp_of(Block& block, const Thread& thread) {
  const size_t first = size_t{thread.index} / kWarpSize * kWarpSize;
  return {&block.threads[first], std::min<size_t>(kWarpSize, block.threads.size() - first)};
}

void arrive_at_barrier(Block& block, Thread& thread) {
  const Instruction& instruction = thread.current();
  const auto number = static_cast<uint32_t>(thread.read(instruction.in[0]) % block.barriers.size());
  Block::Barrier& barrier = block.barriers[number];
  ++barrier.arrived;
  barrier.votes += thread.read(instruction.in[2]) & 1;
  barrier.expected = static_cast<uint32_t>(
      std::min<uint64_t>(thread.read(instruction.in[1]), block.threads.size()));
  if (instruction.op == Op::Barrier) {
    thread.state = Thread::AtBarrier;
    thread.waits_on = number;
    ++block.at_barriers;
  }
  complete_barrier(block, number);
}

void arrive_in_warp(Block& block, Thread& thread) {
  thread.state = Thread::AtWarpBarrier;
  thread.waits_on = static_cast<uint32_t>(thread.read(thread.current().in[0]));
  ++block.at_barriers;
  complete_warp(block, warp_of(block, thread), thread.waits_on);
}

bool arrive_in_cluster(Cluster& cluster, Thread& thread) {
  if (thread.arrived_in != cluster.phase) ++cluster.arrived;
  thread.arrived_in = cluster.phase;
  return complete_cluster_barrier(cluster);
}

// No barrier waits for a thread that has exited.
bool exit_thread(Cluster& cluster, Block& block, Thread& thread) {
  thread.state = Thread::Exited;
  --block.live;
  --cluster.live;
  if (block.at_barriers != 0) {
    for (uint32_t number = 0; number < block.barriers.size(); ++number) {
      complete_barrier(block, number);
    }
    const auto lanes = warp_of(block, thread);
    for (const Thread& other : lanes) {
      if (other.state == Thread::AtWarpBarrier) complete_warp(block, lanes, other.waits_on);
    }
  }
  if (thread.arrived_in == cluster.phase) --cluster.arrived;
  return complete_cluster_barrier(cluster);
}

}  // namespace reference::ptx
