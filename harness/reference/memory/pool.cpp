// The stream-ordered allocator.
#include "reference/memory/pool.hpp"

#include <algorithm>
#include <tuple>

#include "reference/core/entry.hpp"
#include "reference/memory/graph_memory.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

// What a pool takes from the system at a time.
constexpr size_t kPoolStep = size_t{32} << 20;
constexpr uint64_t kPoolMark = 0x6c6f'6f70;

struct PoolLabel {
  uint64_t mark = 0;
  CUmemPoolProps properties{};
};

using PoolPtr = std::shared_ptr<Pool>;

PoolPtr pool_at(CUmemoryPool handle) {
  return handles<Pool>().at(handle, CUDA_ERROR_INVALID_VALUE);
}

PoolPtr make_pool(const CUmemPoolProps& properties) {
  require_ability(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  if (properties.allocType == CU_MEM_ALLOCATION_TYPE_MANAGED) lack("pools of managed memory");
  require(properties.allocType == CU_MEM_ALLOCATION_TYPE_PINNED);
  check_handle_types(properties.handleTypes, properties.location);
  auto pool = std::make_shared<Pool>();
  pool->properties = properties;
  pool->home = processor_at(properties.location);
  pool->access.set(pool->home, CU_MEM_ACCESS_FLAGS_PROT_READWRITE);
  pool->policies = {{CU_MEMPOOL_ATTR_REUSE_FOLLOW_EVENT_DEPENDENCIES, 1},
                    {CU_MEMPOOL_ATTR_REUSE_ALLOW_OPPORTUNISTIC, 1},
                    {CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES, 1}};
  handles<Pool>().add(pool);
  return pool;
}

struct LocationPools {
  PoolPtr initial;
  PoolPtr current;
};

auto& pools_by_location() {
  return immortal<std::map<std::tuple<CUmemLocationType, CUdevice>, LocationPools>>();
}

LocationPools& pools_at(const CUmemLocation& location,
                        CUmemAllocationType type = CU_MEM_ALLOCATION_TYPE_PINNED) {
  if (type == CU_MEM_ALLOCATION_TYPE_MANAGED) lack("pools of managed memory");
  require(type == CU_MEM_ALLOCATION_TYPE_PINNED);
  LocationPools& pools = pools_by_location()[{location.type, processor_at(location)}];
  if (!pools.initial) {
    CUmemPoolProps properties{};
    properties.allocType = type;
    properties.location = location;
    pools.current = pools.initial = make_pool(properties);
    pools.initial->is_default = true;
  }
  return pools;
}

CUmemLocation device_location(CUdevice device) { return {CU_MEM_LOCATION_TYPE_DEVICE, device}; }

uint64_t& pool_figure(Pool& pool, CUmemPool_attribute attribute) {
  return *row_for<uint64_t*>(attribute, {{CU_MEMPOOL_ATTR_RELEASE_THRESHOLD, &pool.threshold},
                                         {CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT, &pool.reserved},
                                         {CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH, &pool.most_reserved},
                                         {CU_MEMPOOL_ATTR_USED_MEM_CURRENT, &pool.used},
                                         {CU_MEMPOOL_ATTR_USED_MEM_HIGH, &pool.most_used}});
}

// The frees that a full pool needs done before it has room.
Ops frees_to_await(const Pool& pool, size_t size) {
  const size_t most = round_up(pool.properties.maxSize, kPoolStep);
  size_t wanted = checked_sum(pool.used, size);
  Ops ops;
  if (most == 0 || wanted <= most) return ops;
  for (const auto& [op, freed] : pool.frees) {
    if (op->done) continue;
    ops.push_back(op);
    wanted -= std::min(wanted, freed);
  }
  require(
      wanted <= most && pool.policies.at(CU_MEMPOOL_ATTR_REUSE_ALLOW_INTERNAL_DEPENDENCIES) != 0,
      CUDA_ERROR_OUT_OF_MEMORY);
  return ops;
}

// It is mapped at once, so that later calls can check their pointers against it.
AllocationPtr allocate_block(const PoolPtr& pool, size_t size, Context& context) {
  const bool on_host = pool->home == CU_DEVICE_CPU;
  AllocationPtr block =
      address_space().allocate(on_host ? MemoryKind::Pinned : MemoryKind::Device, size, context);
  block->context = nullptr;
  if (!on_host) address_space().move(*block, pool->home);
  block->pool = pool;
  pool->take(size, kPoolStep);
  return block;
}

}  // namespace

void Pool::note_free(const OpPtr& op, size_t size) {
  if (properties.maxSize == 0) return;
  std::erase_if(frees, [](const auto& free) { return free.first->done; });
  frees.emplace_back(op, size);
}

void Pool::give_back(size_t size) {
  used -= size;
  trim(threshold);
}

void Pool::trim(size_t keep) {
  reserved = round_up(std::clamp<uint64_t>(keep, used, reserved), kPoolStep);
}

void entry::MemPoolCreate(CUmemoryPool* result, const CUmemPoolProps* properties) {
  require(result != nullptr);
  *result = make_pool(deref(properties))->handle;
}

void entry::MemPoolDestroy(CUmemoryPool handle) {
  const PoolPtr pool = pool_at(handle);
  require(!pool->is_default);
  for (auto& [location, pools] : pools_by_location()) {
    if (pools.current == pool) pools.current = pools.initial;
  }
  handles<Pool>().remove(handle);
}

void entry::MemGetDefaultMemPool(CUmemoryPool* result, CUmemLocation* location,
                                 CUmemAllocationType type) {
  deref(result) = pools_at(deref(location), type).initial->handle;
}

void entry::MemGetMemPool(CUmemoryPool* result, CUmemLocation* location, CUmemAllocationType type) {
  deref(result) = pools_at(deref(location), type).current->handle;
}

void entry::MemSetMemPool(CUmemLocation* location, CUmemAllocationType type, CUmemoryPool handle) {
  const PoolPtr pool = pool_at(handle);
  LocationPools& pools = pools_at(deref(location), type);
  require(!pool->imported && &pools == &pools_at(pool->properties.location));
  pools.current = pool;
}

void entry::DeviceGetDefaultMemPool(CUmemoryPool* result, CUdevice device) {
  deref(result) = pools_at(device_location(device)).initial->handle;
}

void entry::DeviceGetMemPool(CUmemoryPool* result, CUdevice device) {
  deref(result) = pools_at(device_location(device)).current->handle;
}

void entry::DeviceSetMemPool(CUdevice device, CUmemoryPool pool) {
  CUmemLocation location = device_location(device);
  MemSetMemPool(&location, CU_MEM_ALLOCATION_TYPE_PINNED, pool);
}

void entry::MemPoolGetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  const PoolPtr pool = pool_at(handle);
  if (pool->policies.contains(attribute)) return store_untyped(value, pool->policies[attribute]);
  store_untyped(value, pool_figure(*pool, attribute));
}

void entry::MemPoolSetAttribute(CUmemoryPool handle, CUmemPool_attribute attribute, void* value) {
  const PoolPtr pool = pool_at(handle);
  if (pool->policies.contains(attribute)) {
    pool->policies[attribute] = deref(static_cast<int*>(value)) != 0 ? 1 : 0;
    return;
  }
  const uint64_t number = deref(static_cast<uint64_t*>(value));
  const bool resets = number == 0 && (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_HIGH ||
                                      attribute == CU_MEMPOOL_ATTR_USED_MEM_HIGH);
  require(resets || attribute == CU_MEMPOOL_ATTR_RELEASE_THRESHOLD);
  pool_figure(*pool, attribute) = number;
}

void entry::MemPoolTrimTo(CUmemoryPool pool, size_t keep) { pool_at(pool)->trim(keep); }

void entry::MemPoolSetAccess(CUmemoryPool handle, const CUmemAccessDesc* changes, size_t count) {
  const PoolPtr pool = pool_at(handle);
  if (changes != nullptr && count == 0) return;
  require(deref(changes).location.type != CU_MEM_LOCATION_TYPE_INVALID, CUDA_ERROR_NOT_SUPPORTED);
  const Access access = pool->access.with(changes, count);
  require(access.of(pool->home) == CU_MEM_ACCESS_FLAGS_PROT_READWRITE, CUDA_ERROR_INVALID_DEVICE);
  pool->access = access;
}

void entry::MemPoolGetAccess(CUmemAccess_flags* flags, CUmemoryPool pool, CUmemLocation* location) {
  deref(flags) = pool_at(pool)->access.of(processor_at(deref(location)));
}

void entry::MemPoolExportToShareableHandle(void* result, CUmemoryPool handle,
                                           CUmemAllocationHandleType type,
                                           unsigned long long flags) {
  const PoolPtr pool = pool_at(handle);
  require(result != nullptr && flags == 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
          pool->properties.handleTypes == type);
  if (!pool->file) pool->file.emplace(0).append_label(PoolLabel{kPoolMark, pool->properties});
  store_untyped(result, pool->file->new_descriptor());
}

void entry::MemPoolImportFromShareableHandle(CUmemoryPool* result, void* descriptor,
                                             CUmemAllocationHandleType type,
                                             unsigned long long flags) {
  require(result != nullptr && flags == 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  SharedPages file = SharedPages::duplicate(static_cast<int>(address_of(descriptor)));
  const auto label = file.label<PoolLabel>();
  require(label.mark == kPoolMark);
  const PoolPtr pool = make_pool(label.properties);
  pool->imported = true;
  pool->file.emplace(std::move(file));
  *result = pool->handle;
}

void entry::MemAllocAsync(CUdeviceptr* result, size_t size, CUstream stream) {
  const CUdevice device = stream_at(stream)->context->device;
  MemAllocFromPoolAsync(result, size, pools_at(device_location(device)).current->handle, stream);
}

void entry::MemAllocFromPoolAsync(CUdeviceptr* result, size_t size, CUmemoryPool pool_handle,
                                  CUstream handle) {
  const StreamPtr stream = stream_at(handle);
  const PoolPtr pool = pool_at(pool_handle);
  require(!pool->imported);
  deref(result) = 0;
  if (size == 0) return;
  if (stream->capture) {
    *result = capture_allocation(*stream, size);
    return;
  }
  forbid_capture(*stream);
  forbid_unsafe_call();
  Ops frees = frees_to_await(*pool, size);
  const AllocationPtr block = allocate_block(pool, size, *stream->context);
  enqueue(*stream, {}, std::move(frees));
  *result = block->address;
}

}  // namespace reference
