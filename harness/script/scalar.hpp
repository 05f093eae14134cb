// The scalar types, and their values as text.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "script/tokens.hpp"

namespace cuconform::script {

struct Scalar {
  enum class Kind { Unsigned, Signed, Float, Bits };

  std::string_view name;
  std::size_t size;
  Kind kind;

  // A value's bits. Hexadecimal gives the bits themselves, whatever the type.
  [[nodiscard]] std::uint64_t parse(const Token& token) const;
  [[nodiscard]] std::uint64_t from_integer(std::uint64_t value) const;
  // Distinct bits always give distinct text.
  [[nodiscard]] std::string show(std::uint64_t bits) const;
  // The same, but with an f16 or a bf16 as the shortest number that gives its bits.
  [[nodiscard]] std::string show_decimal(std::uint64_t bits) const;

  [[nodiscard]] bool is_half() const { return name.ends_with("f16"); }
  [[nodiscard]] bool is_real() const { return kind == Kind::Float || is_half(); }
  [[nodiscard]] double real(std::uint64_t bits) const;
};

const Scalar* find_scalar(std::string_view name);
Words scalar_names();

}  // namespace cuconform::script
