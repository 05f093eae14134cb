// From an image to parsed PTX, with the caller's JIT options and logs.
#pragma once

#include <cuda.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "reference/ptx/engine.hpp"

namespace reference {

// One parsed module for each PTX text that was linked into the image.
using Program = std::vector<std::shared_ptr<const ptx::Module>>;

std::string read_image(const char* path);
// The text of a fatbin whose first entry is uncompressed PTX. Any other image stays as it is.
const void* unwrapped(const void* image);

class Jit {
 public:
  // The outputs go to `values`, which must outlive the compiler.
  Jit(unsigned count, const CUjit_option* options, void** values);

  Program compile(const void* image);
  [[noreturn]] void refuse(CUresult code, const std::string& message);

 private:
  void add_unit(Program& program, std::string_view text);

  char* error_log_ = nullptr;
  size_t error_log_room_ = 0;
  void** error_log_length_ = nullptr;
};

}  // namespace reference
