#include "script/expand.hpp"

#include <algorithm>
#include <cctype>
#include <set>
#include <span>

namespace cuconform::script {
namespace {

using Lines = std::span<const Line>;

std::vector<Line> cut_lines(std::string_view source) {
  std::vector<Line> lines;
  for (int number = 1; !source.empty(); ++number) {
    const std::size_t end = std::min(source.find('\n'), source.size());
    Line line{std::string(source.substr(0, end)), number, {}};
    if (!first_word(line).empty()) lines.push_back(std::move(line));
    source.remove_prefix(std::min(end + 1, source.size()));
  }
  return lines;
}

// A block opens on a line that starts with one of these words and has no statement after a colon.
bool opens_block(const Line& line) {
  const std::string_view word = first_word(line);
  if (word == "repeat" || word == "ptx" || word == "define") return true;
  const std::string_view code = std::string_view(line.text).substr(0, line.text.find('#'));
  if (word == "watch") return split(code) == Words{"watch", "calls"};
  return contains({"thread", "threads", "batch", "process", "in", "loop", "measure", "untimed",
                   "weigh", "leaks"},
                  word) &&
         code.find(':') == std::string_view::npos;
}

std::size_t find_end(Lines lines, std::size_t opener) {
  std::size_t depth = 1;
  for (std::size_t i = opener + 1; i < lines.size(); ++i) {
    if (opens_block(lines[i]) && ++depth > limits::nesting) {
      throw Error(lines[i].at(0), text("blocks nest deeper than {}", limits::nesting));
    }
    if (first_word(lines[i]) == "end" && --depth == 0) return i;
  }
  throw Error(lines[opener].at(0), text("this '{}' has no 'end'", first_word(lines[opener])));
}

Words names_in(const auto& map) {
  Words names;
  for (const auto& entry : map) names.push_back(entry.first);
  return names;
}

bool in_variable(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

std::string take_variable(Cursor& cursor) {
  const Token& name = cursor.take("a variable's name");
  if (!is_name(name.text) || !std::all_of(name.text.begin(), name.text.end(), in_variable)) {
    name.fail(text("'{}' cannot name a variable; use letters, digits and _", name.text));
  }
  return name.text;
}

struct Vary {
  Location location;
  Words names;
  std::vector<Words> rows;
  std::size_t key_columns = 1;
};

Words take_values(Cursor& cursor, const Sets& sets) {
  Words values;
  while (!cursor.at_end()) {
    const Token& token = cursor.take("a value");
    if (token.quoted || !token.text.starts_with('@')) {
      values.push_back(token.text);
      continue;
    }
    Words known;
    for (const auto& set : sets) known.push_back("@" + set.first);
    token.expect_one_of(known, "set");
    const Words& members = sets.at(token.text.substr(1));
    values.insert(values.end(), members.begin(), members.end());
  }
  return values;
}

// The fewest leading columns that tell the rows apart name a variant; the rest follow from them.
std::size_t count_key_columns(const Vary& vary) {
  for (std::size_t count = 1; count <= vary.names.size(); ++count) {
    std::set<Words> keys;
    for (const Words& row : vary.rows) keys.emplace(row.data(), row.data() + count);
    if (keys.size() == vary.rows.size()) return count;
  }
  throw Error(vary.location, "this 'vary' lists the same value twice");
}

// Reads the `vary` at lines[at], and leaves `at` on its last line.
Vary read_vary(Lines lines, std::size_t& at, const Sets& sets) {
  Cursor cursor(lines[at]);
  Vary vary{cursor.take("vary").location, {take_variable(cursor)}, {}};
  while (!cursor.accept("in")) {
    if (cursor.at_end() || vary.names.size() == limits::programs) cursor.fail_expecting("'in'");
    vary.names.push_back(take_variable(cursor));
  }
  if (!cursor.at_end()) {
    if (vary.names.size() > 1) cursor.peek().fail("put each row of a table on a line of its own");
    for (std::string& value : take_values(cursor, sets)) vary.rows.push_back({std::move(value)});
  } else {
    while (++at < lines.size() && first_word(lines[at]) != "end") {
      Cursor row(lines[at]);
      const Token first = row.peek();
      vary.rows.push_back(take_values(row, sets));
      if (vary.rows.back().size() != vary.names.size()) {
        first.fail(text("this row has {} values for {} columns; quote a value that has spaces",
                        vary.rows.back().size(), vary.names.size()));
      }
    }
    if (at == lines.size()) throw Error(vary.location, "this 'vary' table has no 'end'");
  }
  if (vary.rows.empty()) throw Error(vary.location, "this 'vary' has no values");
  vary.key_columns = count_key_columns(vary);
  return vary;
}

std::vector<Choice> cross(const std::vector<Choice>& choices, const Vary& vary, const Sets& axes) {
  if (choices.size() * vary.rows.size() > limits::programs) {
    throw Error(vary.location, text("the case varies in more than {} ways", limits::programs));
  }
  std::vector<Choice> crossed;
  for (const Choice& choice : choices) {
    for (const Words& row : vary.rows) {
      Choice& next = crossed.emplace_back(choice);
      for (std::size_t column = 0; column < row.size(); ++column) {
        const std::string& name = vary.names[column];
        if (const auto axis = axes.find(name); axis != axes.end()) {
          if (axis->second.empty()) {
            throw Error(vary.location, text("every case varies '{}' already; narrow it with "
                                            "'only', or choose another name",
                                            name));
          }
          Token{row[column], vary.location}.expect_one_of(axis->second, name);
        }
        if (!next.defines.emplace(name, row[column]).second) {
          throw Error(vary.location, text("'{}' is varied twice", name));
        }
        if (column < vary.key_columns) next.axes.emplace(name, row[column]);
      }
    }
  }
  return crossed;
}

struct Definition {
  Token name;
  Words parameters;
  Lines body;
  bool used = false;
};
using Definitions = std::map<std::string, Definition>;

// Reads the `define` at lines[at], and leaves `at` on its last line.
void read_definition(Lines lines, std::size_t& at, Definitions& definitions) {
  Cursor cursor(lines[at]);
  cursor.expect("define");
  const std::size_t end = find_end(lines, at);
  Definition made{cursor.take("a name"), {}, lines.subspan(at + 1, end - at - 1)};
  while (!cursor.at_end()) made.parameters.push_back(take_variable(cursor));
  if (!definitions.emplace(made.name.text, made).second)
    made.name.fail(text("'{}' is defined twice", made.name.text));
  at = end;
}

class Unroller {
 public:
  Definitions definitions;

  std::vector<Line> unroll(Lines lines, const Bindings& bindings) {
    out_.clear();
    varied_ = bindings;
    emit(lines, bindings, false);
    return std::move(out_);
  }

  [[nodiscard]] bool used(const std::string& name) const { return used_.contains(name); }

 private:
  void emit(Lines lines, const Bindings& bindings, bool in_ptx) {
    for (std::size_t at = 0; at < lines.size(); ++at) {
      const std::string_view word = first_word(lines[at]);
      Line line = substitute(lines[at], bindings, in_ptx);
      if (!in_ptx && first_word(line) == "use") {
        emit_definition(line);
        continue;
      }
      if (word != "repeat" && word != "threads" && word != "ptx") {
        out_.push_back(std::move(line));
        continue;
      }
      const std::size_t end = find_end(lines, at);
      const Lines body = lines.subspan(at + 1, end - at - 1);
      if (word == "ptx") {
        out_.push_back(line);
        emit(body, bindings, true);
        out_.push_back(lines[end]);
      } else {
        emit_copies(line, body, bindings, in_ptx);
      }
      at = end;
    }
  }

  // A definition sees its parameters and what the case varies, and nothing of its user's.
  void emit_definition(const Line& use) {
    Cursor cursor(use);
    cursor.expect("use");
    const Token& name = cursor.take("a definition's name");
    if (!definitions.contains(name.text)) name.expect_one_of(names_in(definitions), "definition");
    Definition& definition = definitions.at(name.text);
    Bindings bindings = varied_;
    for (const std::string& parameter : definition.parameters) {
      if (!bindings.emplace(parameter, cursor.take("a value for $" + parameter).text).second)
        definition.name.fail(text("'{}' is in use already", parameter));
    }
    cursor.expect_end();
    if (++depth_ > limits::nesting) name.fail(text("uses nest deeper than {}", limits::nesting));
    definition.used = true;
    emit(definition.body, bindings, false);
    --depth_;
  }

  // `threads 2 as t` becomes a `threads` block that holds `thread t0` and `thread t1`.
  void emit_copies(const Line& opener, Lines body, Bindings bindings, bool in_ptx) {
    Cursor cursor(opener);
    const bool threads = cursor.take("a verb").text == "threads";
    const auto count =
        cursor.take("a count").number(threads ? limits::threads : limits::expanded_lines);
    const std::string name = cursor.accept("as") ? take_variable(cursor) : "";
    if (threads && name.empty()) cursor.fail_expecting("'as' and a name for the threads");
    if (bindings.contains(name)) throw Error(opener.at(0), text("'{}' is in use already", name));
    cursor.expect_end();
    const auto add = [&](std::string made) {
      out_.push_back({std::move(made), opener.number, {}});
    };
    if (threads) add("threads");
    for (std::uint64_t i = 0; i < count; ++i) {
      spend(opener, 0);
      if (!name.empty()) bindings[name] = std::to_string(i);
      if (threads) add(text("thread {}{}", name, i));
      emit(body, bindings, in_ptx);
      if (threads) add("end");
    }
    if (threads) add("end");
  }

  // PTX has names of its own that start with $, so only ${name} is replaced there.
  Line substitute(const Line& line, const Bindings& bindings, bool in_ptx) {
    spend(line, line.text.size());
    const std::string& source = line.text;
    if (source.find('$') == std::string::npos) return line;
    Line out{"", line.number, {}};
    bool quoted = false;
    for (std::size_t at = 0; at < source.size();) {
      if (source[at] == '#' && !quoted && !in_ptx) break;
      if (source[at] == '"') quoted = !quoted;
      const int column = static_cast<int>(at) + 1;
      const bool braced = source[at + 1] == '{';
      if (source[at] != '$' || (in_ptx && !braced)) {
        out.text += source[at++];
      } else {
        const std::size_t start = at + (braced ? 2 : 1);
        for (at = start; in_variable(source[at]);) ++at;
        const Token name{source.substr(start, at - start), {line.number, column}};
        if (braced && source[at++] != '}') name.fail("this '${' has no '}'");
        const std::string& value = look_up(name, bindings);
        spend(line, value.size());
        out.text += value;
      }
      out.columns.resize(out.text.size(), column);
    }
    return out;
  }

  const std::string& look_up(const Token& name, const Bindings& bindings) {
    if (!bindings.contains(name.text)) name.expect_one_of(names_in(bindings), "variable");
    used_.insert(name.text);
    return bindings.at(name.text);
  }

  void spend(const Line& line, std::size_t bytes) {
    bytes_ += bytes;
    if (++steps_ > limits::expanded_lines || bytes_ > limits::expanded_bytes) {
      throw Error(line.at(0), text("the case expands to more than {} lines or {} bytes",
                                   limits::expanded_lines, limits::expanded_bytes));
    }
  }

  std::vector<Line> out_;
  std::set<std::string> used_;
  Bindings varied_;
  std::size_t depth_ = 0;
  std::size_t steps_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace

std::vector<Expansion> expand(std::string_view source, const Sets& sets, const Sets& axes) {
  const std::vector<Line> lines = cut_lines(source);
  std::vector<Line> body;
  std::vector<Vary> varies;
  std::vector<Choice> choices(1);
  Unroller unroller;
  for (std::size_t at = 0; at < lines.size(); ++at) {
    if (first_word(lines[at]) == "define") {
      read_definition(lines, at, unroller.definitions);
    } else if (first_word(lines[at]) == "vary") {
      varies.push_back(read_vary(lines, at, sets));
      choices = cross(choices, varies.back(), axes);
    } else {
      body.push_back(lines[at]);
    }
  }

  std::vector<Expansion> expansions;
  expansions.reserve(choices.size());
  for (const Choice& choice : choices) {
    expansions.push_back({choice, unroller.unroll(body, choice.defines)});
  }
  // An axis that changes nothing would claim coverage that the case does not have.
  for (const Vary& vary : varies) {
    const auto matters = [&](const std::string& n) { return unroller.used(n) || axes.contains(n); };
    if (std::none_of(vary.names.begin(), vary.names.end(), matters)) {
      throw Error(vary.location, text("no statement uses ${}", vary.names.front()));
    }
  }
  for (const auto& [name, definition] : unroller.definitions) {
    if (!definition.used) definition.name.fail(text("no statement uses '{}'", name));
  }
  return expansions;
}

}  // namespace cuconform::script
