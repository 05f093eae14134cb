#include "watcher/memory.hpp"

#include "support/text.hpp"

namespace cuconform::watcher {

const char* Memory::kind_made_by(api::Id function) {
  constexpr std::pair<std::string_view, const char*> kinds[]{
      {"cuMemAlloc", "device"},         {"cuMemAllocPitch", "device"},
      {"cuMemAllocAsync", "pool"},      {"cuMemAllocFromPoolAsync", "pool"},
      {"cuMemAllocHost", "pinned"},     {"cuMemHostAlloc", "pinned"},
      {"cuMemHostRegister", "pinned"},  {"cuMemMap", "virtual"},
      {"cuMemAllocManaged", "managed"},
  };
  for (const auto& [name, kind] : kinds) {
    if (name == api::function(function).base) return kind;
  }
  return nullptr;
}

void Memory::add(const char* kind, const log::Value& made, Tally& tally) {
  remove(made.bits, made.length);  // whatever lay there went with its context
  Counter& peak = tally[text("peak {}", kind)];
  const std::lock_guard lock(mutex_);
  blocks_[made.bits] = {made.bits + made.length, kind};
  peak.raise_to(held_[kind] += made.length);
}

void Memory::remove(std::uint64_t start, std::uint64_t size) {
  const std::lock_guard lock(mutex_);
  for (auto next = blocks_.upper_bound(start + size);
       next != blocks_.end() && next->second.end > start; next = blocks_.erase(next)) {
    held_[next->second.kind] -= next->second.end - next->first;
  }
}

const char* Memory::kind_at(std::uint64_t address, const api::Type& type) {
  const std::lock_guard lock(mutex_);
  const auto found = blocks_.lower_bound(address);
  if (found != blocks_.end() && address < found->second.end) return found->second.kind;
  return type.kind == api::Kind::Pointer ? "pageable" : "other";
}

}  // namespace cuconform::watcher
