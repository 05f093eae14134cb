// Which functions a run has reached, from which the supervisor learns which ones work.
#include <array>
#include <atomic>
#include <mutex>
#include <utility>

#include "driver/activity.hpp"

namespace cuconform::driver {
namespace {

// A hash set with room to spare for every symbol. A known one takes no lock.
std::array<std::atomic<const char*>, 2048> called_symbols;
std::mutex first_calls_mutex;
Words first_calls;

}  // namespace

void note_call(const char* symbol) {
  for (auto index = reinterpret_cast<std::uintptr_t>(symbol);; ++index) {
    std::atomic<const char*>& slot = called_symbols[index % called_symbols.size()];
    const char* held = slot.load(std::memory_order_relaxed);
    if (held == nullptr && slot.compare_exchange_strong(held, symbol)) break;
    if (held == symbol) return;
  }
  const std::lock_guard lock(first_calls_mutex);
  first_calls.emplace_back(symbol);
}

void note_call_elsewhere(const std::string& symbol) {
  const std::lock_guard lock(first_calls_mutex);
  if (!contains(first_calls, symbol)) first_calls.push_back(symbol);
}

Words take_first_calls() {
  const std::lock_guard lock(first_calls_mutex);
  return std::exchange(first_calls, {});
}

void forget_calls() {
  for (auto& slot : called_symbols) slot = nullptr;
  take_first_calls();
}

}  // namespace cuconform::driver
