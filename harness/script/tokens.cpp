#include "script/tokens.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>

namespace cuconform::script {
namespace {

constexpr std::string_view blanks = " \t\f\v";
constexpr std::string_view punctuation = "(){},=";
constexpr std::string_view word_ends = " \t\f\v(){},=#\"";

}  // namespace

Location Line::at(std::size_t offset) const {
  if (columns.empty()) return {number, static_cast<int>(offset) + 1};
  return {number, offset < columns.size() ? columns[offset] : columns.back() + 1};
}

void Token::fail(const std::string& cause) const { throw Error(location, cause); }

std::uint64_t Token::number(std::uint64_t limit) const {
  const bool hexadecimal = text.starts_with("0x");
  const char* end = text.data() + text.size();
  std::uint64_t value = 0;
  const auto parsed =
      std::from_chars(text.data() + (hexadecimal ? 2 : 0), end, value, hexadecimal ? 16 : 10);
  if (parsed.ec == std::errc::invalid_argument || parsed.ptr != end) {
    fail(cuconform::text("expected a whole number, not '{}'", text));
  }
  if (parsed.ec != std::errc() || value > limit) {
    fail(cuconform::text("{} is too large; the limit is {}", text, limit));
  }
  return value;
}

void Token::expect_one_of(const Words& choices, std::string_view what) const {
  if (contains(choices, text)) return;
  fail(cuconform::text("unknown {} '{}'{}", what, text, suggestion(text, choices)));
}

Cursor::Cursor(const Line& line) {
  const std::string& source = line.text;
  std::size_t end = 0;
  for (std::size_t at = source.find_first_not_of(blanks); at < source.size() && source[at] != '#';
       at = source.find_first_not_of(blanks, end)) {
    if (source[at] == '"') {
      end = source.find('"', at + 1);
      if (end == std::string::npos) throw Error(line.at(at), "this quotation mark is never closed");
      tokens_.push_back({source.substr(at + 1, end - at - 1), line.at(at), true});
      ++end;
      continue;
    }
    end = punctuation.find(source[at]) != std::string_view::npos
              ? at + 1
              : std::min(source.find_first_of(word_ends, at), source.size());
    if (end - at > 1 && source[end - 1] == ':') --end;
    tokens_.push_back({source.substr(at, end - at), line.at(at)});
  }
  tokens_.push_back({"", line.at(end)});
}

const Token& Cursor::peek(std::size_t ahead) const {
  return tokens_[std::min(next_ + ahead, tokens_.size() - 1)];
}

bool Cursor::at_number() const {
  const std::string& word = peek().text;
  const std::size_t first = word.starts_with('-') ? 1 : 0;
  return std::isdigit(static_cast<unsigned char>(word[first])) != 0 ||
         word.substr(first) == "inf" || word == "nan";
}

const Token& Cursor::take(std::string_view what) {
  if (at_end()) fail_expecting(what);
  return tokens_[next_++];
}

bool Cursor::accept(std::string_view word) {
  if (at_end() || peek().quoted || peek().text != word) return false;
  ++next_;
  return true;
}

void Cursor::expect(std::string_view word) {
  if (!accept(word)) fail_expecting(text("'{}'", word));
}

void Cursor::expect_end() const {
  if (!at_end()) fail_expecting("the end of the line");
}

void Cursor::fail_expecting(std::string_view what) const {
  peek().fail(at_end() ? text("expected {} before the end of the line", what)
                       : text("expected {}, not '{}'", what, peek().text));
}

std::string_view first_word(const Line& line) {
  std::string_view rest = line.text;
  rest.remove_prefix(std::min(rest.find_first_not_of(blanks), rest.size()));
  if (rest.starts_with('#')) return {};
  return rest.substr(0, rest.find_first_of(word_ends, 1));
}

bool is_name(std::string_view word) {
  const auto in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '-'; };
  return !word.empty() && std::isalpha(static_cast<unsigned char>(word[0])) != 0 &&
         std::all_of(word.begin(), word.end(), in_name);
}

}  // namespace cuconform::script
