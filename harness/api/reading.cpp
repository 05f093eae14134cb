#include "api/reading.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <string>

#include "api/extents.hpp"

namespace cuconform::api {
namespace {

std::string letters(std::string_view name) {
  std::string plain;
  for (const unsigned char c : name) {
    if (c != '_') plain += static_cast<char>(std::tolower(c));
  }
  return plain;
}

// The length of the longest start of `member` that the enumerator's last words hold.
std::size_t likeness(std::string_view member, std::string_view tag) {
  const std::string wanted = letters(tag);
  const std::string name = letters(member);
  std::size_t length = name.size();
  while (length > 0 && wanted.find(name.substr(0, length)) == std::string::npos) --length;
  return length;
}

}  // namespace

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
    result = sign == "*" ? extents::times(result, operand) : result - std::min(result, operand);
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

std::size_t Members::length(const Field& pointer) const {
  const Field* count = length_of(pointer, fields);
  return count != nullptr ? number(count->name).value_or(1) : 1;
}

std::vector<const Field*> fields_in_use(const Type& type, const void* data, std::string_view tag) {
  const auto* bytes = static_cast<const std::uint8_t*>(data);
  std::vector<const Field*> chosen;
  for (auto first = type.fields.begin(); first != type.fields.end();) {
    const std::size_t offset = first->offset;
    const auto end =
        std::find_if(first, type.fields.end(), [&](const Field& f) { return f.offset != offset; });
    std::size_t used = 0;
    for (const Field& field : std::span(first, end)) used = std::max(used, field.type->size);
    while (used > 0 && bytes[offset + used - 1] == 0) --used;
    const auto rank = [&](const Field& field) {
      return std::tuple(field.type->size >= used, likeness(field.name, tag),
                        -static_cast<std::int64_t>(field.type->size));
    };
    const Field& best = *std::ranges::max_element(first, end, {}, rank);
    if (used != 0) chosen.push_back(&best);
    if (best.type->kind == Kind::Enum) {
      tag = best.type->enumerator(best.type->load(bytes + offset));
      tag.remove_prefix(std::min(best.type->shared_prefix(), tag.size()));
    }
    first = end;
  }
  return chosen;
}

bool can_follow(std::uint64_t pointer) { return pointer >= 1 << 20 && pointer >> 56 == 0; }

}  // namespace cuconform::api
