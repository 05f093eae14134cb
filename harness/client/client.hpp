// A program that uses what lies round libcuda, as users' programs do. It prints and never judges.
#pragma once

#include <cuda.h>

#include <map>
#include <stdexcept>
#include <type_traits>

#include "support/text.hpp"

namespace cuconform::client {

struct Settings {
  Words nvml;  // the libraries that may be NVML, the likeliest first
  double time_scale = 1;
};

// A variant's value on each axis.
using Axes = std::map<std::string, std::string>;

// Any other exception fails the variant.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// It is never closed, since NVIDIA's libraries leave threads and exit handlers behind.
class Library {
 public:
  // The first of `names` that loads and has `symbol`. Throws Unsupported if there is none.
  Library(const Words& names, const char* symbol);

  [[nodiscard]] bool has(const std::string& symbol) const;
  [[nodiscard]] void* find(const std::string& symbol) const;

  // For a function that is known by its name alone: the arguments must have its exact types.
  template <class Result = int, class... Types>
  Result attempt(const std::string& symbol, Types... arguments) const {
    return reinterpret_cast<Result (*)(Types...)>(find(symbol))(arguments...);
  }
  template <class... Types>
  void call(const std::string& symbol, Types... arguments) const {
    require(symbol, attempt(symbol, arguments...));
  }
  template <class Result, class... Types>
  void call_as(Result (* /*type*/)(Types...), const std::string& symbol,
               std::type_identity_t<Types>... arguments) const {
    call(symbol, arguments...);
  }
  // Throws unless the result is 0, which is success in each of these libraries.
  void require(const std::string& symbol, int result) const;

  std::string name;

 private:
  void* handle_ = nullptr;
};

// Calls a function that a header declares. cuda.h turns its name into that of the latest revision.
#define CALL(library, function, ...) CALL_SYMBOL(library, function, __VA_ARGS__)
#define CALL_SYMBOL(library, symbol, ...) \
  (library).call_as(static_cast<decltype(&symbol)>(nullptr), #symbol __VA_OPT__(, ) __VA_ARGS__)

const Library& cuda();
int cuda_version();
// Makes that device's primary context current.
CUdevice enter_device(int ordinal);
std::string shipped_ptx(const std::string& name);
void say(const std::string& line);

void check_nvml(const Settings& settings, const Axes& axes);
void check_runtime(const Settings& settings, const Axes& axes);
void check_collective(const Settings& settings, const Axes& axes);
// This serves the session, and not a case.
void watch_xids(const Settings& settings, const Axes& axes);

}  // namespace cuconform::client
