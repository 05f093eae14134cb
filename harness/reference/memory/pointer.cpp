// What the driver says about an address.
#include <cstring>

#include "reference/core/entry.hpp"
#include "reference/memory/memory.hpp"
#include "reference/memory/pool.hpp"
#include "reference/memory/virtual.hpp"

namespace reference {
namespace {

// Null for an address with no memory behind it.
AllocationPtr backed_allocation(CUdeviceptr address) {
  AllocationPtr memory = address_space().find(address);
  if (memory && memory->reservation && memory->reservation->find(address) == nullptr)
    return nullptr;
  return memory;
}

struct Answer {
  uint64_t value;
  size_t size;
};

Answer pointer_attribute(const Allocation& memory, CUpointer_attribute attribute,
                         CUdeviceptr address) {
  const Mapping* mapping = memory.reservation ? memory.reservation->find(address) : nullptr;
  const CUdevice home = mapping != nullptr ? mapping->memory->home : memory.device;
  const bool on_host = memory.on_host() || home == CU_DEVICE_CPU;
  const bool managed = memory.kind == MemoryKind::Managed;
  const std::pair<int, Answer> answers[]{
      {CU_POINTER_ATTRIBUTE_CONTEXT,
       {memory.context != nullptr ? address_of(memory.context->handle) : 0, 8}},
      {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, {on_host ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE, 4}},
      {CU_POINTER_ATTRIBUTE_HOST_POINTER, {on_host || managed ? address : 0, 8}},
      {CU_POINTER_ATTRIBUTE_DEVICE_POINTER, {address, 8}},
      {CU_POINTER_ATTRIBUTE_SYNC_MEMOPS, {memory.sync_memops, 4}},
      {CU_POINTER_ATTRIBUTE_BUFFER_ID, {memory.id, 8}},
      {CU_POINTER_ATTRIBUTE_IS_MANAGED, {managed, 4}},
      {CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, {static_cast<uint32_t>(home), 4}},
      {CU_POINTER_ATTRIBUTE_IS_LEGACY_CUDA_IPC_CAPABLE, {memory.has_ipc_handle(), 4}},
      {CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, {memory.address, 8}},
      {CU_POINTER_ATTRIBUTE_RANGE_SIZE, {memory.size, 8}},
      {CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, {memory.pool ? address_of(memory.pool->handle) : 0, 8}},
      {CU_POINTER_ATTRIBUTE_MAPPED, {1, 4}}};
  for (const auto& [own, answer] : answers) {
    if (own == attribute) return answer;
  }
  require(attribute >= CU_POINTER_ATTRIBUTE_CONTEXT &&
          attribute <= CU_POINTER_ATTRIBUTE_IS_HW_DECOMPRESS_CAPABLE);
  lack("pointer attribute " + std::to_string(attribute));
}

}  // namespace

void entry::PointerGetAttribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  const AllocationPtr memory = backed_allocation(address);
  require(memory && out != nullptr);
  require(pointer_attribute(*memory, attribute, address).value != 0 ||
          attribute != CU_POINTER_ATTRIBUTE_HOST_POINTER);
  PointerGetAttributes(1, &attribute, &out, address);
}

void entry::PointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** outs,
                                 CUdeviceptr address) {
  require(count > 0 && attributes != nullptr && outs != nullptr);
  const AllocationPtr memory = backed_allocation(address);
  const Allocation none;
  for (unsigned index = 0; index < count; ++index) {
    const CUpointer_attribute attribute = attributes[index];
    require(outs[index] != nullptr);
    auto [value, size] = pointer_attribute(memory ? *memory : none, attribute, address);
    if (!memory) value = attribute == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL ? CU_DEVICE_INVALID : 0;
    std::memcpy(outs[index], &value, size);
  }
}

void entry::PointerSetAttribute(const void* value, CUpointer_attribute attribute,
                                CUdeviceptr address) {
  require(attribute == CU_POINTER_ATTRIBUTE_SYNC_MEMOPS);
  address_space().at(address)->sync_memops = deref(static_cast<const unsigned*>(value)) != 0;
}

void entry::MemGetAddressRange_v2(CUdeviceptr* base, size_t* size, CUdeviceptr address) {
  current_context();
  const AllocationPtr memory = backed_allocation(address);
  require(memory != nullptr, CUDA_ERROR_NOT_FOUND);
  const Mapping* mapping = memory->reservation ? memory->reservation->find(address) : nullptr;
  store_optional(base, mapping != nullptr ? mapping->address : memory->address);
  store_optional(size, mapping != nullptr ? mapping->size : memory->size);
}

void entry::MemHostGetFlags(unsigned* flags, void* pointer) {
  const AllocationPtr memory = address_space().at(address_of(pointer));
  require(memory->on_host());
  deref(flags) = memory->host_flags;
}

}  // namespace reference
