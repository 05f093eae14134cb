#include "driver/activity.hpp"

#include <array>
#include <atomic>
#include <cstdint>
#include <cstring>

#include "support/files.hpp"

namespace cuconform::driver {
namespace {

constexpr std::size_t label_bytes = 128;
constexpr std::size_t count_at = label_bytes - sizeof(std::uint32_t);
constexpr std::size_t published_slots = 32;

struct Slot {
  std::atomic<bool> taken;
  std::atomic<const char*> symbol;
  std::atomic<Clock::rep> since;
  std::atomic<pthread_t> thread;
};

std::array<Slot, 512> slots;
char* published = nullptr;
thread_local int known_slot = -1;  // for a signal handler, which must not construct a Tenancy

// A thread's hold on a slot. The main thread asks first and so has the first.
struct Tenancy {
  Tenancy() {
    while (index + 1 < slots.size() && slots[index].taken.exchange(true)) ++index;
    slots[index].thread = pthread_self();
    known_slot = static_cast<int>(index);
  }
  ~Tenancy() { slots[index].taken = false; }

  [[nodiscard]] char* label() const {
    return published != nullptr && index < published_slots ? published + index * label_bytes
                                                           : nullptr;
  }

  std::size_t index = 0;
  std::uint32_t calls = 0;  // published, since a loop of like calls would pass for one that hangs
};

thread_local Tenancy tenancy;

}  // namespace

void publish_activity(const std::string& path) {
  published = static_cast<char*>(map_shared(path, label_bytes * published_slots));
}

void relabel(std::string_view label) {
  if (char* out = tenancy.label()) {
    out[label.copy(out, count_at - 1)] = '\0';
    std::memcpy(out + count_at, &++tenancy.calls, sizeof tenancy.calls);
  }
}

Activity::Activity(const char* symbol, std::string_view label) {
  note_call(symbol);
  relabel(label);
  Slot& slot = slots[tenancy.index];
  slot.since.store(Clock::now().time_since_epoch().count(), std::memory_order_relaxed);
  slot.symbol.store(symbol, std::memory_order_release);
}

Activity::~Activity() {
  slots[tenancy.index].symbol.store(nullptr, std::memory_order_release);
  if (char* out = tenancy.label()) out[0] = '\0';
}

int own_slot() { return known_slot; }

std::optional<pthread_t> thread_in_call() {
  for (const Slot& slot : slots) {
    if (slot.symbol != nullptr) return slot.thread;
  }
  return std::nullopt;
}

const char* call_longer_than(Clock::duration limit) {
  const Clock::rep threshold = (Clock::now() - limit).time_since_epoch().count();
  for (const Slot& slot : slots) {
    const char* symbol = slot.symbol.load(std::memory_order_acquire);
    if (symbol != nullptr && slot.since.load(std::memory_order_relaxed) < threshold) return symbol;
  }
  return nullptr;
}

}  // namespace cuconform::driver
