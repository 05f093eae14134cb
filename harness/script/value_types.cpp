#include "script/value_types.hpp"

#include <algorithm>
#include <map>
#include <mutex>

namespace cuconform::script {
namespace {

using api::Kind;
using api::Type;

// Types are compared by address, so each name has one.
const Type& intern(const std::string& name, Type type) {
  static std::mutex mutex;
  static auto& made = *new std::map<std::string, Type>;
  const std::lock_guard lock(mutex);
  const auto [entry, added] = made.emplace(name, type);
  if (added) entry->second.name = entry->first;
  return entry->second;
}

bool is_number(const Type& type) { return type.is_integer() || type.kind == Kind::Enum; }

const api::Constant* find_by_ending(const Type& type, const std::string& word) {
  const api::Constant* shortest = nullptr;
  for (const api::Constant& each : type.enumerators) {
    if (each.name != word && !each.name.ends_with("_" + word)) continue;
    if (shortest == nullptr || each.name.size() < shortest->name.size()) shortest = &each;
  }
  return shortest;
}

}  // namespace

const Type* find_value_type(std::string_view name) {
  if (name == "pointer") return api::find_type("void*");
  if (name == "fd") return &intern("fd", {"", Kind::Signed, sizeof(int), alignof(int)});
  const Scalar* scalar = find_scalar(name);
  if (scalar == nullptr) return name == "void" ? nullptr : api::find_type(name);
  const Kind kind = scalar->kind == Scalar::Kind::Float    ? Kind::Float
                    : scalar->kind == Scalar::Kind::Signed ? Kind::Signed
                                                           : Kind::Unsigned;
  return &intern(std::string(scalar->name), {"", kind, scalar->size, scalar->size});
}

const Type& value_type(std::string_view name) {
  if (const Type* type = find_value_type(name)) return *type;
  const std::size_t open = name.rfind('[');
  if (open == std::string_view::npos) return api::type_named(name);
  return array_of(value_type(name.substr(0, open)), std::stoul(std::string(name.substr(open + 1))));
}

const Type& array_of(const Type& element, std::size_t count) {
  return intern(text("{}[{}]", element.name, count),
                {"", Kind::Array, element.size * count, element.alignment, &element});
}

const Type& pointer_to(const Type& element) {
  return intern(text("{}*", element.name),
                {"", Kind::Pointer, sizeof(void*), alignof(void*), &element});
}

bool crosses_processes(const Type& type) {
  if (type.kind == Kind::Array)
    return type.element->name != "fd" && crosses_processes(*type.element);
  if (type.kind == Kind::Struct) {
    return std::ranges::all_of(
        type.fields, [](const api::Field& field) { return crosses_processes(*field.type); });
  }
  return type.kind == Kind::Float ||
         (is_number(type) && !(type.kind == Kind::Unsigned && type.name.starts_with("CU")));
}

bool converts(const Type& given, const Type& wanted) {
  if (given.name == wanted.name) return true;
  if (given.name == "CUkernel") return wanted.name == "CUfunction";
  if (given.kind == Kind::Float) return wanted.kind == Kind::Float && wanted.size == given.size;
  if (given.kind == Kind::Array && wanted.kind == Kind::Array) {
    return given.size == wanted.size && converts(*given.element, *wanted.element);
  }
  if (given.kind == Kind::Pointer && wanted.kind == Kind::Pointer) {
    const Type& from =
        given.element->kind == Kind::Array ? *given.element->element : *given.element;
    const Type& to = *wanted.element;
    return from.kind == Kind::Void || to.kind == Kind::Void ||
           (from.size == to.size && converts(from, to));
  }
  if (given.is_address() && wanted.is_address()) return true;
  // Options and file descriptors travel as pointers.
  if (is_number(given) && wanted.kind == Kind::Pointer) return wanted.element->kind == Kind::Void;
  return is_number(given) && is_number(wanted) &&
         !(given.name.starts_with("CU") && wanted.name.starts_with("CU"));
}

std::optional<Term> find_constant(const Token& word, const Type* wanted) {
  const auto term = [&](const api::Constant& found, const Type& type) {
    return Term{Term::Form::Number, &type, word.location, static_cast<std::uint64_t>(found.value),
                std::string(found.name)};
  };
  if (wanted != nullptr && wanted->kind == Kind::Enum) {
    if (const api::Constant* found = find_by_ending(*wanted, word.text))
      return term(*found, *wanted);
  }
  for (const std::string& name : {word.text, "CU_" + word.text, "CUDA_" + word.text}) {
    for (const api::Constant& each : api::macro_constants()) {
      if (each.name != name) continue;
      const bool is_stream = name == "CU_STREAM_LEGACY" || name == "CU_STREAM_PER_THREAD";
      return term(each, value_type(is_stream ? "CUstream" : "s64"));
    }
    for (const Type& type : api::types()) {
      for (const api::Constant& each : type.enumerators) {
        if (each.name == name) return term(each, type);
      }
    }
  }
  return std::nullopt;
}

Words constant_names(const Type* wanted) {
  Words names;
  if (wanted != nullptr && wanted->kind == Kind::Enum) {
    const std::size_t prefix = wanted->shared_prefix();
    for (const api::Constant& each : wanted->enumerators)
      names.emplace_back(each.name.substr(prefix));
    return names;
  }
  const auto add = [&](std::span<const api::Constant> constants) {
    for (const api::Constant& each : constants) {
      names.emplace_back(each.name.substr(each.name.find('_') + 1));
    }
  };
  add(api::macro_constants());
  for (const Type& type : api::types()) add(type.enumerators);
  return names;
}

}  // namespace cuconform::script
