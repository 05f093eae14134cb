// The memory that a variant's plain calls have allocated or mapped, and not yet freed.
#pragma once

#include <map>
#include <mutex>
#include <optional>

#include "api/types.hpp"
#include "driver/lifetime.hpp"

namespace cuconform::exec {

class Allocations {
 public:
  struct Allocation {
    std::uint64_t start;
    std::uint64_t end;
    bool on_device;  // for certain
    bool is_mapping = false;
    driver::Lifetime lifetime = driver::Lifetime::begin();  // until a free that waits
  };

  // Takes in a call that succeeded, and gives the size of what it allocated, or 0.
  std::uint64_t note(api::Id id, const void* const* arguments);
  void add(const Allocation& made);
  // Without ending its lifetime, since the free is yet to happen.
  void forget(std::uint64_t start);
  // Mappings that follow each other count as one.
  [[nodiscard]] std::optional<Allocation> at(std::uint64_t address) const;

 private:
  std::size_t erase_within(std::uint64_t start, std::uint64_t end);

  mutable std::recursive_mutex mutex_;
  std::map<std::uint64_t, Allocation, std::greater<>> by_start_;
};

}  // namespace cuconform::exec
