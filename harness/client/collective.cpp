// A ring and an all-to-all over every visible device at once, with a process for each. Kernels
// write into each other's memory through IPC handles, and say so by flags there.
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "client/client.hpp"

namespace cuconform::client {
namespace {

constexpr unsigned most_ranks = 64, words = 256, rounds = 3;
using Chunk = std::array<unsigned, words>;

// Each rank's memory. A sender has a slot and a flag to itself in each round.
struct Mailbox {
  std::array<Chunk, most_ranks> slots;
  std::array<unsigned, most_ranks> flags;
  Chunk own, sum;
  unsigned expired;
};

// What the processes share on the host.
struct Meeting {
  std::atomic<unsigned> arrivals;
  std::atomic<bool> over;  // the first to stop says why
  bool unsupported;
  std::array<char, 256> why;
  std::array<CUipcMemHandle, most_ranks> handles;

  void stop(const std::string& reason, bool lack = false) {
    if (over.exchange(true)) return;
    reason.copy(why.data(), why.size() - 1);
    unsupported = lack;
  }
};

class Rank {
 public:
  Rank(Meeting& meeting, unsigned rank, unsigned count, double time_scale)
      : meeting_(meeting),
        rank_(rank),
        count_(count),
        boxes_(count),
        nanoseconds_(static_cast<std::uint64_t>(3e9 * time_scale)) {
    const CUdevice device = enter_device(static_cast<int>(rank));
    for (unsigned other = 0; other < count; ++other) {
      CUdevice peer = 0;
      int reaches = 1;
      CALL(cuda(), cuDeviceGet, &peer, other);
      if (other != rank) CALL(cuda(), cuDeviceCanAccessPeer, &reaches, device, peer);
      if (reaches == 0) throw Unsupported("not every device can reach every other's memory");
    }
    CUmodule module = nullptr;
    CALL(cuda(), cuModuleLoadData, &module, shipped_ptx("peer/collective.ptx").c_str());
    CALL(cuda(), cuModuleGetFunction, &send_, module, "send");
    CALL(cuda(), cuModuleGetFunction, &receive_, module, "receive");
    CALL(cuda(), cuMemAlloc, &boxes_[rank], sizeof(Mailbox));
    CALL(cuda(), cuMemsetD8, boxes_[rank], 0, sizeof(Mailbox));
    CALL(cuda(), cuIpcGetMemHandle, &meeting.handles.at(rank), boxes_[rank]);
    meet();
    for (unsigned other = 0; other < count; ++other) {
      if (other != rank)
        CALL(cuda(), cuIpcOpenMemHandle, &boxes_[other], meeting.handles.at(other),
             CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
    }
  }

  // Either pattern leaves each rank with the sum of all the ranks' chunks.
  void reduce(bool ring, unsigned round) {
    Chunk chunk{};
    for (unsigned word = 0; word < words; ++word) chunk.at(word) = value(rank_, round, word);
    const CUdeviceptr own = boxes_[rank_] + offsetof(Mailbox, own),
                      sum = boxes_[rank_] + offsetof(Mailbox, sum);
    for (const CUdeviceptr each : {own, sum})
      CALL(cuda(), cuMemcpyHtoD, each, chunk.data(), sizeof chunk);
    meet();
    for (unsigned step = 1; step < count_; ++step) {
      launch(send_, (rank_ + (ring ? 1 : step)) % count_, step, round, ring ? sum : own);
      if (ring) launch(receive_, rank_, step, round, own);
    }
    for (unsigned step = 1; step < count_ && !ring; ++step)
      launch(receive_, rank_, step, round, sum);
    unsigned expired = 0;
    CALL(cuda(), cuMemcpyDtoH, &expired, boxes_[rank_] + offsetof(Mailbox, expired),
         sizeof expired);
    CALL(cuda(), cuMemcpyDtoH, chunk.data(), sum, sizeof chunk);
    if (expired != 0) throw std::runtime_error("a flag from another device never arrived");
    for (unsigned word = 0; word < words; ++word) {
      for (unsigned rank = 0; rank < count_; ++rank) chunk.at(word) -= value(rank, round, word);
    }
    if (chunk != Chunk{}) throw std::runtime_error("a flag arrived, but the data was wrong");
    meet();
  }

 private:
  static unsigned value(unsigned rank, unsigned round, unsigned word) {
    return (rank + 1) * (rank + round) * 0x9E3779B1U + word;
  }

  void launch(CUfunction kernel, unsigned box, unsigned step, unsigned round, CUdeviceptr chunk) {
    CUdeviceptr slot = boxes_[box] + step * sizeof(Chunk);
    CUdeviceptr flag = boxes_[box] + offsetof(Mailbox, flags) + step * sizeof round;
    CUdeviceptr sum = boxes_[box] + offsetof(Mailbox, sum);
    std::array<void*, 6> arguments{&slot, &flag, &round, &chunk, &sum, &nanoseconds_};
    CALL(cuda(), cuLaunchKernel, kernel, 1, 1, 1, words, 1, 1, 0, nullptr, arguments.data(),
         nullptr);
  }

  void meet() {
    CALL(cuda(), cuCtxSynchronize);
    ++meeting_.arrivals;
    for (met_ += count_; meeting_.arrivals < met_;
         std::this_thread::sleep_for(std::chrono::microseconds(200))) {
      if (meeting_.over) _exit(0);
    }
  }

  Meeting& meeting_;
  unsigned rank_, count_, met_ = 0;
  std::vector<CUdeviceptr> boxes_;
  std::uint64_t nanoseconds_;
  CUfunction send_ = nullptr, receive_ = nullptr;
};

[[noreturn]] void take_part(Meeting& meeting, unsigned rank, unsigned count, bool ring,
                            double time_scale) {
  try {
    Rank own(meeting, rank, count, time_scale);
    for (unsigned round = 1; round <= rounds; ++round) own.reduce(ring, round);
  } catch (const std::exception& error) {
    meeting.stop(error.what(), dynamic_cast<const Unsupported*>(&error) != nullptr);
  }
  _exit(0);
}

}  // namespace

// This process never starts the driver, which would not survive a fork.
void check_collective(const Settings& settings, const Axes& axes) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  const auto count = static_cast<unsigned>(split(visible != nullptr ? visible : "", ',').size());
  if (count < 2 || count > most_ranks) throw Unsupported("it needs 2 to 64 devices");
  void* shared =
      mmap(nullptr, sizeof(Meeting), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) throw Unsupported("the host is out of memory");
  Meeting& meeting = *new (shared) Meeting{};
  for (unsigned rank = 0; rank < count; ++rank) {
    const pid_t child = fork();
    if (child == 0)
      take_part(meeting, rank, count, axes.at("pattern") == "ring", settings.time_scale);
    if (child < 0) meeting.stop("no further process can start", true);
  }
  for (int status = 0; wait(&status) > 0;) {
    if (status != 0) meeting.stop("a process crashed");
  }
  if (meeting.unsupported) throw Unsupported(meeting.why.data());
  if (meeting.over) throw std::runtime_error(meeting.why.data());
  say("every device has the sum");
}

}  // namespace cuconform::client
