// Texture and surface objects. They keep their descriptors; no kernel here can read through one.
#include <optional>

#include "reference/core/entry.hpp"
#include "reference/memory/memory.hpp"

namespace reference {
namespace {

struct TextureObject : KnownBy<TextureObject*> {
  CUDA_RESOURCE_DESC resource;
  CUDA_TEXTURE_DESC sampling;
  std::optional<CUDA_RESOURCE_VIEW_DESC> view;
};

struct SurfaceObject : KnownBy<SurfaceObject*> {
  CUDA_RESOURCE_DESC resource;
};

// To callers these handles are integers.
template <class Object>
Object* object_handle(unsigned long long number) {
  return reinterpret_cast<Object*>(number);  // NOLINT(performance-no-int-to-ptr)
}

template <class Object>
std::shared_ptr<Object> object_at(unsigned long long number) {
  return handles<Object>().at(object_handle<Object>(number), CUDA_ERROR_INVALID_VALUE);
}

void check_texels(CUdeviceptr address, size_t size) {
  require(address % profile().attribute(CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT) == 0);
  address_space().at(address, size);
}

void check_resource(const CUDA_RESOURCE_DESC& resource) {
  current_context();
  require(resource.flags == 0);
  switch (resource.resType) {
    case CU_RESOURCE_TYPE_ARRAY:
      require(resource.res.array.hArray != nullptr);
      handles<Array>().at(resource.res.array.hArray);
      return;
    case CU_RESOURCE_TYPE_MIPMAPPED_ARRAY:
      require(resource.res.mipmap.hMipmappedArray != nullptr);
      handles<MipmappedArray>().at(resource.res.mipmap.hMipmappedArray);
      return;
    case CU_RESOURCE_TYPE_LINEAR:
      element_bytes(resource.res.linear.format, resource.res.linear.numChannels);
      return check_texels(resource.res.linear.devPtr, resource.res.linear.sizeInBytes);
    case CU_RESOURCE_TYPE_PITCH2D: {
      const auto& [address, format, channels, width, height, pitch] = resource.res.pitch2D;
      require(checked_product(width, element_bytes(format, channels)) <= pitch);
      return check_texels(address, checked_product(height, pitch));
    }
    default:
      fail(CUDA_ERROR_INVALID_VALUE);
  }
}

}  // namespace

void entry::DeviceGetTexture1DLinearMaxWidth(size_t* width, CUarray_format format,
                                             unsigned channels, CUdevice ordinal) {
  device_at(ordinal);
  element_bytes(format, channels);
  deref(width) = profile().attribute(CU_DEVICE_ATTRIBUTE_MAXIMUM_TEXTURE1D_LINEAR_WIDTH);
}

void entry::TexObjectCreate(CUtexObject* result, const CUDA_RESOURCE_DESC* resource,
                            const CUDA_TEXTURE_DESC* sampling,
                            const CUDA_RESOURCE_VIEW_DESC* view) {
  check_resource(deref(resource));
  require(result != nullptr);
  auto texture = std::make_shared<TextureObject>(TextureObject{{}, *resource, deref(sampling), {}});
  if (view != nullptr) {
    require(resource->resType <= CU_RESOURCE_TYPE_MIPMAPPED_ARRAY &&
            view->format != CU_RES_VIEW_FORMAT_NONE && view->width > 0);
    texture->view = *view;
  }
  *result = address_of(handles<TextureObject>().add(std::move(texture)));
}

void entry::TexObjectDestroy(CUtexObject texture) {
  if (texture == 0) return;
  handles<TextureObject>().remove(object_handle<TextureObject>(texture), CUDA_ERROR_INVALID_VALUE);
}

void entry::TexObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUtexObject texture) {
  deref(resource) = object_at<TextureObject>(texture)->resource;
}

void entry::TexObjectGetTextureDesc(CUDA_TEXTURE_DESC* sampling, CUtexObject texture) {
  deref(sampling) = object_at<TextureObject>(texture)->sampling;
}

void entry::TexObjectGetResourceViewDesc(CUDA_RESOURCE_VIEW_DESC* view, CUtexObject texture) {
  const auto kept = object_at<TextureObject>(texture)->view;
  if (!kept) fail(CUDA_ERROR_INVALID_VALUE);
  deref(view) = *kept;
}

void entry::SurfObjectCreate(CUsurfObject* result, const CUDA_RESOURCE_DESC* resource) {
  check_resource(deref(resource));
  require(result != nullptr && resource->resType == CU_RESOURCE_TYPE_ARRAY);
  *result = address_of(
      handles<SurfaceObject>().add(std::make_shared<SurfaceObject>(SurfaceObject{{}, *resource})));
}

void entry::SurfObjectDestroy(CUsurfObject surface) {
  if (surface == 0) return;
  handles<SurfaceObject>().remove(object_handle<SurfaceObject>(surface), CUDA_ERROR_INVALID_VALUE);
}

void entry::SurfObjectGetResourceDesc(CUDA_RESOURCE_DESC* resource, CUsurfObject surface) {
  deref(resource) = object_at<SurfaceObject>(surface)->resource;
}

}  // namespace reference
