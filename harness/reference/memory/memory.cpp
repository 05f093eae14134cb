#include "reference/memory/memory.hpp"

#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <utility>

#include "reference/core/entry.hpp"
#include "reference/core/mirror.hpp"
#include "reference/memory/graph_memory.hpp"
#include "reference/memory/pool.hpp"
#include "reference/memory/virtual.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

constexpr size_t kAllocationAlignment = 512;
// Unmapped room after each device allocation, so that an overrun faults.
constexpr size_t kGuardBytes = 1 << 16;
// How much freed memory the `reuse` personality keeps.
constexpr size_t kMostFreed = 256;
constexpr size_t kMostFreedBytes = size_t{128} << 20;

AllocationPtr describe_allocation(MemoryKind kind, void* bytes) {
  auto allocation = std::make_shared<Allocation>();
  allocation->kind = kind;
  allocation->address = address_of(bytes);
  allocation->bytes = static_cast<std::byte*>(bytes);
  allocation->id = next_id();
  return allocation;
}

// A block may be larger than the host's memory, as long as little of it is touched.
std::shared_ptr<void> host_bytes(size_t size) {
  if (size <= kMostFreedBytes) return {std::malloc(size), std::free};
  HostRange range = reserve_host_range(size, 1, 0);
  clear_host_range(range.get(), size, PROT_READ | PROT_WRITE);
  return range;
}

void give_to(Context& context, Allocation& allocation, size_t size) {
  allocation.size = size;
  allocation.context = &context;
  allocation.device = context.device;
  if (allocation.on_host() && behaves(Personality::Mirror)) {
    allocation.mirror = mirror_of(allocation.host_pointer(), size);
    allocation.bytes = allocation.mirror.get();
  }
}

// For the calls that are not ordered in a stream.
AllocationPtr allocate_now(MemoryKind kind, size_t size, const void* result) {
  Context& context = current_context();
  require(result != nullptr);
  return address_space().allocate(kind, size, context);
}

void free_now(const AllocationPtr& allocation) {
  if (allocation->context != nullptr) drain(*allocation->context);
  address_space().remove(*allocation);
}

AllocationPtr freeable_device_memory(CUdeviceptr address) {
  AllocationPtr allocation = address_space().at(address);
  require(allocation->address == address && (allocation->pool || !allocation->on_host()));
  require(!allocation->module_data && !allocation->reservation && allocation->opens == 0);
  return allocation;
}

}  // namespace

size_t checked_sum(size_t left, size_t right) {
  size_t sum = 0;
  require(!__builtin_add_overflow(left, right, &sum));
  return sum;
}

size_t checked_product(size_t left, size_t right) {
  size_t product = 0;
  require(!__builtin_mul_overflow(left, right, &product));
  return product;
}

size_t round_up(size_t size, size_t unit) { return checked_sum(size, unit - 1) / unit * unit; }

void check_handle_types(CUmemAllocationHandleType types, const CUmemLocation& location) {
  if (types == CU_MEM_HANDLE_TYPE_NONE) return;
  require(location.type != CU_MEM_LOCATION_TYPE_HOST);
  require(types == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, CUDA_ERROR_NOT_SUPPORTED);
}

Window Allocation::window(uint64_t inner, const Context& user) const {
  const auto granted = [&](const Access& access, uint64_t start, size_t length) -> Window {
    const CUmemAccess_flags flags = access.of(user.device);
    if (flags == CU_MEM_ACCESS_FLAGS_PROT_NONE) return {};
    return {start, length, flags == CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  };
  if (reservation) {
    const Mapping* mapping = reservation->find(inner);
    return mapping != nullptr ? granted(mapping->access, mapping->address, mapping->size)
                              : Window{};
  }
  if (pool) return granted(pool->access, address, size);
  if (on_host() && !device_has(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY)) return {};
  const bool reached =
      context != nullptr ? context == &user || user.peers.contains(context) : device == user.device;
  if (kind == MemoryKind::Device && !reached) return {};
  return {address, size, !read_only};
}

void Accounts::take(size_t size, size_t step) {
  used += size;
  reserved = std::max<uint64_t>(reserved, round_up(used, step));
  most_used = std::max(most_used, used);
  most_reserved = std::max(most_reserved, reserved);
}

AddressSpace& address_space() { return immortal<AddressSpace>(); }

AllocationPtr AddressSpace::allocate(MemoryKind kind, size_t size, Context& context) {
  require(size > 0);
  require(size <= (kind == MemoryKind::Device ? free_bytes(context.device) : kDeviceBytes),
          CUDA_ERROR_OUT_OF_MEMORY);
  AllocationPtr allocation = freed_memory(kind, size, context.device);
  if (!allocation) allocation = fresh_memory(kind, size);
  give_to(context, *allocation, size);
  map(allocation);
  return allocation;
}

AllocationPtr AddressSpace::fresh_memory(MemoryKind kind, size_t size) {
  const size_t padded = round_up(size, kAllocationAlignment);
  // aligned_alloc cannot use again a hole of the same size, so the heap would seem to leak.
  size_t room = padded + kAllocationAlignment;
  const std::shared_ptr<void> block = host_bytes(room);
  void* bytes = block.get();
  require(bytes != nullptr, CUDA_ERROR_OUT_OF_MEMORY);
  std::align(kAllocationAlignment, padded, bytes, room);
  AllocationPtr allocation = describe_allocation(kind, bytes);
  allocation->storage = {block, bytes};
  allocation->capacity = padded;
  // No byte of the junk is zero, and it differs from one allocation to the next.
  const uint64_t junk = (allocation->id * 0x9e3779b97f4a7c15) | 0x8181'8181'8181'8181;
  std::fill_n(static_cast<uint64_t*>(bytes), std::min(padded, kMostJunk) / sizeof junk, junk);
  if (kind == MemoryKind::Device) allocation->address = take_device_addresses(size);
  return allocation;
}

uint64_t AddressSpace::take_device_addresses(size_t size) {
  const size_t taken = round_up(size, kAllocationAlignment) + kGuardBytes;
  return std::exchange(next_device_address_, next_device_address_ + taken);
}

AllocationPtr AddressSpace::freed_memory(MemoryKind kind, size_t size, CUdevice device) {
  const auto found = std::ranges::find_if(freed_, [&](const AllocationPtr& old) {
    return old->kind == kind && old->device == device && old->capacity >= size;
  });
  if (found == freed_.end()) return nullptr;
  const Allocation& old = **found;
  AllocationPtr allocation = describe_allocation(kind, old.storage.get());
  allocation->address = old.address;
  allocation->storage = old.storage;
  allocation->capacity = old.capacity;
  freed_.erase(found);
  return allocation;
}

static size_t device_bytes_of(const Allocation& allocation) {
  const bool counts =
      allocation.kind == MemoryKind::Device && !allocation.reservation && !allocation.imported;
  return counts ? allocation.size : 0;
}

void AddressSpace::map(const AllocationPtr& allocation) {
  AllocationPtr& entry = allocations_[allocation->address];
  if (entry) device_bytes_[entry->device] -= device_bytes_of(*entry);
  entry = allocation;
  device_bytes_[entry->device] += device_bytes_of(*entry);
}

void AddressSpace::move(Allocation& mapped, CUdevice device) {
  device_bytes_[mapped.device] -= device_bytes_of(mapped);
  mapped.device = device;
  device_bytes_[device] += device_bytes_of(mapped);
}

void AddressSpace::remove(const Allocation& allocation) {
  auto removed = allocations_.find(allocation.address);
  // It may have gone with its context, and its address to another.
  if (removed == allocations_.end() || removed->second.get() != &allocation) return;
  const AllocationPtr freed = std::move(removed->second);
  allocations_.erase(removed);
  device_bytes_[freed->device] -= device_bytes_of(*freed);
  if (freed->mirror) end_mirror(freed->host_pointer());
  if (freed->imported || freed->reservation) return;
  if (freed->pool) freed->pool->give_back(freed->size);
  if (!behaves(Personality::Reuse) || !freed->storage) return;
  freed_.push_front(freed);
  size_t kept = 0;
  size_t bytes = 0;
  while (kept < std::min(freed_.size(), kMostFreed) && bytes < kMostFreedBytes) {
    bytes += freed_[kept++]->capacity;
  }
  freed_.resize(kept);
}

void AddressSpace::remove_all_of(const Context& context) {
  for (auto next = allocations_.begin(); next != allocations_.end();) {
    const Allocation& allocation = *next++->second;
    if (allocation.context == &context) remove(allocation);
  }
}

AllocationPtr AddressSpace::find(uint64_t address, size_t size) const {
  const auto after = allocations_.upper_bound(checked_sum(address, size - 1));
  if (after == allocations_.begin()) return nullptr;
  const AllocationPtr& candidate = std::prev(after)->second;
  return candidate->address + candidate->size > address ? candidate : nullptr;
}

AllocationPtr AddressSpace::at(uint64_t address, size_t size) const {
  AllocationPtr allocation = find(address);
  require(allocation && allocation->holds(address, size));
  return allocation;
}

size_t AddressSpace::free_bytes(CUdevice device) const {
  size_t used = physical_bytes.contains(device) ? physical_bytes.at(device) : 0;
  if (device_bytes_.contains(device)) used += device_bytes_.at(device);
  return kDeviceBytes - std::min(used, kDeviceBytes);
}

void entry::MemGetInfo_v2(size_t* free, size_t* total) {
  store_optional(free, address_space().free_bytes(current_context().device));
  store_optional(total, kDeviceBytes);
}

void entry::MemAlloc_v2(CUdeviceptr* result, size_t size) {
  *result = allocate_now(MemoryKind::Device, size, result)->address;
}

void entry::MemAllocPitch_v2(CUdeviceptr* result, size_t* pitch, size_t width, size_t height,
                             unsigned element_bytes) {
  require(element_bytes == 4 || element_bytes == 8 || element_bytes == 16);
  deref(pitch) = round_up(width, kAllocationAlignment);
  MemAlloc_v2(result, checked_product(*pitch, height));
}

void entry::MemAllocManaged(CUdeviceptr* result, size_t size, unsigned flags) {
  require_ability(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY);
  require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST);
  *result = allocate_now(MemoryKind::Managed, size, result)->address;
}

void entry::MemFree_v2(CUdeviceptr address) {
  if (address == 0 || free_graph_memory(address, nullptr)) return;
  free_now(freeable_device_memory(address));
}

void entry::MemHostAlloc(void** result, size_t size, unsigned flags) {
  require(flags < 2 * CU_MEMHOSTALLOC_WRITECOMBINED);
  if (size == 0) {
    current_context();
    deref(result) = nullptr;
    return;
  }
  const AllocationPtr allocation = allocate_now(MemoryKind::Pinned, size, result);
  allocation->host_flags = flags;
  *result = allocation->host_pointer();
}

void entry::MemFreeHost(void* pointer) {
  if (pointer == nullptr) return;
  const AllocationPtr allocation = address_space().at(address_of(pointer));
  require(allocation->kind == MemoryKind::Pinned && allocation->host_pointer() == pointer &&
          !allocation->pool);
  free_now(allocation);
}

void entry::MemHostRegister_v2(void* pointer, size_t size, unsigned flags) {
  Context& context = current_context();
  require_ability(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED);
  require(pointer != nullptr && size > 0 && flags < 2 * CU_MEMHOSTREGISTER_READ_ONLY);
  if (const AllocationPtr known = address_space().find(address_of(pointer), size)) {
    fail(known->kind == MemoryKind::Registered ? CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED
                                               : CUDA_ERROR_INVALID_VALUE);
  }
  const auto allocation = describe_allocation(MemoryKind::Registered, pointer);
  give_to(context, *allocation, size);
  allocation->read_only = (flags & CU_MEMHOSTREGISTER_READ_ONLY) != 0;
  address_space().map(allocation);
}

void entry::MemHostUnregister(void* pointer) {
  require(pointer != nullptr);
  const AllocationPtr allocation = address_space().find(address_of(pointer));
  require(allocation != nullptr, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
  require(allocation->kind == MemoryKind::Registered && allocation->host_pointer() == pointer);
  free_now(allocation);
}

void entry::MemHostGetDevicePointer_v2(CUdeviceptr* result, void* pointer, unsigned flags) {
  current_context();
  require_ability(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY);
  require(flags == 0 && address_space().at(address_of(pointer))->on_host());
  deref(result) = address_of(pointer);
}

void entry::MemFreeAsync(CUdeviceptr address, CUstream handle) {
  const StreamPtr stream = stream_at(handle);
  require_ability(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  if (address == 0 || free_graph_memory(address, stream.get())) return;
  const AllocationPtr allocation = freeable_device_memory(address);
  require(!stream->capture);  // a graph frees only what a graph has allocated
  forbid_capture(*stream);
  forbid_unsafe_call();
  const OpPtr op = enqueue(*stream, instant_work(CU_GRAPH_NODE_TYPE_MEM_FREE, [allocation] {
    address_space().remove(*allocation);
  }));
  if (allocation->pool) allocation->pool->note_free(op, allocation->size);
}

}  // namespace reference
