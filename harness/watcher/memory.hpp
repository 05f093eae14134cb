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
  static const char* kind_made_by(api::Id function);

  // Each kind's peak goes into the tally.
  void add(const char* kind, const log::Value& made, Tally& tally);
  void remove(std::uint64_t start, std::uint64_t size);
  // The same kind is always the same pointer.
  const char* kind_at(std::uint64_t address, const api::Type& type);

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
