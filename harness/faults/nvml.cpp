// An NVML that forwards to the wrapped driver's, with faults. Its only Xids are its own.
#include "api/nvml.hpp"

#include <dlfcn.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdio>

#include "faults/fault.hpp"

namespace faults {
namespace {

// The reference has NVML's functions in itself.
void* wrapped_nvml(const char* symbol) {
  Dl_info driver{};
  dladdr(cuconform::layer::wrapped_address(Id::Init, false), &driver);
  for (const char* name : {driver.dli_fname, "libnvidia-ml.so.1"}) {
    void* library = dlopen(name, RTLD_LAZY);
    if (void* found = library != nullptr ? dlsym(library, symbol) : nullptr) return found;
  }
  return nullptr;
}

template <class... Types>
cuconform::nvml::Result forward_nvml(const char* symbol, Types... arguments) {
  const auto function =
      reinterpret_cast<cuconform::nvml::Result (*)(Types...)>(wrapped_nvml(symbol));
  return function != nullptr ? function(arguments...) : cuconform::nvml::NoLibrary;
}

// From a runner to the process that watches for Xids. They have the same parent.
struct XidLine {
  XidLine() {
    (void)std::snprintf(&address.sun_path[1], sizeof address.sun_path - 1, "cuconform-xids-%d",
                        getppid());
  }
  [[nodiscard]] const sockaddr* name() const { return reinterpret_cast<const sockaddr*>(&address); }

  sockaddr_un address{.sun_family = AF_UNIX, .sun_path = {}};
  int file = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
};

const XidLine& xid_line() {
  static const XidLine line;
  return line;
}

Fault logging_xid(std::uint64_t xid, const std::string& meaning) {
  const auto log = [xid](Call& call) {
    static bool sent = false;
    const XidLine& line = xid_line();
    if (!sent && strike()) {
      sent = sendto(line.file, &xid, sizeof xid, 0, line.name(), sizeof line.address) > 0;
      if (sent) usleep(200'000);  // so that it is heard while this case runs
    }
    return call.forward();
  };
  return {"logs-xid-" + std::to_string(xid),
          "a graph's launch logs " + meaning + ", and no call fails",
          "graph.*",
          {Id::GraphLaunch},
          log};
}

FAULTS(add_nvml_faults) {
  constexpr std::array<std::pair<const char*, const char*>, 5> rows{{
      {"nvml-does-not-start", "NVML is of another release than the kernel module"},
      {"nvml-lacks-device", "NVML knows no device by the UUID that CUDA gives"},
      {"nvml-memory-wraps", "NVML keeps only 32 bits of a device's memory size"},
      {"nvml-old-version", "NVML states an earlier CUDA version than the driver"},
      {"nvml-no-processes", "NVML lists no process"},
  }};
  for (const auto& [name, summary] : rows)
    faults.push_back(lasting_fault({name, summary, "node.nvml", {Id::DeviceTotalMem_v2}, nullptr}));
  faults.push_back(lasting_fault(logging_xid(31, "a fault of memory")));
  faults.push_back(lasting_fault(logging_xid(119, "a timeout of the firmware")));
}

}  // namespace
}  // namespace faults

namespace cuconform::nvml {

using faults::forward_nvml;
using faults::strikes_as;

Result nvmlInit_v2() {
  while (strikes_as("nvml-hangs")) pause();
  return strikes_as("nvml-does-not-start") ? Mismatch : forward_nvml(__func__);
}

Result nvmlSystemGetCudaDriverVersion_v2(int* version) {
  const Result result = forward_nvml(__func__, version);
  if (strikes_as("nvml-old-version")) *version -= 10;
  return result;
}

Result nvmlDeviceGetHandleByUUID(const char* uuid, Device* device) {
  return strikes_as("nvml-lacks-device") ? NotFound : forward_nvml(__func__, uuid, device);
}

Result nvmlDeviceGetMemoryInfo_v2(Device device, Memory* memory) {
  const Result result = forward_nvml(__func__, device, memory);
  if (strikes_as("nvml-memory-wraps")) memory->total &= UINT32_MAX;
  return result;
}

Result nvmlDeviceGetComputeRunningProcesses_v3(Device device, unsigned* count, Process* processes) {
  const Result result = forward_nvml(__func__, device, count, processes);
  if (strikes_as("nvml-no-processes")) *count = 0;
  return result;
}

Result nvmlEventSetCreate(EventSet* /*set*/) {
  return faults::is_chosen("logs-xid-*") ? Success : NotSupported;
}

Result nvmlDeviceRegisterEvents(Device /*device*/, std::uint64_t /*types*/, EventSet /*set*/) {
  const faults::XidLine& line = faults::xid_line();
  return bind(line.file, line.name(), sizeof line.address) == 0 ? Success : NotSupported;
}

Result nvmlEventSetWait_v2(EventSet /*set*/, Event* event, unsigned milliseconds) {
  pollfd line{faults::xid_line().file, POLLIN, 0};
  const bool came = poll(&line, 1, static_cast<int>(milliseconds)) > 0 &&
                    read(line.fd, &event->xid, sizeof event->xid) > 0;
  return came ? Success : Timeout;
}

}  // namespace cuconform::nvml
