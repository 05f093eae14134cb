// Names in scope, and how they become the operands of the function being parsed.
#pragma once

#include <map>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "reference/ptx/specials.hpp"
#include "reference/ptx/tokens.hpp"

namespace reference::ptx {

struct Symbol {
  enum Kind { Register, Global, Shared, Local, KernelParameter, Subroutine, Entry };
  Kind kind = Register;
  Type type{};
  uint32_t lanes = 1;  // of a vector register
  uint64_t place = 0;  // an offset, or a number; a register's slot, given when it is first used
  uint64_t size = 0;   // in bytes; for "%r<9>", how many registers
};

// Loads, stores and conversions may use a register that is wider than their type.
enum class Fit { Exact, OrWider };

class Symbols {
 public:
  explicit Symbols(Tokens& tokens) : tokens_(tokens), scopes_(1) {}

  void begin_function(Function& function);
  Function& function() { return *function_; }
  void open_scope();
  void close_scope();

  Symbol& declare(std::string_view name, const Symbol& symbol);
  void declare_registers(std::string_view prefix, const Symbol& symbol);
  Symbol* find(std::string_view name);
  Symbol& take_symbol();
  void define_label(std::string_view name);
  // The next instruction to be added branches to `name`.
  void branch_to(std::string_view name);
  uint32_t slot_of(Symbol& symbol);
  uint32_t preload(Special special, uint32_t index = 0);

  // These read operands from the tokens.
  Source source(Type type, Fit fit = Fit::Exact);
  Destination destination(Type type, Fit fit = Fit::Exact);
  // A scalar, a list in braces or a vector register, as slots: a .b128 takes two.
  std::vector<Source> sources(Type type, unsigned lanes, Fit fit);
  std::vector<Destination> destinations(Type type, unsigned lanes, Fit fit);
  // A register or a variable, plus an offset. Adjusts `space` to where the variable really is.
  Source address(Space& space);
  bool at_variable();

 private:
  struct Branch {
    std::string_view label;
    size_t instruction;
    unsigned line;
  };
  struct Names {
    std::unordered_map<std::string_view, Symbol> symbols;
    std::unordered_map<std::string_view, Symbol> register_ranges;
    std::unordered_map<std::string_view, uint32_t> labels;
    std::vector<Branch> unresolved;
  };

  uint32_t new_slots(uint32_t count);
  Destination take_register(Type type, unsigned lanes, Fit fit);
  Source special_register();
  Source variable_address(const Symbol& symbol);
  uint64_t offset();

  Tokens& tokens_;
  std::vector<Names> scopes_;
  Function* function_ = nullptr;
  std::map<std::pair<uintptr_t, uint32_t>, uint32_t> preloaded_;
};

}  // namespace reference::ptx
