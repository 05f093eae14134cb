#include "reference/ptx/interpreter.hpp"

#include <algorithm>
#include <chrono>
#include <cstring>

#include "reference/ptx/arithmetic.hpp"

namespace reference::ptx {
namespace {

// Shared and local memory start as rubbish on a GPU, so no kernel may pass by finding zeros.
constexpr std::byte kRubbish{0xa5};
constexpr uint64_t kMaxSleepNanoseconds = 1'000'000;
constexpr size_t kMaxCallDepth = 1024;
constexpr size_t kMaxStackSlots = 1U << 19;

uint64_t nanoseconds_now() {
  const auto since = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration_cast<std::chrono::nanoseconds>(since).count();
}

Inputs inputs_of(const Thread& thread, const Instruction& instruction) {
  const auto& in = instruction.in;
  return {thread.read(in[0]), thread.read(in[1]), thread.read(in[2]), thread.read(in[3])};
}

// Of packed operands, setp gives a predicate for each half, and set a half for each.
void run_comparison(Thread& thread, const Instruction& instruction) {
  const Inputs in = inputs_of(thread, instruction);
  const bool packed = instruction.type.packed;
  uint64_t first = compare(instruction, in.a, in.b) ? 1 : 0;
  uint64_t second = packed ? uint64_t{compare(instruction, in.a >> 16, in.b >> 16)} : first ^ 1;
  if (instruction.formula != nullptr) {
    first = instruction.formula(instruction, {first, in.c & 1});
    second = instruction.formula(instruction, {second, in.c & 1});
  }
  if (packed && instruction.result.bits == 32) {
    thread.write(instruction.out[0], (first | second << 16) * (in.d & 0xffff));
  } else {
    thread.write(instruction.out[0], first * in.d);
    thread.write(instruction.out[1], second * in.d);
  }
}

void run_add_with_carry(Thread& thread, const Instruction& instruction) {
  const Sum sum = add_carrying(instruction, inputs_of(thread, instruction));
  thread.write(instruction.out[0], sum.value);
  thread.write(instruction.out[1], sum.carries ? 1 : 0);
}

// Moves, packs and unpacks. All sources are read before any destination is written.
void run_move(Thread& thread, const Instruction& instruction) {
  const Inputs in = inputs_of(thread, instruction);
  const uint64_t values[] = {in.a, in.b, in.c, in.d};
  const unsigned bits = instruction.type.bits;
  uint64_t packed[2] = {};
  for (unsigned i = 0, at = 0; i < instruction.count; ++i, at += bits) {
    if (instruction.op == Op::Pack) {
      packed[at / 64] |= (values[i] & low_mask(bits)) << at % 64;
    } else {
      thread.write(instruction.out[i],
                   instruction.op == Op::Move ? values[i] : values[at / 64] >> at % 64);
    }
  }
  if (instruction.op == Op::Pack) {
    thread.write(instruction.out[0], packed[0]);
    thread.write(instruction.out[1], packed[1]);
  }
}

}  // namespace

Interpreter::Interpreter(const Kernel& kernel, const Launch& launch,
                         std::span<const std::byte> arguments, Memory& memory)
    : code_(kernel.code),
      launch_(launch),
      cluster_size_(launch.cluster.value_or(kernel.required_cluster.value_or(Dim3{1, 1, 1}))),
      explicit_cluster_(launch.cluster || kernel.required_cluster),
      static_shared_bytes_(kernel.static_shared_bytes),
      arguments_(round_up(kernel.parameter_bytes, 16)),
      memory_(memory) {
  std::copy_n(arguments.begin(), std::min<size_t>(arguments.size(), kernel.parameter_bytes),
              arguments_.begin());
  for (size_t axis = 0; axis < clusters_.size(); ++axis) {
    cluster_size_[axis] = std::max(cluster_size_[axis], 1U);
    clusters_[axis] = launch.grid[axis] / cluster_size_[axis];
  }
  if (launch.weak) weak_.emplace(~launch.seed, blocks_per_cluster() > 1);
}

uint64_t Interpreter::bytes_per_block() const {
  const Function& entry = (*code_->functions)[code_->entry];
  return volume(launch_.block) *
             (sizeof(Thread) + entry.slots * sizeof(uint64_t) + entry.frame_bytes) +
         code_->dynamic_shared_offset + launch_.dynamic_shared_bytes;
}

void Interpreter::start(Cluster& cluster, uint64_t number) {
  const auto threads = static_cast<uint32_t>(volume(launch_.block));
  cluster_ = &cluster;
  cluster.id = position_in(clusters_, number);
  cluster.number = number;
  cluster.blocks.resize(blocks_per_cluster());
  cluster.live = static_cast<uint32_t>(threads * blocks_per_cluster());
  for (uint32_t rank = 0; rank < cluster.blocks.size(); ++rank) {
    Block& block = cluster.blocks[rank];
    block_ = &block;
    block.id = position_in(cluster_size_, rank);
    for (size_t axis = 0; axis < block.id.size(); ++axis) {
      block.id[axis] += cluster.id[axis] * cluster_size_[axis];
    }
    block.rank = rank;
    block.live = threads;
    block.barriers = {};
    block.shared.assign(size_t{code_->dynamic_shared_offset} + launch_.dynamic_shared_bytes,
                        kRubbish);
    block.threads.resize(threads);
    if (weak_) weak_->start(block.view);
    for (uint32_t index = 0; index < threads; ++index) {
      Thread& thread = block.threads[index];
      thread_ = &thread;
      thread.state = Thread::Ready;
      thread.index = index;
      thread.arrived_in = 0;
      thread.view = {&block.view, 1ULL << index % 64};
      thread.copies.clear();
      thread.callers.clear();
      thread.slots.clear();
      thread.local.clear();
      enter((*code_->functions)[code_->entry]);
    }
  }
}

void Interpreter::enter(const Function& function) {
  Thread& thread = *thread_;
  thread.frame = {&function, function.instructions.data(),
                  static_cast<uint32_t>(thread.slots.size()),
                  static_cast<uint32_t>(round_up(thread.local.size(), function.frame_alignment))};
  thread.slots.resize(thread.slots.size() + function.slots);
  thread.local.resize(size_t{thread.frame.first_byte} + function.frame_bytes, kRubbish);
  const Seat seat{
      launch_,   *code_,  clusters_, cluster_size_, explicit_cluster_, static_shared_bytes_,
      *cluster_, *block_, thread};
  for (const Preload& preload : function.preloads) {
    thread.slots[thread.frame.first_slot + preload.slot] = preload.special(seat, preload.index);
  }
}

uint64_t Interpreter::run(Cluster& cluster, Block& block, Thread& thread, uint64_t limit) {
  cluster_ = &cluster;
  block_ = &block;
  thread_ = &thread;
  uint64_t used = 0;
  for (bool goes_on = true; goes_on && used < limit; ++used) {
    const Instruction& instruction = *thread.frame.next++;
    if ((thread.read(instruction.guard) & 1) == 0) continue;
    if (instruction.op == Op::Compute) {
      thread.write(instruction.out[0],
                   instruction.formula(instruction, inputs_of(thread, instruction)));
    } else {
      goes_on = step(instruction);
    }
  }
  if (!thread.spin.spinning() && thread.sleeps_until == 0) activity.progressed = true;
  return used;
}

// Returns whether the thread should keep its turn.
bool Interpreter::step(const Instruction& instruction) {
  Thread& thread = *thread_;
  switch (instruction.op) {
    case Op::Compute:
    case Op::ComputeModified:
      thread.write(instruction.out[0],
                   compute_modified(instruction, inputs_of(thread, instruction)));
      break;
    case Op::Compare:
      run_comparison(thread, instruction);
      break;
    case Op::AddWithCarry:
      run_add_with_carry(thread, instruction);
      break;
    case Op::Move:
    case Op::Pack:
    case Op::Unpack:
      run_move(thread, instruction);
      break;
    case Op::Load:
      load(instruction);
      break;
    case Op::Store:
      store(instruction);
      break;
    case Op::Atomic:
      atomic(instruction);
      break;
    case Op::Fence:
      fence(instruction);
      break;
    case Op::Copy:
      start_copy(instruction);
      break;
    case Op::CommitCopies:
      ++thread.copy_groups[instruction.mode];
      break;
    case Op::AwaitCopies:
      finish_copies(instruction.mode, thread.read(instruction.in[0]));
      break;
    case Op::Branch:
      thread.frame.next = &thread.frame.function->instructions[instruction.target];
      if (thread.frame.next > &instruction) break;
      thread.spin.end_iteration();
      return !thread.spin.spinning();
    case Op::Call:
      call(instruction);
      break;
    case Op::Return:
      return_to_caller();
      break;
    case Op::Trap:
      fault(Fault::Kind::Trap, "trap");
    case Op::Clock:
      thread.write(instruction.out[0], nanoseconds_now() >> instruction.mode);
      thread.spin.polled = activity.read_clock = true;
      break;
    case Op::Sleep:
      return sleep(instruction);
    default:
      meet(instruction);
      return thread.state == Thread::Ready;
  }
  return true;
}

void Interpreter::meet(const Instruction& instruction) {
  Thread& thread = *thread_;
  note_progress();
  if (weak_ && instruction.op != Op::Exit) weak_->meet_in_block(block_->view);
  bool cluster_met = false;
  if (instruction.op == Op::Exit) {
    for (const Copy& copy : thread.copies) perform(copy);
    cluster_met = exit_thread(*cluster_, *block_, thread);
  } else if (instruction.op == Op::ClusterArrive) {
    cluster_met = arrive_in_cluster(*cluster_, thread);
  } else if (instruction.op == Op::ClusterWait) {
    if (thread.arrived_in == cluster_->phase) thread.state = Thread::AtClusterBarrier;
  } else if (instruction.op == Op::Barrier || instruction.op == Op::BarrierArrive) {
    arrive_at_barrier(*block_, thread);
  } else {
    arrive_in_warp(*block_, thread);
    if (instruction.op == Op::Matrix && thread.state == Thread::Ready) run_matrix(instruction);
  }
  if (cluster_met && weak_) {
    for (Block& block : cluster_->blocks) weak_->refresh(block.view);
  }
}

// A sleeping thread gives up its turn and comes back to the same instruction.
bool Interpreter::sleep(const Instruction& instruction) {
  Thread& thread = *thread_;
  const uint64_t now = nanoseconds_now();
  thread.spin.polled = activity.read_clock = true;
  if (thread.sleeps_until == 0) {
    thread.sleeps_until = now + std::min(thread.read(instruction.in[0]), kMaxSleepNanoseconds);
  } else if (now >= thread.sleeps_until) {
    thread.sleeps_until = 0;
    return true;
  }
  thread.frame.next = &instruction;
  return false;
}

void Interpreter::pass(const Frame& source, const Passed& from, const Frame& target,
                       const Passed& to) {
  Thread& thread = *thread_;
  uint64_t value = 0;
  const void* bytes = &value;
  if (from.in_frame) {
    if (from.size == 0) return;
    bytes = &thread.local[source.first_byte + from.offset];
  } else {
    value = thread.slots[source.first_slot + from.from.slot] + from.from.constant;
  }
  if (!to.in_frame) {
    if (from.in_frame) std::memcpy(&value, bytes, from.size);
    thread.slots[target.first_slot + to.to.slot] = value & to.to.mask;
  } else if (to.size != 0) {
    std::memcpy(&thread.local[target.first_byte + to.offset], bytes, to.size);
  }
}

void Interpreter::call(const Instruction& instruction) {
  Thread& thread = *thread_;
  if (thread.callers.size() == kMaxCallDepth || thread.local.size() > kMaxLocalBytes ||
      thread.slots.size() > kMaxStackSlots) {
    fault(Fault::Kind::IllegalAddress, "stack overflow");
  }
  const Call& site = thread.frame.function->calls[instruction.target];
  const Function& callee = (*code_->functions)[site.function];
  thread.callers.push_back(thread.frame);
  enter(callee);
  for (size_t i = 0; i < site.arguments.size(); ++i) {
    pass(thread.callers.back(), site.arguments[i], thread.frame, callee.parameters[i]);
  }
}

void Interpreter::return_to_caller() {
  Thread& thread = *thread_;
  const Frame callee = thread.frame;
  thread.frame = thread.callers.back();
  thread.callers.pop_back();
  const Call& site = thread.frame.function->calls[thread.current().target];
  for (size_t i = 0; i < site.results.size(); ++i) {
    pass(callee, callee.function->results[i], thread.frame, site.results[i]);
  }
  thread.slots.resize(callee.first_slot);
  thread.local.resize(size_t{thread.frame.first_byte} + thread.frame.function->frame_bytes);
}

void Interpreter::note_progress() {
  thread_->spin = {};
  activity.progressed = true;
}

void Interpreter::fault(Fault::Kind kind, const std::string& what) const {
  throw Fault{kind, what + " in " + (*code_->functions)[code_->entry].name + ", line " +
                        std::to_string(thread_->current().line)};
}

}  // namespace reference::ptx
