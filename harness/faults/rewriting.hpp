// Changes PTX an instruction at a time, which is how faults imitate a wrong compiler.
#pragma once

#include <functional>
#include <string>

#include "faults/call.hpp"

namespace faults {

// Marks each rewritten line.
inline constexpr std::string_view rewritten_mark = "/*fault*/";

struct Instruction {
  std::string opcode;    // with its qualifiers, and a dot after the last
  std::string operands;  // up to the semicolon
  bool predicated;
  const Instruction* previous = nullptr;

  [[nodiscard]] bool is(const char* patterns) const {
    return matches_any(patterns, opcode.c_str());
  }

  // Registers between braces, or operands between commas.
  [[nodiscard]] static std::vector<std::string> split(const std::string& list) {
    std::vector<std::string> items(1);
    for (const char letter : list) {
      if (letter == ',') items.emplace_back();
      if (letter != ',') items.back() += letter;
    }
    return items;
  }
};

// An empty opcode removes the instruction.
using Rewrite = std::function<void(Instruction&)>;

Rewrite becomes(const char* patterns, const std::string& opcode,
                bool (*when)(const Instruction&) = nullptr);
// An empty `by` takes the qualifiers away.
Rewrite replacing(const char* patterns, const std::vector<std::string>& qualifiers,
                  const std::string& by);

std::string rewrite_module(std::string_view ptx, const Rewrite& rewrite);

// The level that a call's options ask for. `count` is the index of their number.
int optimization_level(const Call& call, std::size_t count, int otherwise = 4);

}  // namespace faults
