#include "exec/state/allocations.hpp"

#include "api/facts.hpp"
#include "api/reading.hpp"

namespace cuconform::exec {

std::uint64_t Allocations::note(api::Id id, const void* const* arguments) {
  const std::string_view name = api::function(id).base;
  if (!name.starts_with("cuMem") && !name.starts_with("cuCtxDestroy") &&
      !name.starts_with("cuDevicePrimaryCtxRe")) {
    return 0;
  }
  const api::Members call = api::Members::of_call(id, arguments);
  const api::Field& first = call.fields.front();
  const auto value = [&](std::string_view member) { return call.number(member).value_or(0); };
  const api::Making* making = api::making(id);
  const std::lock_guard lock(mutex_);
  if (making != nullptr && making->undoer.starts_with("cuMemFree")) {
    // A pitch that is too small must not become the case's mistake.
    const std::uint64_t size =
        std::max(call.length(*api::row_of(first).element), value("WidthInBytes") * value("Height"));
    const std::uint64_t start = value(first.name);
    add({start, api::plus(start, size), name == "cuMemAlloc" || name == "cuMemAllocPitch"});
    return size;
  }
  if (name == "cuMemMap") {
    add({value("ptr"), value("ptr") + value("size"), false, true});
  } else if (name == "cuMemUnmap") {
    erase_within(value("ptr"), value("ptr") + value("size"));
  } else if (name.starts_with("cuMemFree")) {
    const auto gone = by_start_.extract(first.type->load(arguments[0]));
    if (gone && name != "cuMemFreeAsync") gone.mapped().lifetime.end();
  } else if (!name.starts_with("cuMem")) {
    by_start_.clear();  // their addresses may come round in other ways
  }
  return 0;
}

void Allocations::add(const Allocation& made) {
  const std::lock_guard lock(mutex_);
  if (!api::can_follow(made.start) || made.end <= made.start) return;
  // If the driver has given out these bytes twice, no size can be held against the case.
  if (erase_within(made.start, made.end) == 0) by_start_.emplace(made.start, made);
}

void Allocations::forget(std::uint64_t start) {
  const std::lock_guard lock(mutex_);
  by_start_.erase(start);
}

std::size_t Allocations::erase_within(std::uint64_t start, std::uint64_t end) {
  std::size_t erased = 0;
  for (auto next = by_start_.upper_bound(end); next != by_start_.end() && next->second.end > start;
       ++erased) {
    next = by_start_.erase(next);
  }
  return erased;
}

std::optional<Allocations::Allocation> Allocations::at(std::uint64_t address) const {
  const std::lock_guard lock(mutex_);
  const auto found = by_start_.lower_bound(address);
  if (found == by_start_.end() || address >= found->second.end) return std::nullopt;
  Allocation whole = found->second;
  while (whole.is_mapping && by_start_.contains(whole.end)) whole.end = by_start_.at(whole.end).end;
  return whole;
}

}  // namespace cuconform::exec
