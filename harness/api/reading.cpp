#include "api/reading.hpp"

#include <algorithm>
#include <charconv>

namespace cuconform::api {

Members Members::of_call(Id id, const void* const* arguments) {
  const std::span<const Field> all = parameters(id);
  return {all, [all, arguments](const Field& field) { return arguments[&field - all.data()]; }};
}

Members Members::of_struct(const Type& type, const void* data, const Members* outer) {
  const auto value = [data](const Field& field) -> const void* {
    return static_cast<const char*>(data) + field.offset;
  };
  return {type.fields, value, outer};
}

std::optional<std::uint64_t> Members::number(std::string_view name, std::size_t index) const {
  std::string_view inner = name;
  const auto field = std::ranges::find(fields, take_word(inner, "."), &Field::name);
  if (field == fields.end()) return outer != nullptr ? outer->number(name, index) : std::nullopt;
  const Type& type = *field->type;
  if (!inner.empty()) return of_struct(type, value(*field)).number(inner);
  const std::uint64_t bits = type.load(value(*field));
  if (type.kind != Kind::Pointer) return bits;
  const auto* element = reinterpret_cast<const void*>(bits + index * type.element->size);
  return can_follow(bits) ? type.element->load(element) : 0;
}

std::uint64_t Members::length(const Meaning& meaning, std::size_t index) const {
  if (meaning.length.formula != nullptr) return meaning.length.formula(*this, index);
  std::uint64_t result = meaning.shape == Shape::One || meaning.length.is_stated() ? 1 : 0;
  std::string_view sign = "*";
  for (std::string_view rest = meaning.length.expression; !rest.empty();) {
    const std::string_view word = take_word(rest, " ");
    std::uint64_t operand = number(word, index).value_or(0);
    std::from_chars(word.begin(), word.end(), operand);
    const auto field = std::ranges::find(fields, word, &Field::name);
    if (field != fields.end() && field->type->kind == Kind::Signed && operand > INT64_MAX) return 0;
    result = sign == "*" ? times(result, operand) : result - std::min(result, operand);
    sign = take_word(rest, " ");
  }
  return result;
}

bool Members::uses(const Field& field) const {
  const Choice* choice = row_of(field).choice;
  if (choice == nullptr) return true;
  for (const std::string_view name : choice->tag_names) {
    if (const std::optional<std::uint64_t> tag = number(name))
      return (std::ranges::count(choice->values, *tag) == 0) == choice->when_not;
  }
  return choice->when_not;
}

const Field* length_of(const Field& list, std::span<const Field> beside) {
  const Meaning* meaning = row_of(list).meaning;
  if (meaning == nullptr || meaning->shape != Shape::List) return nullptr;
  const auto found = std::ranges::find(beside, meaning->length.expression, &Field::name);
  return found == beside.end() ? nullptr : &*found;
}

std::string_view take_word(std::string_view& text, std::string_view marks) {
  const std::string_view word = text.substr(0, text.find_first_of(marks));
  text.remove_prefix(std::min(text.size(), word.size() + 1));
  return word;
}

std::uint64_t plus(std::uint64_t a, std::uint64_t b) { return a + std::min(b, UINT64_MAX - a); }

std::uint64_t times(std::uint64_t a, std::uint64_t b) {
  return b != 0 && a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

bool can_follow(std::uint64_t pointer) { return pointer >= 1 << 20 && pointer >> 56 == 0; }

}  // namespace cuconform::api
