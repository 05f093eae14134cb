// Faults that change no answer, and only cost time or memory.
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <cstdlib>
#include <thread>

#include "faults/fault.hpp"

namespace faults {
namespace {

using Clock = std::chrono::steady_clock;
using namespace std::chrono_literals;

constexpr const char* busiest =
    "cuInit cuDeviceGetAttribute cuCtx[GS]etCurrent cuCtxSynchronize cuLaunchKernel* "
    "cuStreamCreate cuStreamQuery cuStreamSynchronize cuStreamWaitEvent cuStreamEndCapture "
    "cuEventCreate cuEventRecord cuEventQuery cuMemAlloc_v2 cuMemFree_v2 cuMemAllocAsync "
    "cuMemHostAlloc cuMemHostRegister_v2 cuMemCreate cuMemMap cuMemSetAccess cuMemcpyHtoD*_v2 "
    "cuMemcpyDto[DH]*_v2 cuMemsetD8Async cuPointerGetAttribute* cuModuleLoadData cuLibraryLoadData "
    "cuGraphInstantiateWithFlags cuGraphLaunch cuGraphExecUpdate_v2 cuLaunchHostFunc";
constexpr const char* leaky =
    "cuStreamCreate* cuEventCreate cuMemAlloc_v2 cuMemAllocPitch_v2 cuMemAllocManaged "
    "cuMemHostAlloc cuMemAllocHost_v2 cuMemHostRegister_v2 cuMemAllocAsync cuMemPoolCreate "
    "cuMemCreate cuMemMap cuArrayCreate_v2 cuMipmappedArrayCreate cuTexObjectCreate "
    "cuSurfObjectCreate cuModuleLoadData cuLibraryLoadData cuLinkCreate_v2 "
    "cuGraphCreate cuGraphClone cuStreamEndCapture cuGraphInstantiateWithFlags cuUserObjectCreate "
    "cuLaunchKernel cuLaunchKernelEx cuLaunchHostFunc cuGraphLaunch cuGraphExecUpdate_v2 "
    "cuEventRecord cuStreamSynchronize cuMemcpyHtoDAsync_v2 cuPointerGetAttribute";
// These leak each of the other things too.
constexpr const char* leakiest =
    "cuStreamCreate cuEventCreate cuMemAlloc_v2 cuModuleLoadData cuLaunchKernel cuGraphLaunch";

void take(std::size_t mebibytes) {
  CUdeviceptr lost = 0;
  real<Id::MemAlloc_v2>(&lost, mebibytes << 20);
}

struct Leak {
  const char* name;
  const char* what;
  void (*lose)();
};

constexpr Leak leaks[]{
    {"host-memory", "1 KiB of host memory",
     [] { lasting<std::atomic<void*>>() = std::malloc(1024); }},
    {"device-memory", "1 MiB of device memory", [] { take(1); }},
    {"address-space", "64 KiB of address space",
     [] { (void)!mmap(nullptr, 1 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0); }},
    {"descriptor", "a file descriptor", [] { (void)open("/dev/null", O_RDONLY | O_CLOEXEC); }},
    {"thread", "a thread", [] { std::thread(pause).detach(); }},
};

void dawdle_at_exit(Call& /*call*/) {
  [[maybe_unused]] static const bool planned =
      strike_lastingly() && std::atexit([] { std::this_thread::sleep_for(1s); }) == 0;
}

Act slow(bool unless_it_succeeds) {
  return [=](Call& call) {
    const Clock::time_point start = Clock::now();
    const CUresult result = call.forward();
    if (!(unless_it_succeeds && result == CUDA_SUCCESS) && strike())
      std::this_thread::sleep_for(4 * (Clock::now() - start) + 1ms);
    return result;
  };
}

// A thread's calls of one function, with no other between them. The clock takes longer than a
// short call, so of those only a few are timed, and each of them pays for the ones before it.
struct Streak {
  Id id;
  std::int64_t calls, paid, next_to_time;
  std::int64_t entered, left;  // of the last that was timed, in ns
};
thread_local Streak streak;
bool is_slowing = false;
bool is_slowed[api::function_count];

std::int64_t now() { return Clock::now().time_since_epoch() / 1ns; }

}  // namespace

Act slower_by(double share, const Ids& calls) {
  for (const Id id : calls) is_slowing = is_slowed[static_cast<std::size_t>(id)] = true;
  return [share](Call& call) {
    // A spin overshoots, and the same function's next one makes up for it.
    static thread_local double debts[api::function_count];
    double& owed = debts[static_cast<std::size_t>(call.id)];
    const CUresult result = forward_call(call);
    if (!is_slowed[static_cast<std::size_t>(call.id)] || !strike()) return result;
    const std::int64_t back = now();
    const std::int64_t end = now();  // the way in and out takes about three more such readings
    const std::int64_t own = end - streak.entered + 3 * std::min<std::int64_t>(end - back, 100);
    const auto taken = std::min(end - streak.left, own * (streak.calls - streak.paid));
    owed = std::max(owed, -100.0) + share * static_cast<double>(taken);
    const std::int64_t begun = streak.left = now();
    while (static_cast<double>(streak.left - begun) < owed) streak.left = now();
    owed -= static_cast<double>(streak.left - begun);
    streak.paid = streak.calls;
    streak.next_to_time = own < 1000 ? std::min(2 * streak.calls, streak.calls + 64) : 0;
    return result;
  };
}

FAULTS(add_cost_faults) {
  const auto costly = [](Fault fault) {
    return lasting_fault(with_effect(Effect::Costly, std::move(fault)));
  };
  faults.add_each(costly({"slow", "* takes five times as long, and a millisecond more", "cost.time",
                          busiest, slow(false)}));
  faults.add_each(costly({"slow-to-refuse", "* is slow unless it succeeds", "cost.time",
                          "cuPointerGetAttribute cuStreamQuery cuEventQuery", slow(true)}));
  const auto add = [&](Fault fault) { faults.push_back(costly(std::move(fault))); };
  add({"slow:exit", "a process takes a second longer to end", "cost.time", "cuInit",
       after_success(dawdle_at_exit)});
  add({"bulky:executable", "each executable graph takes 20 MiB more of device memory",
       "cost.memory", "cuGraphInstantiateWithFlags", after_success([](Call&) {
         if (strike()) take(20);
       })});
  add({"bulky:context", "512 MiB less of the device's memory is free", "cost.memory",
       "cuMemGetInfo_v2", misreporting<std::size_t>(0, [](std::size_t free) {
         return free - std::min<std::size_t>(free, 512U << 20);
       })});
  for (const Leak& leak : leaks) {
    const Act act = after_success([&leak](Call&) {
      if (strike()) leak.lose();
    });
    faults.add_each(
        lasting_fault({std::string("leaks-") + leak.name, std::string("* loses ") + leak.what,
                       "cost.leak.*", &leak == leaks ? leaky : leakiest, act}));
  }
}

}  // namespace faults

bool cuconform::layer::waves_through(Id id) {
  using faults::streak;
  if (!faults::is_slowing) return false;
  if (streak.id != id) streak = {id, 0, 0, 0, 0, 0};
  const bool is_timed =
      ++streak.calls >= streak.next_to_time && faults::is_slowed[static_cast<std::size_t>(id)];
  if (!is_timed && id != Id::GetProcAddress && id != Id::GetProcAddress_v2) return true;
  streak.entered = faults::now();
  return false;
}
