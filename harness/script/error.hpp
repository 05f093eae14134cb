// A mistake in a case, and the limits past which a case is refused.
#pragma once

#include <cstddef>
#include <stdexcept>
#include <string>

namespace cuconform::script {

struct Location {
  int line = 1;
  int column = 1;
};

struct Error : std::runtime_error {
  Error(Location where, const std::string& cause) : std::runtime_error(cause), location(where) {}
  Location location;
};

namespace limits {
inline constexpr std::size_t case_bytes = 4 << 20;
inline constexpr std::size_t ptx_bytes = 64 << 20;
inline constexpr std::size_t expanded_bytes = 64 << 20;  // of all programs, once repeats unroll
inline constexpr std::size_t expanded_lines = 1'000'000;
inline constexpr std::size_t programs = 4096;
inline constexpr std::size_t nesting = 32;
inline constexpr std::size_t threads = 256;
inline constexpr std::size_t buffer_bytes = 1 << 30;  // of all buffers in a program
inline constexpr std::size_t argument_bytes = 1 << 20;
inline constexpr std::size_t operators = 1000;        // in one term
inline constexpr std::size_t elements = 1 << 20;      // of an array in a plain call
inline constexpr std::size_t value_bytes = 16 << 20;  // of the same
inline constexpr std::size_t turns = 100'000'000;     // of a loop, with those inside it
inline constexpr std::size_t kept = 1'000'000;        // lines, variables or objects of a variant
inline constexpr std::size_t kept_bytes = 1 << 30;    // of its variables

inline void require_keepable(std::size_t count, const char* what, std::size_t most = kept) {
  if (count > most)
    throw std::length_error("the variant has more than " + std::to_string(most) + " " + what);
}
}  // namespace limits

}  // namespace cuconform::script
