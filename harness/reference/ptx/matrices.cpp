// A matrix instruction runs once for the whole warp, when its last thread arrives.
#include <algorithm>
#include <cmath>

#include "reference/ptx/interpreter.hpp"
#include "reference/ptx/reals.hpp"

namespace reference::ptx {
namespace {

struct Position {
  unsigned row;
  unsigned column;
};

unsigned per_register(const Fragment& fragment) { return std::max(32U / fragment.type.bits, 1U); }

// mma.m8n8k4 of halves gives each of its four products to two groups of four lanes.
Position in_quad_pair(const Fragment& fragment, unsigned lane, unsigned index) {
  const unsigned upper = lane < 16 ? 0 : 4;
  const unsigned first = (lane >> 2 & 3) * fragment.rows;
  const unsigned own = (lane & 3) + upper;
  switch (fragment.role) {
    case 'a':
      return fragment.by_rows ? Position{first + own, index}
                              : Position{first + index + upper, lane & 3};
    case 'b':
      return fragment.by_rows ? Position{first + (lane & 3), index + upper}
                              : Position{first + index, own};
    default:
      if (fragment.type.bits == 16) return {first + own, index};
      return {first + (lane & 1) + (index & 2) + upper, (index & 4) + (lane & 2) + (index & 1)};
  }
}

// Where a warp has four matrices at once, their rows follow each other.
Position position_of(const Fragment& fragment, unsigned lane, unsigned index) {
  if (fragment.layout == Fragment::QuadPairs) return in_quad_pair(fragment, lane, index);
  if (fragment.layout == Fragment::Opaque) {
    const unsigned number = (index * kWarpSize + lane) % (fragment.rows * fragment.columns);
    return {number / fragment.columns, number % fragment.columns};
  }
  const unsigned group = lane >> 2;
  const unsigned run = fragment.role == 'c' ? 2 : per_register(fragment);
  const unsigned within = (lane & 3) * run + index % run;
  const unsigned step = index / run;
  if (fragment.role == 'b') return {step * 4 * run + within, group};
  if (fragment.role == 'm') return {step * 8 + group, within};
  if (fragment.role == 't') return {step * 8 + within, group};
  return {group + step % 2 * 8, step / 2 * 4 * run + within};
}

uint64_t element_of(const Thread& thread, const Fragment& fragment, unsigned index) {
  const unsigned each = per_register(fragment);
  return thread.read(fragment.registers[index / each]) >> index % each * fragment.type.bits &
         low_mask(fragment.type.bits);
}

// Elements are set in order, so the first of a register clears it.
void set_element(Thread& thread, const Fragment& fragment, unsigned index, uint64_t bits) {
  const unsigned each = per_register(fragment);
  const Source& held = fragment.registers[index / each];
  const uint64_t placed = (bits & low_mask(fragment.type.bits))
                          << index % each * fragment.type.bits;
  thread.write({held.slot, ~0ULL}, placed | (index % each == 0 ? 0 : thread.read(held)));
}

// By rows.
std::vector<uint64_t> gathered(std::span<Thread> warp, const Fragment& fragment) {
  std::vector<uint64_t> matrix(size_t{kWarpSize} * fragment.elements);
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (unsigned i = 0; i < fragment.elements; ++i) {
      const auto [row, column] = position_of(fragment, lane, i);
      matrix[row * fragment.columns + column] = element_of(warp[lane], fragment, i);
    }
  }
  return matrix;
}

template <typename ValueAt>
void scatter(std::span<Thread> warp, const Fragment& fragment, ValueAt value_at) {
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    for (unsigned i = 0; i < fragment.elements; ++i) {
      set_element(warp[lane], fragment, i, value_at(position_of(fragment, lane, i)));
    }
  }
}

// Every type but f64 leaves a double room to spare, so only the last rounding shows.
std::vector<double> numbers(std::span<Thread> warp, const Fragment& fragment) {
  std::vector<double> values;
  const Type type = fragment.type;
  const bool is_tf32 = type.bits == 32 && (fragment.role == 'a' || fragment.role == 'b');
  for (const uint64_t bits : gathered(warp, fragment)) {
    values.push_back(type.is_float()
                         ? to_real(type, is_tf32 ? bits & ~low_mask(13) : bits)
                         : static_cast<double>(static_cast<int64_t>(type.extend(bits))));
  }
  return values;
}

void multiply(std::span<Thread> warp, const MatrixOperation& operation, Rounding rounding) {
  const auto& [d, a, b, c] = operation.fragments;
  const std::vector<double> left = numbers(warp, a);
  const std::vector<double> right = numbers(warp, b);
  const std::vector<double> addends = numbers(warp, c);
  const RoundingGuard guard(rounding);
  scatter(warp, operation.fragments[0], [&, m = a.rows, n = b.columns, k = a.columns](Position at) {
    double sum = addends[at.row * n + at.column];
    for (unsigned i = 0; i < k; ++i) {
      const double x = left[at.row * k + i];
      const double y = right[(at.row / m * k + i) * n + at.column];
      sum = operation.exclusive ? sum + std::fabs(x - y) : std::fma(x, y, sum);
    }
    const Type type = operation.fragments[0].type;
    if (type.is_float()) return from_real(type, sum);
    if (operation.saturates) sum = std::clamp<double>(sum, INT32_MIN, INT32_MAX);
    return static_cast<uint64_t>(static_cast<int64_t>(sum));
  });
}

void transpose(std::span<Thread> warp, const MatrixOperation& operation) {
  const std::vector<uint64_t> matrix = gathered(warp, operation.fragments[1]);
  scatter(warp, operation.fragments[0],
          [&](Position at) { return matrix[at.column * 8 + at.row]; });
}

}  // namespace

// Each element is an ordinary access by the thread that holds it.
void Interpreter::move_matrix(std::span<Thread> warp, const Instruction& instruction,
                              const MatrixOperation& operation) {
  const Fragment& fragment = operation.fragments[0];
  std::array<uint64_t, kWarpSize> addresses{};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    addresses[lane] = warp[lane].read(operation.address);
  }
  const uint64_t stride = warp[0].read(operation.stride);
  const bool whole = fragment.layout == Fragment::Opaque;
  for (unsigned line = 0; line < (whole ? 1 : fragment.rows); ++line) {
    locate({nullptr, addresses[line], instruction.space}, 16, 16, false);
  }
  Instruction access = instruction;
  access.op = operation.kind == MatrixOperation::Load ? Op::Load : Op::Store;
  access.type = {Type::Bits, std::max<uint8_t>(fragment.type.bits, 8)};
  access.out[0] = {kSinkSlot, ~0ULL};
  for (unsigned lane = 0; lane < kWarpSize; ++lane) {
    thread_ = &warp[lane];
    for (unsigned i = 0; i < fragment.elements; ++i) {
      const auto [row, column] = position_of(fragment, lane, i);
      const uint64_t in_whole = fragment.by_rows ? row * stride + column : column * stride + row;
      const uint64_t bit = (whole ? in_whole : column) * fragment.type.bits;
      access.in[0] = {kZeroSlot, addresses[whole ? 0 : row] + bit / 8};
      if (access.op == Op::Store) {
        access.in[1] = {kZeroSlot, element_of(*thread_, fragment, i)};
        store(access);
      } else {
        load(access);
        set_element(*thread_, fragment, i, thread_->read({kSinkSlot}) >> bit % 8);
      }
    }
  }
}

void Interpreter::run_matrix(const Instruction& instruction) {
  Thread& last = *thread_;
  const std::span<Thread> warp = warp_of(*block_, last);
  const auto is_here = [&](const Thread& each) { return &each.current() == &instruction; };
  if (warp.size() != kWarpSize || !std::ranges::all_of(warp, is_here)) {
    fault(Fault::Kind::Trap, "a matrix instruction without its whole warp");
  }
  const MatrixOperation& operation = last.frame.function->matrices[instruction.target];
  if (operation.kind == MatrixOperation::Multiply) {
    multiply(warp, operation, instruction.rounding);
  } else if (operation.kind == MatrixOperation::Transpose) {
    transpose(warp, operation);
  } else {
    move_matrix(warp, instruction, operation);
  }
  thread_ = &last;
}

}  // namespace reference::ptx
