// The copy functions. Each returns as early as "API synchronization behavior" lets a caller expect.
#include "reference/core/entry.hpp"
#include "reference/memory/transfer.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

Operand in_host(const void* pointer) { return {CU_MEMORYTYPE_HOST, address_of(pointer)}; }
Operand in_device(CUdeviceptr address) { return {CU_MEMORYTYPE_DEVICE, address}; }
Operand anywhere(CUdeviceptr address) { return {CU_MEMORYTYPE_UNIFIED, address}; }
Operand in_array(CUarray array, size_t offset) { return {CU_MEMORYTYPE_ARRAY, 0, array, offset}; }

Operand in_context(CUdeviceptr address, CUcontext context) {
  context_or_current(context);
  return in_device(address);
}

struct Copy {
  Operand to;
  Operand from;
  Extent extent;
};

Copy line(const Operand& to, const Operand& from, size_t size) { return {to, from, {size}}; }

// The three descriptors name these members alike. A pitch or a height of 0 means the least that
// fits.
template <class Descriptor>
Copy planar_copy(const Descriptor& d) {
  const auto address = [](CUmemorytype type, const void* host, CUdeviceptr device) -> uint64_t {
    return type == CU_MEMORYTYPE_HOST ? address_of(host) : device;
  };
  const auto pitch = [&](size_t given, size_t x) {
    return given != 0 ? given : x + d.WidthInBytes;
  };
  return {{d.dstMemoryType, address(d.dstMemoryType, d.dstHost, d.dstDevice), d.dstArray,
           d.dstXInBytes, d.dstY, 0, pitch(d.dstPitch, d.dstXInBytes)},
          {d.srcMemoryType, address(d.srcMemoryType, d.srcHost, d.srcDevice), d.srcArray,
           d.srcXInBytes, d.srcY, 0, pitch(d.srcPitch, d.srcXInBytes)},
          {d.WidthInBytes, d.Height}};
}

template <class Descriptor>
Copy solid_copy(const Descriptor& d) {
  require(d.srcLOD == 0 && d.dstLOD == 0);
  Copy copy = planar_copy(d);
  copy.to.z = d.dstZ;
  copy.to.layer_rows = d.dstHeight != 0 ? d.dstHeight : d.dstY + d.Height;
  copy.from.z = d.srcZ;
  copy.from.layer_rows = d.srcHeight != 0 ? d.srcHeight : d.srcY + d.Height;
  copy.extent.depth = d.Depth;
  return copy;
}

Work copy_work(std::vector<Transfer> transfers) {
  return instant_work(CU_GRAPH_NODE_TYPE_MEMCPY, [transfers = std::move(transfers)] {
    for (const Transfer& transfer : transfers) transfer.run();
  });
}

void copy_sync(const Copy& copy) {
  const StreamPtr stream = stream_at(nullptr);
  if (copy.extent.empty()) return;
  Transfer transfer(copy.to, copy.from, copy.extent);
  forbid_capture(*stream);
  const bool sync_memops = (stream->context->flags & CU_CTX_SYNC_MEMOPS) != 0 ||
                           transfer.to.sync_memops() || transfer.from.sync_memops();
  const bool returns_early = !sync_memops && transfer.to.on_device() &&
                             (transfer.from.on_device() || transfer.from.pageable());
  if (returns_early && transfer.from.pageable()) {
    await(*stream, enqueue(*stream, {}));
    transfer.stage();
  }
  const OpPtr op = enqueue(*stream, copy_work({transfer}));
  if (!returns_early) await(*stream, op);
}

void copy_async(const Copy& copy, CUstream handle) {
  const StreamPtr stream = stream_at(handle);
  if (copy.extent.empty()) return;
  Transfer transfer(copy.to, copy.from, copy.extent);
  const auto host_side = [](const Place& place) {
    return place.on_host() && !place.named_as_device;
  };
  const bool blocks =
      transfer.to.pageable() || (host_side(transfer.to) && host_side(transfer.from));
  if (!blocks && !stream->capture && transfer.from.pageable()) transfer.stage();
  const OpPtr op = enqueue(*stream, copy_work({transfer}));
  if (blocks) await(*stream, op);
}

// Copies that take one place in a stream together.
class Batch {
 public:
  Batch(CUstream handle, size_t* fail_index) : stream_(stream_at(handle)), fail_index_(fail_index) {
    store_optional(fail_index_, SIZE_MAX);
    require(!stream_->legacy());
  }

  void add(const Copy& copy, CUmemcpySrcAccessOrder order) {
    store_optional(fail_index_, copies_.size());
    require(!copy.extent.empty() && order >= CU_MEMCPY_SRC_ACCESS_ORDER_STREAM &&
            order <= CU_MEMCPY_SRC_ACCESS_ORDER_ANY);
    copies_.emplace_back(copy, order);
    store_optional(fail_index_, SIZE_MAX);
  }

  void submit() {
    require(!copies_.empty());
    // As on NVIDIA's driver, this comes before a bad address does, and leaves the capture valid.
    require(!stream_->capture, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
    std::vector<Transfer> transfers;
    for (const auto& [copy, order] : copies_) {
      store_optional(fail_index_, transfers.size());
      transfers.emplace_back(copy.to, copy.from, copy.extent);
      if (order == CU_MEMCPY_SRC_ACCESS_ORDER_DURING_API_CALL) transfers.back().stage();
    }
    store_optional(fail_index_, SIZE_MAX);
    enqueue(*stream_, copy_work(std::move(transfers)));
  }

 private:
  StreamPtr stream_;
  size_t* fail_index_;
  std::vector<std::pair<Copy, CUmemcpySrcAccessOrder>> copies_;
};

// A 3D batch counts in elements: those of its array, or bytes if it has none.
Copy batch_copy(const CUDA_MEMCPY3D_BATCH_OP& op) {
  size_t element = 0;
  for (const CUmemcpy3DOperand* side : {&op.src, &op.dst}) {
    if (side->type == CU_MEMCPY_OPERAND_TYPE_POINTER) continue;
    require(side->type == CU_MEMCPY_OPERAND_TYPE_ARRAY);
    const size_t bytes = handles<Array>().at(side->op.array.array)->element_bytes;
    require(element == 0 || element == bytes);
    element = bytes;
  }
  if (element == 0) element = 1;
  const auto operand = [&](const CUmemcpy3DOperand& side) -> Operand {
    if (side.type == CU_MEMCPY_OPERAND_TYPE_ARRAY) {
      const auto [x, y, z] = side.op.array.offset;
      return {CU_MEMORYTYPE_ARRAY, 0, side.op.array.array, checked_product(x, element), y, z};
    }
    const auto& [address, row, rows, hint] = side.op.ptr;
    return {.address = address,
            .pitch = checked_product(row != 0 ? row : op.extent.width, element),
            .layer_rows = rows != 0 ? rows : op.extent.height};
  };
  return {operand(op.dst),
          operand(op.src),
          {checked_product(op.extent.width, element), op.extent.height, op.extent.depth}};
}

}  // namespace

Work copy_node_work(const CUDA_MEMCPY3D& params) {
  const Copy copy = solid_copy(params);
  require(!copy.extent.empty());
  return copy_work({Transfer(copy.to, copy.from, copy.extent)});
}

// A row has the function, its Copy, and its parameters. BOTH adds the form that takes a stream.
#define SYNC(name, copy, ...) \
  void entry::name(__VA_ARGS__) { copy_sync(copy); }
#define BOTH(name, revision, copy, ...)   \
  SYNC(name##revision, copy, __VA_ARGS__) \
  void entry::name##Async##revision(__VA_ARGS__, CUstream stream) { copy_async(copy, stream); }

BOTH(Memcpy, , line(anywhere(to), anywhere(from), size), CUdeviceptr to, CUdeviceptr from,
     size_t size)
BOTH(MemcpyHtoD, _v2, line(in_device(to), in_host(from), size), CUdeviceptr to, const void* from,
     size_t size)
BOTH(MemcpyDtoH, _v2, line(in_host(to), in_device(from), size), void* to, CUdeviceptr from,
     size_t size)
BOTH(MemcpyDtoD, _v2, line(in_device(to), in_device(from), size), CUdeviceptr to, CUdeviceptr from,
     size_t size)
BOTH(MemcpyHtoA, _v2, line(in_array(to, offset), in_host(from), size), CUarray to, size_t offset,
     const void* from, size_t size)
BOTH(MemcpyAtoH, _v2, line(in_host(to), in_array(from, offset), size), void* to, CUarray from,
     size_t offset, size_t size)
BOTH(Memcpy2D, _v2, planar_copy(deref(copy)), const CUDA_MEMCPY2D* copy)
BOTH(Memcpy3D, _v2, solid_copy(deref(copy)), const CUDA_MEMCPY3D* copy)
SYNC(MemcpyDtoA_v2, line(in_array(to, offset), in_device(from), size), CUarray to, size_t offset,
     CUdeviceptr from, size_t size)
SYNC(MemcpyAtoD_v2, line(in_device(to), in_array(from, offset), size), CUdeviceptr to, CUarray from,
     size_t offset, size_t size)
SYNC(MemcpyAtoA_v2, line(in_array(to, to_offset), in_array(from, from_offset), size), CUarray to,
     size_t to_offset, CUarray from, size_t from_offset, size_t size)
SYNC(MemcpyPeer, line(in_context(to, to_context), in_context(from, from_context), size),
     CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size)
SYNC(Memcpy3DPeer, solid_copy(deref(copy)), const CUDA_MEMCPY3D_PEER* copy)
#undef BOTH
#undef SYNC

void entry::MemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                            CUcontext from_context, size_t size, CUstream stream) {
  forbid_capture(*stream_at(stream));
  copy_async(line(in_context(to, to_context), in_context(from, from_context), size), stream);
}

void entry::Memcpy3DPeerAsync(const CUDA_MEMCPY3D_PEER* copy, CUstream stream) {
  forbid_capture(*stream_at(stream));
  copy_async(solid_copy(deref(copy)), stream);
}

void entry::MemcpyBatchAsync(CUdeviceptr* to, CUdeviceptr* from, size_t* sizes, size_t count,
                             CUmemcpyAttributes* attributes, size_t* starts, size_t attribute_count,
                             size_t* fail_index, CUstream stream) {
  Batch batch(stream, fail_index);
  require(to != nullptr && from != nullptr && sizes != nullptr && attributes != nullptr);
  for_each_in_groups(starts, attribute_count, count, [&](size_t index, size_t group) {
    batch.add(line(anywhere(to[index]), anywhere(from[index]), sizes[index]),
              attributes[group].srcAccessOrder);
  });
  batch.submit();
}

void entry::Memcpy3DBatchAsync(size_t count, CUDA_MEMCPY3D_BATCH_OP* ops, size_t* fail_index,
                               unsigned long long flags, CUstream stream) {
  Batch batch(stream, fail_index);
  require(ops != nullptr && flags == 0);
  for (size_t index = 0; index < count; ++index) {
    batch.add(batch_copy(ops[index]), ops[index].srcAccessOrder);
  }
  batch.submit();
}

}  // namespace reference
