// Tensor maps. They are checked and encoded, but no instruction here copies through one.
#include <array>
#include <cstring>

#include "reference/core/entry.hpp"
#include "reference/memory/memory.hpp"

namespace reference {
namespace {

constexpr unsigned kLargestRank = 5;

struct TensorDescription {
  uint64_t address = 0;
  std::array<uint64_t, kLargestRank> sizes{};
  std::array<uint64_t, kLargestRank - 1> strides{};
  std::array<int32_t, 8> box{};  // a tile's sizes, or the channels, pixels and two corners
  std::array<uint8_t, kLargestRank> steps{};
  std::array<uint8_t, 3> format{};  // type, rank and swizzle
};

static_assert(sizeof(TensorDescription) <= sizeof(CUtensorMap));

unsigned tensor_element_bytes(CUtensorMapDataType type) {
  constexpr std::array<unsigned, 13> kBytes{1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};
  require(type <= CU_TENSOR_MAP_DATA_TYPE_16U6_ALIGN16B);
  if (type >= kBytes.size()) lack("tensor maps of packed types");
  return kBytes[type];
}

void check_tensor_address(const CUtensorMap* map, const void* address) {
  current_context();
  require_ability(CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED);
  require(map != nullptr && address_of(map) % 64 == 0 && address_of(address) % 16 == 0);
}

TensorDescription describe_tensor(CUtensorMapDataType type, unsigned rank, const void* address,
                                  const cuuint64_t* sizes, const cuuint64_t* strides,
                                  const cuuint32_t* steps, CUtensorMapInterleave interleave,
                                  CUtensorMapSwizzle swizzle, uint64_t row_elements) {
  if (interleave != CU_TENSOR_MAP_INTERLEAVE_NONE) lack("interleaved tensor maps");
  require(rank > 0 && rank <= kLargestRank && sizes != nullptr && steps != nullptr &&
          (strides != nullptr || rank == 1));
  const uint64_t row = row_elements * tensor_element_bytes(type);
  require(row % 16 == 0 && (swizzle == CU_TENSOR_MAP_SWIZZLE_NONE ||
                            row <= 16U << std::min(swizzle, CU_TENSOR_MAP_SWIZZLE_128B)));
  TensorDescription tensor{.address = address_of(address)};
  tensor.format = {static_cast<uint8_t>(type), static_cast<uint8_t>(rank),
                   static_cast<uint8_t>(swizzle)};
  for (unsigned axis = 0; axis < rank; ++axis) {
    require(sizes[axis] > 0 && sizes[axis] <= uint64_t{1} << 32 && steps[axis] > 0 &&
            steps[axis] <= 8);
    tensor.sizes[axis] = sizes[axis];
    tensor.steps[axis] = steps[axis];
    if (axis + 1 == rank) break;
    require(strides[axis] % 16 == 0 && strides[axis] < uint64_t{1} << 40);
    tensor.strides[axis] = strides[axis];
  }
  return tensor;
}

void encode_tensor(CUtensorMap* map, const TensorDescription& tensor) {
  *map = {};
  std::memcpy(map->opaque, &tensor, sizeof tensor);
}

}  // namespace

void entry::TensorMapEncodeTiled(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                 void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                 const cuuint32_t* box, const cuuint32_t* steps,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion /*promotion*/,
                                 CUtensorMapFloatOOBfill /*fill*/) {
  check_tensor_address(map, address);
  TensorDescription tensor =
      describe_tensor(type, rank, address, sizes, strides, steps, interleave, swizzle, deref(box));
  for (unsigned axis = 0; axis < rank; ++axis) {
    require(box[axis] > 0 && box[axis] <= 256);
    tensor.box[axis] = static_cast<int32_t>(box[axis]);
  }
  encode_tensor(map, tensor);
}

void entry::TensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank,
                                  void* address, const cuuint64_t* sizes, const cuuint64_t* strides,
                                  const int* lower, const int* upper, cuuint32_t channels,
                                  cuuint32_t pixels, const cuuint32_t* steps,
                                  CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                  CUtensorMapL2promotion /*promotion*/,
                                  CUtensorMapFloatOOBfill /*fill*/) {
  check_tensor_address(map, address);
  TensorDescription tensor =
      describe_tensor(type, rank, address, sizes, strides, steps, interleave, swizzle, channels);
  require(rank >= 3 && channels > 0 && channels <= 256 && pixels > 0 && pixels <= 1024 &&
          lower != nullptr && upper != nullptr);
  tensor.box = {static_cast<int32_t>(channels), static_cast<int32_t>(pixels)};
  std::copy_n(lower, rank - 2, &tensor.box[2]);
  std::copy_n(upper, rank - 2, &tensor.box[5]);
  encode_tensor(map, tensor);
}

void entry::TensorMapReplaceAddress(CUtensorMap* map, void* address) {
  require(address != nullptr);
  check_tensor_address(map, address);
  map->opaque[0] = address_of(address);
}

}  // namespace reference
