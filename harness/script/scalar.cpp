#include "script/scalar.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>

namespace cuconform::script {
namespace {

using enum Scalar::Kind;

constexpr std::array<Scalar, 16> scalars{{
    {"u8", 1, Unsigned},
    {"u16", 2, Unsigned},
    {"u32", 4, Unsigned},
    {"u64", 8, Unsigned},
    {"s8", 1, Signed},
    {"s16", 2, Signed},
    {"s32", 4, Signed},
    {"s64", 8, Signed},
    {"b8", 1, Bits},
    {"b16", 2, Bits},
    {"b32", 4, Bits},
    {"b64", 8, Bits},
    {"f16", 2, Bits},
    {"bf16", 2, Bits},
    {"f32", 4, Float},
    {"f64", 8, Float},
}};

template <class Number>
bool read_number(const std::string& word, Number& value) {
  const char* end = word.data() + word.size();
  const auto parsed = std::from_chars(word.data(), end, value);
  return parsed.ec == std::errc() && parsed.ptr == end;
}

struct Half {
  int fraction;  // its bits
  int bias;

  explicit Half(const Scalar& type)
      : fraction(type.name == "f16" ? 10 : 7), bias((1 << (14 - fraction)) - 1) {}

  // Rounds to the nearest, and then to even.
  [[nodiscard]] std::uint64_t bits(double value) const {
    if (std::isnan(value)) return 0x7fff;
    const int exponent = std::clamp(std::ilogb(value), 1 - bias, bias);
    const double steps = std::nearbyint(std::ldexp(std::abs(value), fraction - exponent));
    const auto magnitude = static_cast<int>(std::min(steps, 2.0 * (1 << fraction)));
    return (std::signbit(value) ? 0x8000 : 0) | (((exponent + bias - 1) << fraction) + magnitude);
  }

  [[nodiscard]] double value(std::uint64_t bits) const {
    const int field = static_cast<int>(bits & 0x7fff) >> fraction;
    const int steps = static_cast<int>(bits % (1U << fraction)) + (field != 0 ? 1 << fraction : 0);
    const double special = steps == 1 << fraction ? INFINITY : NAN;
    const double magnitude =
        field == 2 * bias + 1 ? special : std::ldexp(steps, std::max(field, 1) - bias - fraction);
    return (bits & 0x8000) != 0 ? -magnitude : magnitude;
  }
};

}  // namespace

std::uint64_t Scalar::parse(const Token& token) const {
  const std::uint64_t mask = UINT64_MAX >> (64 - 8 * size);
  if (token.text.starts_with("0x")) return token.number(mask);
  if (is_half()) {
    double value = 0;
    const bool is_number = read_number(token.text, value);
    const std::uint64_t bits = Half(*this).bits(value);
    if (is_number && std::isinf(real(bits)) == std::isinf(value)) return bits;
  } else if (kind == Float) {
    float narrow = 0;
    double wide = 0;
    if (size == 4 && read_number(token.text, narrow)) return std::bit_cast<std::uint32_t>(narrow);
    if (size == 8 && read_number(token.text, wide)) return std::bit_cast<std::uint64_t>(wide);
  } else if (kind == Signed) {
    std::int64_t value = 0;
    const auto highest = static_cast<std::int64_t>(mask >> 1);
    if (read_number(token.text, value) && value <= highest && value >= -highest - 1) {
      return static_cast<std::uint64_t>(value) & mask;
    }
  } else if (std::uint64_t value = 0; read_number(token.text, value) && value <= mask) {
    return value;
  }
  token.fail(text("'{}' is not a value that fits in {}", token.text, name));
}

std::uint64_t Scalar::from_integer(std::uint64_t value) const {
  if (kind != Float) return value;
  if (size == 4) return std::bit_cast<std::uint32_t>(static_cast<float>(value));
  return std::bit_cast<std::uint64_t>(static_cast<double>(value));
}

std::string Scalar::show(std::uint64_t bits) const {
  if (kind == Unsigned) return std::to_string(bits);
  if (kind == Signed) {
    const std::size_t unused = 64 - 8 * size;
    return std::to_string(static_cast<std::int64_t>(bits << unused) >> unused);
  }
  if (kind == Float) {
    const auto narrow = std::bit_cast<float>(static_cast<std::uint32_t>(bits));
    const auto wide = std::bit_cast<double>(bits);
    if (size == 4 && !std::isnan(narrow)) return text("{}", narrow);
    if (size == 8 && !std::isnan(wide)) return text("{}", wide);
  }
  return text("0x{:0{}x}", bits, 2 * size);
}

std::string Scalar::show_decimal(std::uint64_t bits) const {
  for (int digits = 0; is_half() && !std::isnan(real(bits)); ++digits) {
    const double rounded = std::stod(text("{:.{}e}", real(bits), digits));
    if (Half(*this).bits(rounded) == bits) return text("{}", rounded);
  }
  return show(bits);
}

double Scalar::real(std::uint64_t bits) const {
  if (is_half()) return Half(*this).value(bits);
  if (size == 4) return std::bit_cast<float>(static_cast<std::uint32_t>(bits));
  return std::bit_cast<double>(bits);
}

const Scalar* find_scalar(std::string_view name) {
  if (name == "bytes") name = "b8";
  for (const Scalar& scalar : scalars) {
    if (scalar.name == name) return &scalar;
  }
  return nullptr;
}

Words scalar_names() {
  Words names{"bytes"};
  for (const Scalar& scalar : scalars) names.emplace_back(scalar.name);
  return names;
}

}  // namespace cuconform::script
