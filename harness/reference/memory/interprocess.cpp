// Allocations that another process opens: those of cuMemAlloc, and the blocks of exported pools.
#include <unistd.h>

#include <cstring>

#include "reference/core/entry.hpp"
#include "reference/memory/memory.hpp"
#include "reference/memory/pool.hpp"

namespace reference {
namespace {

struct Ticket {
  SharedPages::Name pages;
  uint64_t id = 0;  // sets it apart from a freed allocation's
  uint64_t pool = 0;
  CUdevice device = 0;
};

// The bytes of device memory move into pages that can be shared. Its address stays.
template <class Opaque>
Opaque export_allocation(Allocation& memory, uint64_t pool) {
  if (memory.kind != MemoryKind::Device) lack("sharing of a pool of host memory");
  if (!memory.shared) {
    auto pages = std::make_shared<SharedPages>(memory.size);
    const HostRange bytes = pages->map();
    std::memcpy(bytes.get(), memory.bytes, memory.size);
    memory.shared = std::move(pages);
    memory.bytes = bytes.get();
    memory.storage = bytes;
    memory.capacity = memory.size;
  }
  Opaque opaque{};
  static_assert(sizeof(Ticket) <= sizeof opaque);
  const Ticket ticket{memory.shared->name(), memory.id, pool, memory.device};
  // Without its padding, so that equal tickets have equal bytes.
  std::memcpy(&opaque, &ticket, offsetof(Ticket, device) + sizeof ticket.device);
  return opaque;
}

Ticket read_ticket(const void* opaque) {
  Ticket ticket;
  std::memcpy(static_cast<void*>(&ticket), opaque, sizeof ticket);
  return ticket;
}

// An allocation that is open already is returned again.
AllocationPtr import_allocation(const Ticket& ticket) {
  auto& imports = immortal<std::map<std::pair<pid_t, uint64_t>, std::weak_ptr<Allocation>>>();
  std::erase_if(imports, [](const auto& known) { return known.second.expired(); });
  auto& known = imports[{ticket.pages.process, ticket.pages.inode}];
  AllocationPtr memory = known.lock();
  if (memory && address_space().find(memory->address) == memory) return memory;
  memory = std::make_shared<Allocation>();
  memory->shared = std::make_shared<SharedPages>(ticket.pages);
  const HostRange bytes = memory->shared->map();
  memory->size = memory->shared->size();
  memory->address = address_space().take_device_addresses(memory->size);
  memory->bytes = bytes.get();
  memory->storage = bytes;
  memory->id = next_id();
  memory->device = device_at(ticket.device).ordinal;
  memory->imported = true;
  address_space().map(memory);
  known = memory;
  return memory;
}

}  // namespace

void entry::IpcGetMemHandle(CUipcMemHandle* result, CUdeviceptr address) {
  current_context();
  const AllocationPtr memory = address_space().at(address);
  require(memory->has_ipc_handle());
  deref(result) = export_allocation<CUipcMemHandle>(*memory, 0);
}

void entry::IpcOpenMemHandle_v2(CUdeviceptr* result, CUipcMemHandle handle, unsigned flags) {
  Context& context = current_context();
  const Ticket ticket = read_ticket(&handle);
  require(result != nullptr && flags == CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS && ticket.pool == 0);
  require(ticket.pages.process != getpid(), CUDA_ERROR_INVALID_CONTEXT);
  const AllocationPtr memory = import_allocation(ticket);
  require(memory->opens == 0 || memory->context == &context, CUDA_ERROR_MAP_FAILED);
  memory->context = &context;
  ++memory->opens;
  *result = memory->address;
}

void entry::IpcCloseMemHandle(CUdeviceptr address) {
  const AllocationPtr memory = address_space().at(address);
  require(memory->address == address && memory->opens > 0);
  if (--memory->opens > 0) return;
  drain(*memory->context);
  address_space().remove(*memory);
}

void entry::MemPoolExportPointer(CUmemPoolPtrExportData* result, CUdeviceptr address) {
  const AllocationPtr block = address_space().at(address);
  require(block->address == address && block->pool && block->pool->file);
  deref(result) =
      export_allocation<CUmemPoolPtrExportData>(*block, block->pool->file->name().inode);
}

// As on NVIDIA's driver for CUDA 13.0, a second import of a block is not counted.
void entry::MemPoolImportPointer(CUdeviceptr* result, CUmemoryPool handle,
                                 CUmemPoolPtrExportData* data) {
  const auto pool = handles<Pool>().at(handle, CUDA_ERROR_INVALID_VALUE);
  const Ticket ticket = read_ticket(&deref(data));
  require(result != nullptr && pool->imported && ticket.pool == pool->file->name().inode);
  const AllocationPtr block = import_allocation(ticket);
  block->pool = pool;
  *result = block->address;
}

}  // namespace reference
