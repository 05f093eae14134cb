#include "reference/memory/graph_memory.hpp"

#include <algorithm>

#include "reference/core/entry.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

Accounts& graph_accounts(CUdevice device) {
  return immortal<std::map<CUdevice, Accounts>>()[device];
}

auto& graph_memories() { return immortal<std::map<CUdeviceptr, std::weak_ptr<GraphMemory>>>(); }

std::shared_ptr<GraphMemory> graph_memory_at(CUdeviceptr address) {
  const auto found = graph_memories().find(address);
  return found == graph_memories().end() ? nullptr : found->second.lock();
}

void stop_counting(GraphMemory& memory) {
  if (memory.counted) graph_accounts(memory.allocation->device).used -= memory.allocation->size;
  memory.counted = false;
}

Work overwriting(const std::shared_ptr<GraphMemory>& memory) {
  Work work = instant_work(CU_GRAPH_NODE_TYPE_MEM_FREE, [memory] {
    std::fill_n(memory->allocation->bytes, std::min(memory->allocation->size, kMostJunk),
                std::byte{0xfe});
  });
  work.memory = memory;
  return work;
}

uint64_t& graph_figure(CUdevice device, CUgraphMem_attribute attribute) {
  Accounts& accounts = graph_accounts(device_at(device).ordinal);
  return *row_for<uint64_t*>(attribute,
                             {{CU_GRAPH_MEM_ATTR_USED_MEM_CURRENT, &accounts.used},
                              {CU_GRAPH_MEM_ATTR_USED_MEM_HIGH, &accounts.most_used},
                              {CU_GRAPH_MEM_ATTR_RESERVED_MEM_CURRENT, &accounts.reserved},
                              {CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH, &accounts.most_reserved}});
}

}  // namespace

GraphMemory::GraphMemory(Context& context, size_t size, CUgraph graph)
    : allocation(address_space().allocate(MemoryKind::Device, size, context)), owner(graph) {
  allocation->context = nullptr;
}

// NOLINTNEXTLINE(bugprone-exception-escape): only the removal of a pool's block can throw
GraphMemory::~GraphMemory() {
  stop_counting(*this);
  graph_memories().erase(allocation->address);
  address_space().remove(*allocation);
}

Work allocation_node_work(Context& context, size_t size, CUgraph graph) {
  require_ability(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED);
  const auto memory = std::make_shared<GraphMemory>(context, size, graph);
  graph_memories()[memory->allocation->address] = memory;
  return {.type = CU_GRAPH_NODE_TYPE_MEM_ALLOC, .memory = memory};
}

Work free_node_work(CUdeviceptr address, CUgraph graph) {
  const auto memory = graph_memory_at(address);
  require(memory && !memory->freed_by_owner && !(memory->freed_by_other && graph == memory->owner));
  (graph == memory->owner ? memory->freed_by_owner : memory->freed_by_other) = true;
  return overwriting(memory);
}

void note_launch(const Work& work) {
  GraphMemory& memory = *work.memory;
  memory.live = work.type == CU_GRAPH_NODE_TYPE_MEM_ALLOC ? work.memory : nullptr;
  if (!memory.live || memory.counted) return;
  memory.counted = true;
  graph_accounts(memory.allocation->device).take(memory.allocation->size, 1);
}

CUdeviceptr capture_allocation(Stream& stream, size_t size) {
  const Work work = allocation_node_work(*stream.context, size, stream.capture->graph->handle);
  enqueue(stream, work);
  return work.memory->allocation->address;
}

bool free_graph_memory(CUdeviceptr address, Stream* stream) {
  const auto memory = graph_memory_at(address);
  if (!memory) return false;
  if (stream != nullptr && stream->capture) {
    enqueue(*stream, free_node_work(address, stream->capture->graph->handle));
    return true;
  }
  require(memory->live != nullptr);
  if (stream != nullptr) {
    enqueue(*stream, overwriting(memory));
  } else {
    overwriting(memory).step();
  }
  memory->live = nullptr;
  return true;
}

void entry::DeviceGraphMemTrim(CUdevice device) {
  Accounts& accounts = graph_accounts(device_at(device).ordinal);
  for (const auto& [address, known] : graph_memories()) {
    const auto memory = known.lock();
    if (memory->allocation->device == device && !memory->live) stop_counting(*memory);
  }
  accounts.reserved = accounts.used;
}

void entry::DeviceGetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute,
                                       void* value) {
  deref(static_cast<uint64_t*>(value)) = graph_figure(device, attribute);
}

void entry::DeviceSetGraphMemAttribute(CUdevice device, CUgraphMem_attribute attribute,
                                       void* value) {
  require(deref(static_cast<uint64_t*>(value)) == 0 &&
          (attribute == CU_GRAPH_MEM_ATTR_USED_MEM_HIGH ||
           attribute == CU_GRAPH_MEM_ATTR_RESERVED_MEM_HIGH));
  graph_figure(device, attribute) = 0;
}

}  // namespace reference
