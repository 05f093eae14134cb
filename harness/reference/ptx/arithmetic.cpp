#include "reference/ptx/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cfenv>
#include <cmath>
#include <limits>

namespace reference::ptx {
namespace {

__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

constexpr uint64_t sign_bit(Type type) { return 1ULL << (type.bits - 1); }

constexpr unsigned fraction_bits(Type type) {
  if (type.bits == 16) return type.kind == Type::BrainFloat ? 7 : 10;
  return type.bits == 32 ? 23 : 52;
}

constexpr uint64_t exponent_mask(Type type) {
  return low_mask(type.bits - 1U) & ~low_mask(fraction_bits(type));
}

// The exponent of the smallest normal number, in the 16-bit formats.
constexpr int least_exponent(Type type) { return type.kind == Type::BrainFloat ? -126 : -14; }

double half_to_real(Type type, uint64_t bits) {
  const auto precision = static_cast<int>(fraction_bits(type));
  const uint64_t fraction = bits & low_mask(precision);
  const auto exponent = static_cast<int>((bits & exponent_mask(type)) >> precision);
  double magnitude = std::ldexp(fraction + (exponent == 0 ? 0 : 1ULL << precision),
                                least_exponent(type) + std::max(exponent - 1, 0) - precision);
  if ((bits & exponent_mask(type)) == exponent_mask(type)) {
    magnitude = fraction == 0 ? HUGE_VAL : std::numeric_limits<double>::quiet_NaN();
  }
  return (bits & sign_bit(type)) != 0 ? -magnitude : magnitude;
}

uint64_t half_from_real(Type type, double value) {
  const uint64_t sign = std::signbit(value) ? sign_bit(type) : 0;
  const uint64_t infinity = exponent_mask(type);
  if (std::isinf(value)) return sign | infinity;
  if (value == 0) return sign;
  const auto precision = static_cast<int>(fraction_bits(type));
  const int exponent = std::max(std::ilogb(value), least_exponent(type));
  const double units = std::fabs(std::nearbyint(std::ldexp(value, precision - exponent)));
  const uint64_t magnitude = (static_cast<uint64_t>(exponent - least_exponent(type)) << precision) +
                             static_cast<uint64_t>(units);
  const int mode = std::fegetround();
  const bool outwards = mode == FE_TONEAREST || mode == (sign != 0 ? FE_DOWNWARD : FE_UPWARD);
  return sign | std::min(magnitude, outwards ? infinity : infinity - 1);
}

uint64_t flushed(Type type, uint64_t bits) {
  return type.is_float() && (bits & exponent_mask(type)) == 0 ? bits & sign_bit(type) : bits;
}

Wide exact(Type type, uint64_t bits) {
  const uint64_t value = type.extend(bits);
  return type.is_signed() ? Wide{static_cast<int64_t>(value)} : Wide{value};
}

uint64_t clamped(Type type, Wide value) {
  const Wide most = low_mask(type.bits - (type.is_signed() ? 1 : 0));
  return static_cast<uint64_t>(std::clamp(value, type.is_signed() ? -most - 1 : 0, most));
}

uint64_t product_from(unsigned bit, Type type, const Inputs& in) {
  return static_cast<uint64_t>(static_cast<UnsignedWide>(exact(type, in.a)) *
                                   static_cast<UnsignedWide>(exact(type, in.b)) >>
                               bit);
}

uint64_t product24_from(unsigned bit, Type type, const Inputs& in) {
  return product_from(bit, {type.kind, 24}, in);
}

uint64_t modulo(Type type, const Inputs& in) {
  const uint64_t a = type.extend(in.a);
  const uint64_t b = type.extend(in.b);
  return a - quotient(type.is_signed(), a, b) * b;
}

uint64_t shift_right(Type type, uint64_t value, uint32_t by) {
  return static_cast<uint64_t>(exact(type, value) >> std::min(by, 64U));
}

uint64_t funnel(const Inputs& in) { return in.b << 32 | kWord.extend(in.a); }

uint64_t extract_field(Type type, const Inputs& in) {
  const unsigned length = std::min<unsigned>(in.c & 0xff, 64);
  if (length == 0) return 0;
  return Type{type.kind, static_cast<uint8_t>(length)}.extend(shift_right(type, in.a, in.b & 0xff));
}

uint64_t insert_field(const Inputs& in) {
  const unsigned position = in.c & 0xff;
  if (position >= 64) return in.b;
  const uint64_t field = low_mask(in.d & 0xff) << position;
  return (in.b & ~field) | (in.a << position & field);
}

uint64_t permute(const Inputs& in) {
  uint64_t result = 0;
  for (unsigned byte = 0; byte < 4; ++byte) {
    const uint64_t selector = in.c >> 4 * byte;
    uint64_t chosen = funnel(in) >> 8 * (selector & 7) & 0xff;
    if ((selector & 8) != 0) chosen = chosen >= 0x80 ? 0xff : 0;
    result |= chosen << 8 * byte;
  }
  return result;
}

uint64_t reverse_bits(Type type, uint64_t value) {
  uint64_t result = 0;
  for (unsigned bit = 0; bit < type.bits; ++bit) result = result << 1 | (value >> bit & 1);
  return result;
}

uint64_t find_top_bit(Type type, uint64_t bits, bool as_shift) {
  const uint64_t value = exact(type, bits) < 0 ? ~type.extend(bits) : type.extend(bits);
  if (value == 0) return ~0ULL;
  return as_shift ? type.bits - std::bit_width(value) : std::bit_width(value) - 1;
}

uint64_t look_up_logic(const Inputs& in) {
  uint64_t result = 0;
  for (unsigned row = 0; row < 8; ++row) {
    if ((in.d >> row & 1) == 0) continue;
    result |= ((row & 4) != 0 ? in.a : ~in.a) & ((row & 2) != 0 ? in.b : ~in.b) &
              ((row & 1) != 0 ? in.c : ~in.c);
  }
  return result;
}

// Narrower formats are computed in double and rounded once more. That is exact for everything
// except a fused multiply-add.
uint64_t fused(Type type, const Inputs& in) {
  const double a = to_real(type, in.a);
  const double b = to_real(type, in.b);
  const double c = to_real(type, in.c);
  return from_real(type,
                   type.bits == 32 ? std::fmaf(float(a), float(b), float(c)) : std::fma(a, b, c));
}

// -0 counts as less than +0, and a NaN loses to any number.
double extreme(double a, double b, bool greatest) {
  if (a == b) return std::signbit(a) == greatest ? b : a;
  return greatest ? std::fmax(a, b) : std::fmin(a, b);
}

bool either_is_nan(double a, double b) { return std::isnan(a) || std::isnan(b); }

// A formula over the bits `in` of type `t`; and one over the real numbers `a` and `b`.
#define BITS(expression)                                             \
  [](const Instruction& instruction, const Inputs& in) -> uint64_t { \
    [[maybe_unused]] const Type t = instruction.type;                \
    return expression;                                               \
  }
#define REAL(expression)                                               \
  [](const Instruction& instruction, const Inputs& in) {               \
    const double a = to_real(instruction.type, in.a);                  \
    [[maybe_unused]] const double b = to_real(instruction.type, in.b); \
    return from_real(instruction.type, expression);                    \
  }

constexpr Formula kAdd = BITS(in.a + in.b);
constexpr Formula kAddReal = REAL(a + b);
constexpr Formula kAnd = BITS(in.a & in.b);
constexpr Formula kOr = BITS(in.a | in.b);
constexpr Formula kXor = BITS(in.a ^ in.b);
constexpr Formula kMin = BITS(exact(t, in.a) < exact(t, in.b) ? in.a : in.b);
constexpr Formula kMax = BITS(exact(t, in.a) > exact(t, in.b) ? in.a : in.b);
constexpr Formula kFused = BITS(fused(t, in));

constexpr Operation kOperations[] = {
    {"add", ".sat", "s", "ttt", BITS(clamped(t, exact(t, in.a) + exact(t, in.b)))},
    {"add", "", "us", "ttt", kAdd},
    {"add", "", "fh", "ttt", kAddReal},
    {"sub", ".sat", "s", "ttt", BITS(clamped(t, exact(t, in.a) - exact(t, in.b)))},
    {"sub", "", "us", "ttt", BITS(in.a - in.b)},
    {"sub", "", "fh", "ttt", REAL(a - b)},
    {"mul", ".lo", "us", "ttt", BITS(in.a* in.b)},
    {"mul", ".hi", "us", "ttt", BITS(product_from(t.bits, t, in))},
    {"mul", ".wide", "us", "wtt", BITS(t.extend(in.a) * t.extend(in.b))},
    {"mul", "", "fh", "ttt", REAL(a* b)},
    {"mad", ".lo", "us", "tttt", BITS(in.a* in.b + in.c)},
    {"mad", ".hi .sat", "s", "tttt",
     BITS(clamped(t, exact(t, product_from(t.bits, t, in)) + exact(t, in.c)))},
    {"mad", ".hi", "us", "tttt", BITS(product_from(t.bits, t, in) + in.c)},
    {"mad", ".wide", "us", "wttw", BITS(t.extend(in.a) * t.extend(in.b) + in.c)},
    {"mad", "", "f", "tttt", kFused},
    {"fma", "", "fh", "tttt", kFused},
    {"mul24", ".lo", "us", "ttt", BITS(product24_from(0, t, in))},
    {"mul24", ".hi", "us", "ttt", BITS(product24_from(16, t, in))},
    {"mad24", ".lo", "us", "tttt", BITS(product24_from(0, t, in) + in.c)},
    {"mad24", ".hi", "us", "tttt", BITS(product24_from(16, t, in) + in.c)},
    {"sad", "", "us", "tttt",
     BITS(in.c + (exact(t, in.a) < exact(t, in.b) ? in.b - in.a : in.a - in.b))},
    {"div", "", "us", "ttt", BITS(quotient(t.is_signed(), t.extend(in.a), t.extend(in.b)))},
    {"div", "", "f", "ttt", REAL(a / b)},
    {"rem", "", "us", "ttt", BITS(modulo(t, in))},
    {"abs", "", "s", "tt", BITS(exact(t, in.a) < 0 ? -in.a : in.a)},
    {"abs", "", "fh", "tt", BITS(in.a & ~sign_bit(t))},
    {"neg", "", "s", "tt", BITS(-in.a)},
    {"neg", "", "fh", "tt", BITS(in.a ^ sign_bit(t))},
    {"min", "", "us", "ttt", kMin},
    {"min", ".NaN", "fh", "ttt", REAL(either_is_nan(a, b) ? a + b : extreme(a, b, false))},
    {"min", "", "fh", "ttt", REAL(extreme(a, b, false))},
    {"max", "", "us", "ttt", kMax},
    {"max", ".NaN", "fh", "ttt", REAL(either_is_nan(a, b) ? a + b : extreme(a, b, true))},
    {"max", "", "fh", "ttt", REAL(extreme(a, b, true))},
    {"copysign", "", "f", "ttt", BITS((in.a & sign_bit(t)) | (in.b & ~sign_bit(t)))},
    {"rcp", "", "f", "tt", REAL(1 / a)},
    {"sqrt", "", "f", "tt", REAL(std::sqrt(a))},
    {"rsqrt", "", "f", "tt", REAL(1 / std::sqrt(a))},
    {"sin", "", "f", "tt", REAL(std::sin(a))},
    {"cos", "", "f", "tt", REAL(std::cos(a))},
    {"tanh", "", "fh", "tt", REAL(std::tanh(a))},
    {"lg2", "", "f", "tt", REAL(std::log2(a))},
    {"ex2", "", "fh", "tt", REAL(std::exp2(a))},
    {"testp", ".finite", "f", "pt", BITS(std::isfinite(to_real(t, in.a)))},
    {"testp", ".infinite", "f", "pt", BITS(std::isinf(to_real(t, in.a)))},
    {"testp", ".number", "f", "pt", BITS(!std::isnan(to_real(t, in.a)))},
    {"testp", ".notanumber", "f", "pt", BITS(std::isnan(to_real(t, in.a)))},
    {"and", "", "bp", "ttt", kAnd},
    {"or", "", "bp", "ttt", kOr},
    {"xor", "", "bp", "ttt", kXor},
    {"not", "", "bp", "tt", BITS(~in.a)},
    {"cnot", "", "b", "tt", BITS(t.extend(in.a) == 0)},
    {"lop3", "", "b", "ttttu", BITS(look_up_logic(in))},
    {"shl", "", "b", "ttu", BITS(uint32_t(in.b) >= 64 ? 0 : in.a << uint32_t(in.b))},
    {"shr", "", "bus", "ttu", BITS(shift_right(t, in.a, uint32_t(in.b)))},
    {"shf", ".l .wrap", "b", "tttu", BITS(funnel(in) << (in.c & 31) >> 32)},
    {"shf", ".l .clamp", "b", "tttu", BITS(funnel(in) << std::min(uint32_t(in.c), 32U) >> 32)},
    {"shf", ".r .wrap", "b", "tttu", BITS(funnel(in) >> (in.c & 31))},
    {"shf", ".r .clamp", "b", "tttu", BITS(funnel(in) >> std::min(uint32_t(in.c), 32U))},
    {"popc", "", "b", "ut", BITS(std::popcount(t.extend(in.a)))},
    {"clz", "", "b", "ut", BITS(t.bits - std::bit_width(t.extend(in.a)))},
    {"bfind", ".shiftamt", "us", "ut", BITS(find_top_bit(t, in.a, true))},
    {"bfind", "", "us", "ut", BITS(find_top_bit(t, in.a, false))},
    {"brev", "", "b", "tt", BITS(reverse_bits(t, in.a))},
    {"bfe", "", "us", "ttuu", BITS(extract_field(t, in))},
    {"bfi", "", "b", "tttuu", BITS(insert_field(in))},
    {"prmt", "", "b", "tttt", BITS(permute(in))},
    {"selp", "", "busf", "tttp", BITS((in.c & 1) != 0 ? in.a : in.b)},
};

constexpr Operation kAtomicOperations[] = {
    {".add", "", "us", "tt", kAdd},
    {".add", "", "fh", "tt", kAddReal},
    {".and", "", "b", "tt", kAnd},
    {".or", "", "b", "tt", kOr},
    {".xor", "", "b", "tt", kXor},
    {".min", "", "us", "tt", kMin},
    {".max", "", "us", "tt", kMax},
    {".inc", "", "u", "tt", BITS(in.a >= t.extend(in.b) ? 0 : in.a + 1)},
    {".dec", "", "u", "tt", BITS(in.a == 0 || in.a > t.extend(in.b) ? in.b : in.a - 1)},
    {".exch", "", "b", "tt", BITS(in.b)},
    {".cas", "", "b", "ttt", BITS(in.a == t.extend(in.b) ? in.c : in.a)},
};

#undef BITS
#undef REAL

class RoundingGuard {
 public:
  explicit RoundingGuard(Rounding rounding) : before_(std::fegetround()) {
    constexpr int kModes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    std::fesetround(kModes[static_cast<int>(rounding)]);
  }
  RoundingGuard(const RoundingGuard&) = delete;
  RoundingGuard& operator=(const RoundingGuard&) = delete;
  ~RoundingGuard() { std::fesetround(before_); }

 private:
  int before_;
};

}  // namespace

std::span<const Operation> operations() { return kOperations; }
std::span<const Operation> atomic_operations() { return kAtomicOperations; }

double to_real(Type type, uint64_t bits) {
  if (type.bits == 32) return std::bit_cast<float>(static_cast<uint32_t>(bits));
  return type.bits == 64 ? std::bit_cast<double>(bits) : half_to_real(type, bits);
}

uint64_t from_real(Type type, double value) {
  if (type.bits == 64) return std::bit_cast<uint64_t>(value);
  if (std::isnan(value)) return low_mask(type.bits - 1U);
  return type.bits == 32 ? std::bit_cast<uint32_t>(static_cast<float>(value))
                         : half_from_real(type, value);
}

uint64_t quotient(bool is_signed, uint64_t a, uint64_t b) {
  if (b == 0) return ~0ULL;
  if (!is_signed) return a / b;
  return b == ~0ULL ? -a : static_cast<uint64_t>(static_cast<int64_t>(a) / static_cast<int64_t>(b));
}

uint64_t convert(const Instruction& instruction, const Inputs& in) {
  const Type from = instruction.type;
  const Type to = instruction.result;
  if (!from.is_float()) {
    const Wide value = exact(from, in.a);
    if (!to.is_float()) {
      return instruction.saturate ? clamped(to, value) : to.extend(from.extend(in.a));
    }
    // A long double holds any 64-bit integer, so this rounds only once.
    const auto real = static_cast<long double>(value);
    return from_real(to, to.bits == 32 ? static_cast<float>(real) : static_cast<double>(real));
  }
  double value = to_real(from, in.a);
  if (instruction.to_integral) value = std::nearbyint(value);
  if (to.is_float()) return from_real(to, value);
  if (std::isnan(value)) return from.bits == 64 || to.bits == 64 ? to.extend(sign_bit(to)) : 0;
  return clamped(to, static_cast<Wide>(std::clamp(value, -0x1p65, 0x1p65)));
}

bool compare(const Instruction& instruction, uint64_t a, uint64_t b) {
  const Type type = instruction.type;
  const auto relate = [](auto x, auto y) {
    if (x < y) return kLess;
    if (x == y) return kEqual;
    return x > y ? kGreater : kUnordered;
  };
  if (!type.is_float()) return (relate(exact(type, a), exact(type, b)) & instruction.mode) != 0;
  if (instruction.flush) {
    a = flushed(type, a);
    b = flushed(type, b);
  }
  return (relate(to_real(type, a), to_real(type, b)) & instruction.mode) != 0;
}

uint64_t compute_float(const Instruction& instruction, Inputs in) {
  const Type type = instruction.type;
  const Type to = instruction.result;
  // In a conversion, .ftz concerns only the single-precision side.
  const bool converts = type.bits != to.bits;
  if (instruction.flush && (!converts || type.bits == 32)) {
    in = {flushed(type, in.a), flushed(type, in.b), flushed(type, in.c)};
  }
  const RoundingGuard guard(instruction.rounding);
  uint64_t result = instruction.formula(instruction, in);
  if (instruction.flush && (!converts || to.bits == 32)) result = flushed(to, result);
  if (instruction.saturate && to.is_float()) {
    const double value = to_real(to, result);
    result = from_real(to, value > 0 ? std::min(value, 1.0) : 0.0);
  }
  return result;
}

}  // namespace reference::ptx
