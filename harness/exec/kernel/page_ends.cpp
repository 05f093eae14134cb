#include "exec/kernel/page_ends.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <mutex>
#include <new>

#include "script/data.hpp"

namespace cuconform::exec {
namespace {

using Mappings = std::vector<std::span<std::uint8_t>>;

const auto page_size = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));

// Handles faults in the guard pages while it lives. A process has one handler, so watches take
// turns.
class GuardWatch {
 public:
  explicit GuardWatch(const Mappings& mappings) : turn_(turns_) {
    watched_ = &mappings;
    touched = false;
    struct sigaction ours {};
    ours.sa_sigaction = on_fault;
    ours.sa_flags = SA_SIGINFO;
    sigaction(SIGSEGV, &ours, &previous_);
  }
  ~GuardWatch() { sigaction(SIGSEGV, &previous_, nullptr); }

  static inline std::atomic<bool> touched = false;

 private:
  // Returning repeats the access: now allowed, or else met by the previous handler.
  static void on_fault(int /*signal*/, siginfo_t* fault, void* /*context*/) {
    const auto address = reinterpret_cast<std::uintptr_t>(fault->si_addr);
    for (const std::span<std::uint8_t> mapping : *watched_.load()) {
      std::uint8_t* guard = mapping.last(page_size).data();
      if (address - reinterpret_cast<std::uintptr_t>(guard) < page_size &&
          mprotect(guard, page_size, PROT_READ | PROT_WRITE) == 0) {
        touched = true;
        return;
      }
    }
    sigaction(SIGSEGV, &previous_, nullptr);
  }

  static inline std::mutex turns_;
  static inline std::atomic<const Mappings*> watched_ = nullptr;
  static inline struct sigaction previous_ {};
  std::lock_guard<std::mutex> turn_;
};

}  // namespace

PageEnds::~PageEnds() {
  for (const std::span<std::uint8_t> mapping : mappings_) munmap(mapping.data(), mapping.size());
}

void* PageEnds::copy(const void* data, std::size_t size) {
  const std::size_t usable = script::align_up(size, page_size);
  void* start =
      mmap(nullptr, usable + page_size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED) throw std::bad_alloc();
  mappings_.emplace_back(static_cast<std::uint8_t*>(start), usable + page_size);
  std::uint8_t* guard = mappings_.back().last(page_size).data();
  if (mprotect(guard, page_size, PROT_NONE) != 0) throw std::bad_alloc();
  return std::memcpy(guard - size, data, size);
}

bool PageEnds::overrun_by(const std::function<void()>& action) const {
  const GuardWatch watch(mappings_);
  action();
  return GuardWatch::touched;
}

}  // namespace cuconform::exec
