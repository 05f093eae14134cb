// Moving bytes: every copy and memset is a box of rows between checked places.
#pragma once

#include "reference/memory/memory.hpp"

namespace reference {

struct Extent {
  size_t width = 0;  // in bytes
  size_t height = 1;
  size_t depth = 1;

  bool empty() const { return width == 0 || height == 0 || depth == 0; }
};

// One end of a copy, as the caller describes it.
struct Operand {
  CUmemorytype type = CU_MEMORYTYPE_UNIFIED;
  uint64_t address = 0;
  CUarray array = nullptr;
  size_t x = 0;  // in bytes
  size_t y = 0;
  size_t z = 0;
  size_t pitch = 0;
  size_t layer_rows = 0;
};

// An operand that is known to hold its extent.
struct Place {
  Place() = default;
  Place(const Operand& operand, const Extent& extent);

  AllocationPtr allocation;  // null for memory that the driver does not know
  uint64_t first = 0;        // an address in the allocation, if there is one, or else the host's
  size_t pitch = 0;
  size_t layer_pitch = 0;
  bool named_as_device = false;

  bool pageable() const;
  bool on_host() const { return !allocation || allocation->on_host(); }
  bool on_device() const { return allocation && allocation->kind == MemoryKind::Device; }
  bool sync_memops() const { return allocation && allocation->sync_memops; }
  uint64_t start_of(size_t y, size_t z) const { return first + y * pitch + z * layer_pitch; }
  std::byte* row(size_t y, size_t z) const;
};

struct Transfer {
  Transfer(const Operand& destination, const Operand& source, const Extent& size);

  // Reads the source now, into a buffer that takes its place.
  void stage();
  void run() const;

  Extent extent;
  Place to;
  Place from;
  std::shared_ptr<std::vector<std::byte>> staged;
};

// Repeats the low `element_bytes` of `value` along each row.
void fill(const Place& place, const Extent& extent, uint32_t value, size_t element_bytes);

}  // namespace reference
