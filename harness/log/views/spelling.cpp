#include "log/views/spelling.hpp"

#include <algorithm>
#include <utility>

#include "api/reading.hpp"

namespace cuconform::log {
namespace {

using api::Access;
using api::Kind;
using api::Shape;
using api::Type;

bool is_zero(const Value& value) {
  return value.bits == 0 && std::ranges::all_of(value.parts, is_zero);
}

// The language's scalars, such as u32, are names in the program too.
std::string cpp_name(const Type& type) {
  if (type.kind != Kind::Array) return std::string(type.name);
  return text("std::array<{}, {}>", cpp_name(*type.element), type.size / type.element->size);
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

bool any_variable(const Value& value, const std::function<bool(const Value&)>& test) {
  return (value.op == Op::Variable && test(value)) ||
         std::ranges::any_of(value.parts,
                             [&](const Value& part) { return any_variable(part, test); });
}

}  // namespace

void Spelling::begin_step(Heard& heard) {
  heard_ = &heard;
  refusal.clear();
  assignments.clear();
  outputs.clear();
  results_.clear();
}

std::string Spelling::refuse(const std::string& reason) {
  if (refusal.empty()) refusal = reason;
  return "{}";
}

// `wanted` is "CUdeviceptr", "void*", or empty for whichever the code is to become.
std::string Spelling::known_address(std::uint64_t bits, std::string_view wanted) const {
  if (const auto used = heard_->uses.find(bits); used != heard_->uses.end())
    return text("{}({})", wanted == "CUdeviceptr" ? wanted : "at", used->second);
  const Table::Memory* memory = table.memory(bits);
  if (memory == nullptr) return "";
  const std::uint64_t offset = bits - memory->start;
  const bool is_start = offset == 0 && heard_->loops == 0;
  const bool is_mapped = wanted == "CUdeviceptr" && !memory->name_on_device.empty();
  const std::string& name = is_mapped ? memory->name_on_device : memory->name;
  if (memory->is_device_pointer || is_mapped ? wanted == "CUdeviceptr"
                                             : wanted == "void*" && is_start)
    return is_start ? name : text("{} + {}", name, offset);

  return is_start ? text("at({})", memory->name) : text("at({}, {})", memory->name, offset);
}

std::string Spelling::address(std::uint64_t bits, std::string_view wanted) {
  if (std::string code = known_address(bits, wanted); !code.empty()) return code;
  if (api::can_follow(bits)) return refuse("it uses an address that no driver call gave");
  return text("at({:#x})", bits);
}

std::string Spelling::scalar(const Type& type, std::uint64_t bits) {
  if (const auto used = heard_->uses.find(bits); used != heard_->uses.end() && is_handle(type))
    return text("{}({})", type.name, used->second);
  if (const std::string* code = is_handle(type) ? table.handle(&type, bits) : nullptr) return *code;
  if (type.is_address() || type.kind == Kind::Handle || type.kind == Kind::Function) {
    if (bits == 0) return type.is_integer() ? "0" : "nullptr";
    if (type.is_address()) return address(bits, type.name == "void const*" ? "void*" : type.name);
    if (type.name == "CUstream" && bits <= 2)
      return bits == 1 ? "CU_STREAM_LEGACY" : "CU_STREAM_PER_THREAD";
    const std::string* other = table.handle(nullptr, bits);  // a CUkernel may be a CUfunction
    return other == nullptr ? refuse(text("it passes a {} that only the runner has", type.name))
                            : text("{}({})", type.name, *other);
  }
  if (const std::string_view name = type.enumerator(bits); !name.empty()) return std::string(name);
  if (type.kind == Kind::Float)
    return text("std::bit_cast<{}>({:#x}{})", type.name, bits, type.size == 4 ? "u" : "ull");
  if (type.kind == Kind::Signed) return std::to_string(static_cast<std::int64_t>(bits));
  if (type.kind != Kind::Unsigned) return text("{}({})", type.name, bits);
  if (std::string code = known_address(bits, "CUdeviceptr"); !code.empty()) return code;
  return bits >> 31 == 0 ? std::to_string(bits) : text("{:#x}", bits);
}

std::string Spelling::elements(std::span<const Value> parts) {
  Words each;
  for (const Value& part : parts)
    each.push_back((part.field != nullptr ? text(".{} = ", part.field->name) : "") + value(part));
  return "{" + join(each, ", ") + "}";
}

std::string Spelling::value(const Value& value) {
  if (value.op != Op::None) return host(value);
  const Type& type = type_of(value);
  if (!type.is_scalar()) {
    std::span<const Value> parts = value.parts;
    while (type.kind == Kind::Array && !parts.empty() && is_zero(parts.back()))
      parts = parts.first(parts.size() - 1);
    const std::string code = elements(parts);
    return heard_->used_structs.contains(code) ? heard_->used_structs[code] : code;
  }
  if (const auto found = meanings_.find(value.bits); found != meanings_.end()) return found->second;
  if (const Value* variable = value.variable()) return into_variable(value.bits, *variable);
  if (const Value* origin = value.origin()) {
    std::string code = from_driver(*origin);
    if (!code.empty() && origin->op == Op::Read && (*origin)[0].type == &type) return code;
    if (!code.empty())
      return type.kind == Kind::Pointer ? text("at({})", code) : text("({}){}", type.name, code);
  }
  return value.followed ? target(value) : scalar(type, value.bits);
}

// What a parameter points to becomes a variable if the call may write it.
std::string Spelling::argument(const Value& pointer) {
  const bool is_option_list = pointer.access == Access::Both && pointer.shape == Shape::List;
  if (!pointer.followed || pointer.access < Access::Out || is_option_list) return value(pointer);
  const Type& type = *pointer.type->element;
  const bool is_one = pointer.shape == Shape::One;
  const std::string_view name =
      is_handle(type) ? type.name.substr(2) : pointer.field->name;  // "stream" for a CUstream
  const std::string& token = results_[pointer.field] = symbols_.add(
      {std::string(name),
       is_one ? cpp_name(type)
              : text("std::array<{}, {}>", type.kind == Kind::Void ? "uint8_t" : type.name,
                     std::max<std::size_t>(pointer.length, 1)),
       "", heard_->loops > 0});
  // A lone handle is only ever written.
  if (!std::ranges::all_of(pointer.parts, is_zero) && (!is_one || type.kind != Kind::Handle)) {
    assignments.push_back(
        text("{} = {}", token, is_one ? value(pointer[0]) : "{" + elements(pointer.parts) + "}"));
  }
  outputs.push_back(token);
  return is_one ? "&" + token : token + ".data()";
}

std::string Spelling::target(const Value& pointer) {
  Words each;
  switch (pointer.shape) {
    case Shape::One:
    case Shape::List:
      return text("lend<{}>({})", pointer.type->element->name, elements(pointer.parts));
    case Shape::Arguments:
      for (const Value& part : pointer.parts) each.push_back(kernel_argument(part.data));
      return text("params({}){}{}", join(each, ", "), guard(), place(pointer.bits));
    case Shape::Extra:
      return extra_list(pointer);
    case Shape::Code:
      return image(pointer.data);
    case Shape::Path:
      if (pointer.parts.empty()) return quote(pointer.data);
      if (pointer[0].data.find('\0') != std::string::npos)
        return refuse("it loads a binary file by its path");
      return text("file_with({})", image(pointer[0].data));
    case Shape::Text:
      return quote(pointer.data);
    default:
      return text("lend({})", bytes(pointer.data));
  }
}

// A driver can tell when it is lent the same address twice, so a program does that too.
std::string Spelling::place(std::uint64_t lent) {
  return text(" | Place{{{}}}", places_.try_emplace(lent, places_.size()).first->second);
}

std::string Spelling::declare(const Value& variable) {
  return variables_[variable[1].bits] =
             symbols_.add({variable[0].data, cpp_name(type_of(variable)), "", heard_->loops > 0});
}

std::string Spelling::into_variable(std::uint64_t bits, const Value& variable) {
  const Value& whole = variable[2];
  const bool is_array = type_of(whole).kind == Kind::Array;
  if (variable[0].data.empty()) {
    return text("lend<{}>({}){}", (is_array ? whole.type->element : whole.type)->name,
                elements(is_array ? std::span(whole.parts) : std::span(&whole, 1)),
                place(variable.bits));
  }
  if (!variables_.contains(variable[1].bits)) {
    const std::string token = declare(variable);
    const bool unwritten = variable.data.find_first_not_of('\xCD') == std::string::npos;
    const std::string start = unwritten ? "" : value(whole);
    assignments.push_back(unwritten ? text("poison({})", token)
                                    : text("{} = {}", token, is_array ? "{" + start + "}" : start));
  }
  const std::string& token = outputs.emplace_back(variables_[variable[1].bits]);
  return bits == variable.bits && heard_->loops == 0
             ? text("at(&{})", token)
             : text("at(&{}, {})", token, bits - variable.bits);
}

// A variable that no call has been given is spelt as its value.
std::string Spelling::read(const Value& term) {
  const Type& type = type_of(term[0]);
  const bool is_stored = term.parts.size() > 1;
  if (is_stored && term[2].bits >= type_of(term[1]).size)
    return refuse("it looks into memory that belongs to the driver");
  const auto found = is_stored ? variables_.find(term[1][1].bits) : variables_.end();
  if (found != variables_.end())
    return found->second + path_to(*term[1].type, term[2].bits, type).value_or("");
  if (is_stored) return text("{}({})", type.is_scalar() ? "" : cpp_name(type), value(term[0]));
  return std::string(type.is_scalar() ? "" : type.name) + value(term[0]);
}

// A term that holds an answer of the driver's; empty for any other. Spelt as its value, it would
// have the program judge every driver by this one's answer.
std::string Spelling::from_driver(const Value& term) {
  if (!any_variable(term, [this](const Value& used) { return variables_.contains(used[1].bits); }))
    return "";
  const std::string earlier = std::exchange(refusal, "");
  const std::string code = term.op == Op::Read ? read(term) : value(term);
  return std::exchange(refusal, earlier).empty() ? code : "";
}

void Spelling::use(const Value& read) {
  const std::string code = from_driver(read);
  const Value& held = read[0];
  const Table::Memory* memory = table.memory(held.bits);
  const std::string* known = memory != nullptr && memory->start == held.bits
                                 ? &memory->name
                                 : table.handle(held.type, held.bits);
  if (code.empty() || (known != nullptr && *known == code)) return;
  (type_of(held).is_scalar() ? heard_->uses[held.bits]
                             : heard_->used_structs[elements(held.parts)]) = code;
  refusal.clear();
}

std::string Spelling::define(const Value& variable, const Value& source) {
  const std::string code = from_driver(source);
  if (code.empty()) return "";
  const std::string token = declare(variable);
  return type_of(variable).is_scalar() ? text("{} = ({}){};", token, variable.type->name, code)
                                       : text("std::memcpy(&{0}, &{1}, sizeof {0});", token, code);
}

void Spelling::learn(api::Id function, const Value& result, const std::string& code) {
  table.learn(function, result, code, [this](const Value& part, auto& name, auto* kept) {
    const Type& type = *part.type;
    if (type.is_address() || type.kind == Kind::Function || type.kind == Kind::Char) return;
    const bool is_new = is_handle(type) && (part.bits != 0 || type.name == "CUdevice") && !kept;
    heard_->latest.push_back(is_new ? text("{} != {}{{}}", name, type.name)
                                    : text("{} == {}", name, scalar(type, part.bits)));
  });
}

void Spelling::learn(const Call& call) {
  heard_->latest.clear();
  table.retire(call);
  for (const Value& result : call.results) {
    any_variable(result, [&](const Value& variable) {
      const auto found = variables_.find(variable[1].bits);
      if (found == variables_.end() || variable.parts.size() < 3) return false;
      if (const auto old = known_bytes_.find(contents_[found->first]); old != known_bytes_.end())
        known_bytes_.erase(old);
      contents_[found->first] = variable.data;
      if (variable.data.size() > 8) known_bytes_[variable.data] = text("bytes({})", found->second);
      if (variable[2].op == Op::None) learn(call.function, variable[2], found->second);
      return false;
    });
    const auto own = results_.find(result.field);
    for (std::size_t i = 0; own != results_.end() && result.followed && i < result.parts.size();
         ++i) {
      if (result[i].op != Op::None) continue;
      learn(call.function, result[i],
            result.shape == Shape::One ? own->second : text("{}[{}]", own->second, i));
      if (call.function == api::Id::MemHostGetDevicePointer_v2)
        table.add_mapping(call.arguments[1].bits, result[i].bits, own->second);
    }
  }
  heard_->answers.insert(heard_->answers.end(), heard_->latest.begin(), heard_->latest.end());
}

}  // namespace cuconform::log
