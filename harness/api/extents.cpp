#include "api/extents.hpp"

#include <algorithm>

namespace cuconform::api::extents {
namespace {

struct Axis {
  std::uint64_t count = 1;
  std::uint64_t first = 0;
  std::uint64_t pitch = 1;
};

std::uint64_t reach(std::initializer_list<Axis> axes) {
  std::uint64_t last = 0;
  for (const auto& [count, first, pitch] : axes) {
    if (count == 0) return 0;
    last = plus(last, times(plus(first, count - 1), pitch));
  }
  return plus(last, 1);
}

std::uint64_t get(const Members& among, std::string_view name) {
  return among.number(name).value_or(0);
}

std::uint64_t box(const Members& among, const std::string& side) {
  const std::uint64_t pitch = get(among, side + "Pitch");
  return reach({{get(among, "WidthInBytes"), get(among, side + "XInBytes")},
                {get(among, "Height"), get(among, side + "Y"), pitch},
                {among.number("Depth").value_or(1), get(among, side + "Z"),
                 times(pitch, get(among, side + "Height"))}});
}

bool is_among(std::uint64_t value, std::initializer_list<std::uint64_t> values) {
  return std::ranges::find(values, value) != values.end();
}

}  // namespace

std::uint64_t plus(std::uint64_t a, std::uint64_t b) { return a + std::min(b, UINT64_MAX - a); }

std::uint64_t times(std::uint64_t a, std::uint64_t b) {
  return b != 0 && a > UINT64_MAX / b ? UINT64_MAX : a * b;
}

std::uint64_t source_box(const Members& among, std::size_t /*index*/) { return box(among, "src"); }

std::uint64_t destination_box(const Members& among, std::size_t /*index*/) {
  return box(among, "dst");
}

std::uint64_t operand_box(const Members& among, std::size_t /*index*/) {
  const std::uint64_t width = get(among, "extent.width");
  const std::uint64_t height = get(among, "extent.height");
  const std::uint64_t pitch = std::max(get(among, "rowLength"), width);
  const std::uint64_t rows = std::max(get(among, "layerHeight"), height);
  return reach({{width}, {height, 0, pitch}, {get(among, "extent.depth"), 0, times(pitch, rows)}});
}

std::uint64_t memset_node(const Members& among, std::size_t /*index*/) {
  return reach({{times(get(among, "width"), get(among, "elementSize"))},
                {get(among, "height"), 0, get(among, "pitch")}});
}

std::uint64_t memset_rows_of(const Members& among, std::uint64_t element) {
  return reach(
      {{times(get(among, "Width"), element)}, {get(among, "Height"), 0, get(among, "dstPitch")}});
}

std::uint64_t stream_word(const Members& among, std::size_t /*index*/) {
  const bool wide = among.number("dataType") == CU_STREAM_ATOMIC_REDUCTION_UNSIGNED_64 ||
                    is_among(get(among, "operation"),
                             {CU_STREAM_MEM_OP_WAIT_VALUE_64, CU_STREAM_MEM_OP_WRITE_VALUE_64});
  return wide ? 8 : 4;
}

std::uint64_t pool_attribute(const Members& among, std::size_t /*index*/) {
  const bool wide = is_among(
      get(among, "attr"), {CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT,
                           CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, CU_MEMPOOL_ATTR_USED_MEM_CURRENT,
                           CU_MEMPOOL_ATTR_USED_MEM_HIGH, CU_MEMPOOL_ATTR_MAX_POOL_SIZE});
  return wide ? 8 : 4;
}

std::uint64_t pointer_attribute(const Members& among, std::size_t index) {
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

std::uint64_t exported_handle(const Members& among, std::size_t index) {
  return std::max<std::uint64_t>(imported_handle(among, index), sizeof(int));
}

std::uint64_t imported_handle(const Members& among, std::size_t /*index*/) {
  const std::uint64_t type = among.number("handleType").value_or(get(among, "shHandleType"));
  return type == CU_MEM_HANDLE_TYPE_FABRIC ? sizeof(CUmemFabricHandle) : 0;
}

std::uint64_t summaries(const Members& among, std::size_t /*index*/) {
  const std::uint64_t each = get(among, "summaryGranularity");
  return each == 0 ? 0 : plus(get(among, "size"), each - 1) / each;
}

}  // namespace cuconform::api::extents
