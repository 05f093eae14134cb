#include "driver/spelling.hpp"

#include <algorithm>
#include <cctype>
#include <cstring>

#include "api/facts.hpp"
#include "support/files.hpp"

namespace cuconform::driver {
namespace {

using api::Kind;
using api::Type;

constexpr std::uint8_t poison = 0xCD;

bool is_all(const void* data, std::size_t size, std::uint8_t byte) {
  return std::ranges::all_of(ByteView(static_cast<const std::uint8_t*>(data), size),
                             [&](std::uint8_t each) { return each == byte; });
}

bool is_address(const Type& type) {
  return type.kind == Kind::Pointer || type.name == "CUdeviceptr";
}

bool is_object(const Type& type) {
  return type.kind == Kind::Handle || type.name == "fd" ||
         (type.is_integer() && type.name.starts_with("CU") && !is_address(type));
}

// The language's scalars, such as u32, are names in the program too.
std::string cpp_name(const Type& type) {
  if (type.kind != Kind::Array) return std::string(type.name);
  return text("std::array<{}, {}>", cpp_name(*type.element), type.size / type.element->size);
}

// "stream" for a CUstream, or else the parameter's name.
std::string name_for(const Type& type, std::string_view parameter) {
  if (!is_object(type) || type.name == "fd") return std::string(parameter);
  return std::string(type.name.substr(2));
}

// The way from the start of `outer` to a part of it, such as ".location.id" or "[2]".
std::optional<std::string> path_to(const Type& outer, std::size_t offset, const Type& wanted) {
  if (&outer == &wanted && offset == 0) return "";
  if (outer.kind == Kind::Array) {
    const auto rest = path_to(*outer.element, offset % outer.element->size, wanted);
    if (rest) return text("[{}]{}", offset / outer.element->size, *rest);
  }
  for (const api::Field& field : outer.fields) {
    if (offset - field.offset >= field.type->size) continue;
    if (const auto rest = path_to(*field.type, offset - field.offset, wanted))
      return text(".{}{}", field.name, *rest);
  }
  return std::nullopt;
}

}  // namespace

std::string Spelling::refuse(const std::string& reason) {
  if (refusal.empty()) refusal = reason;
  return "{}";
}

std::string Spelling::address(std::uint64_t bits, std::string_view wanted) {
  if (std::string code = symbols.address(bits, wanted); !code.empty()) return code;
  if (api::can_follow(bits)) return refuse("it uses an address that no driver call gave");
  return text("at({:#x})", bits);
}

std::string Spelling::scalar(const Type& type, std::uint64_t bits) {
  if (const auto found = spelt.find(bits); found != spelt.end()) return found->second;
  if (is_object(type)) {
    if (std::string code = symbols.object(&type, bits); !code.empty()) return code;
  }
  if (is_address(type) || type.kind == Kind::Handle || type.kind == Kind::Function) {
    if (bits == 0) return type.is_integer() ? "0" : "nullptr";
    if (std::string code = is_address(type) ? in_storage(bits) : ""; !code.empty()) return code;
    if (is_address(type)) return address(bits, type.name == "void const*" ? "void*" : type.name);
    if (type.name == "CUstream" && bits <= 2)
      return bits == 1 ? "CU_STREAM_LEGACY" : "CU_STREAM_PER_THREAD";
    const std::string other =
        symbols.object(nullptr, bits);  // a CUkernel may stand for a CUfunction
    return other.empty() ? refuse(text("it passes a {} that only the runner has", type.name))
                         : text("{}({})", type.name, other);
  }
  if (const std::string_view name = type.enumerator(bits); !name.empty()) {
    tag_ = name.substr(type.shared_prefix());
    return std::string(name);
  }
  if (type.kind == Kind::Float)
    return text("std::bit_cast<{}>({:#x}{})", type.name, bits, type.size == 4 ? "u" : "ull");
  if (type.kind == Kind::Signed) return std::to_string(static_cast<std::int64_t>(bits));
  if (type.kind != Kind::Unsigned) return text("{}({})", type.name, bits);
  if (const std::string code = api::can_follow(bits) ? symbols.address(bits, "CUdeviceptr") : "";
      !code.empty())
    return code;
  return bits >> 31 == 0 ? std::to_string(bits) : text("{:#x}", bits);
}

std::string Spelling::elements(const Type& element, const void* data, std::size_t length) {
  Words each;
  for (std::size_t i = 0; i < length; ++i)
    each.push_back(value(element, static_cast<const char*>(data) + i * element.size));
  return "{" + join(each, ", ") + "}";
}

std::string Spelling::value(const Type& type, const void* data) {
  if (type.is_scalar()) return scalar(type, type.load(data));
  if (type.kind == Kind::Array) {
    const std::size_t size = type.element->size;
    std::size_t length = type.size / size;
    while (length > 0 && is_all(static_cast<const char*>(data) + (length - 1) * size, size, 0))
      --length;
    return elements(*type.element, data, length);
  }
  Words fields;
  for (const api::Field* field : api::fields_in_use(type, data, tag_)) {
    fields.push_back(
        text(".{} = {}", field->name, member(*field, api::Members::of_struct(type, data), false)));
  }
  return "{" + join(fields, ", ") + "}";
}

std::string Spelling::member(const api::Field& field, const api::Members& among,
                             bool is_parameter) {
  const Type& type = *field.type;
  const void* data = among.value(field);
  const std::uint64_t bits = type.is_scalar() ? type.load(data) : 0;
  if (type.kind != Kind::Pointer || !api::can_follow(bits) || spelt.contains(bits))
    return value(type, data);
  if (std::string code = in_storage(bits); !code.empty()) return code;
  return symbols.address(bits, "").empty() ? pointer(field, among, is_parameter)
                                           : value(type, data);
}

std::string Spelling::declare(std::uint64_t start) {
  auto& [type, name, token] = storage.at(start);
  return token = symbols.add({name, cpp_name(*type)});
}

std::string Spelling::in_storage(std::uint64_t bits) {
  const auto found = storage.lower_bound(bits);
  if (found == storage.end() || bits - found->first >= found->second.type->size) return "";
  auto& [type, name, token] = found->second;
  const auto* data = reinterpret_cast<const void*>(found->first);
  if (name.empty()) {
    const bool is_array = type->kind == Kind::Array;
    const Type& element = is_array ? *type->element : *type;
    return text("lend<{}>({})", element.name, elements(element, data, type->size / element.size));
  }
  if (token.empty()) {
    declare(found->first);
    const bool unwritten = is_all(data, type->size, poison);
    const std::string start = unwritten ? "" : value(*type, data);
    assignments.push_back(
        unwritten ? text("poison({})", token)
                  : text("{} = {}", token, type->kind == Kind::Array ? "{" + start + "}" : start));
  }
  outputs.push_back({type, data, 0, token});
  return bits == found->first ? text("at(&{})", token)
                              : text("at(&{}, {})", token, bits - found->first);
}

std::string Spelling::stored(const Type& type, const void* data) {
  const auto bits = reinterpret_cast<std::uint64_t>(data);
  const auto found = storage.lower_bound(bits);
  if (found == storage.end() || bits - found->first >= found->second.type->size) {
    return refuse("it looks into memory that belongs to the driver");
  }
  const Storage& whole = found->second;
  if (whole.token.empty())
    return text("{}({})", type.is_scalar() ? "" : cpp_name(type), value(type, data));
  return whole.token + path_to(*whole.type, bits - found->first, type).value_or("");
}

std::string Spelling::output(std::string_view name, Output made) {
  const Type& type = *made.type;
  made.token = symbols.add(
      {name_for(type, name),
       made.length == 0 ? cpp_name(type) : text("std::array<{}, {}>", type.name, made.length)});
  // A lone handle is only ever written.
  if (!is_all(made.data, type.size * std::max<std::size_t>(made.length, 1), 0) &&
      (made.length != 0 || type.kind != Kind::Handle)) {
    assignments.push_back(text("{} = {}", made.token,
                               made.length == 0
                                   ? value(type, made.data)
                                   : "{" + elements(type, made.data, made.length) + "}"));
  }
  outputs.push_back(made);
  return made.length == 0 ? "&" + made.token : made.token + ".data()";
}

std::string Spelling::pointer(const api::Field& field, const api::Members& among,
                              bool is_parameter) {
  const Type& element = *field.type->element;
  const std::uint64_t bits = field.type->load(among.value(field));
  const auto* data = reinterpret_cast<const void*>(bits);
  if (field.name == "extra") return extra_list(static_cast<void* const*>(data));
  if (field.name == "kernelParams") {
    const auto sizes = parameter_sizes.find(bits);
    if (sizes == parameter_sizes.end())
      return refuse("it passes kernel arguments of unknown sizes");
    Words each;
    const auto* next = static_cast<const std::uint8_t* const*>(data);
    for (const std::size_t size : sizes->second) each.push_back(kernel_argument({*next++, size}));
    return text("params({}).read_only()", join(each, ", "));
  }
  if (element.kind == Kind::Void) return untyped(field, among, is_parameter);
  if (element.kind == Kind::Char && field.type->points_to_const) {
    const auto* characters = static_cast<const char*>(data);
    if (field.name != "fname" && field.name != "fileName" && field.name != "path")
      return quote(characters);
    try {
      const std::string content = read_bytes(characters, 1 << 20);
      return content.find('\0') == std::string::npos ? text("file_with({})", image(content))
                                                     : refuse("it loads a binary file by its path");
    } catch (const std::runtime_error&) {
      return quote(characters);  // a case may name a missing file on purpose
    }
  }
  const std::size_t length =
      element.kind == Kind::Char ? among.number("len").value_or(1) : among.length(field);
  const bool is_list = api::length_of(field, among.fields) != nullptr || element.kind == Kind::Char;
  const bool is_read_only = field.type->points_to_const || !is_parameter ||
                            (is_list && !is_all(data, length * element.size, 0));
  if (is_read_only) return text("lend<{}>({})", element.name, elements(element, data, length));
  return output(field.name, {&element, data, is_list ? std::max<std::size_t>(length, 1) : 0, ""});
}

std::string Spelling::untyped(const api::Field& field, const api::Members& among,
                              bool is_parameter) {
  const auto* data = *static_cast<const std::uint8_t* const*>(among.value(field));
  const auto known = parameter_sizes.find(reinterpret_cast<std::uint64_t>(data));
  if (field.name == "image" || field.name == "code" || field.name == "fatCubin" ||
      (field.name == "data" && among.number("type"))) {
    const auto* characters = reinterpret_cast<const char*>(data);
    return image(known != parameter_sizes.end() ? std::string_view(characters, known->second[0])
                                                : std::string_view(characters));
  }
  const std::optional<std::uint64_t> size =
      among.number("ByteCount") ? among.number("ByteCount") : among.number("dataSize");
  if (!is_parameter || (!size && field.name != "value"))
    return refuse(text("its '{}' points into the runner's own memory", field.name));
  if (field.type->points_to_const) return text("lend({})", bytes({data, size.value_or(8)}));
  const std::string token =
      symbols.add({std::string(field.name), text("std::array<uint8_t, {}>", size.value_or(8))});
  outputs.push_back({&api::type_named("char"), data, 0, token});
  return token + ".data()";
}

Words Spelling::learn(const Output& output, api::Id id, const api::Members& call) {
  Words tests;
  if (output.type->kind == Kind::Char) return tests;
  if (output.length == 0) learn(*output.type, output.data, output.token, id, call, tests);
  for (std::size_t i = 0; i < output.length; ++i) {
    learn(*output.type, static_cast<const char*>(output.data) + i * output.type->size,
          text("{}[{}]", output.token, i), id, call, tests);
  }
  return tests;
}

void Spelling::learn(const Type& type, const void* data, const std::string& code, api::Id id,
                     const api::Members& among, Words& tests) {
  if (is_all(data, type.size, poison)) return;
  const std::string_view function = api::function(id).base;
  if (type.kind == Kind::Array && type.element->kind != Kind::Char) {
    for (std::size_t at = 0; at < type.size; at += type.element->size) {
      learn(*type.element, static_cast<const char*>(data) + at,
            text("{}[{}]", code, at / type.element->size), id, among, tests);
    }
  } else if (type.kind == Kind::Struct) {
    const api::Members members = api::Members::of_struct(type, data);
    for (const api::Field* field : api::fields_in_use(type, data, tag_)) {
      const std::string part = text("{}.{}", code, field->name);
      const std::uint64_t graphs =
          field->name == "phGraph_out" ? field->type->load(members.value(*field)) : 0;
      if (api::can_follow(graphs))
        learn({field->type->element, reinterpret_cast<const void*>(graphs),
               members.number("size").value_or(1), part},
              id, among);
      learn(*field->type, members.value(*field), part, id, members, tests);
    }
  } else if (type.is_scalar()) {
    const std::uint64_t bits = type.load(data);
    const bool is_made = api::making(id) != nullptr ||
                         (function.starts_with("cuGraphAdd") && code.ends_with(".dptr"));
    const std::string known = is_address(type)  ? symbols.address(bits, "")
                              : is_object(type) ? symbols.object(&type, bits)
                                                : "";
    if (is_address(type) && api::can_follow(bits) && (is_made || known.empty())) {
      const std::uint64_t rows = among.number("Height").value_or(1);
      const auto size = among.number("bytesize") ? among.number("bytesize")
                        : among.number("pPitch") ? among.number("pPitch")
                        : among.number("bytes")  ? among.number("bytes")
                                                 : among.number("size");
      symbols.add_region(bits, size.value_or(1) * rows, code, type.is_integer());
    } else if (is_object(type) && (bits != 0 || type.name == "CUdevice")) {
      // A driver may give a destroyed object's handle to a new one, so only a question keeps the
      // old name.
      const bool asks = function.ends_with("Current") ||
                        function.find("GetCtx") != std::string_view::npos ||
                        function.ends_with("GetDevice");
      if (known.empty() || !asks) symbols.add_object(type, bits, code);
      tests.push_back(known.empty() || !asks ? text("{} != {}{{}}", code, type.name)
                                             : text("{} == {}", code, known));
    } else if (!is_address(type) && type.kind != Kind::Function) {
      tests.push_back(text("{} == {}", code, scalar(type, bits)));
    }
  }
}

}  // namespace cuconform::driver
