#include "reference/memory/transfer.hpp"

#include <algorithm>
#include <cstring>
#include <set>
#include <tuple>

#include "reference/core/handles.hpp"
#include "reference/core/mirror.hpp"
#include "reference/core/profile.hpp"
#include "reference/memory/virtual.hpp"

namespace reference {
namespace {

template <class Word>
size_t move_words(std::byte* to, const std::byte* from, size_t size) {
  if ((address_of(to) | address_of(from)) % sizeof(Word) != 0) return 0;
  const size_t count = size / sizeof(Word);
  for (size_t index = 0; index < count; ++index) {
    const Word word =
        __atomic_load_n(reinterpret_cast<const Word*>(from) + index, __ATOMIC_ACQUIRE);
    __atomic_store_n(reinterpret_cast<Word*>(to) + index, word, __ATOMIC_RELEASE);
  }
  return count * sizeof(Word);
}

// The host may be polling mapped memory, so its bytes move in whole words that cannot tear.
void move_bytes(std::byte* to, const std::byte* from, size_t size, bool host_may_watch) {
  if (!host_may_watch) {
    std::memmove(to, from, size);
    return;
  }
  size_t moved = move_words<uint64_t>(to, from, size);
  moved += move_words<uint32_t>(to + moved, from + moved, size - moved);
  moved += move_words<uint16_t>(to + moved, from + moved, size - moved);
  move_words<uint8_t>(to + moved, from + moved, size - moved);
}

bool mapped(const Place& place) { return place.allocation && !place.on_device(); }

// A byte by its memory and its place there, whatever address it is mapped at.
using Identity = std::pair<const Physical*, uint64_t>;

// Also cuts `size` to what lies in the same mapping.
Identity identify(const Place& place, uint64_t address, size_t& size) {
  const Mapping* mapping = place.allocation && place.allocation->reservation
                               ? place.allocation->reservation->find(address)
                               : nullptr;
  if (mapping == nullptr) return {nullptr, address};
  size = std::min(size, mapping->address + mapping->size - address);
  return {mapping->memory.get(), address - mapping->address};
}

// Calls `work(x, y, z, size)` for the stretches of a box. Where one block is mapped many times, a
// stretch that would only repeat an earlier one is left out, so gigabytes cost little.
template <class Work>
void each_stretch(const Place& to, const Place& from, const Extent& extent, const Work& work) {
  constexpr size_t kWorthLooking = size_t{64} << 10;
  std::set<std::tuple<Identity, Identity, size_t>> done;
  for (size_t z = 0; z < extent.depth; ++z) {
    for (size_t y = 0; y < extent.height; ++y) {
      for (size_t x = 0, size = 0; x < extent.width; x += size) {
        size = extent.width - x;
        if (extent.width >= kWorthLooking) {
          const Identity target = identify(to, to.start_of(y, z) + x, size);
          const Identity source = identify(from, from.start_of(y, z) + x, size);
          if (target.first != nullptr && !done.emplace(target, source, size).second) continue;
        }
        work(x, y, z, size);
      }
    }
  }
}

void move_box(const Place& to, const Place& from, const Extent& extent) {
  each_stretch(to, from, extent, [&](size_t x, size_t y, size_t z, size_t size) {
    move_bytes(to.row(y, z) + x, from.row(y, z) + x, size, mapped(to) || mapped(from));
    if (mapped(to)) deliver_download(to.row(y, z) + x, size);
  });
}

}  // namespace

Place::Place(const Operand& operand, const Extent& extent)
    : pitch(operand.pitch),
      named_as_device(operand.type == CU_MEMORYTYPE_DEVICE || operand.type == CU_MEMORYTYPE_ARRAY) {
  require(operand.type >= CU_MEMORYTYPE_HOST && operand.type <= CU_MEMORYTYPE_UNIFIED);
  const size_t right = checked_sum(operand.x, extent.width);
  const size_t bottom = checked_sum(operand.y, extent.height);
  const size_t back = checked_sum(operand.z, extent.depth);
  uint64_t address = operand.address;
  size_t layer_rows = operand.layer_rows;
  if (operand.type == CU_MEMORYTYPE_ARRAY) {
    require(operand.array != nullptr);
    const auto array = handles<Array>().at(operand.array);
    require(right <= array->row_bytes && bottom <= array->height && back <= array->depth);
    require(operand.x % array->element_bytes == 0 && extent.width % array->element_bytes == 0);
    require(array->memory != nullptr);
    address = array->memory->address;
    pitch = array->row_bytes;
    layer_rows = array->height;
  }
  require(address != 0 && ((bottom == 1 && back == 1) || right <= pitch) &&
          (back == 1 || bottom <= layer_rows));
  layer_pitch = checked_product(pitch, layer_rows);
  const auto offset = [&](size_t x, size_t y, size_t z) {
    return checked_sum(x, checked_sum(checked_product(y, pitch), checked_product(z, layer_pitch)));
  };
  address = checked_sum(address, offset(operand.x, operand.y, operand.z));
  const size_t span = offset(extent.width, extent.height - 1, extent.depth - 1);

  if (named_as_device || address >= kFirstDeviceAddress || address_space().find(address)) {
    allocation = address_space().at(address, span);
    require(!allocation->reservation || allocation->reservation->usable(address, span));
  }
  first = address;
}

std::byte* Place::row(size_t y, size_t z) const {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return allocation ? allocation->at(start_of(y, z)) : reinterpret_cast<std::byte*>(start_of(y, z));
}

// A device that uses the host's page tables does not lock the memory that is registered with it.
bool Place::pageable() const {
  return !allocation ||
         (allocation->kind == MemoryKind::Registered &&
          device_has(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES));
}

Transfer::Transfer(const Operand& destination, const Operand& source, const Extent& size)
    : extent(size), to(destination, size), from(source, size) {
  require(!to.allocation || !to.allocation->read_only);
}

void Transfer::stage() {
  if (from.allocation) {
    send_host_changes();
    prepare_device_access();
  }
  Place buffer;
  buffer.pitch = extent.width;
  buffer.layer_pitch = extent.width * extent.height;
  staged = std::make_shared<std::vector<std::byte>>(buffer.layer_pitch * extent.depth);
  buffer.first = address_of(staged->data());
  move_box(buffer, from, extent);
  from = buffer;
}

void Transfer::run() const { move_box(to, from, extent); }

void fill(const Place& place, const Extent& extent, uint32_t value, size_t element_bytes) {
  constexpr size_t kMostAtOnce = 4096;
  std::vector<std::byte> pattern(std::min(extent.width, kMostAtOnce));
  for (size_t index = 0; index < pattern.size(); ++index) {
    pattern[index] = static_cast<std::byte>(value >> 8 * (index % element_bytes));
  }
  each_stretch(place, place, extent, [&](size_t start, size_t y, size_t /*z*/, size_t size) {
    for (size_t x = 0; x < size; x += pattern.size()) {
      move_bytes(place.row(y, 0) + start + x, pattern.data(), std::min(pattern.size(), size - x),
                 mapped(place));
    }
  });
}

}  // namespace reference
