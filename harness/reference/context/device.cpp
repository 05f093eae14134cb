// What the devices say about themselves.
#include <cstdio>
#include <sstream>
#include <utility>

#include "reference/context/context.hpp"
#include "reference/core/entry.hpp"

namespace reference {
namespace {

std::vector<Device>& devices() { return immortal<std::vector<Device>>(); }

void store_uuid(CUuuid& uuid, const std::string& digits) {
  for (size_t index = 0; index < sizeof uuid; ++index) {
    uuid.bytes[index] = static_cast<char>(std::stoi(digits.substr(2 * index, 2), {}, 16));
  }
}

}  // namespace

void create_devices() {
  while (devices().size() < settings().device_uuids.size()) {
    devices().push_back({.ordinal = static_cast<CUdevice>(devices().size()),
                         .primary_handle = new_handle<CUcontext>()});
  }
  require(!devices().empty(), CUDA_ERROR_NO_DEVICE);
}

Device& device_at(CUdevice ordinal) {
  require(ordinal >= 0 && std::cmp_less(ordinal, devices().size()), CUDA_ERROR_INVALID_DEVICE);
  return devices()[ordinal];
}

int greatest_priority() {
  return device_has(CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED) ? -5 : kLeastPriority;
}

void entry::DeviceGet(CUdevice* result, int ordinal) { deref(result) = device_at(ordinal).ordinal; }

void entry::DeviceGetCount(int* count) { deref(count) = static_cast<int>(devices().size()); }

void entry::DeviceGetName(char* name, int length, CUdevice ordinal) {
  device_at(ordinal);
  require(name != nullptr && length > 0);
  std::snprintf(name, length, "cuconform reference (CPU, %s)%s",
                settings().personality_name.c_str(), profile().mig ? " MIG 1g.10gb" : "");
}

void entry::DeviceGetAttribute(int* result, CUdevice_attribute attribute, CUdevice ordinal) {
  device_at(ordinal);
  require(attribute > 0 && attribute <= profile().release.last_attribute);
  deref(result) = profile().attribute(attribute);
  if (attribute == CU_DEVICE_ATTRIBUTE_PCI_BUS_ID) *result = ordinal;
  // Updates to two copies of a word cannot be atomic together.
  if (attribute == CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED && behaves(Personality::Mirror))
    *result = 0;
}

void entry::DeviceGetUuid(CUuuid* uuid, CUdevice ordinal) {
  store_uuid(deref(uuid), settings().device_uuids[device_at(ordinal).ordinal].gpu);
}

void entry::DeviceGetUuid_v2(CUuuid* uuid, CUdevice ordinal) {
  store_uuid(deref(uuid), settings().device_uuids[device_at(ordinal).ordinal].own);
}

void entry::DeviceGetPCIBusId(char* address, int length, CUdevice ordinal) {
  device_at(ordinal);
  require(address != nullptr && length > 0);
  std::snprintf(address, length, "0000:%02X:00.0", ordinal);
}

void entry::DeviceGetByPCIBusId(CUdevice* result, const char* address) {
  std::vector<unsigned> parts;
  std::string marks;
  std::istringstream text(&deref(address));
  for (unsigned part = 0; text >> std::hex >> part;) {
    parts.push_back(part);
    if (char mark = 0; text >> mark) marks += mark;
  }
  require(parts.size() == marks.size() + 1 && (marks == "::." || marks == "::" || marks == ":."));
  if (marks == ":.") parts.insert(parts.begin(), 0);
  parts.resize(4);
  require(parts[0] == 0 && parts[2] == 0 && parts[3] == 0, CUDA_ERROR_INVALID_DEVICE);
  DeviceGet(result, static_cast<int>(parts[1]));
}

void entry::DeviceComputeCapability(int* major, int* minor, CUdevice ordinal) {
  DeviceGetAttribute(major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, ordinal);
  DeviceGetAttribute(minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, ordinal);
}

void entry::DeviceGetProperties(CUdevprop* properties, CUdevice ordinal) {
  device_at(ordinal);
#define OF(name) profile().attribute(CU_DEVICE_ATTRIBUTE_##name)
  deref(properties) = {OF(MAX_THREADS_PER_BLOCK),
                       {OF(MAX_BLOCK_DIM_X), OF(MAX_BLOCK_DIM_Y), OF(MAX_BLOCK_DIM_Z)},
                       {OF(MAX_GRID_DIM_X), OF(MAX_GRID_DIM_Y), OF(MAX_GRID_DIM_Z)},
                       OF(MAX_SHARED_MEMORY_PER_BLOCK),
                       OF(TOTAL_CONSTANT_MEMORY),
                       OF(WARP_SIZE),
                       OF(MAX_PITCH),
                       OF(MAX_REGISTERS_PER_BLOCK),
                       OF(CLOCK_RATE),
                       OF(TEXTURE_ALIGNMENT)};
#undef OF
}

void entry::DeviceGetExecAffinitySupport(int* supported, CUexecAffinityType type,
                                         CUdevice ordinal) {
  device_at(ordinal);
  require(type == CU_EXEC_AFFINITY_TYPE_SM_COUNT);
  deref(supported) = 0;
}

void entry::DeviceGetHostAtomicCapabilities(unsigned* masks, const CUatomicOperation* operations,
                                            unsigned count, CUdevice ordinal) {
  device_at(ordinal);
  require(masks != nullptr && operations != nullptr && count > 0);
  constexpr unsigned kScalars = CU_ATOMIC_CAPABILITY_SIGNED | CU_ATOMIC_CAPABILITY_UNSIGNED |
                                CU_ATOMIC_CAPABILITY_SCALAR_32 | CU_ATOMIC_CAPABILITY_SCALAR_64;
  for (unsigned index = 0; index < count; ++index) {
    require(static_cast<unsigned>(operations[index]) < CU_ATOMIC_OPERATION_MAX);
    masks[index] = device_has(CU_DEVICE_ATTRIBUTE_HOST_NATIVE_ATOMIC_SUPPORTED) ? kScalars : 0;
  }
}

void entry::DeviceTotalMem_v2(size_t* bytes, CUdevice ordinal) {
  device_at(ordinal);
  deref(bytes) = kDeviceBytes;
}

}  // namespace reference
