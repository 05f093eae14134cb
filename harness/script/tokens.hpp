// One line of a case, cut into tokens.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "script/error.hpp"
#include "support/text.hpp"

namespace cuconform::script {

struct Line {
  std::string text;
  int number = 0;
  std::vector<int> columns;  // where each character stood before substitution; empty if unmoved

  [[nodiscard]] Location at(std::size_t offset) const;
};

struct Token {
  std::string text;
  Location location;
  bool quoted = false;

  [[noreturn]] void fail(const std::string& cause) const;
  // Decimal or 0x hexadecimal, at most `limit`.
  [[nodiscard]] std::uint64_t number(std::uint64_t limit = UINT64_MAX) const;
  // Fails, with a suggestion, unless the token is one of `choices`.
  void expect_one_of(const Words& choices, std::string_view what) const;
};

// Words end at white space and at ( ) { } , = and a trailing colon; # starts a comment.
class Cursor {
 public:
  explicit Cursor(const Line& line);

  [[nodiscard]] bool at_end() const { return next_ + 1 == tokens_.size(); }
  [[nodiscard]] const Token& peek(std::size_t ahead = 0) const;
  [[nodiscard]] bool at_number() const;
  [[nodiscard]] std::size_t position() const { return next_; }
  void rewind(std::size_t position) { next_ = position; }

  const Token& take(std::string_view what);
  bool accept(std::string_view word);
  void expect(std::string_view word);
  void expect_end() const;
  [[noreturn]] void fail_expecting(std::string_view what) const;

 private:
  std::vector<Token> tokens_;  // the last one marks the end of the line
  std::size_t next_ = 0;
};

// The line's first word, without cutting up the rest.
std::string_view first_word(const Line& line);

bool is_name(std::string_view word);

}  // namespace cuconform::script
