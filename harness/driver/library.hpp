// Opens a libcuda and finds its functions, by either lookup and in either family.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <map>
#include <set>
#include <string>

#include "api/functions.hpp"
#include "support/text.hpp"

namespace cuconform::driver {

enum class Family { Plain, PerThread };
enum class Lookup { Dlsym, GetProc };

class Library {
 public:
  // With `linked`, symbols resolve as in a program linked to the driver, so preloads come first.
  // Throws Unusable. The library is never closed: drivers keep threads of their own.
  Library(const std::string& name, bool linked);

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] int version() const { return version_; }
  // Throws Unsupported if the driver states an older one.
  void require_version(std::string_view name, int needed) const;

  // Null if the library does not export it.
  [[nodiscard]] void* exported(const char* symbol) const;

  // Throws Unsupported if the function is newer than the driver, and Failure if it is missing.
  void* resolve(api::Id id, Family family, Lookup lookup) const;

  // Asks cuGetProcAddress. Null if it finds nothing, and throws Failure if it returns an error.
  void* look_up(const char* name, int version, Family family = Family::Plain) const;

  // Calls whose label starts with one of these are not made. Set it while no variant runs.
  void avoid(Words labels) { avoided_ = std::move(labels); }
  void check_allowed(std::string_view label) const;

  // After NOT_SUPPORTED from the reference driver: what it lacks, if that is the cause. Else null.
  [[nodiscard]] const char* last_lack() const;
  void expect_lacks() { is_reference_ = true; }

  std::chrono::nanoseconds loading_time{};

 private:
  void* scope_;
  std::string path_;
  int version_ = 0;
  bool is_reference_ = false;
  Words avoided_;
  mutable std::array<std::atomic<void*>, api::function_count * 4> resolved_{};
};

inline const char* symbol_of(api::Id id, Family family) {
  return api::function(id).symbol_for(family == Family::PerThread);
}

// The path of the shared library that holds `address`, and those of all that are loaded.
std::string library_holding(void* address);
Words loaded_libraries();

std::set<std::string> exported_symbols(const Library& library);

// For each function among `symbols`, the revision that cuGetProcAddress gives at the driver's own
// version. A revision is known by the first version that gives it, as in cudaTypedefs.h.
std::map<std::string, int> current_revisions(const Library& library,
                                             const std::set<std::string>& symbols);

}  // namespace cuconform::driver
