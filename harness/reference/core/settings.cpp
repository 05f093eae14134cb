#include "reference/core/settings.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <optional>
#include <string_view>

#include "api/reading.hpp"
#include "reference/core/handles.hpp"
#include "reference/core/profile.hpp"

namespace reference {
namespace {

// In the order of the enumeration.
constexpr std::array<std::string_view, 7> kPersonalities{"prompt", "lazy",  "serial", "random",
                                                         "weak",   "reuse", "mirror"};
constexpr uint64_t kMostDevices = 64;
constexpr uint64_t kMostMirrorMilliseconds = 1000;

std::string variable(const char* name, const char* otherwise) {
  const char* value = std::getenv(name);
  return value != nullptr && *value != '\0' ? value : otherwise;
}

[[noreturn]] void refuse_variable(const char* name, const std::string& expected) {
  std::fprintf(stderr, "cuconform reference driver: %s is '%s'; expected %s\n", name,
               variable(name, "").c_str(), expected.c_str());
  fail(CUDA_ERROR_INVALID_VALUE);
}

std::optional<uint64_t> whole_number(std::string_view text) {
  uint64_t value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc{} || end != text.data() + text.size()) return std::nullopt;
  return value;
}

uint64_t number_variable(const char* name, const char* otherwise, uint64_t most) {
  const auto value = whole_number(variable(name, otherwise));
  if (!value || *value > most) refuse_variable(name, "a number from 0 to " + std::to_string(most));
  return *value;
}

// FNV-1a, which unlike std::hash is the same in every build.
uint64_t stable_hash(const std::string& text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char c : text) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  return hash;
}

std::string uuid_from(const std::string& key) {
  std::array<char, 33> digits{};
  std::snprintf(digits.data(), digits.size(), "%016" PRIx64 "%016" PRIx64, stable_hash(key),
                stable_hash(key + key));
  return digits.data();
}

std::vector<Uuids> installed_devices() {
  std::array<char, 256> host_name{};
  gethostname(host_name.data(), host_name.size() - 1);
  const std::string host = variable("CUCONFORM_REFERENCE_HOST", host_name.data());
  std::vector<Uuids> uuids(number_variable("CUCONFORM_REFERENCE_DEVICES", "2", kMostDevices));
  for (size_t index = 0; index < uuids.size(); ++index) {
    const std::string key = std::to_string(index) + " on " + host;
    uuids[index] = {uuid_from(profile().mig ? "a slice of " + key : key), uuid_from(key)};
  }
  return uuids;
}

// An entry of CUDA_VISIBLE_DEVICES is an index, or "GPU-" or "MIG-" and an unambiguous start of
// that UUID.
const Uuids* named_device(std::string name, const std::vector<Uuids>& installed) {
  if (const auto index = whole_number(name)) {
    return *index < installed.size() ? &installed[*index] : nullptr;
  }
  const bool slice = profile().mig && name.starts_with("MIG-");
  if (!slice && !name.starts_with("GPU-")) return nullptr;
  name.erase(0, 4);
  std::erase(name, '-');
  const auto matches = [&](const Uuids& uuids) {
    return (slice ? uuids.own : uuids.gpu).starts_with(name);
  };
  if (std::count_if(installed.begin(), installed.end(), matches) != 1) return nullptr;
  return &*std::find_if(installed.begin(), installed.end(), matches);
}

std::vector<Uuids> visible_devices() {
  std::vector<Uuids> installed = installed_devices();
  const char* value = std::getenv("CUDA_VISIBLE_DEVICES");
  if (value == nullptr) return installed;
  std::vector<Uuids> visible;
  for (std::string_view list = value; !list.empty();) {
    const Uuids* uuid = named_device(std::string(cuconform::api::take_word(list, ",")), installed);
    // As documented, the list ends at its first bad entry.
    if (uuid == nullptr || std::count(visible.begin(), visible.end(), *uuid) != 0) break;
    visible.push_back(*uuid);
  }
  return visible;
}

}  // namespace

const Settings& settings() { return immortal<Settings>(); }

void read_settings() {
  auto& result = immortal<Settings>();
  result.personality_name = variable("CUCONFORM_PERSONALITY", "prompt");
  const auto* found =
      std::find(kPersonalities.begin(), kPersonalities.end(), result.personality_name);
  if (found == kPersonalities.end()) {
    refuse_variable("CUCONFORM_PERSONALITY", "prompt, lazy, serial, random, weak, reuse or mirror");
  }
  result.personality = static_cast<Personality>(found - kPersonalities.begin());
  if (!profile().problem.empty()) refuse_variable("CUCONFORM_REFERENCE_PROFILE", profile().problem);
  result.seed = number_variable("CUCONFORM_SEED", "0", UINT64_MAX);
  result.dead_handles_abort = number_variable("CUCONFORM_REFERENCE_STRICT", "0", 1) == 1;
  const char* timer = "CUCONFORM_REFERENCE_MIRROR_MS";
  result.mirror_milliseconds = number_variable(timer, "0", kMostMirrorMilliseconds);
  if (result.mirror_milliseconds != 0 && result.personality != Personality::Mirror) {
    refuse_variable(timer, "0, unless the personality is mirror");
  }
  result.launch_blocking = variable("CUDA_LAUNCH_BLOCKING", "0") == "1";
  result.device_uuids = visible_devices();
}

}  // namespace reference
