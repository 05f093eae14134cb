// The lengths in api/pointer_table.cpp that take more than a product. Each is a Length::Formula.
#pragma once

#include "api/reading.hpp"

namespace cuconform::api::extents {

// Bytes from an address to the end of the last row that is touched.
std::uint64_t source_box(const Members& among, std::size_t index);
std::uint64_t destination_box(const Members& among, std::size_t index);
// Too small where the other operand is an array whose elements are wider than a byte.
std::uint64_t operand_box(const Members& among, std::size_t index);
std::uint64_t memset_node(const Members& among, std::size_t index);
std::uint64_t memset_rows_of(const Members& among, std::uint64_t element);
template <std::uint64_t element>
std::uint64_t memset_rows(const Members& among, std::size_t /*index*/) {
  return memset_rows_of(among, element);
}

std::uint64_t stream_word(const Members& among, std::size_t index);
std::uint64_t pool_attribute(const Members& among, std::size_t index);
std::uint64_t pointer_attribute(const Members& among, std::size_t index);
std::uint64_t exported_handle(const Members& among, std::size_t index);
// 0 for a file descriptor, which is passed in the pointer's place.
std::uint64_t imported_handle(const Members& among, std::size_t index);
std::uint64_t summaries(const Members& among, std::size_t index);

// These stop at the largest number.
std::uint64_t plus(std::uint64_t a, std::uint64_t b);
std::uint64_t times(std::uint64_t a, std::uint64_t b);

}  // namespace cuconform::api::extents
