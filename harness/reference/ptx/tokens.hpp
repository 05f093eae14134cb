// PTX text as a stream of tokens, and the literals, types and constant expressions made of them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "reference/ptx/code.hpp"
#include "reference/ptx/engine.hpp"

namespace reference::ptx {

// Thrown by every part of the parser, and caught by parse().
[[noreturn]] void refuse(ParseError::Kind kind, unsigned line, const std::string& why);

std::string in_quotes(std::string_view text);
// Whether `word` is in a list that is separated by spaces.
bool listed(std::string_view list, std::string_view word);
std::optional<Type> type_named(std::string_view name);

struct Token {
  enum Kind { End, Name, Directive, Number, String, Punctuation };
  Kind kind = End;
  std::string_view text;
  unsigned line = 1;
};

struct Literal {
  Type type{Type::Signed, 64};
  uint64_t bits = 0;
};

class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { take(); }

  const Token& peek() const { return next_; }
  bool at(std::string_view text) const { return next_.text == text; }
  Token take();
  bool accept(std::string_view text);
  void expect(std::string_view text);
  std::string_view expect(Token::Kind kind, std::string_view what);
  void skip_line();

  Literal literal(unsigned depth = 0) { return binary(0, depth); }
  uint64_t integer();
  uint64_t integer_up_to(uint64_t limit, std::string_view what);
  // The bits of the next constant, as a value of `type`.
  uint64_t constant(Type type);

  unsigned line() const { return taken_line_; }
  [[noreturn]] void invalid(const std::string& why) const;
  [[noreturn]] void unsupported(const std::string& what) const;
  [[noreturn]] void expected(std::string_view what) const;

 private:
  void skip_blanks();
  Token scan();
  Literal number();
  Literal unary(unsigned depth);
  Literal binary(unsigned precedence, unsigned depth);

  std::string_view rest_;
  Token next_;
  unsigned scan_line_ = 1;
  unsigned taken_line_ = 1;
};

inline constexpr unsigned kMaxNesting = 128;

}  // namespace reference::ptx
