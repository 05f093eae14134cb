#include <optional>

#include "reference/core/entry.hpp"
#include "reference/memory/transfer.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

Place memset_place(CUdeviceptr address, size_t pitch, const Extent& extent, size_t element) {
  require(address % element == 0 && (extent.height == 1 || pitch % element == 0));
  Place place({.type = CU_MEMORYTYPE_DEVICE, .address = address, .pitch = pitch}, extent);
  require(!place.allocation->read_only);
  return place;
}

Work memset_work(const Place& place, const Extent& extent, uint32_t value, size_t element) {
  return instant_work(CU_GRAPH_NODE_TYPE_MEMSET, [=] { fill(place, extent, value, element); });
}

// No stream means the synchronous form, on the default stream.
template <class Element>
void set_rows(CUdeviceptr address, size_t pitch, Element value, size_t width, size_t height,
              std::optional<CUstream> handle = std::nullopt) {
  const StreamPtr stream = stream_at(handle.value_or(nullptr));
  const Extent extent{checked_product(width, sizeof value), height};
  if (extent.empty()) return;
  // As on NVIDIA's driver, a capture takes a null address. Here it faults when it runs.
  if (handle && stream->capture && address == 0) {
    enqueue(*stream,
            instant_work(CU_GRAPH_NODE_TYPE_MEMSET, [] { fail(CUDA_ERROR_ILLEGAL_ADDRESS); }));
    return;
  }
  const Place place = memset_place(address, pitch, extent, sizeof value);
  if (!handle) forbid_capture(*stream);
  const OpPtr op = enqueue(*stream, memset_work(place, extent, value, sizeof value));
  const bool sync_memops =
      (stream->context->flags & CU_CTX_SYNC_MEMOPS) != 0 || place.sync_memops();
  const bool returns_early = !sync_memops && (place.on_device() || place.pageable());
  if (!handle && !returns_early) await(*stream, op);
}

}  // namespace

Work memset_node_work(const CUDA_MEMSET_NODE_PARAMS_v2& params) {
  const size_t element = params.elementSize;
  const Extent extent{checked_product(params.width, element), params.height};
  require(!extent.empty() && (element == 1 || element == 2 || element == 4));
  return memset_work(memset_place(params.dst, params.pitch, extent, element), extent, params.value,
                     element);
}

#define DEFINE_MEMSETS(bits)                                                                  \
  void entry::MemsetD##bits##_v2(CUdeviceptr address, uint##bits##_t value, size_t count) {   \
    set_rows(address, 0, value, count, 1);                                                    \
  }                                                                                           \
  void entry::MemsetD##bits##Async(CUdeviceptr address, uint##bits##_t value, size_t count,   \
                                   CUstream stream) {                                         \
    set_rows(address, 0, value, count, 1, stream);                                            \
  }                                                                                           \
  void entry::MemsetD2D##bits##_v2(CUdeviceptr address, size_t pitch, uint##bits##_t value,   \
                                   size_t width, size_t height) {                             \
    set_rows(address, pitch, value, width, height);                                           \
  }                                                                                           \
  void entry::MemsetD2D##bits##Async(CUdeviceptr address, size_t pitch, uint##bits##_t value, \
                                     size_t width, size_t height, CUstream stream) {          \
    set_rows(address, pitch, value, width, height, stream);                                   \
  }

DEFINE_MEMSETS(8)
DEFINE_MEMSETS(16)
DEFINE_MEMSETS(32)
#undef DEFINE_MEMSETS

}  // namespace reference
