#include "log/views/trace.hpp"

#include <algorithm>

#include "log/views/spelling.hpp"

namespace cuconform::log {
namespace {

using api::Kind;
using api::Shape;

constexpr std::size_t most_elements = 16;
constexpr std::size_t most_lines = 5000;

std::string show(const Value& value);

std::string show_parts(std::span<const Value> parts) {
  Words shown;
  for (const Value& part : parts) {
    if (part.field != nullptr) {
      shown.push_back(text("{}={}", part.field->name, show(part)));
    } else if (shown.size() <= most_elements) {
      shown.push_back(shown.size() < most_elements ? show(part) : "...");
    }
  }
  return join(shown, ", ");
}

std::string show(const Value& value) {
  if (value.op != Op::None) throw BadLog("an argument has no type");
  const api::Type& type = *value.type;
  if (type.kind == Kind::Array) return "[" + show_parts(value.parts) + "]";
  if (type.kind == Kind::Struct) return "{" + show_parts(value.parts) + "}";
  if (value.variable() != nullptr && value.shape == Shape::Text) {
    std::string characters;
    for (const Value& each : (*value.variable())[2].parts)
      characters += static_cast<char>(each.bits);
    return quote(characters.substr(0, characters.find('\0')));
  }
  if (const Value* variable = value.variable())
    return (variable->type->kind == Kind::Array ? "" : "&") + show((*variable)[2]);
  if (value.followed && value.shape == Shape::One) return "&" + show(value[0]);
  if (value.followed && value.shape == Shape::List) return "[" + show_parts(value.parts) + "]";
  if (value.followed && (value.shape == Shape::Text || value.shape == Shape::Path))
    return quote(value.data.substr(0, 200));
  if (const std::string_view name = type.enumerator(value.bits); !name.empty())
    return std::string(name);
  if (type.kind == Kind::Signed) return std::to_string(static_cast<std::int64_t>(value.bits));
  const bool in_hex = value.bits > 0xFFFFF || (type.kind == Kind::Handle && value.bits != 0);
  return in_hex ? text("{:#x}", value.bits) : std::to_string(value.bits);
}

// With what the driver wrote in the place of what was there.
std::string show(Call call) {
  for (Value& result : call.results)
    *std::ranges::find(call.arguments, result.field, &Value::field) = std::move(result);
  return text("{}({}) = {}", call.symbol(), show_parts(call.arguments),
              call.result ? api::result_name(*call.result) : "(no return)");
}

bool is_arbitrary(const api::Type& type) {
  return type.is_address() || is_handle(type) || type.kind == Kind::Function;
}

void blank(Value& value) {
  if (value.op != Op::None) return;
  if (is_arbitrary(*value.type)) value.bits = 0;
  if (value.shape == Shape::Text || value.shape == Shape::Path) value.followed = false;
  if (value.type->kind == Kind::Array) value.parts.clear();  // it is opaque, or reserved
  std::ranges::for_each(value.parts, blank);
}

// Only what is left of them.
std::string show_blanked(std::vector<Value> values) {
  std::ranges::for_each(values, blank);
  std::erase_if(values, [](const Value& value) {
    return is_arbitrary(*(value.followed && !value.parts.empty() ? value[0] : value).type);
  });
  return show_parts(values);
}

}  // namespace

Words answers_of(Reader log) {
  Words lines;
  std::chrono::nanoseconds latest{};
  while (std::optional<Entry> entry = log.next()) {
    if (const auto* event = std::get_if<Event>(&*entry)) {
      lines.push_back(text("{}\t{}", latest.count(), event->what[0].data));
    } else if (Call& call = std::get<Call>(*entry); call.result) {
      latest = call.start + call.duration;
      std::erase_if(call.arguments,
                    [](const Value& each) { return each.access == api::Access::Out; });
      lines.push_back(text("{}\t{}({})\t{}\t{}", latest.count(), call.symbol(),
                           show_blanked(call.arguments), api::result_name(*call.result),
                           call.result == CUDA_SUCCESS ? show_blanked(call.results) : ""));
    }
  }
  return lines;
}

Words trace_of(Reader log) {
  Words lines;
  Words polls;  // which would repeat the same few lines without end
  for (std::optional<Entry> entry; lines.size() < most_lines && (entry = log.next());) {
    if (const auto* event = std::get_if<Event>(&*entry)) {
      if (event->what.op == Op::Remark) lines.push_back(event->what[0].data);
      continue;
    }
    Call& call = std::get<Call>(*entry);
    if (!call.is_tested && call.result) continue;
    const bool is_poll =
        call.function == api::Id::StreamQuery || call.function == api::Id::EventQuery;
    const std::string line = show(std::move(call));
    if (contains(polls, line)) continue;
    is_poll ? polls.push_back(line) : polls.clear();
    lines.push_back(line);
  }
  if (lines.size() == most_lines || log.is_cut()) lines.emplace_back("(the trace stops here)");
  return lines;
}

}  // namespace cuconform::log
