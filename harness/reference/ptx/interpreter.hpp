// Executes the instructions of one launch, a thread at a time.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "reference/ptx/specials.hpp"

namespace reference::ptx {

// What happened since the scheduler last cleared it.
struct Activity {
  bool progressed = false;
  bool read_clock = false;
};

// Throws Fault when a kernel faults.
class Interpreter {
 public:
  Interpreter(const Kernel& kernel, const Launch& launch, std::span<const std::byte> arguments,
              Memory& memory);

  uint64_t cluster_count() const { return volume(clusters_); }
  uint64_t blocks_per_cluster() const { return volume(cluster_size_); }
  uint64_t bytes_per_block() const;

  // Reuses the storage of `cluster`.
  void start(Cluster& cluster, uint64_t number);
  // Runs until the thread waits, spins or exits, or `limit` is used. Returns what was used.
  uint64_t run(Cluster& cluster, Block& block, Thread& thread, uint64_t limit);
  void forget_regions() { regions_ = {}; }

  Activity activity;

 private:
  struct Location {
    std::byte* host = nullptr;
    uint64_t address = 0;
    Space space = Space::Global;
  };

  // interpreter.cpp
  void enter(const Function& function);
  bool step(const Instruction& instruction);
  void call(const Instruction& instruction);
  void return_to_caller();
  void pass(const Frame& source, const Passed& from, const Frame& target, const Passed& to);
  bool sleep(const Instruction& instruction);
  void meet(const Instruction& instruction);
  void note_progress();
  [[noreturn]] void fault(Fault::Kind kind, const std::string& what) const;

  // access.cpp
  Location locate(const Instruction& instruction);
  Location locate(Location at, uint64_t size, uint64_t alignment, bool writes);
  std::span<std::byte> storage(Space space, uint64_t& offset);
  std::byte* find_global(uint64_t address, uint64_t size, bool writes);
  WeakMemory* weak_at(const Location& location);
  void load(const Instruction& instruction);
  void store(const Instruction& instruction);
  void atomic(const Instruction& instruction);
  void fence(const Instruction& instruction);
  void start_copy(const Instruction& instruction);
  // Those of all groups but the newest `spared`.
  void finish_copies(uint8_t mode, uint64_t spared);
  void perform(const Copy& copy);

  // matrices.cpp
  void run_matrix(const Instruction& instruction);
  void move_matrix(std::span<Thread> warp, const Instruction& instruction,
                   const MatrixOperation& operation);

  std::shared_ptr<const Code> code_;
  Launch launch_;
  Dim3 cluster_size_;
  Dim3 clusters_{};
  bool explicit_cluster_;
  uint32_t static_shared_bytes_;
  std::vector<std::byte> arguments_;
  Memory& memory_;
  std::array<Region, 4> regions_{};
  size_t next_region_ = 0;
  std::optional<WeakMemory> weak_;

  Cluster* cluster_ = nullptr;
  Block* block_ = nullptr;
  Thread* thread_ = nullptr;
};

}  // namespace reference::ptx
