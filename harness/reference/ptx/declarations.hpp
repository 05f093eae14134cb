// The grammar that registers, parameters and variables share.
#pragma once

#include <string_view>
#include <vector>

#include "reference/ptx/symbols.hpp"
#include "reference/ptx/tokens.hpp"

namespace reference::ptx {

inline constexpr uint64_t kMaxDataBytes = 1ULL << 30;

struct Declaration {
  Type type;
  uint32_t lanes = 1;
  uint64_t alignment = 0;
  std::string_view name;
  std::vector<uint64_t> extents;  // outermost first, the vector's lanes last; 0 for "[]"
  uint64_t size = 0;
};

// Reads what stands between the state space and the name.
Declaration read_specifiers(Tokens& tokens);
// Reads a name and its array extents.
Declaration read_declarator(Tokens& tokens, Declaration specifiers);

struct Initialiser {
  std::vector<std::byte> bytes;
  std::vector<uint64_t> pointers;  // where `bytes` holds an offset into the module's data
};

// Reads what follows "=".
Initialiser read_initialiser(Tokens& tokens, Symbols& symbols, const Declaration& declaration);

}  // namespace reference::ptx
