// Named counters in a file of fixed size, so that memory stays flat and a SIGKILL loses nothing.
// STEM.counts is the array of counters, and STEM.names has a line "INDEX NAME" for each one in use.
#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace cuconform::watcher {

struct Counter {
  std::atomic<std::uint64_t> key;
  std::atomic<std::uint64_t> count;
  // These two are for a function.
  std::atomic<std::uint64_t> returns;
  std::atomic<std::uint64_t> nanoseconds;

  void raise_to(std::uint64_t least) {
    for (std::uint64_t seen = count; seen < least && !count.compare_exchange_weak(seen, least);) {
    }
  }
};

inline std::uint64_t mixed(std::uint64_t key, std::uint64_t more) {
  key = (key ^ more) * 0x9E3779B97F4A7C15;
  return key ^ key >> 32;
}

// For any number of threads, without a lock. It lasts as long as its process.
class Tally {
 public:
  // Throws std::runtime_error.
  explicit Tally(const std::string& stem);

  // `name` is only called for a key that is new.
  template <class Name>
  Counter& at(std::uint64_t key, const Name& name) {
    key |= std::uint64_t{1} << 63;
    for (std::uint64_t probe = 0; probe < 64; ++probe) {
      Counter& counter = counters_[(key + probe) % size];
      std::uint64_t found = counter.key.load(std::memory_order_relaxed);
      if (found == 0 && counter.key.compare_exchange_strong(found, key))
        return named(counter, name());
      if (found == key) return counter;
    }
    return counters_[size];
  }

  Counter& operator[](const std::string& name) {
    return at(std::hash<std::string>()(name), [&] { return name; });
  }

 private:
  static constexpr std::size_t size = 1 << 13;  // one more takes what finds no room

  Counter& named(Counter& counter, const std::string& name);

  const std::string names_;
  Counter* counters_;
};

}  // namespace cuconform::watcher
