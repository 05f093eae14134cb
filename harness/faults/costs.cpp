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

}  // namespace

Act slower_by(double share, std::chrono::milliseconds more, bool unless_it_succeeds) {
  return [=](Call& call) {
    const Clock::time_point start = Clock::now();
    const CUresult result = call.forward();
    if ((unless_it_succeeds && result == CUDA_SUCCESS) || !strike()) return result;
    const auto until = start + (Clock::now() - start) * (1 + share) + more;
    if (more > 0ms) std::this_thread::sleep_until(until);
    while (Clock::now() < until) continue;  // a sleep is too coarse for a share of a short call
    return result;
  };
}

FAULTS(add_cost_faults) {
  const auto costly = [](Fault fault) {
    return lasting_fault(with_effect(Effect::Costly, std::move(fault)));
  };
  faults.add_each(costly({"slow", "* takes five times as long, and a millisecond more", "cost.time",
                          busiest, slower_by(4, 1ms)}));
  faults.add_each(
      costly({"slow-to-refuse", "* is slow unless it succeeds", "cost.time",
              "cuPointerGetAttribute cuStreamQuery cuEventQuery", slower_by(4, 1ms, true)}));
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
