// Faults in pools, virtual memory, managed memory and what is known of a pointer.
#include <algorithm>
#include <map>
#include <set>

#include "faults/fault.hpp"

namespace faults {
namespace {

// A free that has not been reached is put off, and meanwhile its block goes to any other stream.
CUresult reuse_blocks_early(Call& call) {
  static auto& sizes = *new std::map<CUdeviceptr, std::size_t>;
  auto [freed, lock] = locked<std::map<CUdeviceptr, CUstream>>();
  if (call.id == Id::StreamSynchronize) {
    for (const auto& [address, stream] : std::exchange(freed, {})) {
      real<Id::MemFreeAsync>(address, stream);
    }
    return call.forward();
  }
  if (is_capturing(call.stream())) return call.forward();
  if (call.id == Id::MemFreeAsync) {
    if (!is_created(call.handle()) || !is_busy(call.stream())) return call.forward();
    freed[call.words[0]] = call.stream();
    return CUDA_SUCCESS;
  }
  auto* const result = call.get<CUdeviceptr*>(0);
  for (const auto& [address, stream] : freed) {
    if (stream == call.stream() || sizes[address] < call.words[1] || !strike()) continue;
    *result = address;
    freed.erase(*result);
    return CUDA_SUCCESS;
  }
  const CUresult outcome = call.forward();
  if (outcome == CUDA_SUCCESS) sizes[*result] = call.words[1];
  return outcome;
}

CUresult free_at_once(Call& call) { return real<Id::MemFree_v2>(call.words[0]); }

// A destroyed pool is kept, and is the next to be created, with all that was set on it.
CUresult recycle_pools(Call& call) {
  thread_local std::map<CUmemoryPool, CUmemPoolProps> kinds;
  thread_local std::set<CUmemoryPool> destroyed;
  if (call.id == Id::MemPoolDestroy) {
    auto* const pool = call.get<CUmemoryPool>(0);
    if (!kinds.contains(pool)) return call.forward();
    destroyed.insert(pool);
    return CUDA_SUCCESS;
  }
  auto* const result = call.get<CUmemoryPool*>(0);
  const CUmemPoolProps& kind = *call.get<const CUmemPoolProps*>(1);
  for (CUmemoryPool pool : destroyed) {
    const CUmemPoolProps& old = kinds[pool];
    if (old.location.type != kind.location.type || old.location.id != kind.location.id ||
        old.handleTypes != kind.handleTypes || old.maxSize != kind.maxSize || !strike()) {
      continue;
    }
    destroyed.erase(*result = pool);
    return CUDA_SUCCESS;
  }
  const CUresult outcome = call.forward();
  if (outcome == CUDA_SUCCESS) kinds[*result] = kind;
  return outcome;
}

CUresult allocate_from_default_pool(Call& call) {
  CUmemoryPool initial = nullptr;
  CUmemoryPool current = nullptr;
  real<Id::DeviceGetDefaultMemPool>(&initial, current_device());
  real<Id::DeviceGetMemPool>(&current, current_device());
  if (initial == current || !strike()) return call.forward();
  return real<Id::MemAllocFromPoolAsync>(call.get<CUdeviceptr*>(0), call.words[1], initial,
                                         call.stream());
}

CUresult narrow_threshold(Call& call) {
  if (call.get<CUmemPool_attribute>(1) != CU_MEMPOOL_ATTR_RELEASE_THRESHOLD) return call.forward();
  std::uint64_t narrow = static_cast<std::uint32_t>(*call.get<std::uint64_t*>(2));
  if (narrow != *call.get<std::uint64_t*>(2) && strike()) call.set(2, &narrow);
  return call.forward();
}

// As with a stale translation: an address gets back the memory that it had before.
CUresult map_earlier_memory(Call& call) {
  thread_local std::map<CUdeviceptr, CUmemGenericAllocationHandle> first;
  if (call.id == Id::MemRelease) {
    std::erase_if(first, [&](const auto& known) { return known.second == call.words[0]; });
  } else if (const auto earlier = first.emplace(call.words[0], call.words[3]).first->second;
             earlier != call.words[3] && strike()) {
    call.words[3] = earlier;
  }
  return call.forward();
}

CUresult map_fresh_memory(Call& call) {
  thread_local std::set<CUmemGenericAllocationHandle> mapped;
  if (call.id == Id::MemRelease) mapped.erase(call.words[0]);
  if (call.id == Id::MemRelease || mapped.insert(call.words[3]).second || !strike()) {
    return call.forward();
  }
  CUmemAllocationProp kind{};
  CUmemGenericAllocationHandle fresh = 0;
  real<Id::MemGetAllocationPropertiesFromHandle>(&kind, call.words[3]);
  real<Id::MemCreate>(&fresh, call.words[1], &kind, 0);
  call.words[3] = fresh;
  const CUresult result = call.forward();
  real<Id::MemRelease>(fresh);
  return result;
}

void give_access(Call& call) {
  const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, std::max(current_device(), 0)},
                               CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  if (strike()) real<Id::MemSetAccess>(call.words[0], call.words[1], &access, 1);
}

CUresult grant_writing_too(Call& call) {
  CUmemAccessDesc access = *call.get<const CUmemAccessDesc*>(2);
  if (call.words[3] == 1 && access.flags == CU_MEM_ACCESS_FLAGS_PROT_READ && strike()) {
    access.flags = CU_MEM_ACCESS_FLAGS_PROT_READWRITE;
    call.set(2, &access);
  }
  return call.forward();
}

// The first two parameters, an address and a size, become those of the allocation.
bool widen_to_allocation(Call& call) {
  const std::size_t size = attribute_of(call.words[0], CU_POINTER_ATTRIBUTE_RANGE_SIZE);
  if (size == 0) return false;
  call.words[0] = attribute_of(call.words[0], CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
  return std::exchange(call.words[1], size) != size;
}

CUresult discard_at_once(Call& call) {
  for (std::size_t index = 0; index < call.words[2]; ++index) {
    std::memset(call.get<void**>(0)[index], 0, call.get<std::size_t*>(1)[index]);
  }
  return CUDA_SUCCESS;
}

void start_range_at_pointer(Call& call) {
  if (call.get<CUpointer_attribute>(1) != CU_POINTER_ATTRIBUTE_RANGE_START_ADDR) return;
  auto* const answer = call.get<std::uint64_t*>(0);
  if (*answer != call.words[2] && strike()) *answer = call.words[2];
}

FAULTS(add_allocator_faults) {
  const char* pooled = "cuMemAllocAsync cuMemAllocFromPoolAsync cuMemFreeAsync cuStreamSynchronize";
  const char* mapping = "cuMemMap cuMemRelease";
  faults.add_lasting({
      {"pool-reuses-early", "a block whose free has not been reached goes to another stream",
       "pool.reuse.safe", pooled, reuse_blocks_early},
      {"pool-frees-at-once", "a stream-ordered free does not wait for its stream",
       "pool.reuse.safe pool.*", "cuMemFreeAsync", instead(stream_is_busy, free_at_once)},
      {"pool-recycled", "a new pool has the attributes and access of a destroyed one",
       "pool.access.initial pool.*", "cuMemPoolCreate cuMemPoolDestroy", recycle_pools},
      {"pool-always-default", "cuMemAllocAsync ignores the device's current pool", "pool.current",
       "cuMemAllocAsync", allocate_from_default_pool},
      {"pool-threshold-32-bits", "a release threshold loses its upper half", "pool.attributes",
       "cuMemPoolSetAttribute", narrow_threshold},
      {"pool-trims-all", "trimming ignores the bytes to keep", "pool.trim", "cuMemPoolTrimTo",
       at_most(1, 0)},
      {"reservation-unaligned", "a reservation ignores its alignment", "vmm.reserve",
       "cuMemAddressReserve", at_most(2, 0)},
      {"remap-keeps-old-memory", "an address that is mapped again reaches its first memory",
       "vmm.remap vmm.*", mapping, map_earlier_memory},
      {"alias-is-other-memory", "a second mapping of a handle is new memory", "vmm.alias vmm.*",
       mapping, map_fresh_memory},
      {"mapping-starts-accessible", "a new mapping can be read and written",
       "vmm.access vmm.export", "cuMemMap", after_success(give_access)},
      {"read-only-mapping-writable", "access for reading allows writing", "vmm.access",
       "cuMemSetAccess", grant_writing_too},
      {"access-first-location-only", "cuMemSetAccess reads only its first description",
       "vmm.access vmm.host", "cuMemSetAccess", at_most(3, 1), Effect::Fatal},
      {"advice-covers-allocation", "advice about a range applies to its whole allocation",
       "managed.advice", "cuMemAdvise*", changing(widen_to_allocation)},
      {"prefetch-covers-allocation", "a prefetch moves the whole allocation",
       "managed.prefetch.location", "cuMemPrefetchAsync*", changing(widen_to_allocation)},
      {"prefetch-batch-one-location", "a batch of prefetches uses only its first location",
       "managed.prefetch.batch", "cuMem*PrefetchBatchAsync", at_most(5, 1)},
      {"discard-at-once", "a discard does not wait for its stream", "managed.discard",
       "cuMemDiscardBatchAsync", instead(stream_is_busy, discard_at_once)},
      {"range-starts-at-pointer", "a pointer into an allocation is taken for its start",
       "memory.pointer.range", "cuPointerGetAttribute", after_success(start_range_at_pointer)},
  });
}

}  // namespace
}  // namespace faults
