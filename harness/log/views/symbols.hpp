// The variables and constants of an exported program.
#pragma once

#include <map>
#include <set>

#include "support/text.hpp"

namespace cuconform::log {

struct Symbol {
  std::string name;
  std::string type;             // empty for a function
  std::string definition = {};  // a constant's value, or all of a function's declaration
  bool is_in_loop = false;
};

// Code holds a token for each symbol until the end, since a case names things after they are made.
class Symbols {
 public:
  // Gives the token.
  std::string add(Symbol symbol);
  // The same token for the same definition.
  std::string constant(const Symbol& symbol);
  void rename(std::string_view token, const std::string& name);

  static std::vector<std::size_t> tokens_in(std::string_view code);
  // Gives the symbols in use distinct names. Those that a loop makes again become an array.
  std::vector<Symbol> settle(const std::set<std::size_t>& used);
  [[nodiscard]] std::string named(std::string_view code) const;

 private:
  std::vector<Symbol> symbols_;
  std::map<std::string, std::string> constants_;
};

}  // namespace cuconform::log
