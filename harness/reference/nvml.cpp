// An NVML for the reference's devices. It knows only the process that asks, and has no events.
#include "api/nvml.hpp"

#include <unistd.h>

#include <algorithm>

#include "reference/context/context.hpp"
#include "reference/core/entry.hpp"
#include "reference/core/scheduler.hpp"
#include "reference/core/thread.hpp"

namespace cuconform::nvml {
namespace {

template <class Body>
Result answer(const Body& body) {
  const std::lock_guard lock(reference::driver_mutex());
  try {
    body();
    return Success;
  } catch (const reference::Error&) {
    return NotFound;
  }
}

}  // namespace

Result nvmlInit_v2() {
  return answer([] { reference::entry::Init(0); });
}

Result nvmlSystemGetCudaDriverVersion_v2(int* version) {
  return answer([&] { reference::entry::DriverGetVersion(version); });
}

Result nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) {
  std::string digits = uuid;
  std::erase(digits, '-');
  const auto& known = reference::settings().device_uuids;
  const auto found =
      std::ranges::find_if(known, [&](const auto& each) { return "GPU" + each.gpu == digits; });
  return answer(
      [&] { *device = reinterpret_cast<Device>(&reference::device_at(found - known.begin())); });
}

Result nvmlDeviceGetMemoryInfo_v2(Device /*device*/, Memory* memory) {
  memory->total = memory->free = reference::kDeviceBytes;
  return Success;
}

Result nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, Process* processes) {
  const unsigned room = *count;
  answer(
      [&] { *count = reinterpret_cast<reference::Device*>(device)->primary != nullptr ? 1 : 0; });
  if (*count > room) return TooSmall;
  std::fill_n(processes, *count, Process{static_cast<unsigned>(getpid()), 0, ~0U, ~0U});
  return Success;
}

}  // namespace cuconform::nvml
