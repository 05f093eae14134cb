// An instruction's name and modifiers. Decoding consumes the modifiers; none may be left over.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "reference/ptx/code.hpp"
#include "reference/ptx/tokens.hpp"

namespace reference::ptx {

class Opcode {
 public:
  Opcode(std::string_view name, Tokens& tokens);

  std::string_view name() const { return name_; }
  std::string_view first() const { return modifiers_.empty() ? "" : modifiers_.front(); }
  // Lists are separated by spaces.
  bool has_all(std::string_view list) const;
  void drop(std::string_view list);
  bool take(std::string_view modifier) { return take_one_of(modifier).has_value(); }
  // The position in `list` of the modifier that it took.
  std::optional<uint8_t> take_one_of(std::string_view list);
  uint8_t require_one_of(std::string_view list);
  Type take_type();
  unsigned take_lanes();
  Space take_space();
  std::optional<Scope> take_scope();

  void finish() const;
  // As unsupported if this is PTX that the engine lacks, or else as invalid.
  [[noreturn]] void reject() const;
  [[noreturn]] void lacking() const;

 private:
  Tokens& tokens_;
  std::string_view name_;
  std::string spelling_;
  std::vector<std::string_view> modifiers_;
};

}  // namespace reference::ptx
