#include "exec/race/formula.hpp"

#include <algorithm>
#include <charconv>
#include <stdexcept>

namespace cuconform::exec::race {
namespace {

class FormulaParser {
 public:
  FormulaParser(std::string_view source, const Words& columns) : rest_(source), columns_(columns) {}

  Formula whole() {
    Formula formula = chain(false, 0);
    if (!rest_.empty()) fail("'&&' or '||'");
    return formula;
  }

 private:
  using Operand = std::function<std::uint32_t(const Values&)>;

  [[noreturn]] void fail(std::string_view expected) const {
    throw std::invalid_argument(text("expected {} at '{}' in the formula", expected, rest_));
  }

  bool accept(std::string_view mark) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size()));
    if (!rest_.starts_with(mark)) return false;
    rest_.remove_prefix(mark.size());
    return true;
  }

  // Terms joined by && if `all`, or else such chains joined by ||.
  Formula chain(bool all, int depth) {
    std::vector<Formula> parts;
    do {
      parts.push_back(all ? term(depth) : chain(true, depth));
    } while (accept(all ? "&&" : "||"));
    return [parts = std::move(parts), all](const Values& values) {
      for (const Formula& part : parts) {
        if (part(values) != all) return !all;
      }
      return all;
    };
  }

  Formula term(int depth) {
    if (depth > 256) throw std::invalid_argument("the formula nests too deeply");
    if (accept("!")) {
      return [inner = term(depth + 1)](const Values& values) { return !inner(values); };
    }
    if (accept("(")) {
      Formula inner = chain(false, depth + 1);
      if (!accept(")")) fail("')'");
      return inner;
    }
    Operand left = operand();
    const bool equal = accept("==");
    if (!equal && !accept("!=")) fail("'==' or '!='");
    return [left = std::move(left), right = operand(), equal](const Values& values) {
      return (left(values) == right(values)) == equal;
    };
  }

  Operand operand() {
    accept("");
    const std::string_view word = rest_.substr(0, rest_.find_first_of(" ()!=&|"));
    const auto number = parse_word(word);
    const std::size_t column = std::find(columns_.begin(), columns_.end(), word) - columns_.begin();
    if (!number && column == columns_.size()) fail("a number or a name from 'report'");
    rest_.remove_prefix(word.size());
    return [number, column](const Values& values) { return number ? *number : values[column]; };
  }

  std::string_view rest_;
  const Words& columns_;
};

}  // namespace

Formula parse_formula(std::string_view source, const Words& columns) {
  return FormulaParser(source, columns).whole();
}

std::optional<std::uint32_t> parse_word(std::string_view source) {
  std::int64_t value = 0;
  const char* end = source.data() + source.size();
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): the end is given too
  const auto parsed = std::from_chars(source.data(), end, value);
  if (parsed.ec != std::errc() || parsed.ptr != end || value < INT32_MIN || value > UINT32_MAX) {
    return std::nullopt;
  }
  return static_cast<std::uint32_t>(value);
}

}  // namespace cuconform::exec::race
