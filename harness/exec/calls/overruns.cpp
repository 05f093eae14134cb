// Refuses a call that would run past the memory that it is given. A driver may refuse an overrun,
// carry it out, or crash, and is right each time.
#include "api/reading.hpp"
#include "exec/calls/plain_call.hpp"
#include "log/walker.hpp"

namespace cuconform::exec {
namespace {

using api::Access;
using api::Shape;

struct Extent {
  std::uint64_t start;
  std::uint64_t end;
  bool on_device;
  bool driver_knows;  // so that it can refuse an overrun
  bool is_mapping = false;
  bool is_variable = false;
};

std::optional<Extent> extent_round(const Frame& frame, std::uint64_t address) {
  if (const Value* value = frame.variables().holding(address)) {
    const auto start = reinterpret_cast<std::uint64_t>(value->bytes().data());
    return Extent{start, start + value->type.size, false, false, false, true};
  }
  if (const auto made = frame.ledger().allocations.at(address))
    return Extent{made->start, made->end, made->on_device, true, made->is_mapping};
  for (const Buffer* buffer : frame.objects().all<Buffer>()) {
    if (!buffer->is_whole || buffer->lifetime.is_over()) continue;
    const bool is_pageable = buffer->pages && buffer->registration.get() == nullptr;
    for (const std::uint64_t start :
         {std::uint64_t{buffer->device}, reinterpret_cast<std::uint64_t>(buffer->host)}) {
      if (start != 0 && address - start < buffer->size)
        return Extent{start, start + buffer->size, buffer->on_device(), !is_pageable};
    }
  }
  return std::nullopt;
}

bool has_array(const log::Value& value) {
  return (value.type->name == "CUarray" && value.bits != 0) ||
         std::ranges::any_of(value.parts, has_array);
}

// Looks at each pointer before the walker follows it.
struct Search {
  const Frame& frame;
  const Evaluation& evaluation;
  // A list of addresses has their sizes in another list, so all lists are measured first.
  bool lists_fit = false;
  bool met_addresses = false;
  bool may_be_refused = false;
  std::string name = {};     // of the last pointer that has one
  std::string overrun = {};  // the first that `try` could excuse

  bool may_follow(const log::Value& pointer) {
    if (pointer.field != nullptr) name = pointer.field->name;
    if (pointer.access == Access::None) return false;
    const bool is_typed = pointer.shape == Shape::One || pointer.shape == Shape::List;
    if (!fits(pointer, api::times(pointer.length, is_typed ? pointer.type->element->size : 1)))
      return false;
    if (!is_typed || pointer.access == Access::Out) return false;
    if (pointer.field == nullptr || api::row_of(*pointer.field).element == nullptr) return true;
    met_addresses = true;
    return lists_fit;
  }

  // False too where nothing is known.
  bool fits(const log::Value& pointer, std::uint64_t needed) {
    // A sum stays with what it started from, unless that is one of several mappings in a range.
    std::optional<Extent> extent = extent_round(frame, evaluation.start_of_sum(pointer.bits));
    if (!extent || extent->is_mapping) extent = extent_round(frame, pointer.bits);
    const bool is_memory = pointer.shape == Shape::Memory;
    if (!extent || (extent->on_device && !is_memory)) {
      may_be_refused |= is_memory;
      return false;
    }
    const bool is_inside = pointer.bits >= extent->start && pointer.bits < extent->end;
    const std::uint64_t room = is_inside ? extent->end - pointer.bits : 0;
    if (needed <= room) return true;
    if ((!is_memory || extent->is_variable) && pointer.access != Access::In) {
      throw std::logic_error(
          text("{} has room for {} bytes, and the call may write {}", name, room, needed));
    }
    may_be_refused |= extent->driver_knows || !is_memory;
    if (overrun.empty())
      overrun = text("{} has room for {} bytes, and the call needs {}", name, room, needed);
    return false;
  }
};

}  // namespace

void refuse_overruns(const Frame& frame, const Evaluation& evaluation, Id id,
                     const void* const* arguments) {
  Search search{frame, evaluation};
  log::Walker walker;
  walker.may_follow = [&search](const log::Value& pointer) { return search.may_follow(pointer); };
  log::Call call;
  call.function = id;
  walker.read_arguments(call, arguments);
  search.lists_fit = search.overrun.empty();
  if (search.met_addresses && search.lists_fit) walker.read_arguments(call, arguments);
  if (search.overrun.empty()) return;
  // A case may ask for a refusal, where the driver has something to go by.
  if (frame.trying && (search.may_be_refused || std::ranges::any_of(call.arguments, has_array)))
    return;
  throw std::logic_error(search.overrun);
}

}  // namespace cuconform::exec
