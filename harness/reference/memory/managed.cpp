// Hints about managed memory. It never has to move here, so they are only remembered.
#include <algorithm>
#include <span>

#include "reference/core/entry.hpp"
#include "reference/memory/location.hpp"
#include "reference/memory/memory.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

constexpr size_t kManagedPage = 4096;

AllocationPtr managed_range(CUdeviceptr address, size_t size) {
  AllocationPtr allocation = address_space().at(address, size);
  require(allocation->kind == MemoryKind::Managed);
  return allocation;
}

std::span<Hints> hints_for(CUdeviceptr address, size_t size) {
  require(size > 0);
  const AllocationPtr memory = managed_range(address, size);
  memory->hints.resize(round_up(memory->size, kManagedPage) / kManagedPage);
  const size_t first = (address - memory->address) / kManagedPage;
  const size_t last = (address - memory->address + size - 1) / kManagedPage;
  return std::span(memory->hints).subspan(first, last - first + 1);
}

// With the id that queries give.
CUmemLocation hinted_location(const CUmemLocation& location) {
  if (location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA_CURRENT) {
    return {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
  }
  const CUdevice processor = processor_at(location);
  require(processor == CU_DEVICE_CPU || device_has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS),
          CUDA_ERROR_INVALID_DEVICE);
  return {location.type, location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA ? 0 : processor};
}

CUmemLocation location_of_processor(CUdevice device) {
  return {device == CU_DEVICE_CPU ? CU_MEM_LOCATION_TYPE_HOST : CU_MEM_LOCATION_TYPE_DEVICE,
          device};
}

// The location that every page has, or none.
CUmemLocation common_location(std::span<const Hints> pages, CUmemLocation Hints::*which) {
  const CUmemLocation first = pages.front().*which;
  const bool agree = std::ranges::all_of(pages, [&](const Hints& page) {
    return (page.*which).type == first.type && (page.*which).id == first.id;
  });
  return agree ? first : Hints{}.*which;
}

int processor_or_none(const CUmemLocation& location) {
  return location.type == CU_MEM_LOCATION_TYPE_HOST_NUMA ? CU_DEVICE_CPU : location.id;
}

void store_users(std::span<int> out, std::span<const Hints> pages) {
  std::ranges::fill(out, CU_DEVICE_INVALID);
  auto next = out.begin();
  for (const CUdevice user : pages.front().users) {
    const bool everywhere =
        std::ranges::all_of(pages, [&](const Hints& page) { return page.users.contains(user); });
    if (everywhere && next != out.end()) *next++ = user;
  }
}

void advise_page(Hints& page, CUmem_advise advice, const CUmemLocation& location) {
  switch (advice) {
    case CU_MEM_ADVISE_SET_READ_MOSTLY:
    case CU_MEM_ADVISE_UNSET_READ_MOSTLY:
      page.read_mostly = advice == CU_MEM_ADVISE_SET_READ_MOSTLY;
      return;
    case CU_MEM_ADVISE_SET_PREFERRED_LOCATION:
      page.preferred = hinted_location(location);
      return;
    case CU_MEM_ADVISE_UNSET_PREFERRED_LOCATION:
      page.preferred = Hints{}.preferred;
      return;
    case CU_MEM_ADVISE_SET_ACCESSED_BY:
    case CU_MEM_ADVISE_UNSET_ACCESSED_BY:
      require(location.type <= CU_MEM_LOCATION_TYPE_HOST);
      page.users.erase(hinted_location(location).id);
      if (advice == CU_MEM_ADVISE_SET_ACCESSED_BY) page.users.insert(processor_at(location));
      return;
    default:
      fail(CUDA_ERROR_INVALID_VALUE);
  }
}

StreamPtr stream_for_batch(CUstream handle, unsigned long long flags) {
  StreamPtr stream = stream_at(handle);
  require(flags == 0 && !stream->legacy());
  require(device_has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS), CUDA_ERROR_INVALID_DEVICE);
  forbid_capture(*stream);
  return stream;
}

}  // namespace

void entry::MemAdvise(CUdeviceptr address, size_t size, CUmem_advise advice, CUdevice device) {
  MemAdvise_v2(address, size, advice, location_of_processor(device));
}

void entry::MemAdvise_v2(CUdeviceptr address, size_t size, CUmem_advise advice,
                         CUmemLocation location) {
  for (Hints& page : hints_for(address, size)) advise_page(page, advice, location);
}

void entry::MemRangeGetAttribute(void* out, size_t out_size, CUmem_range_attribute attribute,
                                 CUdeviceptr address, size_t size) {
  const std::span<const Hints> pages = hints_for(address, size);
  require(out != nullptr && out_size > 0 && out_size % sizeof(int) == 0);
  require(out_size == sizeof(int) || attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY);
  const CUmemLocation preferred = common_location(pages, &Hints::preferred);
  const CUmemLocation last = common_location(pages, &Hints::last_prefetch);
  if (attribute == CU_MEM_RANGE_ATTRIBUTE_ACCESSED_BY)
    return store_users({static_cast<int*>(out), out_size / sizeof(int)}, pages);
  *static_cast<int*>(out) = row_for<int>(
      attribute,
      {{CU_MEM_RANGE_ATTRIBUTE_READ_MOSTLY, std::ranges::all_of(pages, &Hints::read_mostly)},
       {CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION, processor_or_none(preferred)},
       {CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_TYPE, preferred.type},
       {CU_MEM_RANGE_ATTRIBUTE_PREFERRED_LOCATION_ID, preferred.id},
       {CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION, processor_or_none(last)},
       {CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_TYPE, last.type},
       {CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION_ID, last.id}});
}

void entry::MemRangeGetAttributes(void** outs, size_t* sizes, CUmem_range_attribute* attributes,
                                  size_t count, CUdeviceptr address, size_t size) {
  require(outs != nullptr && sizes != nullptr && attributes != nullptr && count > 0);
  for (size_t index = 0; index < count; ++index) {
    MemRangeGetAttribute(outs[index], sizes[index], attributes[index], address, size);
  }
}

void entry::MemPrefetchAsync(CUdeviceptr address, size_t size, CUdevice device, CUstream stream) {
  MemPrefetchAsync_v2(address, size, location_of_processor(device), 0, stream);
}

void entry::MemPrefetchAsync_v2(CUdeviceptr address, size_t size, CUmemLocation location,
                                unsigned flags, CUstream handle) {
  const StreamPtr stream = stream_at(handle);
  forbid_capture(*stream);
  const std::span<Hints> pages = hints_for(address, size);
  require(flags == 0);
  location = hinted_location(location);
  require(device_has(CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS), CUDA_ERROR_INVALID_DEVICE);
  for (Hints& page : pages) page.last_prefetch = location;
  enqueue(*stream, {});
}

void entry::MemPrefetchBatchAsync(CUdeviceptr* addresses, size_t* sizes, size_t count,
                                  CUmemLocation* locations, size_t* starts, size_t location_count,
                                  unsigned long long flags, CUstream stream) {
  stream_for_batch(stream, flags);
  require(addresses != nullptr && sizes != nullptr && locations != nullptr);
  for_each_in_groups(starts, location_count, count, [&](size_t index, size_t group) {
    MemPrefetchAsync_v2(addresses[index], sizes[index], locations[group], 0, stream);
  });
}

// The contents become junk, so that a case which still reads them fails.
void entry::MemDiscardBatchAsync(CUdeviceptr* addresses, size_t* sizes, size_t count,
                                 unsigned long long flags, CUstream handle) {
  const StreamPtr stream = stream_for_batch(handle, flags);
  require(addresses != nullptr && sizes != nullptr && count > 0);
  for (size_t index = 0; index < count; ++index) {
    const CUdeviceptr address = addresses[index];
    const size_t size = sizes[index];
    require(size > 0);
    enqueue(*stream,
            instant_work(CU_GRAPH_NODE_TYPE_EMPTY, [=, memory = managed_range(address, size)] {
              std::fill_n(memory->at(address), std::min(size, kMostJunk), std::byte{0xdd});
            }));
  }
}

void entry::MemDiscardAndPrefetchBatchAsync(CUdeviceptr* addresses, size_t* sizes, size_t count,
                                            CUmemLocation* locations, size_t* starts,
                                            size_t location_count, unsigned long long flags,
                                            CUstream stream) {
  MemDiscardBatchAsync(addresses, sizes, count, flags, stream);
  MemPrefetchBatchAsync(addresses, sizes, count, locations, starts, location_count, flags, stream);
}

void entry::StreamAttachMemAsync(CUstream handle, CUdeviceptr address, size_t size,
                                 unsigned flags) {
  const StreamPtr stream = stream_at(handle);
  const AllocationPtr memory = managed_range(address, size);
  require(memory->address == address && (size == 0 || size == memory->size));
  require(flags == CU_MEM_ATTACH_GLOBAL || flags == CU_MEM_ATTACH_HOST ||
          (flags == CU_MEM_ATTACH_SINGLE && !stream->legacy()));
  forbid_capture(*stream);
  enqueue(*stream, {});
}

}  // namespace reference
