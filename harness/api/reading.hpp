// Finds the data in a call's arguments: how long an array is, and which member of a union is in
// use.
#pragma once

#include <functional>

#include "api/pointers.hpp"

namespace cuconform::api {

// A call's parameters or a struct's fields, with their values.
struct Members {
  std::span<const Field> fields;
  std::function<const void*(const Field&)> value;
  const Members* outer = nullptr;  // the call or the struct that holds these, or leads to them

  static Members of_call(Id id, const void* const* arguments);
  static Members of_struct(const Type& type, const void* data, const Members* outer = nullptr);

  // Of the nearest member with that name, here or further out, as in "count" or "extent.width". A
  // pointer gives the number at `index` of those that it leads to, and 0 if it is null.
  [[nodiscard]] std::optional<std::uint64_t> number(std::string_view name,
                                                    std::size_t index = 0) const;
  // For the row of one of these fields; 1 for Shape::One, and 0 if none is stated. The row of a
  // list's elements needs the element's `index`.
  [[nodiscard]] std::uint64_t length(const Meaning& meaning, std::size_t index = 0) const;
  // False for a member of a union that its tag does not select.
  [[nodiscard]] bool uses(const Field& field) const;
};

// The field beside a list that holds its length, if that is all there is to the length.
const Field* length_of(const Field& list, std::span<const Field> beside);

// Takes from `text` what comes before the first of `marks`, and that mark.
std::string_view take_word(std::string_view& text, std::string_view marks);

// These stop at the largest number.
std::uint64_t plus(std::uint64_t a, std::uint64_t b);
std::uint64_t times(std::uint64_t a, std::uint64_t b);

// False for null, for poison, and for the small numbers that options pass as pointers.
bool can_follow(std::uint64_t pointer);

}  // namespace cuconform::api
