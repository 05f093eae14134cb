// Where memory lies, and who may touch it.
#pragma once

#include <filesystem>
#include <span>

#include "reference/context/context.hpp"
#include "reference/core/error.hpp"

namespace reference {

inline bool is_host_node(int id) {
  return id == 0 || std::filesystem::exists("/sys/devices/system/node/node" + std::to_string(id));
}

// The device's ordinal, or CU_DEVICE_CPU for the host, whose NUMA nodes all count as one.
inline CUdevice processor_at(const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_DEVICE) return device_at(location.id).ordinal;
  require(location.type == CU_MEM_LOCATION_TYPE_HOST ||
          (location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA && is_host_node(location.id)));
  return CU_DEVICE_CPU;
}

class Access {
 public:
  CUmemAccess_flags of(CUdevice processor) const {
    const auto found = flags_.find(processor);
    return found != flags_.end() ? found->second : CU_MEM_ACCESS_FLAGS_PROT_NONE;
  }
  bool any() const { return !flags_.empty(); }

  void set(CUdevice processor, CUmemAccess_flags flags) {
    require(flags == CU_MEM_ACCESS_FLAGS_PROT_NONE || flags == CU_MEM_ACCESS_FLAGS_PROT_READ ||
            flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
    flags_.erase(processor);
    if (flags != CU_MEM_ACCESS_FLAGS_PROT_NONE) flags_[processor] = flags;
  }

  // A copy with the changes, so that a bad one among them changes nothing.
  Access with(const CUmemAccessDesc* changes, size_t count) const {
    require(changes != nullptr && count > 0);
    Access changed = *this;
    for (const auto& [location, flags] : std::span(changes, count)) {
      changed.set(processor_at(location), flags);
    }
    return changed;
  }

 private:
  std::map<CUdevice, CUmemAccess_flags> flags_;
};

}  // namespace reference
