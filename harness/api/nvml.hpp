// The few functions of NVML that are used. Each has had this form since before CUDA 12.0.
#pragma once

#include <cstdint>

namespace cuconform::nvml {

enum Result : int {
  Success = 0,
  NotSupported = 3,
  NoPermission = 4,
  NotFound = 6,
  TooSmall = 7,
  Timeout = 10,
  NoLibrary = 12,
  Mismatch = 18,
};

using Device = struct OpaqueDevice*;
using EventSet = struct OpaqueEventSet*;

struct Memory {
  unsigned version = sizeof(Memory) | 2U << 24U;
  std::uint64_t total = 0, reserved = 0, free = 0, used = 0;
};

struct Process {
  unsigned pid;
  std::uint64_t memory;
  unsigned gpu_instance, compute_instance;
};

struct Event {
  Device device;
  std::uint64_t type, xid;
  unsigned gpu_instance, compute_instance;
};

inline constexpr std::uint64_t xid_events = 8;

#pragma GCC visibility push(default)
extern "C" {
Result nvmlInit_v2();
Result nvmlSystemGetCudaDriverVersion_v2(int* version);
Result nvmlDeviceGetHandleByUUID(const char* uuid, Device* device);
Result nvmlDeviceGetMemoryInfo_v2(Device device, Memory* memory);
Result nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, Process* processes);
Result nvmlEventSetCreate(EventSet* set);
Result nvmlDeviceRegisterEvents(Device device, std::uint64_t types, EventSet set);
Result nvmlEventSetWait_v2(EventSet set, Event* event, unsigned milliseconds);
}
#pragma GCC visibility pop

}  // namespace cuconform::nvml
