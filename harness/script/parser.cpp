#include "script/parser.hpp"

#include <algorithm>
#include <cctype>
#include <optional>

#include "script/term_parser.hpp"
#include "script/value_types.hpp"
#include "support/files.hpp"

namespace cuconform::script {
namespace {

// Reads each module and file of data once, however many programs use it.
class ModuleFinder {
 public:
  explicit ModuleFinder(const Words& folders) : folders_(folders) {}

  ModuleRef file(const Token& name) {
    ModuleRef& module = files_[name.text];
    if (module) return module;
    const auto path = find_file(name.text, folders_);
    if (!path) name.fail(text("no PTX file '{}' beside the case or in a ptx folder", name.text));
    std::string ptx;
    try {
      ptx = read_bytes(*path, limits::ptx_bytes);
      if (!is_cubin(ptx) && !is_fatbin(ptx)) ptx = as_text(std::move(ptx));
    } catch (const std::runtime_error& error) {
      name.fail(text("{}: {}", *path, error.what()));
    }
    return module = scan_module(*path, std::move(ptx), name.location);
  }

  std::shared_ptr<const Bytes> data(const Token& name, Shape shape, Program& user) {
    const auto path = find_file(name.text, folders_);
    if (!path) name.fail(text("no file '{}' beside the case", name.text));
    user.data_files.push_back(*path);
    auto& bytes = data_[{*path, shape.type, shape.count}];
    try {
      if (!bytes) bytes = std::make_shared<Bytes>(read_data_file(*path, shape));
    } catch (const std::runtime_error& error) {
      name.fail(text("{}: {}", name.text, error.what()));
    }
    return bytes;
  }

  ModuleRef written(const std::string& ptx, Location where) {
    ModuleRef& module = written_[ptx];
    if (!module) module = scan_module("", ptx, where);
    return module;
  }

  // The same binary, with one more kernel declared.
  ModuleRef with_kernel(const ModuleRef& module, const Kernel& kernel) {
    std::string key = kernel.name;
    for (const Parameter& each : kernel.parameters) {
      key += text(" {} {} {}", each.size, each.alignment,
                  each.scalar != nullptr ? each.scalar->name : "");
    }
    ModuleRef& known = declared_[{module, key}];
    if (known) return known;
    auto copy = std::make_shared<Module>(*module);
    copy->kernels.push_back(kernel);
    return known = copy;
  }

 private:
  const Words& folders_;
  std::map<std::pair<ModuleRef, std::string>, ModuleRef> declared_;
  std::map<std::string, ModuleRef> files_;
  std::map<std::string, ModuleRef> written_;
  std::map<std::tuple<std::string, const Scalar*, std::size_t>, std::shared_ptr<const Bytes>> data_;
};

// At one column, a list of choices helps more than the one word that another form wants.
bool says_more(const Error& error, const Error& other) {
  if (error.location.column != other.location.column)
    return error.location.column > other.location.column;
  return std::string_view(other.what()).starts_with("expected '") &&
         std::string_view(error.what()).starts_with("unknown ");
}

class ProgramParser {
 public:
  ProgramParser(const Grammar& grammar, ModuleFinder& finder, const Expansion& expansion)
      : grammar_(grammar),
        finder_(finder),
        lines_(expansion.lines),
        names_(grammar),
        scope_{grammar, names_, program_, [this](const Token& name) { return find_kernel(name); },
               [this](Cursor& cursor) { return call(cursor); }},
        data_({[this](const std::string& name) { return names_.find_buffer(name); },
               [this] { return names_.of({"buffer"}); },
               [this](Cursor& cursor) { return computed(cursor); },
               [this](const Token& name, Shape shape) {
                 return finder_.data(name, shape, program_);
               }}) {
    program_.choice = expansion.choice;
    for (const auto& [axis, values] : grammar.axes) {
      const auto varied = expansion.choice.defines.find(axis);
      if (values.empty()) continue;
      program_.axes[axis] =
          varied != expansion.choice.defines.end() ? varied->second : values.front();
    }
  }

  Program parse() {
    program_.statements = block(nullptr);
    return std::move(program_);
  }

 private:
  // One statement while it is being matched against one form.
  struct Match {
    Statement statement;
    Shape shape;  // of the last shape or place
    std::vector<std::pair<Token, std::string>> declared;
  };

  // True, after consuming it, if the next line is the `end` of the block that `opener` began.
  bool at_block_end(const Statement* opener) {
    if (next_ == lines_.size()) {
      if (opener != nullptr) opener->fail(text("this '{}' has no 'end'", opener->verb));
      return true;
    }
    if (first_word(lines_[next_]) != "end") return false;
    Cursor cursor(lines_[next_++]);
    const Token& end = cursor.take("end");
    if (opener == nullptr) end.fail("this 'end' closes nothing");
    cursor.expect_end();
    return true;
  }

  Block block(const Statement* opener) {
    Block statements;
    while (!at_block_end(opener)) {
      Cursor cursor(lines_[next_++]);
      // A variable that stands for nothing can leave a line empty.
      if (!cursor.at_end()) statements.push_back(statement(cursor));
    }
    return statements;
  }

  static bool starts(const Form& form, const std::string& verb) {
    const Element& first = form.required.front();
    if (first.type != "function") return contains(first.choices, verb);
    return verb.starts_with("cu") && verb.size() > 2;
  }

  // Of the forms that start with this verb, takes the first that fits, or blames the nearest.
  Statement statement(Cursor& cursor) {
    const Token verb = cursor.peek();
    if (cursor.at_end()) cursor.fail_expecting("a statement");
    if (++depth_ > limits::nesting) verb.fail(text("nested deeper than {}", limits::nesting));
    const std::size_t start = cursor.position();
    const std::size_t line = next_;
    std::optional<Error> nearest;
    for (std::size_t index = 0; index < grammar_.forms.size(); ++index) {
      const Form& form = grammar_.forms[index];
      if (!starts(form, verb.text)) continue;
      Match match{{index, verb.text, verb.location, {}}, {}, {}};
      cursor.rewind(start);
      try {
        match_form(form, cursor, match);
      } catch (const Error& error) {
        if (next_ != line || match.statement.has("body")) throw;
        if (!nearest || says_more(error, *nearest)) nearest = error;
        continue;
      }
      for (const auto& [name, kind] : match.declared) {
        if (kind == "process") names_.in_second_process = false;
        const ModuleRef module = kind == "module" ? program_.modules.back() : nullptr;
        names_.declare(name, {kind, verb.text, match.shape, nullptr, module});
      }
      --depth_;
      return std::move(match.statement);
    }
    if (nearest) throw Error(*nearest);
    Words verbs{"vary", "repeat", "define", "use", "end"};
    for (const Form& form : grammar_.forms) {
      const Words& first = form.required.front().choices;
      verbs.insert(verbs.end(), first.begin(), first.end());
    }
    verb.fail(text("unknown verb '{}'{}", verb.text, suggestion(verb.text, verbs)));
  }

  void match_form(const Form& form, Cursor& cursor, Match& match) {
    for (const Element& element : form.required) match_element(element, cursor, match);
    std::vector<bool> taken(form.optional.size());
    while (!cursor.at_end()) {
      const Token& word = cursor.peek();
      const auto group =
          std::find_if(form.optional.begin(), form.optional.end(),
                       [&](const auto& g) { return contains(g.front().choices, word.text); });
      if (group == form.optional.end()) {
        Words options;
        for (const auto& g : form.optional) {
          options.insert(options.end(), g.front().choices.begin(), g.front().choices.end());
        }
        word.fail(text("unexpected '{}'{}", word.text, suggestion(word.text, options)));
      }
      auto seen = taken[group - form.optional.begin()];
      if (seen) word.fail(text("'{}' repeats or contradicts an earlier option", word.text));
      seen = true;
      for (const Element& element : *group) match_element(element, cursor, match);
    }
  }

  void match_element(const Element& element, Cursor& cursor, Match& match) {
    if (element.field.empty()) return cursor.expect(element.choices.front());
    // Stored first, so that a mistake in a nested statement is not blamed on this one's form.
    match.statement.fields.push_back({element.field, {}});
    match.statement.fields.back().value = value(element, cursor, match);
  }

  Statement::Value value(const Element& element, Cursor& cursor, Match& match) {
    const std::string& type = element.type;
    if (type == "number") return cursor.take("a number").number();
    if (type == "dimensions") return dimensions(cursor);
    if (type == "shape") return match.shape = DataParser::shape(cursor);
    if (type == "place") return place(element, cursor, match);
    if (type == "values") return data_.values(cursor, match.shape);
    if (type == "call") return call(cursor);
    if (type == "kernel") return find_kernel(cursor.take("a kernel"));
    if (type == "words") return words(cursor);
    if (type == "module") return use(finder_.file(cursor.take("a PTX file")));
    if (type == "ptx") return use(written_module(cursor, match.statement));
    if (type == "signature") return signature(cursor);
    if (type == "function") return TermParser(scope_, cursor).function_call();
    if (type == "comparison") return TermParser(scope_, cursor).comparison();
    if (type == "definition") return TermParser(scope_, cursor).definition();
    if (type == "term" || find_value_type(type) != nullptr) {
      return TermParser(scope_, cursor).whole(find_value_type(type));
    }
    if (type == "block" && cursor.at_end()) return block(&match.statement);
    if (type == "block" || type == "statement") {
      if (!cursor.accept(":") && type == "block") cursor.fail_expecting("':' or a new line");
      return Block{statement(cursor)};
    }
    const Token& token = cursor.take(type == "text" ? "a quoted reason" : "the " + element.field);
    if (type == "choice") {
      token.expect_one_of(element.choices, element.field);
      if (token.text == "peer") program_.uses_peer = true;
    } else if (type == "text") {
      if (!token.quoted || token.text.empty()) token.fail("expected a sentence in quotation marks");
    } else if (type == "+counter") {
      names_.declare_variable(token, value_type("u64"));  // at once, for the block that follows
    } else if (type.starts_with('+')) {
      match.declared.emplace_back(token, type.substr(1));
      if (type == "+process") names_.in_second_process = true;
    } else if (type != "word") {
      names_.refer(token, split(type, '/'));
    }
    return token.text;
  }

  static Words words(Cursor& cursor) {
    Words list;
    do {
      list.push_back(cursor.take("a value").text);
    } while (!cursor.at_end() && cursor.peek().text != "because");
    return list;
  }

  static Dimensions dimensions(Cursor& cursor) {
    Dimensions sizes{1, 1, 1};
    for (std::size_t i = 0; i < sizes.size() && (i == 0 || cursor.at_number()); ++i) {
      sizes[i] = static_cast<unsigned>(cursor.take("a size").number(UINT32_MAX));
    }
    return sizes;
  }

  Place place(const Element& element, Cursor& cursor, Match& match) {
    const Token token = cursor.peek();
    Place found = data_.place(cursor);
    names_.check_reach({found.buffer, token.location});
    const std::string& memory = names_.find(found.buffer)->verb;
    if (!element.choices.empty() && !contains(element.choices, memory)) {
      token.fail(text("'{}' is {} memory, and '{}' needs one of: {}", found.buffer, memory,
                      match.statement.verb, join(element.choices, ", ")));
    }
    match.shape = found.shape;
    return found;
  }

  ModuleRef written_module(const Cursor& cursor, const Statement& opener) {
    cursor.expect_end();
    std::string ptx;
    for (int number = 1; !at_block_end(&opener); ++number) {
      // Padded, so that a compiler's line numbers are the case's until a repeat unrolls.
      for (; number < lines_[next_].number; ++number) ptx += '\n';
      ptx += lines_[next_++].text + "\n";
    }
    return finder_.written(ptx, opener.location);
  }

  ModuleRef use(const ModuleRef& module) { return program_.modules.emplace_back(module); }

  ModuleRef signature(Cursor& cursor) {
    const Token& name = cursor.take("a kernel");
    if (program_.modules.empty() || !program_.modules.back()->is_binary) {
      name.fail(
          "'kernel' declares a kernel of a cubin or a fatbin, so it comes after that 'module'");
    }
    Kernel kernel{name.text, {}};
    cursor.expect("(");
    while (!cursor.accept(")")) {
      if (!kernel.parameters.empty()) cursor.expect(",");
      const Datum type = DataParser::parameter(cursor);
      kernel.parameters.push_back(
          {std::to_string(kernel.parameters.size()), type.size, type.alignment, type.scalar});
    }
    ModuleRef& latest = program_.modules.back();
    const ModuleRef wider = finder_.with_kernel(latest, kernel);
    names_.replace_module(latest, wider);
    return latest = wider;
  }

  std::shared_ptr<const Term> computed(Cursor& cursor) {
    TermReader ahead(cursor);
    const Token first = ahead.peek();
    const Declaration* found = names_.find(first.text);
    // A place stays a place, unless a variable is its index.
    const std::string& word = cursor.peek().text;
    const bool indexed = word.size() > first.text.size() + 1 &&
                         std::isalpha(static_cast<unsigned char>(word[first.text.size() + 1])) != 0;
    const bool is_term =
        found != nullptr ? found->type != nullptr ||
                               (found->kind == "buffer" && (indexed || cursor.peek(1).text == "+"))
                         : first.text == "(";
    if (first.quoted || !is_term) return nullptr;
    return std::make_shared<Term>(TermParser(scope_, cursor).whole(nullptr));
  }

  // The latest module that has a kernel of this name supplies it.
  Call find_kernel(const Token& name) const {
    Words known;
    for (auto module = program_.modules.rbegin(); module != program_.modules.rend(); ++module) {
      if (const Kernel* kernel = (*module)->find_kernel(name)) return {*module, kernel, {}};
      for (const Kernel& kernel : (*module)->kernels) known.push_back(names_of(kernel).front());
    }
    if (!program_.modules.empty() && program_.modules.back()->is_binary && known.empty()) {
      name.fail(text("declare this kernel of a cubin or a fatbin, as in 'kernel {}(pointer, u32)'",
                     name.text));
    }
    name.fail(text("unknown kernel '{}'{}", name.text,
                   known.empty() ? "; name a 'module' first" : suggestion(name.text, known)));
  }

  Call call(Cursor& cursor) {
    const Token& name = cursor.take("a kernel");
    if (!cursor.at_end() && cursor.peek().text != "(") {
      name.fail(
          text("expected a kernel and its arguments, as in '{}(out, u32 1)'; for other work in a "
               "graph, capture it or call cuGraphAddNode",
               name.text));
    }
    Call call = find_kernel(name);
    std::vector<Location> locations;
    cursor.expect("(");
    if (!cursor.accept(")")) {
      do {
        const Location start = cursor.peek().location;
        names_.check_reach(TermReader(cursor).peek());
        data_.arguments(cursor, call.arguments);
        locations.resize(call.arguments.size(), start);
      } while (cursor.accept(","));
      if (!cursor.accept(")")) cursor.fail_expecting("',' or ')'");
    }
    const std::vector<Parameter>& parameters = call.kernel->parameters;
    if (call.arguments.size() != parameters.size()) {
      name.fail(text("'{}' takes {} arguments, not {}", name.text, parameters.size(),
                     call.arguments.size()));
    }
    for (std::size_t i = 0; i < parameters.size(); ++i) {
      Datum& argument = call.arguments[i];
      if (argument.kept) {
        argument.size = parameters[i].size;
        argument.alignment = parameters[i].alignment;
      }
      check_argument(argument, parameters[i], locations[i]);
    }
    if (lay_out(call.arguments).size > limits::argument_bytes) {
      name.fail(text("the arguments are larger than {} bytes", limits::argument_bytes));
    }
    return call;
  }

  const Grammar& grammar_;
  ModuleFinder& finder_;
  const std::vector<Line>& lines_;
  Program program_;
  Names names_;
  const Scope scope_;
  DataParser data_;
  std::size_t next_ = 0;
  std::size_t depth_ = 0;
};

}  // namespace

std::vector<Program> parse(std::string_view source, const Grammar& grammar,
                           const Words& ptx_folders) {
  ModuleFinder finder(ptx_folders);
  std::vector<Program> programs;
  for (const Expansion& expansion : expand(source, grammar.sets, grammar.axes)) {
    programs.push_back(ProgramParser(grammar, finder, expansion).parse());
  }
  return programs;
}

}  // namespace cuconform::script
