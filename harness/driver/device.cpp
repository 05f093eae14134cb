#include "driver/device.hpp"

#include <array>
#include <cstring>

namespace cuconform::driver {
namespace {

[[noreturn]] void explain_start_failure(const Api& cu, const Failure& failure,
                                        bool prohibited = false) {
  const auto* failed = dynamic_cast<const CallFailed*>(&failure);
  const CUresult result = failed != nullptr ? failed->result : CUDA_ERROR_UNKNOWN;
  const std::string& path = cu.library().path();
  const char* cause = "broken";
  std::string advice = text(
      "{} cannot start: {}. Check with nvidia-smi that the library matches "
      "the kernel module",
      path, failure.what());
  if (result == CUDA_ERROR_STUB_LIBRARY) {
    cause = "stub";
    advice = text(
        "{} is the toolkit's stub library, which is only for linking. Take its folder off "
        "LD_LIBRARY_PATH, or name the real driver with --driver FILE",
        path);
  } else if (result == CUDA_ERROR_NO_DEVICE) {
    cause = "no-device";
    advice = text(
        "{} finds no GPU. Check nvidia-smi and CUDA_VISIBLE_DEVICES, and that a container "
        "has been given the GPU",
        path);
  } else if (means_busy(result) || prohibited) {
    cause = "busy";
    advice = text(
        "the GPU is unavailable ({}). Another process may have filled or locked it, or a "
        "remote driver may have lost its server. Run again when it is free, or choose "
        "another with --device",
        failure.what());
  }
  throw Unusable(cause, advice, failure.call, failed != nullptr ? result : CUDA_ERROR_NOT_FOUND);
}

bool has_mode(const Api& cu, CUdevice device, CUcomputemode wanted) {
  int mode = CU_COMPUTEMODE_DEFAULT;
  try {
    cu.call<Id::DeviceGetAttribute>(&mode, CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, device);
  } catch (const Failure&) {
    return false;  // a partial driver need not say
  }
  return mode == wanted;
}

template <Id id>
std::string uuid_digits(const Api& cu, CUdevice device) {
  CUuuid uuid{};
  try {
    cu.call<id>(&uuid, device);
  } catch (const std::runtime_error&) {
    return "";  // a partial driver can be tested without it
  }
  std::array<std::uint8_t, sizeof uuid> bytes{};
  std::memcpy(bytes.data(), &uuid, sizeof uuid);
  std::string digits = hex(bytes);
  for (const std::size_t dash : {20, 16, 12, 8}) digits.insert(dash, "-");
  return digits;
}

// For a MIG slice, the first revision of the function gives the UUID of the whole GPU.
Device describe_device(const Api& cu, CUdevice handle, int ordinal, const std::string& name) {
  const std::string own = uuid_digits<Id::DeviceGetUuid_v2>(cu, handle);
  const std::string whole = own.empty() ? "" : uuid_digits<Id::DeviceGetUuid>(cu, handle);
  const bool is_slice = contains(split(name), "MIG") || (!whole.empty() && whole != own);
  return {handle, ordinal, name, own.empty() ? "" : (is_slice ? "MIG-" : "GPU-") + own, is_slice};
}

}  // namespace

int Device::attribute(const Api& cu, CUdevice_attribute which) const {
  int value = 0;
  cu.call<Id::DeviceGetAttribute>(&value, which, handle);
  return value;
}

int Device::architecture(const Api& cu) const {
  return 10 * attribute(cu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
         attribute(cu, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
}

bool Device::is_exclusive(const Api& cu) const {
  return has_mode(cu, handle, CU_COMPUTEMODE_EXCLUSIVE_PROCESS);
}

std::vector<Device> start_driver(const Api& cu) {
  std::vector<Device> devices;
  try {
    cu.call<Id::Init>(0U);
    int count = 0;
    cu.call<Id::DeviceGetCount>(&count);
    if (count <= 0) throw CallFailed("cuDeviceGetCount", CUDA_ERROR_NO_DEVICE);
    for (int ordinal = 0; ordinal < count; ++ordinal) {
      CUdevice handle = 0;
      std::array<char, 256> name{};
      cu.call<Id::DeviceGet>(&handle, ordinal);
      cu.call<Id::DeviceGetName>(name.data(), static_cast<int>(name.size()) - 1, handle);
      devices.push_back(describe_device(cu, handle, ordinal, name.data()));
    }
  } catch (const Failure& failure) {
    explain_start_failure(cu, failure);
  }
  return devices;
}

const Device& choose_device(const std::vector<Device>& devices,
                            const std::string& ordinal_or_uuid) {
  Words choices;
  for (const Device& device : devices) {
    if (ordinal_or_uuid == std::to_string(device.ordinal) || ordinal_or_uuid == device.uuid) {
      return device;
    }
    choices.push_back(text("{} ({})", device.ordinal, device.uuid));
  }
  throw Unusable("no-device", text("there is no device '{}'. Choose from {}", ordinal_or_uuid,
                                   join(choices, ", ")));
}

PrimaryContext::PrimaryContext(const Api& cu, const Device& device)
    : cu_(cu), device_(device.handle) {
  try {
    cu.call<Id::DevicePrimaryCtxRetain>(&context_, device_);
  } catch (const Failure& failure) {
    explain_start_failure(cu, failure, has_mode(cu, device_, CU_COMPUTEMODE_PROHIBITED));
  }
}

PrimaryContext::~PrimaryContext() {
  try {
    cu_.call<Id::DevicePrimaryCtxRelease_v2>(device_);
  } catch (const std::exception&) {
    // The process is ending, and every result has been reported.
  }
}

bool means_busy(CUresult result) {
  return result == CUDA_ERROR_OUT_OF_MEMORY || result == CUDA_ERROR_DEVICE_UNAVAILABLE ||
         result == CUDA_ERROR_CONTEXT_ALREADY_IN_USE;
}

}  // namespace cuconform::driver
