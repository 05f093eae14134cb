// The instructions that only compute: one table row for each.
#pragma once

#include <span>
#include <string_view>

#include "reference/ptx/code.hpp"

namespace reference::ptx {

struct Operation {
  std::string_view name;
  std::string_view modifiers;  // all of these must be present; the first row that fits is used
  std::string_view kinds;      // the Type::Kind letters that it takes
  // The destination, then the sources. t: the instruction's type, w: twice as wide, u: 32 bits,
  // p: a predicate.
  std::string_view operands;
  Formula formula;
};

std::span<const Operation> operations();
// For atom and red: `a` is the value in memory.
std::span<const Operation> atomic_operations();

double to_real(Type type, uint64_t bits);
uint64_t from_real(Type type, double value);
// Division by zero gives all ones, and never traps the host.
uint64_t quotient(bool is_signed, uint64_t a, uint64_t b);

uint64_t convert(const Instruction& instruction, const Inputs& in);
// Whether `a` and `b` stand in one of the Relations in `mode`.
bool compare(const Instruction& instruction, uint64_t a, uint64_t b);
// Applies the instruction's formula under its rounding mode, .ftz and .sat.
uint64_t compute_float(const Instruction& instruction, Inputs in);

}  // namespace reference::ptx
