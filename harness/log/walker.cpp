#include "log/walker.hpp"

#include <algorithm>
#include <cstring>

#include "support/files.hpp"

namespace cuconform::log {
namespace {

using api::Access;
using api::Kind;
using api::Members;
using api::Shape;

constexpr std::size_t most_depth = 8;  // variables may point to each other

bool may_change(const Value& value) {
  return value.variable() != nullptr || (value.followed && value.access >= Access::Out) ||
         (value.op == Op::None && std::ranges::any_of(value.parts, may_change));
}

void start(Value& value, const api::Type& type, const api::Field* field, std::uint64_t bits) {
  value.data.clear();
  value = {Op::None, &type, bits, std::move(value.data), std::move(value.parts), field};
}

// A part for bytes that have no type of their own.
void set_bytes(Value& part, const Value& list, const void* from, std::optional<std::size_t> size) {
  start(part, *list.type->element, nullptr, reinterpret_cast<std::uint64_t>(from));
  part.parts.clear();
  part.followed = size && api::can_follow(part.bits);
  if (part.followed) part.data.assign(static_cast<const char*>(from), *size);
}

// One place in a walk. Each step down makes a changed copy.
struct Walk {
  const Walker& walker;
  const Members& among;
  std::optional<CUresult> result = {};  // once the call has returned
  api::Row row = {};
  std::size_t index = 0;  // in its list
  std::size_t depth = 0;
  bool is_valid = true;         // otherwise pointers here may be anything
  std::size_t room = SIZE_MAX;  // the length of a list before the call

  void read(Value& value, const api::Type& type, const api::Field* field, const void* data) const {
    start(value, type, field, type.is_scalar() ? type.load(data) : 0);
    if (type.kind == Kind::Struct) return read_fields(value, static_cast<const char*>(data));
    if (type.kind == Kind::Array) return read_elements(value, data, type.size / type.element->size);
    if (row.meaning != nullptr && type.is_address() && value.bits != 0) {
      value.access = row.meaning->access;
      value.shape = row.meaning->shape;
      value.length = among.length(*row.meaning, index);
    }
    if (!type.is_address() || !follow(value)) {
      const auto origin = walker.origins.find(data);
      const bool holds = origin != walker.origins.end() && origin->second.bits == value.bits;
      value.parts.clear();
      if (holds) value.parts = origin->second.parts;
    }
  }

  void read_elements(Value& value, const void* data, std::size_t count) const {
    const api::Type& type = *value.type->element;
    value.parts.resize(std::min(count, walker.most_elements));
    Walk each = *this;
    for (each.index = 0; each.index < value.parts.size(); ++each.index) {
      each.read(value.parts[each.index], type, nullptr,
                static_cast<const char*>(data) + each.index * type.size);
    }
  }

  void read_fields(Value& value, const char* data) const {
    const Members inside = Members::of_struct(*value.type, data, &among);
    std::size_t count = 0;
    for (const api::Field& field : inside.fields) {
      const char* at = data + field.offset;
      if (std::all_of(at, at + field.type->size, [](char byte) { return byte == 0; })) continue;
      // A field that its tag does not select is kept if it has bytes of its own.
      const bool is_used = inside.uses(field);
      if (!is_used && std::ranges::count(inside.fields, field.offset, &api::Field::offset) > 1)
        continue;
      if (count == value.parts.size()) value.parts.emplace_back();
      Walk{walker, inside, result, api::row_of(field), 0, depth + 1, is_valid && is_used}.read(
          value.parts[count++], *field.type, &field, at);
    }
    value.parts.resize(count);
  }

  // To what the pointer leads to.
  [[nodiscard]] Walk beyond(const Value& pointer) const {
    const bool is_written = pointer.access >= Access::Out && result;
    const bool holds_pointers =
        is_written ? result == CUDA_SUCCESS
                   : pointer.access == Access::In || pointer.access == Access::Both;
    return {walker, among, result, {row.element}, 0, depth + 1, is_valid && holds_pointers};
  }

  bool follow(Value& pointer) const {
    if (!api::can_follow(pointer.bits) || depth > most_depth) return false;
    if (walker.may_follow && !(is_valid && walker.may_follow(pointer))) return false;
    if (Value variable = walker.variable_at(pointer.bits); variable.op != Op::None) {
      const auto* whole = reinterpret_cast<const char*>(variable.bits);
      if (walker.keeps_data) variable.data.assign(whole, variable.type->size);
      beyond(pointer).read(variable.parts.emplace_back(), *variable.type, nullptr, whole);
      pointer.parts = {std::move(variable)};
      return true;
    }
    const Table::Memory* memory = walker.allocations.memory(pointer.bits);
    const bool is_for_driver_to_set = depth != 0 && pointer.access == Access::Out && !result;
    if (!is_valid || pointer.type->kind != Kind::Pointer || is_for_driver_to_set ||
        (memory != nullptr && memory->is_live && pointer.bits < memory->end)) {
      return false;
    }
    return pointer.followed = read_target(pointer, reinterpret_cast<const char*>(pointer.bits));
  }

  bool read_target(Value& pointer, const char* target) const {
    if (pointer.shape == Shape::One || pointer.shape == Shape::List) {
      beyond(pointer).read_elements(pointer, target, std::min<std::size_t>(pointer.length, room));
      return true;
    }
    if (pointer.shape == Shape::Arguments) return !result && read_kernel_arguments(pointer);
    if (pointer.shape == Shape::Extra) return !result && read_extra(pointer);
    pointer.parts.clear();
    const bool is_input = pointer.access == Access::In;
    const std::size_t most = pointer.length != 0 ? pointer.length : SIZE_MAX;
    switch (pointer.shape) {
      case Shape::Path:
      case Shape::Text:
        if (is_input || result == CUDA_SUCCESS) pointer.data.assign(target, strnlen(target, most));
        if (pointer.shape == Shape::Path && walker.keeps_data) read_file(pointer);
        return true;
      case Shape::Code: {
        if (!is_input || !walker.keeps_data) return false;
        const auto size = walker.sizes_of(pointer.bits, among);
        pointer.data.assign(target, size ? size->front() : strnlen(target, most));
        return true;
      }
      case Shape::Memory:
      case Shape::Bytes:
        if (depth != 0 || pointer.access == Access::None) return false;
        if (pointer.shape == Shape::Memory && !walker.keeps_data) return false;
        if (is_input || (result && pointer.shape == Shape::Bytes))
          pointer.data.assign(target, pointer.length);
        return true;
      default:
        return false;
    }
  }

  static void read_file(Value& path) {
    try {
      path.parts.push_back({.op = Op::Data, .data = read_bytes(path.data, 1 << 20)});
    } catch (const std::runtime_error&) {
      // A case may name a missing file on purpose.
    }
  }

  bool read_kernel_arguments(Value& list) const {
    const auto sizes = walker.sizes_of(list.bits, among);
    if (!sizes) return false;
    const auto* each = reinterpret_cast<const void* const*>(list.bits);
    list.parts.resize(sizes->size());
    for (std::size_t i = 0; i < sizes->size(); ++i)
      set_bytes(list.parts[i], list, each[i], (*sizes)[i]);
    return true;
  }

  // Keys and values alternate. The runner has a page of poison after its buffer, for a size that
  // is too large on purpose.
  bool read_extra(Value& list) const {
    const auto* each = reinterpret_cast<void* const*>(list.bits);
    std::size_t count = 0;
    std::size_t stated = 0;
    for (; each[count] != CU_LAUNCH_PARAM_END; count += 2) {
      if (each[count] == CU_LAUNCH_PARAM_BUFFER_SIZE && each[count + 1] != nullptr)
        stated = *static_cast<const std::size_t*>(each[count + 1]);
    }
    list.parts.resize(count);
    for (std::size_t i = 0; i < count; i += 2) {
      std::optional<std::size_t> size;
      if (each[i] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = sizeof stated;
      if (each[i] == CU_LAUNCH_PARAM_BUFFER_POINTER) {
        const auto real = walker.sizes_of(reinterpret_cast<std::uint64_t>(each[i + 1]), among);
        if (real) size = std::clamp(stated, real->front(), real->front() + 4096);
      }
      set_bytes(list.parts[i], list, each[i], std::nullopt);
      set_bytes(list.parts[i + 1], list, each[i + 1], size);
    }
    return true;
  }
};

}  // namespace

void Walker::read_arguments(Call& call, const void* const* arguments) const {
  const Members among = Members::of_call(call.function, arguments);
  call.arguments.resize(among.fields.size());
  for (std::size_t i = 0; i < among.fields.size(); ++i) {
    const api::Field& field = among.fields[i];
    Walk{*this, among, {}, field.type->is_address() ? api::row_of(field) : api::Row()}.read(
        call.arguments[i], *field.type, &field, arguments[i]);
  }
}

void Walker::read_results(Call& call, const void* const* arguments) const {
  const Members among = Members::of_call(call.function, arguments);
  call.results.resize(std::ranges::count_if(call.arguments, may_change));
  for (std::size_t i = 0, next = 0; next < call.results.size(); ++i) {
    const Value& before = call.arguments[i];
    if (!may_change(before)) continue;
    Walk{*this, among, call.result, api::row_of(*before.field), 0, 0, true, before.length}.read(
        call.results[next++], *before.type, before.field, arguments[i]);
  }
}

Value Walker::read(const api::Type& type, const void* data) const {
  const Members none{};
  Value value;
  Walk{*this, none}.read(value, type, nullptr, data);
  return value;
}

Value Walker::variable_at(std::uint64_t address) const {
  const auto found = variables.lower_bound(address);
  if (found == variables.end() || address - found->first >= found->second.type->size) return {};
  const auto& [type, name, serial] = found->second;
  return {Op::Variable,
          type,
          found->first,
          "",
          {{.op = Op::Text, .data = name}, {.op = Op::Number, .bits = serial}}};
}

}  // namespace cuconform::log
