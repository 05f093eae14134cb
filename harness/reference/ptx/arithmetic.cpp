#include "reference/ptx/arithmetic.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

namespace reference::ptx {
namespace {

__extension__ using Wide = __int128;
__extension__ using UnsignedWide = unsigned __int128;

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

// Each mode has four selectors, 16 bits apiece, of which `c` picks one.
uint64_t permute_by(uint64_t selectors, const Inputs& in) {
  return permute({in.a, in.b, selectors >> 16 * (in.c & 3)});
}

uint64_t find_set_bit(const Inputs& in) {
  const int64_t offset = static_cast<int32_t>(in.c);
  int64_t left = std::max<int64_t>(std::abs(offset), 1);
  for (auto bit = static_cast<uint32_t>(in.b); bit < 32; bit += offset < 0 ? -1 : 1) {
    if ((in.a >> bit & 1) != 0 && --left == 0) return bit;
    if (offset == 0) break;
  }
  return ~0ULL;
}

uint64_t extend_from(Type type, uint64_t value, uint32_t bits) {
  return bits == 0 ? 0 : Type{type.kind, static_cast<uint8_t>(bits)}.extend(value);
}

uint32_t at_most_32(uint64_t count) { return std::min(static_cast<uint32_t>(count), 32U); }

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
  if (type.bits == 64) return from_real(type, std::fma(a, b, c));
  if (type.bits == 32) return from_real(type, std::fmaf(float(a), float(b), float(c)));
  // The product is exact, and Knuth's two-sum gives the error of the addition.
  const double product = a * b;
  const double sum = product + c;
  const double of_c = sum - product;
  return from_real(type, with_sticky_bit(sum, (product - (sum - of_c)) + (c - of_c)));
}

// -0 counts as less than +0, and a NaN loses to any number.
double extreme(double a, double b, bool greatest) {
  if (a == b) return std::signbit(a) == greatest ? b : a;
  if (std::isnan(a) || std::isnan(b)) return std::isnan(a) ? b : a;
  return (a > b) == greatest ? a : b;
}

uint64_t extreme_of_sizes(Type type, const Inputs& in, bool greatest, bool keeps_nan) {
  const double a = std::fabs(to_real(type, in.a));
  const double b = std::fabs(to_real(type, in.b));
  const double size = keeps_nan && std::isnan(a + b) ? a + b : extreme(a, b, greatest);
  return from_real(type, ((in.a ^ in.b) & sign_bit(type)) != 0 ? -size : size);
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
    {"mad24", ".hi .sat", "s", "tttt",
     BITS(clamped(t, exact(t, product24_from(16, t, in)) + exact(t, in.c)))},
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
    {"min", ".relu", "s", "ttt", BITS(std::max<Wide>(std::min(exact(t, in.a), exact(t, in.b)), 0))},
    {"min", "", "us", "ttt", kMin},
    {"min", ".NaN .xorsign .abs", "fh", "ttt", BITS(extreme_of_sizes(t, in, false, true))},
    {"min", ".xorsign .abs", "fh", "ttt", BITS(extreme_of_sizes(t, in, false, false))},
    {"min", ".NaN", "fh", "ttt", REAL(either_is_nan(a, b) ? a + b : extreme(a, b, false))},
    {"min", "", "fh", "ttt", REAL(extreme(a, b, false))},
    {"max", ".relu", "s", "ttt", BITS(std::max<Wide>({exact(t, in.a), exact(t, in.b), 0}))},
    {"max", "", "us", "ttt", kMax},
    {"max", ".NaN .xorsign .abs", "fh", "ttt", BITS(extreme_of_sizes(t, in, true, true))},
    {"max", ".xorsign .abs", "fh", "ttt", BITS(extreme_of_sizes(t, in, true, false))},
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
    {"testp", ".normal", "f", "pt",
     BITS(std::isfinite(to_real(t, in.a)) && !is_subnormal(t, in.a))},
    {"testp", ".subnormal", "f", "pt", BITS(is_subnormal(t, in.a))},
    {"and", "", "bp", "ttt", kAnd},
    {"or", "", "bp", "ttt", kOr},
    {"xor", "", "bp", "ttt", kXor},
    {"not", "", "bp", "tt", BITS(~in.a)},
    {"cnot", "", "b", "tt", BITS(t.extend(in.a) == 0)},
    {"lop3", "", "b", "ttttu", BITS(look_up_logic(in))},
    {"shl", "", "b", "ttu", BITS(uint32_t(in.b) >= 64 ? 0 : in.a << uint32_t(in.b))},
    {"shr", "", "bus", "ttu", BITS(shift_right(t, in.a, uint32_t(in.b)))},
    {"shf", ".l .wrap", "b", "tttu", BITS(funnel(in) << (in.c & 31) >> 32)},
    {"shf", ".l .clamp", "b", "tttu", BITS(funnel(in) << at_most_32(in.c) >> 32)},
    {"shf", ".r .wrap", "b", "tttu", BITS(funnel(in) >> (in.c & 31))},
    {"shf", ".r .clamp", "b", "tttu", BITS(funnel(in) >> at_most_32(in.c))},
    {"popc", "", "b", "ut", BITS(std::popcount(t.extend(in.a)))},
    {"clz", "", "b", "ut", BITS(t.bits - std::bit_width(t.extend(in.a)))},
    {"bfind", ".shiftamt", "us", "ut", BITS(find_top_bit(t, in.a, true))},
    {"bfind", "", "us", "ut", BITS(find_top_bit(t, in.a, false))},
    {"brev", "", "b", "tt", BITS(reverse_bits(t, in.a))},
    {"bfe", "", "us", "ttuu", BITS(extract_field(t, in))},
    {"bfi", "", "b", "tttuu", BITS(insert_field(in))},
    {"fns", "", "b", "ttuu", BITS(find_set_bit(in))},
    {"szext", ".wrap", "us", "ttu", BITS(extend_from(t, in.a, in.b & 31))},
    {"szext", ".clamp", "us", "ttu", BITS(extend_from(t, in.a, at_most_32(in.b)))},
    {"bmsk", ".wrap", "b", "tuu", BITS(low_mask(in.b & 31) << (in.a & 31))},
    {"bmsk", ".clamp", "b", "tuu", BITS(low_mask(at_most_32(in.b)) << at_most_32(in.a))},
    {"prmt", ".f4e", "b", "tttt", BITS(permute_by(0x6543'5432'4321'3210, in))},
    {"prmt", ".b4e", "b", "tttt", BITS(permute_by(0x0123'7012'6701'5670, in))},
    {"prmt", ".rc8", "b", "tttt", BITS(permute_by(0x3333'2222'1111'0000, in))},
    {"prmt", ".ecl", "b", "tttt", BITS(permute_by(0x3333'3222'3211'3210, in))},
    {"prmt", ".ecr", "b", "tttt", BITS(permute_by(0x3210'2210'1110'0000, in))},
    {"prmt", ".rc16", "b", "tttt", BITS(permute_by(0x3232'1010'3232'1010, in))},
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

uint64_t compute_element(const Instruction& instruction, Inputs in) {
  const Type type = instruction.type;
  const Type to = instruction.result;
  // In a conversion, .ftz concerns only the single-precision side.
  const bool converts = type.bits != to.bits;
  if (instruction.flush && (!converts || type.bits == 32)) {
    in = {flushed(type, in.a), flushed(type, in.b), flushed(type, in.c)};
  }
  uint64_t result = instruction.formula(instruction, in);
  if (!to.is_float()) return result;
  if (instruction.flush && (!converts || to.bits == 32)) result = flushed(to, result);
  if (instruction.finite && !std::isnan(to_real(type, in.a))) result = made_finite(to, result);
  if (instruction.rectify && to_real(to, result) <= 0) return 0;
  if (!instruction.saturate) return result;
  const double value = to_real(to, result);
  return from_real(to, value > 0 ? std::min(value, 1.0) : 0.0);
}

}  // namespace

std::span<const Operation> operations() { return kOperations; }
std::span<const Operation> atomic_operations() { return kAtomicOperations; }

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
    if (to.bits == 32) return from_real(to, static_cast<float>(real));
    const auto near = static_cast<double>(real);
    return from_real(to, to.bits == 64 ? near : with_sticky_bit(near, double(real - near)));
  }
  double value = to_real(from, in.a);
  if (instruction.to_integral) value = std::nearbyint(value);
  if (to.is_float()) return from_real(to, value);
  if (std::isnan(value)) return from.bits == 64 || to.bits == 64 ? to.extend(sign_bit(to)) : 0;
  return clamped(to, static_cast<Wide>(std::clamp(value, -0x1p65, 0x1p65)));
}

bool compare(const Instruction& instruction, uint64_t a, uint64_t b) {
  const Type type = instruction.type.element();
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

uint64_t compute_modified(const Instruction& instruction, const Inputs& in) {
  const RoundingGuard guard(instruction.rounding);
  if (!instruction.result.packed) return compute_element(instruction, in);
  Instruction single = instruction;
  single.type = instruction.type.element();
  single.result = instruction.result.element();
  const auto half = [&](unsigned upper) {
    const auto part = [&](uint64_t whole) {
      return whole >> upper * single.type.bits & low_mask(single.type.bits);
    };
    // Of two values that are converted into one register, the first gives the upper half.
    const Inputs parts = instruction.type.packed ? Inputs{part(in.a), part(in.b), part(in.c)}
                                                 : Inputs{upper != 0 ? in.a : in.b};
    return compute_element(single, parts) & low_mask(single.result.bits);
  };
  return half(0) | half(1) << single.result.bits;
}

Sum add_carrying(const Instruction& instruction, const Inputs& in) {
  const uint64_t mask = low_mask(instruction.type.bits);
  const bool multiplies = instruction.formula != nullptr;
  const uint64_t a = (multiplies ? instruction.formula(instruction, in) : in.a) & mask;
  const uint64_t b = (multiplies ? in.c : in.b) & mask;
  const bool subtracts = instruction.mode != 0;
  const uint64_t result = (subtracts ? a - b - in.d : a + b + in.d) & mask;
  return {result, (subtracts ? result > a : result < a) || (result == a && in.d != 0)};
}

uint64_t pack_saturating(const Instruction& instruction, const Inputs& in) {
  const Type to = instruction.result;
  const auto narrowed = [&](uint64_t value) {
    return clamped(to, exact(instruction.type, value)) & low_mask(to.bits);
  };
  return in.c << 2 * to.bits | narrowed(in.a) << to.bits | narrowed(in.b);
}

uint64_t dot_product(const Instruction& instruction, const Inputs& in) {
  uint64_t sum = in.c;
  const Type first = instruction.type;
  for (unsigned i = 0; i * first.bits < 32; ++i) {
    sum += first.extend(in.a >> i * first.bits) *
           instruction.result.extend(in.b >> 8 * (i + instruction.mode));
  }
  return sum;
}

}  // namespace reference::ptx
