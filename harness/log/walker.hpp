// The one walk over a call's arguments. It goes by the rows of api/pointers.hpp.
#pragma once

#include "api/reading.hpp"
#include "log/table.hpp"

namespace cuconform::log {

// What no row can say. A value that is walked into again keeps its room, so a caller that keeps a
// Call for each function allocates nothing.
class Walker {
 public:
  // Memory of the caller's whose type a pointer to it does not tell.
  struct Variable {
    const api::Type* type;
    std::string name;  // empty if it is lent for one call
    std::uint64_t serial;
  };
  using Sizes = std::span<const std::size_t>;

  // Before the call, and after it has its result.
  void read_arguments(Call& call, const void* const* arguments) const;
  void read_results(Call& call, const void* const* arguments) const;
  [[nodiscard]] Value read(const api::Type& type, const void* data) const;
  // An Op::Variable for the one that holds the address, without its value; or an empty Value.
  [[nodiscard]] Value variable_at(std::uint64_t address) const;

  bool keeps_data = false;  // of copies, files and code
  std::size_t most_elements = SIZE_MAX;
  Table allocations;  // a pointer into a live one is not followed
  std::map<std::uint64_t, Variable, std::greater<>> variables;
  std::map<const void*, Value> origins;  // by where a scalar lies: its bits, and its term
  // If set, it is asked about each pointer and address that is in use, and has the last word.
  std::function<bool(const Value&)> may_follow;
  // Of each value in a kernelParams array; or the one size of a packed buffer or a binary image.
  std::function<std::optional<Sizes>(std::uint64_t pointer, const api::Members&)> sizes_of =
      [](std::uint64_t, const api::Members&) { return std::nullopt; };
};

}  // namespace cuconform::log
