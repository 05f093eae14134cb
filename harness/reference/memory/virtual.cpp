#include "reference/memory/virtual.hpp"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <bit>

#include "reference/core/entry.hpp"
#include "reference/memory/memory.hpp"

namespace reference {
namespace {

constexpr size_t kGranule = size_t{2} << 20;
constexpr uint64_t kPhysicalMark = 0x6c61'6369'7379'6870;

struct PhysicalLabel {
  uint64_t mark = 0;
  CUmemAllocationProp properties{};
};

using PhysicalPtr = std::shared_ptr<Physical>;

// Those with a handle that has not been released.
auto& referenced_memory() { return immortal<std::map<uint64_t, PhysicalPtr>>(); }

PhysicalPtr physical_at(CUmemGenericAllocationHandle handle) {
  const auto found = referenced_memory().find(handle);
  require(found != referenced_memory().end());
  return found->second;
}

CUmemGenericAllocationHandle add_reference(const PhysicalPtr& memory) {
  ++memory->references;
  referenced_memory()[memory->handle] = memory;
  return memory->handle;
}

void check_physical_kind(const CUmemAllocationProp& kind) {
  require_ability(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
  require(kind.type == CU_MEM_ALLOCATION_TYPE_PINNED);
  check_handle_types(kind.requestedHandleTypes, kind.location);
  processor_at(kind.location);
}

AllocationPtr reserved_range(CUdeviceptr address, size_t size) {
  AllocationPtr range = address_space().at(address, size);
  require(range->reservation != nullptr && size > 0);
  return range;
}

Mapping& mapping_at(CUdeviceptr address) {
  return deref(reserved_range(address, 1)->reservation->find(address));
}

// The mappings that make up exactly this range.
std::vector<Mapping*> whole_mappings(CUdeviceptr address, size_t size) {
  const AllocationPtr range = reserved_range(address, size);
  std::vector<Mapping*> mappings;
  for (uint64_t next = address; next != address + size; next += mappings.back()->size) {
    Mapping& mapping = deref(range->reservation->find(next));
    require(mapping.address == next && mapping.size <= address + size - next);
    mappings.push_back(&mapping);
  }
  return mappings;
}

void show_to_host(const Mapping& mapping, CUmemAccess_flags flags) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* const start = reinterpret_cast<std::byte*>(mapping.address);
  if (flags == CU_MEM_ACCESS_FLAGS_PROT_NONE) {
    return clear_host_range(start, mapping.size, PROT_NONE);
  }
  mapping.memory->pages.map_at(start, mapping.size);
  if (flags == CU_MEM_ACCESS_FLAGS_PROT_READ) mprotect(start, mapping.size, PROT_READ);
}

}  // namespace

Physical::Physical(SharedPages file, size_t bytes, const CUmemAllocationProp& kind,
                   bool is_imported)
    : pages(std::move(file)),
      size(bytes),
      properties(kind),
      home(processor_at(kind.location)),
      imported(is_imported),
      handle(address_of(new_handle<Physical*>())) {
  if (!imported) address_space().physical_bytes[home] += size;
}

Physical::~Physical() {
  if (!imported) address_space().physical_bytes[home] -= size;
  retire_handle(reinterpret_cast<Physical*>(handle));  // NOLINT(performance-no-int-to-ptr)
}

Mapping* Reservation::find(uint64_t address) {
  const auto after = mappings.upper_bound(address);
  if (after == mappings.begin()) return nullptr;
  Mapping& mapping = std::prev(after)->second;
  return address - mapping.address < mapping.size ? &mapping : nullptr;
}

bool Reservation::usable(uint64_t address, size_t size) {
  for (uint64_t next = address; next - address < size;) {
    const Mapping* mapping = find(next);
    if (mapping == nullptr || !mapping->access.any()) return false;
    next = mapping->address + mapping->size;
  }
  return true;
}

void entry::MemGetAllocationGranularity(size_t* result, const CUmemAllocationProp* kind,
                                        CUmemAllocationGranularity_flags option) {
  require_ability(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
  // It is the same for all memory, so the caller need not say which.
  if (deref(kind).type != CU_MEM_ALLOCATION_TYPE_INVALID &&
      kind->location.type != CU_MEM_LOCATION_TYPE_INVALID) {
    check_physical_kind(*kind);
  }
  require(option <= CU_MEM_ALLOC_GRANULARITY_RECOMMENDED);
  deref(result) = kGranule;
}

void entry::MemCreate(CUmemGenericAllocationHandle* result, size_t size,
                      const CUmemAllocationProp* kind, unsigned long long flags) {
  check_physical_kind(deref(kind));
  require(result != nullptr && size > 0 && size % kGranule == 0 && flags == 0);
  if (kind->allocFlags.usage != 0) lack("memory for sparse arrays or for decompression");
  require(size <= address_space().free_bytes(processor_at(kind->location)),
          CUDA_ERROR_OUT_OF_MEMORY);
  SharedPages pages(size);
  pages.append_label(PhysicalLabel{kPhysicalMark, *kind});
  *result = add_reference(std::make_shared<Physical>(std::move(pages), size, *kind, false));
}

void entry::MemRelease(CUmemGenericAllocationHandle handle) {
  if (--physical_at(handle)->references == 0) referenced_memory().erase(handle);
}

void entry::MemRetainAllocationHandle(CUmemGenericAllocationHandle* result, void* address) {
  require(result != nullptr);
  *result = add_reference(mapping_at(address_of(address)).memory);
}

void entry::MemGetAllocationPropertiesFromHandle(CUmemAllocationProp* result,
                                                 CUmemGenericAllocationHandle handle) {
  deref(result) = physical_at(handle)->properties;
  // As NVIDIA's driver does, it names the node that it chose.
  if (result->location.type == CU_MEM_LOCATION_TYPE_HOST) {
    result->location = {CU_MEM_LOCATION_TYPE_HOST_NUMA, 0};
  }
}

void entry::MemExportToShareableHandle(void* result, CUmemGenericAllocationHandle handle,
                                       CUmemAllocationHandleType type, unsigned long long flags) {
  const PhysicalPtr memory = physical_at(handle);
  require(result != nullptr && flags == 0 && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR &&
          memory->properties.requestedHandleTypes == type);
  *static_cast<int*>(result) = memory->pages.new_descriptor();
}

void entry::MemImportFromShareableHandle(CUmemGenericAllocationHandle* result, void* file,
                                         CUmemAllocationHandleType type) {
  require(result != nullptr && type == CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
  SharedPages pages = SharedPages::duplicate(static_cast<int>(address_of(file)));
  const auto label = pages.label<PhysicalLabel>();
  require(label.mark == kPhysicalMark);
  const size_t size = pages.size() - sizeof label;
  *result =
      add_reference(std::make_shared<Physical>(std::move(pages), size, label.properties, true));
}

void entry::MemAddressReserve(CUdeviceptr* result, size_t size, size_t alignment, CUdeviceptr hint,
                              unsigned long long flags) {
  require_ability(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED);
  require(result != nullptr && size > 0 && (size | hint) % getpagesize() == 0 &&
          std::popcount(alignment) <= 1 && flags == 0);
  auto range = std::make_shared<Allocation>();
  range->reservation =
      std::make_shared<Reservation>(reserve_host_range(size, std::max(alignment, kGranule), hint));
  const HostRange view = reserve_host_range(size, kGranule, 0);
  range->address = address_of(range->reservation->addresses.get());
  range->size = size;
  range->bytes = view.get();
  range->storage = view;
  range->id = next_id();
  address_space().map(range);
  *result = range->address;
}

void entry::MemAddressFree(CUdeviceptr address, size_t size) {
  const AllocationPtr range = reserved_range(address, size);
  require(range->size == size && range->reservation->mappings.empty());
  address_space().remove(*range);
}

void entry::MemMap(CUdeviceptr address, size_t size, size_t offset,
                   CUmemGenericAllocationHandle handle, unsigned long long flags) {
  const AllocationPtr range = reserved_range(address, size);
  const PhysicalPtr memory = physical_at(handle);
  require((address | size) % kGranule == 0 && flags == 0 && size <= memory->size);
  require(offset == 0, CUDA_ERROR_NOT_SUPPORTED);
  auto& mappings = range->reservation->mappings;
  require(range->reservation->find(address) == nullptr &&
          mappings.lower_bound(address) == mappings.lower_bound(address + size));
  memory->pages.map_at(range->at(address), size);
  mappings[address] = {address, size, memory};
}

void entry::MemUnmap(CUdeviceptr address, size_t size) {
  const AllocationPtr range = reserved_range(address, size);
  for (const Mapping* mapping : whole_mappings(address, size)) {
    show_to_host(*mapping, CU_MEM_ACCESS_FLAGS_PROT_NONE);
    // A copy that is still queued must not crash the process.
    clear_host_range(range->at(mapping->address), mapping->size, PROT_READ | PROT_WRITE);
    range->reservation->mappings.erase(uint64_t{mapping->address});
  }
}

void entry::MemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* changes,
                         size_t count) {
  for (Mapping* mapping : whole_mappings(address, size)) {
    const Access access = mapping->access.with(changes, count);
    const CUmemAccess_flags host = access.of(CU_DEVICE_CPU);
    require(host == CU_MEM_ACCESS_FLAGS_PROT_NONE || mapping->memory->home == CU_DEVICE_CPU,
            CUDA_ERROR_NOT_SUPPORTED);
    show_to_host(*mapping, host);
    mapping->access = access;
  }
}

void entry::MemGetAccess(unsigned long long* flags, const CUmemLocation* location,
                         CUdeviceptr address) {
  require(deref(location).type != CU_MEM_LOCATION_TYPE_INVALID, CUDA_ERROR_INVALID_DEVICE);
  deref(flags) = mapping_at(address).access.of(processor_at(*location));
}

}  // namespace reference
