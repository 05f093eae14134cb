// Inside the driver an error is an exception. The exported functions turn it into a result.
#pragma once

#include <cuda.h>

#include <string>
#include <utility>

namespace reference {

struct Error {
  CUresult code;
  std::string lacking{};
};

[[noreturn]] inline void fail(CUresult code) { throw Error{code}; }

// For something that CUDA has and this driver does not. The caller gets NOT_SUPPORTED, and the
// runner makes its variant `unsupported`. `what` follows "the reference driver lacks".
[[noreturn]] inline void lack(const std::string& what) {
  throw Error{CUDA_ERROR_NOT_SUPPORTED, what};
}

inline void require(bool condition, CUresult code = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) fail(code);
}

// The row that a caller's attribute or the like selects.
template <class Value>
Value row_for(int key, std::initializer_list<std::pair<int, Value>> rows) {
  for (const auto& [own, value] : rows) {
    if (own == key) return value;
  }
  fail(CUDA_ERROR_INVALID_VALUE);
}

// What a caller's pointer refers to, where null is not allowed.
template <class T>
T& deref(T* pointer) {
  if (pointer == nullptr) fail(CUDA_ERROR_INVALID_VALUE);
  return *pointer;
}

// Writes an output that the caller may decline with a null pointer.
template <class T, class Value>
void store_optional(T* pointer, const Value& value) {
  if (pointer != nullptr) *pointer = value;
}

// Adds a line to the error log.
void log_failure(const char* function, CUresult code);

}  // namespace reference
