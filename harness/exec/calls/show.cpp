// A typed value as a transcript has it.
#include <cstring>

#include "exec/calls/plain_call.hpp"
#include "script/value_types.hpp"

namespace cuconform::exec {
namespace {

using api::Kind;

// A driver's text must not be able to add a line to the transcript.
std::string quoted(const char* characters, std::size_t most) {
  std::string shown = "\"";
  for (const unsigned char c : std::string_view(characters, strnlen(characters, most))) {
    shown += c < ' ' || c > '~' || c == '"' || c == '\\' ? text("\\x{:02x}", c)
                                                         : std::string(1, static_cast<char>(c));
  }
  return shown + "\"";
}

std::string show_scalar(const api::Type& type, std::uint64_t bits) {
  if (type.kind == Kind::Pointer && type.element->kind == Kind::Char && bits != 0) {
    return quoted(reinterpret_cast<const char*>(bits), 4096);
  }
  const bool is_opaque = type.name.starts_with("CU") && type.kind == Kind::Unsigned;
  if (is_opaque || type.kind == Kind::Pointer || type.kind == Kind::Handle ||
      type.kind == Kind::Function) {
    return bits == 0 ? "null" : "set";
  }
  if (type.name == "fd") return static_cast<std::int64_t>(bits) < 0 ? "null" : "set";
  if (const std::string_view name = type.enumerator(bits); !name.empty()) {
    return std::string(name.substr(
        type.name == "CUresult" ? name.starts_with("CUDA_ERROR_") ? 11 : 5 : type.shared_prefix()));
  }
  if (const script::Scalar* scalar = script::find_scalar(type.name)) {
    return scalar->show(bits & (UINT64_MAX >> (64 - 8 * type.size)));
  }
  if (type.kind == Kind::Float)
    return script::find_scalar(type.size == 4 ? "f32" : "f64")->show(bits);
  return type.kind == Kind::Signed ? std::to_string(static_cast<std::int64_t>(bits))
                                   : std::to_string(bits);
}

}  // namespace

std::string show(const api::Type& type, const std::uint8_t* value) {
  if (type.kind != Kind::Array && is_poison({value, type.size})) return "poison";
  if (type.is_scalar()) return show_scalar(type, type.load(value));
  Words parts;
  if (type.kind == Kind::Struct) {
    for (const api::Field& field : type.fields) {
      if (field.name.starts_with("reserved") || field.name.starts_with("pad") ||
          field.name.starts_with('_'))
        continue;
      // A line must not grow with the header. Such a field can be printed by its name.
      if (api::added_in(text("{}.{}", type.name, field.name)) > 13000) continue;
      parts.push_back(text("{} {}", field.name, show(*field.type, value + field.offset)));
    }
    return "{" + join(parts, ", ") + "}";
  }
  if (type.element->kind == Kind::Char) {
    return is_poison({value, type.size}) ? "poison"
                                         : quoted(reinterpret_cast<const char*>(value), type.size);
  }
  for (std::size_t at = 0; at < type.size; at += type.element->size)
    parts.push_back(show(*type.element, value + at));
  return join(parts, " ");
}

}  // namespace cuconform::exec
