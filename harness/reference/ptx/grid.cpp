// Gives the threads of a launch their turns.
#include <algorithm>
#include <new>

#include "reference/ptx/engine.hpp"
#include "reference/ptx/interpreter.hpp"

namespace reference::ptx {
namespace {

constexpr uint64_t kTurn = 256;  // instructions
constexpr uint64_t kResidentBytes = 256U << 20;
constexpr uint64_t kMaxResidentBytes = 4ULL << 30;
// A grid that waits on the clock spins this long before it lets the caller nap. One that does not
// may be counting its polls, which a nap would drag out, so it uses its whole slice first.
constexpr uint64_t kSpinBeforeNap = 200;

}  // namespace

// Each round gives every resident thread one turn, and then admits more clusters. Those that end
// within their first turn are reused at once, so a large grid of short threads stays small.
class Grid::Scheduler {
 public:
  Scheduler(const Kernel& kernel, const Launch& launch, std::span<const std::byte> arguments,
            Memory& memory)
      : interpreter_(kernel, launch, arguments, memory),
        random_(launch.seed),
        shuffled_(launch.random || launch.weak),
        total_(interpreter_.cluster_count()) {
    const uint64_t blocks = std::min(
        {uint64_t{kResidentBlocks}, kResidentThreads / std::max<uint64_t>(volume(launch.block), 1),
         kResidentBytes / std::max<uint64_t>(interpreter_.bytes_per_block(), 1)});
    capacity_ = launch.cooperative
                    ? total_
                    : std::max<uint64_t>(blocks / interpreter_.blocks_per_cluster(), 1);
    // Blocks may start in any order. Only those that are resident together are reordered, since
    // programs do rely on a block not waiting for a much later one.
    if (shuffled_ && total_ != 0 && total_ <= capacity_) first_ = random_.next() % total_;
  }

  Progress run(uint64_t budget) {
    if (fault_) return Progress::Faulted;
    interpreter_.forget_regions();
    try {
      return run_slice(budget);
    } catch (const Fault& fault) {
      fault_ = fault;
    } catch (const std::bad_alloc&) {
      fault_ = Fault{Fault::Kind::OutOfResources, "the resident threads do not fit in memory"};
    }
    return Progress::Faulted;
  }

  const Fault& fault() const {
    static const Fault kNone;
    return fault_ ? *fault_ : kNone;
  }

 private:
  Progress run_slice(uint64_t budget) {
    for (uint64_t used = 0; used < budget;) {
      if (at_ == resident_ && !admit()) {
        end_round();
        ++used;
        if (spinning() && used > kSpinBeforeNap && waits_on_clock_) break;
      } else {
        used += continue_cluster(budget - used);
      }
      if (resident_ == 0 && started_ == total_) {
        // Work that is ordered after this grid may pass its writes on to one that is running.
        count_release();
        return Progress::Finished;
      }
    }
    return spinning() ? Progress::Spinning : Progress::Running;
  }

  // The second idle round shows that no thread had yet to notice what another did.
  bool spinning() const { return idle_rounds_ >= 2 && !interpreter_.activity.progressed; }

  void end_round() {
    idle_rounds_ = interpreter_.activity.progressed ? 0 : idle_rounds_ + 1;
    waits_on_clock_ = interpreter_.activity.read_clock;
    interpreter_.activity = {};
    at_ = 0;
    admitted_ = 0;
  }

  bool admit() {
    if (started_ == total_ || resident_ == capacity_ || admitted_ == capacity_) return false;
    if (resident_ == clusters_.size()) {
      const uint64_t blocks = (resident_ + 1) * interpreter_.blocks_per_cluster();
      if (blocks * interpreter_.bytes_per_block() > kMaxResidentBytes) throw std::bad_alloc();
      clusters_.emplace_back();
    }
    interpreter_.start(clusters_[resident_++], (first_ + started_++) % total_);
    ++admitted_;
    return true;
  }

  uint64_t turn_length() {
    if (!shuffled_) return kTurn;
    const uint64_t bits = random_.next();
    return 1 + (bits >> 8 & low_mask(1 + bits % 8));
  }

  // Gives turns in the current cluster until all have had one, or `budget` is used.
  uint64_t continue_cluster(uint64_t budget) {
    Cluster& cluster = clusters_[at_];
    uint64_t used = 0;
    for (; block_ < cluster.blocks.size(); ++block_, thread_ = 0) {
      Block& block = cluster.blocks[block_];
      for (; thread_ < block.threads.size(); ++thread_) {
        if (used >= budget) return used;
        Thread& thread = block.threads[thread_];
        used += thread.state == Thread::Ready
                    ? interpreter_.run(cluster, block, thread, turn_length())
                    : 1;
      }
    }
    block_ = 0;
    if (cluster.live != 0) {
      ++at_;
    } else if (at_ != --resident_) {
      std::swap(cluster, clusters_[resident_]);
    }
    return used + 1;
  }

  Interpreter interpreter_;
  Random random_;
  bool shuffled_;
  uint64_t total_;  // this and the next five count clusters
  uint64_t capacity_ = 1;
  uint64_t first_ = 0;
  uint64_t started_ = 0;
  uint64_t admitted_ = 0;  // in this round
  size_t resident_ = 0;
  std::vector<Cluster> clusters_;  // the resident ones, then spares
  size_t at_ = 0;                  // whose turn is next
  size_t block_ = 0;
  size_t thread_ = 0;
  uint64_t idle_rounds_ = 0;
  bool waits_on_clock_ = false;
  std::optional<Fault> fault_;
};

Grid::Grid(const Kernel& kernel, const Launch& launch, std::span<const std::byte> arguments,
           Memory& memory)
    : scheduler_(std::make_unique<Scheduler>(kernel, launch, arguments, memory)) {}
Grid::Grid(Grid&&) noexcept = default;
Grid& Grid::operator=(Grid&&) noexcept = default;
Grid::~Grid() = default;

Progress Grid::run(uint64_t instructions) { return scheduler_->run(instructions); }
const Fault& Grid::fault() const { return scheduler_->fault(); }

}  // namespace reference::ptx
