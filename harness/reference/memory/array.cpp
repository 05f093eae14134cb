// Mipmapped arrays, and the formats of arrays and textures.
#include <algorithm>
#include <bit>

#include "reference/core/entry.hpp"
#include "reference/memory/memory.hpp"

namespace reference {
namespace {

constexpr size_t kMappingAlignment = 1 << 16;

size_t format_bytes(CUarray_format format) {
  if (format > CU_AD_FORMAT_FLOAT && format < CU_AD_FORMAT_MAX)
    lack("packed, compressed and planar array formats");
  return row_for<size_t>(format, {{CU_AD_FORMAT_UNSIGNED_INT8, 1},
                                  {CU_AD_FORMAT_SIGNED_INT8, 1},
                                  {CU_AD_FORMAT_UNSIGNED_INT16, 2},
                                  {CU_AD_FORMAT_SIGNED_INT16, 2},
                                  {CU_AD_FORMAT_HALF, 2},
                                  {CU_AD_FORMAT_UNSIGNED_INT32, 4},
                                  {CU_AD_FORMAT_SIGNED_INT32, 4},
                                  {CU_AD_FORMAT_FLOAT, 4}});
}

size_t bytes_of(const Array& array) {
  return checked_product(array.row_bytes, checked_product(array.height, array.depth));
}

bool has_layers(const CUDA_ARRAY3D_DESCRIPTOR& shape) {
  return (shape.Flags & (CUDA_ARRAY3D_LAYERED | CUDA_ARRAY3D_CUBEMAP)) != 0;
}

CUarray create_array(const CUDA_ARRAY3D_DESCRIPTOR& shape, bool is_level) {
  auto array = std::make_shared<Array>();
  array->context = &current_context();
  require(shape.Width > 0 && (shape.Height > 0 || shape.Depth == 0 || has_layers(shape)));
  if ((shape.Flags & CUDA_ARRAY3D_SPARSE) != 0) lack("sparse arrays");
  array->shape = shape;
  array->is_level = is_level;
  array->element_bytes = element_bytes(shape.Format, shape.NumChannels);
  array->row_bytes = checked_product(shape.Width, array->element_bytes);
  array->height = std::max<size_t>(shape.Height, 1);
  array->depth = std::max<size_t>(shape.Depth, 1);
  if ((shape.Flags & CUDA_ARRAY3D_DEFERRED_MAPPING) == 0) {
    array->memory = address_space().allocate(MemoryKind::Device, bytes_of(*array), *array->context);
  }
  return handles<Array>().add(std::move(array));
}

void destroy_array(CUarray handle) {
  const auto array = handles<Array>().at(handle);
  drain(*array->context);
  if (array->memory) address_space().remove(*array->memory);
  handles<Array>().remove(handle);
}

CUDA_ARRAY_MEMORY_REQUIREMENTS requirements_of(const std::vector<CUarray>& levels) {
  CUDA_ARRAY_MEMORY_REQUIREMENTS needs{};
  needs.alignment = kMappingAlignment;
  for (CUarray level : levels) {
    const auto array = handles<Array>().at(level);
    require(!array->memory);
    needs.size += round_up(bytes_of(*array), kMappingAlignment);
  }
  return needs;
}

}  // namespace

size_t element_bytes(CUarray_format format, unsigned channels) {
  const size_t each = format_bytes(format);
  require(channels == 1 || channels == 2 || channels == 4);
  return each * channels;
}

void entry::ArrayCreate_v2(CUarray* result, const CUDA_ARRAY_DESCRIPTOR* descriptor) {
  const auto [width, height, format, channels] = deref(descriptor);
  const CUDA_ARRAY3D_DESCRIPTOR solid{width, height, 0, format, channels, 0};
  Array3DCreate_v2(result, &solid);
}

void entry::Array3DCreate_v2(CUarray* result, const CUDA_ARRAY3D_DESCRIPTOR* descriptor) {
  require(result != nullptr);
  *result = create_array(deref(descriptor), false);
}

void entry::ArrayDestroy(CUarray handle) {
  require(!handles<Array>().at(handle)->is_level, CUDA_ERROR_INVALID_HANDLE);
  destroy_array(handle);
}

void entry::ArrayGetDescriptor_v2(CUDA_ARRAY_DESCRIPTOR* descriptor, CUarray handle) {
  const CUDA_ARRAY3D_DESCRIPTOR shape = handles<Array>().at(handle)->shape;
  require(shape.Depth == 0);
  deref(descriptor) = {shape.Width, shape.Height, shape.Format, shape.NumChannels};
}

void entry::Array3DGetDescriptor_v2(CUDA_ARRAY3D_DESCRIPTOR* descriptor, CUarray handle) {
  deref(descriptor) = handles<Array>().at(handle)->shape;
}

void entry::ArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* needs, CUarray handle,
                                       CUdevice ordinal) {
  require(handle != nullptr);
  device_at(ordinal);
  deref(needs) = requirements_of({handle});
}

void entry::MipmappedArrayCreate(CUmipmappedArray* result,
                                 const CUDA_ARRAY3D_DESCRIPTOR* descriptor, unsigned levels) {
  auto mipmap = std::make_shared<MipmappedArray>();
  mipmap->context = &current_context();
  CUDA_ARRAY3D_DESCRIPTOR shape = deref(descriptor);
  require(result != nullptr);
  const size_t largest = std::max({shape.Width, shape.Height, has_layers(shape) ? 0 : shape.Depth});
  const auto halve = [](size_t& extent) { extent = extent > 1 ? extent / 2 : extent; };
  do {
    mipmap->levels.push_back(create_array(shape, true));
    halve(shape.Width);
    halve(shape.Height);
    if (!has_layers(shape)) halve(shape.Depth);
  } while (mipmap->levels.size() < std::min<size_t>(levels, std::bit_width(largest)));
  *result = handles<MipmappedArray>().add(std::move(mipmap));
}

void entry::MipmappedArrayGetLevel(CUarray* result, CUmipmappedArray handle, unsigned level) {
  const auto mipmap = handles<MipmappedArray>().at(handle);
  require(level < mipmap->levels.size());
  deref(result) = mipmap->levels[level];
}

void entry::MipmappedArrayGetMemoryRequirements(CUDA_ARRAY_MEMORY_REQUIREMENTS* needs,
                                                CUmipmappedArray handle, CUdevice ordinal) {
  require(handle != nullptr);
  device_at(ordinal);
  deref(needs) = requirements_of(handles<MipmappedArray>().at(handle)->levels);
}

void entry::MipmappedArrayDestroy(CUmipmappedArray handle) {
  const auto mipmap = handles<MipmappedArray>().at(handle);
  for (CUarray level : mipmap->levels) destroy_array(level);
  handles<MipmappedArray>().remove(handle);
}

}  // namespace reference
