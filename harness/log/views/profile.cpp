#include "log/views/profile.hpp"

#include <algorithm>
#include <set>

#include "support/text.hpp"

namespace cuconform::log {
namespace {

struct Description {
  const Namer& name;
  std::set<std::string> words = {};
  std::uint64_t bytes = 0;

  void add_address(const Value& value) {
    using api::Shape;
    constexpr std::array roles{"memory", "from", "to", "memory"};
    const bool is_code = value.shape == Shape::Code || value.shape == Shape::Path;
    if (value.shape == Shape::Extra) words.emplace("arguments=packed");
    if (value.shape == Shape::Memory) bytes = std::max(bytes, value.length);
    if (value.shape != Shape::Memory && !is_code) return;
    if (const std::string_view what = name(value); !what.empty())
      words.insert(text("{}={}", is_code ? "code" : roles.at(std::size_t(value.access)), what));
  }

  void add(const Value& value, bool is_input) {
    // A launch attribute goes by its id alone, which the watcher can tell in a few nanoseconds.
    if (value.op != Op::None || value.type->name == "CUlaunchAttributeValue") return;
    constexpr std::array streams{"0", "legacy", "per-thread", "created"};
    const api::Type& type = *value.type;
    const std::string_view field = value.field != nullptr ? value.field->name : "";
    switch (is_input ? detail_of(type, field) : Detail::None) {
      case Detail::Choice: {
        const std::string_view known = type.enumerator(value.bits);
        words.insert(known.empty() ? text("{}={}", type.name, value.bits) : std::string(known));
        break;
      }
      case Detail::Flags:
        words.insert(text("flags={:#x}", value.bits));
        break;
      case Detail::Stream:
        words.insert(text("stream={}", streams.at(stream_class(value.bits))));
        break;
      case Detail::Size:
        bytes = std::max(bytes, value.bits);
        break;
      case Detail::None:
        add_address(value);
    }
    // A log leaves out the fields that are zero.
    for (const api::Field& each : type.fields) {
      const bool has_name = each.type->name == "CUstream" || !each.type->enumerator(0).empty();
      if (has_name && api::row_of(each).choice == nullptr &&
          std::ranges::count(value.parts, &each, &Value::field) == 0)
        add({.type = each.type}, is_input);
    }
    for (const Value& part : value.parts) {
      const bool is_answer = value.access == api::Access::Out ||
                             (value.access == api::Access::Both && part.type->is_scalar());
      add(part, is_input && !is_answer);
    }
  }
};

}  // namespace

Detail detail_of(const api::Type& type, std::string_view name) {
  if (type.kind == api::Kind::Enum) return Detail::Choice;
  if (type.name == "CUstream") return Detail::Stream;
  if (!type.is_integer()) return Detail::None;
  if (name == "flags" || name.ends_with("Flags")) return Detail::Flags;
  // The size of memory that has an address is that address's length.
  return name == "size" || name == "sharedMemBytes" ? Detail::Size : Detail::None;
}

std::string kind_of(const Call& call, const Namer& name) {
  Description all{name};
  for (const Value& argument : call.arguments) all.add(argument, true);
  if (all.bytes != 0) all.words.insert(text("bytes={}", size_class(all.bytes)));
  return join(Words(all.words.begin(), all.words.end()), " ");
}

}  // namespace cuconform::log
