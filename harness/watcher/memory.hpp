// The memory that a program holds, by kind. It forgets what is freed, so it stays small.
#pragma once

#include <map>
#include <mutex>

#include "log/entry.hpp"
#include "watcher/tally.hpp"

namespace cuconform::watcher {

class Memory {
 public:
  // What the function allocates, such as "pinned"; null if it is no allocator.
  static const char* kind_made_by(api::Id function) {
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

  // Each kind's peak goes into the tally.
  void add(const char* kind, const log::Value& made, Tally& tally) {
    remove(made.bits, made.length);  // whatever lay there went with its context
    Counter& peak = tally[text("peak {}", kind)];
    const std::lock_guard lock(mutex_);
    blocks_[made.bits] = {made.bits + made.length, kind};
    peak.raise_to(held_[kind] += made.length);
  }

  void remove(std::uint64_t start, std::uint64_t size) {
    const std::lock_guard lock(mutex_);
    for (auto next = blocks_.upper_bound(start + size);
         next != blocks_.end() && next->second.end > start; next = blocks_.erase(next)) {
      held_[next->second.kind] -= next->second.end - next->first;
    }
  }

  // The same kind is always the same pointer.
  const char* kind_at(std::uint64_t address, const api::Type& type) {
    const std::lock_guard lock(mutex_);
    const auto found = blocks_.lower_bound(address);
    if (found != blocks_.end() && address < found->second.end) return found->second.kind;
    return type.kind == api::Kind::Pointer ? "pageable" : "other";
  }

 private:
  struct Block {
    std::uint64_t end;
    const char* kind;
  };

  std::mutex mutex_;
  std::map<std::uint64_t, Block, std::greater<>> blocks_;
  std::map<std::string_view, std::uint64_t> held_;
};

}  // namespace cuconform::watcher
