// What NVML says of the device that CUDA has, and the Xids that it reports.
#include "api/nvml.hpp"

#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <future>

#include "client/client.hpp"
#include "support/files.hpp"

namespace cuconform::client {
namespace {

using namespace nvml;

constexpr std::chrono::seconds longest_start{15};  // as for any call to the driver

Library start_nvml(const Settings& settings) {
  Library library(settings.nvml, "nvmlInit_v2");
  // After one start that never ended, another would not either.
  static const auto started =
      std::async(std::launch::async, [library] { return library.attempt("nvmlInit_v2"); }).share();
  static const bool in_time =
      started.wait_for(longest_start * settings.time_scale) == std::future_status::ready;
  if (!in_time) throw std::runtime_error("nvmlInit_v2 did not return in time");
  if (started.get() == NoLibrary) throw Unsupported("NVML is not installed");
  library.require("nvmlInit_v2", started.get());
  return library;
}

template <class... Types>
void ask(const Library& library, const char* symbol, Types... arguments) {
  const int result = library.attempt(symbol, arguments...);
  if (result == NotSupported || result == NoPermission)
    throw Unsupported(text("{} is not available here", symbol));
  library.require(symbol, result);
}

std::string uuid_of(CUdevice device) {
  std::array<std::uint8_t, sizeof(CUuuid)> bytes{};
  CALL(cuda(), cuDeviceGetUuid, reinterpret_cast<CUuuid*>(bytes.data()), device);
  std::string digits = hex(bytes);
  for (const std::size_t dash : {20, 16, 12, 8}) digits.insert(dash, "-");
  return "GPU-" + digits;
}

// In a container, some drivers give a process the number that the host knows it by.
bool lists_us(const Library& library, Device device) {
  std::vector<Process> processes(4096);
  auto count = static_cast<unsigned>(processes.size());
  ask(library, "nvmlDeviceGetComputeRunningProcesses_v3", device, &count, processes.data());
  processes.resize(count);
  constexpr ino_t first_namespace = 0xEFFFFFFC;
  struct stat own {};
  const bool on_host = stat("/proc/self/ns/pid", &own) == 0 && own.st_ino == first_namespace;
  return std::ranges::any_of(processes, [&](const Process& process) {
    return !on_host || process.pid == static_cast<unsigned>(getpid());
  });
}

// Empty if the two agree.
std::string difference(const Library& library, const std::string& about, CUdevice ours) {
  Device device = nullptr;
  CALL(library, nvmlDeviceGetHandleByUUID, uuid_of(ours).c_str(), &device);
  if (about == "device") return "";
  if (about == "memory") {
    Memory memory;
    std::size_t total = 0;
    CALL(cuda(), cuDeviceTotalMem, &total, ours);
    ask(library, "nvmlDeviceGetMemoryInfo_v2", device, &memory);
    // They differ a little in what they count as set aside.
    const bool close = total <= memory.total && total >= (memory.total - memory.reserved) / 20 * 19;
    return close ? "" : text("NVML has {} MiB, and CUDA {}", memory.total >> 20U, total >> 20U);
  }
  if (about == "version") {
    int version = 0;
    CALL(library, nvmlSystemGetCudaDriverVersion_v2, &version);
    return version == cuda_version() ? ""
                                     : text("NVML has {}, and CUDA {}", version, cuda_version());
  }
  return lists_us(library, device) ? "" : "NVML does not list ours";
}

void tell(const std::string& line) {
  (void)std::puts(line.c_str());
  (void)std::fflush(stdout);
}

}  // namespace

void check_nvml(const Settings& settings, const Axes& axes) {
  const CUdevice device = enter_device(0);
  const std::string how = difference(start_nvml(settings), axes.at("about"), device);
  say(text("{}: {}", axes.at("about"), how.empty() ? "they agree" : how));
}

// Prints NVML's exports, the number of processes on the GPU, and each Xid until its input closes.
void watch_xids(const Settings& settings, const Axes& axes) {
  const Library unstarted(settings.nvml, "nvmlInit_v2");
  std::set<std::string> exports = symbols_named(unstarted.name, "nvml");
  std::erase_if(exports, [&](const std::string& symbol) { return !unstarted.has(symbol); });
  tell("exports " + join({exports.begin(), exports.end()}, " "));
  const Library library = start_nvml(settings);
  Device device = nullptr;
  EventSet set = nullptr;
  CALL(library, nvmlDeviceGetHandleByUUID, axes.at("gpu").c_str(), &device);
  CALL(library, nvmlEventSetCreate, &set);
  CALL(library, nvmlDeviceRegisterEvents, device, xid_events, set);
  unsigned processes = 0;
  library.attempt("nvmlDeviceGetComputeRunningProcesses_v3", device, &processes, nullptr);
  tell(text("watching {}", processes));
  for (pollfd input{STDIN_FILENO, POLLIN, 0}; poll(&input, 1, 0) == 0;) {
    Event event{};
    const int result = library.attempt("nvmlEventSetWait_v2", set, &event, 500U);
    if (result == Timeout) continue;
    library.require("nvmlEventSetWait_v2", result);
    tell(text("xid {}", event.xid));
  }
}

}  // namespace cuconform::client
