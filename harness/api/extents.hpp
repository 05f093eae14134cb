// The lengths in api/pointer_table.cpp that take more than a product. Each is a Length::Formula.
#pragma once

#include <algorithm>

#include "api/reading.hpp"

namespace cuconform::api::extents {

struct Axis {
  std::uint64_t count = 1;
  std::uint64_t first = 0;
  std::uint64_t pitch = 1;
};

// Bytes from an address to the end of the last row that is touched.
inline std::uint64_t reach(std::initializer_list<Axis> axes) {
  std::uint64_t last = 0;
  for (const auto& [count, first, pitch] : axes) {
    if (count == 0) return 0;
    last = plus(last, times(plus(first, count - 1), pitch));
  }
  return plus(last, 1);
}

inline std::uint64_t get(const Members& among, std::string_view name) {
  return among.number(name).value_or(0);
}

inline std::uint64_t box(const Members& among, const std::string& side) {
  const std::uint64_t pitch = get(among, side + "Pitch");
  return reach({{get(among, "WidthInBytes"), get(among, side + "XInBytes")},
                {get(among, "Height"), get(among, side + "Y"), pitch},
                {among.number("Depth").value_or(1), get(among, side + "Z"),
                 times(pitch, get(among, side + "Height"))}});
}

inline bool is_among(std::uint64_t value, std::initializer_list<std::uint64_t> values) {
  return std::ranges::find(values, value) != values.end();
}

inline std::uint64_t source_box(const Members& among, std::size_t /*index*/) {
  return box(among, "src");
}

inline std::uint64_t destination_box(const Members& among, std::size_t /*index*/) {
  return box(among, "dst");
}

// Too small where the other operand is an array whose elements are wider than a byte.
inline std::uint64_t operand_box(const Members& among, std::size_t /*index*/) {
  const std::uint64_t width = get(among, "extent.width");
  const std::uint64_t height = get(among, "extent.height");
  const std::uint64_t pitch = std::max(get(among, "rowLength"), width);
  const std::uint64_t rows = std::max(get(among, "layerHeight"), height);
  return reach({{width}, {height, 0, pitch}, {get(among, "extent.depth"), 0, times(pitch, rows)}});
}

inline std::uint64_t memset_node(const Members& among, std::size_t /*index*/) {
  return reach({{times(get(among, "width"), get(among, "elementSize"))},
                {get(among, "height"), 0, get(among, "pitch")}});
}

template <std::uint64_t element>
std::uint64_t memset_rows(const Members& among, std::size_t /*index*/) {
  return reach(
      {{times(get(among, "Width"), element)}, {get(among, "Height"), 0, get(among, "dstPitch")}});
}

inline std::uint64_t stream_word(const Members& among, std::size_t /*index*/) {
  const bool wide = among.number("dataType") == CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_64 ||
                    is_among(get(among, "operation"),
                             {CU_STREAM_MEM_OP_WAIT_VALUE_64, CU_STREAM_MEM_OP_WRITE_VALUE_64});
  return wide ? 8 : 4;
}

inline std::uint64_t pool_attribute(const Members& among, std::size_t /*index*/) {
  const bool wide = is_among(
      get(among, "attr"), {CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                           CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
                           CU_MEMPOOL_ATTR_USED_MEM_HIGH, CU_MEMPOOL_ATTR_MAX_POOL_SIZE});
  return wide ? 8 : 4;
}

inline std::uint64_t pointer_attribute(const Members& among, std::size_t index) {
  switch (among.number("attributes", index).value_or(get(among, "attribute"))) {
    case CU_POINTER_ATTRIBUTE_P2P_TOKENS:
      return sizeof(CUDA_POINTER_ATTRIBUTE_P2P_TOKENS);
    case CU_POINTER_ATTRIBUTE_CONTEXT:
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
    case CU_POINTER_ATTRIBUTE_BUFFER_ID:
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
    case CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE:
    case CU_POINTER_ATTRIBUTE_MAPPING_SIZE:
    case CU_POINTER_ATTRIBUTE_MAPPING_BASE_ADDR:
    case CU_POINTER_ATTRIBUTE_MEMORY_BLOCK_ID:
      return 8;
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
    case CU_POINTER_ATTRIBUTE_ALLOWED_HANDLE_TYPES:
    case CU_POINTER_ATTRIBUTE_ACCESS_FLAGS:
    case CU_POINTER_ATTRIBUTE_LOCALITY_DOMAIN_ORDINAL:
      return 4;
    default:
      return 1;  // cuda.h says "a boolean", and gives it no size
  }
}

// 0 for a file descriptor, which is passed in the pointer's place.
inline std::uint64_t imported_handle(const Members& among, std::size_t /*index*/) {
  const std::uint64_t type = among.number("handleType").value_or(get(among, "shHandleType"));
  return type == CU_MEM_HANDLE_TYPE_FABRIC ? sizeof(CUmemFabricHandle) : 0;
}

inline std::uint64_t exported_handle(const Members& among, std::size_t index) {
  return std::max<std::uint64_t>(imported_handle(among, index), sizeof(int));
}

inline std::uint64_t summaries(const Members& among, std::size_t /*index*/) {
  const std::uint64_t each = get(among, "summaryGranularity");
  return each == 0 ? 0 : plus(get(among, "size"), each - 1) / each;
}

}  // namespace cuconform::api::extents
