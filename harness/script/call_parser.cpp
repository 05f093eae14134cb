// The half of TermParser that reads pointers, structs, arrays and whole calls.
#include <algorithm>
#include <cctype>

#include "api/facts.hpp"
#include "api/reading.hpp"
#include "script/term_parser.hpp"
#include "script/value_types.hpp"

namespace cuconform::script {
namespace {

using api::Field;
using api::Kind;
using api::Type;
using Is = Term::Form;

Term pointing_to(Term target) {
  Term term{Is::Pointer, &pointer_to(*target.type), target.location};
  term.parts.push_back(std::move(target));
  return term;
}

Term placed(Term term, std::size_t offset, const Type& slot) {
  term.offset = offset;
  term.slot = &slot;
  return term;
}

const Type& checked_array(const Type& element, std::size_t count, Location where) {
  if (element.size * count > limits::value_bytes) {
    throw Error(where, text("this is larger than {} bytes", limits::value_bytes));
  }
  return array_of(element, count);
}

// A kernel's arguments follow the variant's method wherever the driver takes both.
Term as_extra(Term& arguments) {
  arguments.number = 1;
  Term extra = arguments;
  extra.form = Is::Extra;
  return extra;
}

// The driver would read or write past the end of an array that is shorter than its stated length.
void check_length(const Term& array, const Term& length, std::string_view length_name) {
  const Term* stated = &length;
  if (length.form == Is::NewVariable && !length.parts.empty()) stated = length.parts.data();
  const bool is_whole = array.form == Is::Pointer || array.form == Is::NewVariable;
  if (!is_whole || stated->form != Is::Number) return;
  const Type& target = *array.type->element;
  const std::size_t has = target.kind == Kind::Array ? target.size / target.element->size : 1;
  if (has < stated->number) {
    array.fail(text("this has {} elements, and {} says {}", has, length_name, stated->number));
  }
}

using Given = std::map<const Field*, std::size_t>;  // the index of each field's part

void check_together(Term& whole, std::span<const Field> fields, const Given& given) {
  for (const auto& [field, index] : given) {
    const auto length = given.find(api::length_of(*field, fields));
    if (length != given.end())
      check_length(whole.parts[index], whole.parts[length->second], length->first->name);
    const Term& part = whole.parts[index];
    const bool wants_host = field->name.ends_with("Host") && field->type->kind == Kind::Pointer;
    if (wants_host && part.form == Is::Buffer && (part.name == "device" || part.name == "global")) {
      part.fail(
          text("'{}' is device memory, and {} is the host's", part.place.buffer, field->name));
    }
    const auto extra = std::ranges::find(fields, "extra", &Field::name);
    if (part.form != Is::Arguments || extra == fields.end() || &*extra == field) continue;
    Term packed = placed(as_extra(whole.parts[index]), extra->offset, *extra->type);
    if (const auto other = given.find(&*extra); other == given.end()) {
      whole.parts.push_back(std::move(packed));
    } else if (Term& old = whole.parts[other->second]; old.form == Is::Number) {
      old = std::move(packed);
    } else {
      old.fail("write null here: the arguments go in 'extra' in the variants that use it");
    }
  }
}

void check_undoing(const Term& call) {
  const std::optional<api::Undoing> undoing = api::undoing(call.function());
  if (!undoing || undoing->undoer == "cuCtxDisablePeerAccess" ||
      undoing->undoer == "cuDevicePrimaryCtxRelease")
    return;
  const Term& undone = call.parts[undoing->parameter];
  const bool is_kept_buffer =
      undone.form == Is::Buffer && !undone.name.ends_with("view") &&
      !(undone.name == "pageable" && undoing->undoer == "cuMemHostUnregister");
  if (is_kept_buffer || undone.form == Is::Module ||
      (undone.form == Is::BuiltIn && undone.type->name == "CUcontext")) {
    undone.fail("the runner owns this; make one with a plain call, and destroy that");
  }
}

std::string signature(std::string_view name, std::span<const Field> parameters) {
  Words each;
  for (const Field& parameter : parameters)
    each.push_back(text("{} {}", parameter.type->name, parameter.name));
  return text("{}({})", name, join(each, ", "));
}

}  // namespace

Term TermParser::function_call() {
  const Token name = reader_.take("a function");
  const std::optional<api::Id> id = api::find_function(name.text);
  if (!id) {
    Words known;
    for (const api::Function& function : api::functions) known.emplace_back(function.base);
    name.fail(text("cuda.h has no function '{}'{}", name.text, suggestion(name.text, known)));
  }
  scope_.program.note_name(api::function(*id).symbol);
  const std::span<const Field> parameters = api::parameters(*id);
  Term call{Is::FunctionCall, &value_type("CUresult"), name.location,
            static_cast<std::uint64_t>(*id), name.text};
  const auto miscounted = [&](const char* what) {
    reader_.peek().fail(text("too {} arguments for {}", what, signature(name.text, parameters)));
  };
  Given given;
  reader_.expect("(");
  for (const Field& parameter : parameters) {
    if (reader_.peek().text == ")") miscounted("few");
    if (!call.parts.empty()) reader_.expect(",");
    given[&parameter] = call.parts.size();
    call.parts.push_back(placed(value(parameter.type), 0, *parameter.type));
  }
  if (reader_.peek().text == "," ||
      (parameters.empty() && !reader_.cursor.at_end() && reader_.peek().text != ")"))
    miscounted("many");
  reader_.expect(")");
  check_together(call, parameters, given);
  check_undoing(call);
  return finished(std::move(call));
}

Term TermParser::definition() {
  const Token name = reader_.take("a name");
  const Type* type = stated_type();
  if (type != nullptr) return finished(new_variable(name, type));
  reader_.expect("=");
  Term term{Is::NewVariable, nullptr, name.location, 0, name.text};
  type = term.parts.emplace_back(value(nullptr)).type;
  term.type = &pointer_to(*type);
  declared_.emplace_back(name, type);
  return finished(std::move(term));
}

Term TermParser::pointer(const Type& wanted) {
  const Token next = reader_.peek();
  const Type& element = *wanted.element;
  if (reader_.accept("&")) {
    const Token name = reader_.take("a new variable's name");
    const Type* type = reader_.within_word() ? nullptr : stated_type();
    if (type == nullptr && element.kind == Kind::Void) {
      name.fail(text("cuda.h does not say what this points to; write a type, as in '&{} u32'",
                     name.text));
    }
    return new_variable(name, type != nullptr ? type : &element);
  }
  if (!next.quoted && next.text == "{") {
    if (element.kind == Kind::Void)
      next.fail(
          "cuda.h does not say what this points to; write a type first, as in 'u32[2] {1, 2}'");
    reader_.expect("{");
    return pointing_to(at_field_of(element) ? structure(element) : list(element));
  }
  if (wanted.name == "void**" && is_name(next.text) && reader_.cursor.peek(1).text == "(") {
    Term term{Is::Arguments, &wanted, next.location};
    term.code = std::make_shared<Statement>(
        Statement{0, "call", next.location, {{"call", scope_.kernel_call(reader_.cursor)}}});
    return term;
  }
  if (const Type* type = stated_type()) return pointing_to(value(type));
  Term term = operation(&wanted, 0);
  const bool is_pointee =
      term.is_stored() && term.type == &element && element.kind != Kind::Pointer;
  return is_pointee || !term.type->is_scalar() ? pointing_to(std::move(term)) : term;
}

Term TermParser::new_variable(const Token& name, const Type* element) {
  if (reader_.accept("[")) {
    element = &checked_array(*element, count(), name.location);
    reader_.expect("]");
  }
  Term term{Is::NewVariable, &pointer_to(*element), name.location, 0, name.text};
  if (reader_.accept("=")) term.parts.push_back(value(element));
  declared_.emplace_back(name, element);
  return term;
}

const Type* TermParser::stated_type() {
  const Token name = reader_.peek();
  const Type* type =
      name.quoted || scope_.names.find(name.text) != nullptr ? nullptr : find_value_type(name.text);
  if (type == nullptr) return nullptr;
  reader_.take("a type");
  if (!reader_.within_word()) return type;
  reader_.expect("[");
  type = &checked_array(*type, count(), name.location);
  reader_.expect("]");
  return type;
}

Term TermParser::braces(const Type& wanted) {
  const Token open = reader_.peek();
  if (!reader_.accept("{")) return operand(&wanted);
  if (wanted.kind == Kind::Struct) return structure(wanted);
  Term term = list(*wanted.element);
  if (term.type->size > wanted.size) open.fail(text("too many elements for {}", wanted.name));
  term.type = &wanted;
  return term;
}

// Tells `{type DEVICE}`, one struct, from `{{...}, {...}}` and `{a, b}`, several.
bool TermParser::at_field_of(const Type& type) const {
  const std::string next = reader_.peek().text;
  if (type.kind != Kind::Struct || next == "{" ||
      std::isdigit(static_cast<unsigned char>(next[0])) != 0)
    return false;
  return type.field(next) != nullptr || scope_.names.find(next) == nullptr;
}

Term TermParser::structure(const Type& type) {
  Term term{Is::Aggregate, &type, reader_.peek().location};
  if (reader_.accept("}")) return term;
  Given given;
  do {
    const Type* owner = &type;
    std::size_t offset = 0;
    const Field* field = nullptr;
    do {
      const Token name = reader_.take("a field");
      field = &field_of(*owner, name);
      if (owner == &type && !reader_.within_word() &&
          !given.emplace(field, term.parts.size()).second) {
        name.fail(text("'{}' is given twice", name.text));
      }
      offset += field->offset;
      owner = field->type;
    } while (reader_.within_word() && reader_.accept("."));
    term.parts.push_back(placed(value(owner), offset, *owner));
  } while (reader_.accept(","));
  if (!reader_.accept("}")) reader_.fail_expecting("',' or '}'");
  check_together(term, type.fields, given);
  return term;
}

Term TermParser::list(const Type& element) {
  Term term{Is::Aggregate, nullptr, reader_.peek().location};
  std::size_t length = 0;
  do {
    const std::size_t offset = length * element.size;
    if (reader_.cursor.at_number() && reader_.cursor.peek(1).text == "x") {
      Term copies{Is::Copies, nullptr, reader_.peek().location};
      copies.number = count();
      reader_.expect("x");
      copies.type = &checked_array(element, copies.number, copies.location);
      copies.parts.push_back(value(&element));
      if (element.is_scalar() && reader_.accept("step"))
        copies.parts.push_back(value(&value_type("s64")));
      length += copies.number;
      const Type& slot = *copies.type;
      term.parts.push_back(placed(std::move(copies), offset, slot));
    } else {
      term.parts.push_back(placed(value(&element), offset, element));
      ++length;
    }
  } while (reader_.accept(","));
  if (!reader_.accept("}")) reader_.fail_expecting("',' or '}'");
  term.type = &checked_array(element, length, term.location);
  return term;
}

}  // namespace cuconform::script
