// The unified address space: every allocation that the driver knows, by its device address.
#pragma once

#include <set>
#include <span>

#include "reference/context/context.hpp"
#include "reference/core/error.hpp"

namespace reference {

// New and freed memory gets only so much junk, since touching every page of a large block is slow.
constexpr size_t kMostJunk = 16 << 20;

// Device memory has addresses that no host pointer can have. The rest is used where it lies.
enum class MemoryKind { Device, Pinned, Registered, Managed };
inline constexpr uint64_t kFirstDeviceAddress = 0x00d0'0000'0000'0000;

struct Pool;
struct Reservation;
class SharedPages;

// What the program has said about one page of managed memory.
struct Hints {
  bool read_mostly = false;
  CUmemLocation preferred{CU_MEM_LOCATION_TYPE_INVALID, CU_DEVICE_INVALID};
  CUmemLocation last_prefetch{CU_MEM_LOCATION_TYPE_INVALID, CU_DEVICE_INVALID};
  std::set<CUdevice> users;
};

// Addresses that a kernel may use alike.
struct Window {
  uint64_t address = 0;
  size_t size = 0;  // 0 if it may not
  bool writable = false;
};

struct Allocation {
  MemoryKind kind = MemoryKind::Device;
  uint64_t address = 0;
  size_t size = 0;
  std::byte* bytes = nullptr;
  std::shared_ptr<void> storage;
  std::shared_ptr<std::byte> mirror;  // if set, `bytes` are these and not the host's
  size_t capacity = 0;                // of the storage

  uint64_t id = 0;
  Context* context = nullptr;  // null for pool memory, which belongs to the device
  CUdevice device = 0;
  bool module_data = false;
  bool read_only = false;
  bool sync_memops = false;
  unsigned host_flags = 0;
  std::vector<Hints> hints;  // empty until one is given
  std::shared_ptr<Pool> pool;
  std::shared_ptr<Reservation> reservation;  // then only its mappings have bytes
  std::shared_ptr<SharedPages> shared;       // once it is exported or imported, which moves `bytes`
  bool imported = false;
  unsigned opens = 0;  // by cuIpcOpenMemHandle

  // The part around an address that a context's kernels reach.
  Window window(uint64_t inner, const Context& user) const;
  bool has_ipc_handle() const {
    return kind == MemoryKind::Device && context != nullptr && !module_data && !imported;
  }
  bool on_host() const { return kind == MemoryKind::Pinned || kind == MemoryKind::Registered; }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  std::byte* host_pointer() const { return reinterpret_cast<std::byte*>(address); }
  std::byte* at(uint64_t inner) const { return bytes + (inner - address); }
  bool holds(uint64_t start, size_t length) const {
    return start - address <= size && length <= size - (start - address);
  }
};

using AllocationPtr = std::shared_ptr<Allocation>;

class AddressSpace {
 public:
  // Maps new memory, full of junk, or memory that was freed, with what it held.
  AllocationPtr allocate(MemoryKind kind, size_t size, Context& context);
  void map(const AllocationPtr& allocation);
  void move(Allocation& mapped, CUdevice device);
  // Queued copies keep the bytes alive, while kernels now fault on them.
  void remove(const Allocation& allocation);
  void remove_all_of(const Context& context);

  // An allocation that overlaps the range, or null.
  AllocationPtr find(uint64_t address, size_t size = 1) const;
  // The allocation that holds all of the range, or an error.
  AllocationPtr at(uint64_t address, size_t size = 1) const;
  size_t free_bytes(CUdevice device) const;
  uint64_t take_device_addresses(size_t size);

  std::map<CUdevice, size_t> physical_bytes;  // from cuMemCreate, mapped or not

 private:
  AllocationPtr fresh_memory(MemoryKind kind, size_t size);
  AllocationPtr freed_memory(MemoryKind kind, size_t size, CUdevice device);

  std::map<uint64_t, AllocationPtr> allocations_;
  std::map<CUdevice, size_t> device_bytes_;  // the sum over those, so that allocating stays quick
  std::deque<AllocationPtr> freed_;          // the latest first; only under the `reuse` personality
  uint64_t next_device_address_ = kFirstDeviceAddress;
};

AddressSpace& address_space();

// What a pool, or the graphs of a device, have taken.
struct Accounts {
  uint64_t used = 0;
  uint64_t most_used = 0;
  uint64_t reserved = 0;
  uint64_t most_reserved = 0;

  // It reserves whole steps.
  void take(size_t size, size_t step);
};

struct Array : KnownBy<CUarray> {
  Context* context = nullptr;
  AllocationPtr memory;  // row after row, without padding
  size_t element_bytes = 0;
  size_t row_bytes = 0;
  size_t height = 0;
  size_t depth = 0;
  CUDA_ARRAY3D_DESCRIPTOR shape{};
  bool is_level = false;  // of a mipmapped array, which owns it
};

inline uint64_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

// Arithmetic on a caller's sizes, which fails instead of wrapping round.
size_t checked_sum(size_t left, size_t right);
size_t checked_product(size_t left, size_t right);
size_t round_up(size_t size, size_t unit);

template <class Value>
void store_untyped(void* out, Value value) {
  deref(static_cast<Value*>(out)) = value;
}

// A batch's `count` items come in groups, each of which runs from its start to the next one's.
template <class Visit>
void for_each_in_groups(const size_t* starts, size_t groups, size_t count, const Visit& visit) {
  require(groups > 0 && deref(starts) == 0);
  for (size_t group = 0; group < groups; ++group) {
    const size_t end = group + 1 < groups ? starts[group + 1] : count;
    require(starts[group] < end && end <= count);
    for (size_t index = starts[group]; index < end; ++index) visit(index, group);
  }
}

// For memory that is to be shareable in those ways.
void check_handle_types(CUmemAllocationHandleType types, const CUmemLocation& location);

// The work of the graph nodes that touch memory, from the parameters that graph calls take.
Work copy_node_work(const CUDA_MEMCPY3D& params);
Work memset_node_work(const CUDA_MEMSET_NODE_PARAMS_v2& params);
Work batch_node_work(std::span<const CUstreamBatchMemOpParams> operations);

struct MipmappedArray : KnownBy<CUmipmappedArray> {
  Context* context = nullptr;
  std::vector<CUarray> levels;
};

size_t element_bytes(CUarray_format format, unsigned channels);

}  // namespace reference
