// The device and the CUDA version that the driver stands for, from CUCONFORM_REFERENCE_PROFILE.
#pragma once

#include <cuda.h>

#include <map>
#include <string>

#include "reference/core/error.hpp"

namespace reference {

struct Release {
  int api_version = 0;
  unsigned ptx_version = 0;  // 81 for ".version 8.1"
  int last_attribute = 0;    // of those that cuDeviceGetAttribute knows
};

// The attributes decide what the driver does, so that it cannot report one thing and do another.
struct Profile {
  Release release;
  std::map<CUdevice_attribute, int> attributes;
  bool mig = false;
  std::string problem;  // what is wrong with the variable, for cuInit to report

  int attribute(CUdevice_attribute name) const;  // 0 unless listed
  int architecture() const;                      // 90 for sm_90
};

// It is read on first use, since some calls that depend on it come before cuInit.
const Profile& profile();

inline bool device_has(CUdevice_attribute ability) { return profile().attribute(ability) != 0; }

inline void require_ability(CUdevice_attribute ability) {
  require(device_has(ability), CUDA_ERROR_NOT_SUPPORTED);
}

// Holds an attribute of a launch, a node or a stream to the device's limits.
void check_attribute(CUlaunchAttributeID id, const CUlaunchAttributeValue& value);

}  // namespace reference
