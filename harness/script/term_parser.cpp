#include "script/term_parser.hpp"

#include <array>
#include <cctype>

#include "script/value_types.hpp"

namespace cuconform::script {
namespace {

using api::Kind;
using api::Type;
using Is = Term::Form;

// From the loosest to the tightest.
const std::array<Words, 5> operators{{{"|"}, {"&"}, {"<<"}, {"+", "-"}, {"*", "/", "%"}}};

bool is_literal(const Term& term) { return term.form == Is::Number && term.name.empty(); }

void check_range(const Term& term, const Type& wanted) {
  if (wanted.size >= 8 || wanted.kind == Kind::Float) return;
  const auto value = static_cast<std::int64_t>(term.number);
  const std::int64_t span = std::int64_t{1} << (8 * wanted.size);
  if (value >= span || value < -span / 2)
    term.fail(text("{} does not fit in {}", value, wanted.name));
}

void check_fit(const Term& term, const Type& wanted) {
  const bool is_null = is_literal(term) && term.number == 0 && wanted.is_scalar();
  if (!is_null && !converts(*term.type, wanted)) {
    term.fail(
        text("expected {}, not {}", wanted.name, is_literal(term) ? "a number" : term.type->name));
  }
  if (term.form == Is::Number) check_range(term, wanted);
}

Term combine(const Token& mark, Term left, Term right, const Type& type) {
  Term made{Is::Operation, &type, left.location, 0, mark.text};
  if (left.form == Is::Number && right.form == Is::Number) {
    try {
      return {Is::Number, &type, left.location,
              operate(mark.text, *left.type, left.number, right.number)};
    } catch (const std::logic_error& error) {
      mark.fail(error.what());
    }
  }
  made.parts.push_back(std::move(left));
  made.parts.push_back(std::move(right));
  return made;
}

std::shared_ptr<const Statement> holding(const char* field, Statement::Value value,
                                         Location where) {
  return std::make_shared<Statement>(Statement{0, field, where, {{field, std::move(value)}}});
}

}  // namespace

Term TermParser::finished(Term term) {
  if (reader_.within_word()) reader_.fail_expecting("an operator");
  term.text = reader_.taken();
  for (const auto& [name, type] : declared_) scope_.names.declare_variable(name, *type);
  return term;
}

Term TermParser::whole(const Type* wanted) { return finished(value(wanted)); }

Term TermParser::comparison() {
  Term left = value(nullptr);
  Token mark = reader_.peek();
  if (!contains({"=", "!", "<", ">"}, mark.text)) reader_.fail_expecting("==, !=, <, <=, > or >=");
  reader_.take("a comparison");
  if (reader_.accept("=")) mark.text += "=";
  mark.expect_one_of({"==", "!=", "<", "<=", ">", ">="}, "comparison");
  if (!left.type->is_scalar() && mark.text != "==" && mark.text != "!=") {
    mark.fail(text("{} has no order", left.type->name));
  }
  Term right = left.type->is_integer() ? operation(left.type, 0) : value(left.type);
  if (left.type->is_integer() && !right.type->is_scalar()) check_fit(right, *left.type);
  Term made{Is::Operation, &value_type("u32"), left.location, 0, mark.text};
  made.parts.push_back(std::move(left));
  made.parts.push_back(std::move(right));
  return finished(std::move(made));
}

Term TermParser::value(const Type* wanted) {
  if (++depth_ > limits::nesting)
    reader_.peek().fail(text("nested deeper than {}", limits::nesting));
  Term term = wanted == nullptr               ? operation(nullptr, 0)
              : wanted->kind == Kind::Pointer ? pointer(*wanted)
              : wanted->is_scalar()           ? operation(wanted, 0)
                                              : braces(*wanted);
  if (wanted != nullptr) check_fit(term, *wanted);
  --depth_;
  return term;
}

Term TermParser::operation(const Type* wanted, std::size_t level) {
  if (level == operators.size()) return operand(wanted);
  Term left = operation(wanted, level + 1);
  while (!reader_.peek().quoted && contains(operators[level], reader_.peek().text)) {
    const Token mark = reader_.take("an operator");
    if (++operators_ > limits::operators)
      mark.fail(text("more than {} operators", limits::operators));
    const bool is_enum = left.type->kind == Kind::Enum;
    Term right = operation(
        is_enum || (left.type->is_address() && mark.text == "-") ? left.type : wanted, level + 1);
    for (const Term* side : {&left, &right}) {
      if (side->type->is_integer() || side->type->kind == Kind::Enum || side->type->is_address())
        continue;
      side->fail(
          text("'{}' takes whole numbers and addresses, not {}", mark.text, side->type->name));
    }
    // Addresses move in bytes, and the distance between two is a number.
    const bool stays_address = left.type->is_address() && !right.type->is_address() &&
                               (mark.text == "+" || mark.text == "-");
    const Type& type = stays_address ? *left.type : value_type("s64");
    left = combine(mark, std::move(left), std::move(right), type);
  }
  return left;
}

Term TermParser::operand(const Type* wanted) {
  if (reader_.accept("(")) {
    if (++depth_ > limits::nesting)
      reader_.peek().fail(text("nested deeper than {}", limits::nesting));
    Term inner = operation(wanted, 0);
    reader_.expect(")");
    --depth_;
    return inner;
  }
  const bool negative = reader_.accept("-");
  const Token next = reader_.peek();
  if (negative || (!next.quoted && std::isdigit(static_cast<unsigned char>(next.text[0])) != 0)) {
    return number(wanted, negative);
  }
  if (next.quoted) {
    return {Is::String, &pointer_to(value_type("char")), next.location, 0,
            reader_.take("text").text};
  }
  if (!is_name(next.text) && !next.text.starts_with('_')) {
    reader_.fail_expecting(wanted != nullptr ? text("a value for {}", wanted->name) : "a value");
  }
  return named(reader_.take("a value"), wanted);
}

Term TermParser::number(const Type* wanted, bool negative) {
  Token digits = reader_.take("a number");
  if (wanted != nullptr && wanted->kind == Kind::Float) {
    if (negative) digits.text.insert(0, "-");
    return {Is::Number, wanted, digits.location,
            find_scalar(wanted->size == 4 ? "f32" : "f64")->parse(digits)};
  }
  const std::size_t unit = digits.text.empty() ? std::string_view::npos
                                               : std::string_view("KMG").find(digits.text.back());
  const std::size_t shift = unit == std::string_view::npos ? 0 : 10 * (unit + 1);
  if (shift != 0) digits.text.pop_back();
  const std::uint64_t size = digits.number(UINT64_MAX >> shift) << shift;
  return {Is::Number, &value_type("s64"), digits.location, negative ? 0 - size : size};
}

Term TermParser::named(const Token& name, const Type* wanted) {
  if (name.text == "null") return {Is::Number, &value_type("s64"), name.location};
  if (const Declaration* found = scope_.names.find(name.text)) {
    scope_.names.check_reach(name);
    if (found->kind == "buffer") return buffer(name, *found, wanted);
    if (found->module) return module(name, *found, wanted);
    if (found->type != nullptr) {
      return path({found->verb.empty() ? Is::BuiltIn : Is::Variable, found->type, name.location, 0,
                   name.text});
    }
  }
  if (name.text == "sizeof") return size_of();
  if (wanted != nullptr && (wanted->name == "CUfunction" || wanted->name == "CUkernel")) {
    Term term{Is::Kernel, wanted, name.location};
    term.code = holding("call", scope_.find_kernel(name), name.location);
    return term;
  }
  Words known = scope_.names.of_type(wanted);
  for (const auto& [word, type_name] : scope_.grammar.built_in_values) {
    const Type& type = value_type(type_name);
    const bool fits = wanted == nullptr || converts(type, *wanted);
    if (fits) known.push_back(word);
    if (word != name.text || (!fits && type.kind == Kind::Function)) continue;
    if (word.starts_with("peer")) scope_.program.uses_peer = true;
    return {Is::BuiltIn, &type, name.location, 0, word};
  }
  if (std::optional<Term> constant = find_constant(name, wanted)) {
    scope_.program.note_name(constant->name);
    return std::move(*constant);
  }
  if (std::isupper(static_cast<unsigned char>(name.text[0])) != 0 ||
      (wanted != nullptr && wanted->kind == Kind::Enum)) {
    known = constant_names(wanted);
  }
  name.fail(text("unknown {} '{}'{}",
                 wanted != nullptr && wanted->name.starts_with("CU") ? wanted->name : "name",
                 name.text, suggestion(name.text, known)));
}

// Where a pointer is wanted, that is the host's address.
Term TermParser::buffer(const Token& name, const Declaration& declaration, const Type* wanted) {
  const bool for_host = wanted != nullptr && wanted->kind == Kind::Pointer;
  Term term{Is::Buffer, &value_type(for_host ? "pointer" : "CUdeviceptr"), name.location, 0,
            declaration.verb};
  term.place = {name.text, name.text, 0, declaration.shape};
  term.parts.push_back({Is::Number, &value_type("s64"), name.location});
  if (reader_.within_word() && reader_.accept("[")) {
    const Term& index = term.parts[0] = value(&value_type("u64"));
    reader_.expect("]");
    if (index.form == Is::Number && index.number >= declaration.shape.count) {
      index.fail(
          text("this is outside '{}', which has {} elements", name.text, declaration.shape.count));
    }
  }
  return term;
}

Term TermParser::module(const Token& name, const Declaration& declaration, const Type* wanted) {
  Term term{Is::Module, wanted != nullptr ? wanted : &value_type("CUmodule"), name.location};
  if (term.type->kind != Kind::Pointer && term.type->name != "CUlibrary")
    term.type = &value_type("CUmodule");
  if (term.type->kind == Kind::Pointer && term.type->element->kind == Kind::Char &&
      declaration.module->path.empty()) {
    name.fail(text("'{}' is written in the case, so it has no path", name.text));
  }
  term.code = holding("module", declaration.module, name.location);
  return term;
}

const api::Field& TermParser::field_of(const Type& owner, const Token& name) {
  const api::Field* field = owner.field(name.text);
  if (field == nullptr) {
    Words known;
    for (const api::Field& each : owner.fields) known.emplace_back(each.name);
    name.fail(text("{} has no field '{}'{}", owner.name, name.text, suggestion(name.text, known)));
  }
  scope_.program.note_name(text("{}.{}", owner.name, name.text));
  return *field;
}

Term TermParser::path(Term term) {
  while (reader_.within_word()) {
    const Token mark = reader_.peek();
    const Type& outer = *term.type;
    const bool points = outer.kind == Kind::Pointer && outer.element->kind != Kind::Void;
    Term step{Is::Member, nullptr, term.location};
    step.parts.push_back(term);
    if (reader_.accept(".")) {
      const api::Field& field = field_of(points ? *outer.element : outer, reader_.take("a field"));
      step.type = field.type;
      step.number = field.offset;
    } else if (reader_.accept("[")) {
      if (!points && outer.kind != Kind::Array) mark.fail(text("{} has no elements", outer.name));
      step.form = Is::Element;
      step.type = outer.element;
      const Term& index = step.parts.emplace_back(value(&value_type("u64")));
      reader_.expect("]");
      if (!points && index.form == Is::Number && index.number >= outer.size / outer.element->size) {
        index.fail(text("this is outside {}", outer.name));
      }
    } else {
      break;
    }
    if (++operators_ > limits::operators)
      mark.fail(text("more than {} operators", limits::operators));
    term = std::move(step);
  }
  return term;
}

// Of a buffer, a variable, a type or a module's image.
Term TermParser::size_of() {
  reader_.expect("(");
  const Token name = reader_.take("a name");
  const Declaration* found = scope_.names.find(name.text);
  const Type* type = found != nullptr ? found->type : find_value_type(name.text);
  std::size_t size = type != nullptr ? type->size : 0;
  if (found != nullptr && found->kind == "buffer") size = found->shape.size();
  if (found != nullptr && found->module)
    size = found->module->text.size() + (found->module->is_binary ? 0 : 1);
  if (size == 0) name.fail(text("'{}' is no buffer, variable, module or type", name.text));
  reader_.expect(")");
  return {Is::Number, &value_type("s64"), name.location, size};
}

std::uint64_t TermParser::count() {
  const Term term = value(&value_type("u64"));
  if (term.form != Is::Number || term.number == 0 || term.number > limits::elements) {
    term.fail(text("a count is a fixed number from 1 to {}", limits::elements));
  }
  return term.number;
}

}  // namespace cuconform::script
