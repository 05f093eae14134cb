// Whether the code that a program loads reaches the driver's compiler.
#pragma once

#include <link.h>

#include <cstdlib>
#include <cstring>
#include <fstream>
#include <functional>

#include "layer/layer.hpp"
#include "log/entry.hpp"

namespace cuconform::watcher {

// The number of `size` bytes at an offset in an image.
using Peek = std::function<std::uint64_t(std::uint64_t offset, std::size_t size)>;

inline Peek peek_at(std::uint64_t address) {
  return [address](std::uint64_t offset, std::size_t size) {
    std::uint64_t number = 0;
    std::memcpy(&number, reinterpret_cast<const void*>(address + offset), size);
    return number;
  };
}

// A cubin runs on later GPUs of its own major version.
inline bool runs_here(std::uint64_t architecture) {
  using layer::real;
  CUdevice device = 0;
  int major = 0;
  int minor = 0;
  real<api::Id::CtxGetDevice>(&device);
  real<api::Id::DeviceGetAttribute>(&major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, device);
  real<api::Id::DeviceGetAttribute>(&minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, device);
  return int(architecture / 10) == major && int(architecture % 10) <= minor;
}

// A fatbin is a header and a row of entries, each of which has its kind, the sizes of its own
// header and of its code, and its architecture.
inline bool fatbin_needs_compiler(const Peek& peek) {
  constexpr std::uint64_t cubin = 2;
  const char* forced = std::getenv("CUDA_FORCE_PTX_JIT");
  const bool takes_cubins = forced == nullptr || *forced != '1';
  bool has_source = false;
  const std::uint64_t end = peek(6, 2) + peek(8, 8);
  for (std::uint64_t at = peek(6, 2); at + 32 <= end && peek(at + 4, 4) != 0;
       at += peek(at + 4, 4) + peek(at + 8, 8)) {
    if (peek(at, 2) == cubin && takes_cubins && runs_here(peek(at + 28, 4))) return false;
    has_source |= peek(at, 2) != cubin;
  }
  return has_source;
}

inline bool needs_compiler(const Peek& peek, bool is_in_memory) {
  constexpr std::uint64_t elf = 0x464C457F;
  constexpr std::uint64_t fatbin = 0xBA55ED50;
  constexpr std::uint64_t wrapper = 0x466243B1;  // as nvcc leaves one in a program
  const std::uint64_t magic = peek(0, 4);
  if (magic == wrapper && is_in_memory) return needs_compiler(peek_at(peek(8, 8)), true);
  return magic == fatbin ? fatbin_needs_compiler(peek) : magic != elf;
}

// "ptx" or "binary", for an image or a file that the driver has accepted.
inline const char* kind_of_code(const log::Value& address) {
  const bool is_in_memory = address.shape == api::Shape::Code;
  std::ifstream file;
  if (!is_in_memory) file.open(address.data, std::ios::binary);
  const Peek in_file = [&file](std::uint64_t offset, std::size_t size) {
    std::uint64_t number = 0;
    file.seekg(std::streamoff(offset))
        .read(reinterpret_cast<char*>(&number), std::streamsize(size));
    return number;
  };
  const Peek peek = is_in_memory ? peek_at(address.bits) : in_file;
  return needs_compiler(peek, is_in_memory) ? "ptx" : "binary";
}

// It also shows compiling that private entry points asked for, but not what came from the cache.
inline bool is_compiler_loaded() {
  const auto is_it = [](dl_phdr_info* library, std::size_t, void*) {
    return int(std::strstr(library->dlpi_name, "libnvidia-ptxjitcompiler") != nullptr);
  };
  return dl_iterate_phdr(is_it, nullptr) != 0;
}

}  // namespace cuconform::watcher
