// Named counters in a file of fixed size, so that memory stays flat and a SIGKILL loses nothing.
// STEM.counts is the array of counters, and STEM.names has a line "INDEX NAME" for each one in use.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>

namespace cuconform::watcher {

struct Counter {
  std::uint64_t key;
  std::uint64_t count;
  // These two are for a function.
  std::uint64_t returns;
  std::uint64_t nanoseconds;

  void raise_to(std::uint64_t least) { count = std::max(count, least); }
};

inline std::uint64_t mixed(std::uint64_t key, std::uint64_t more) {
  key = (key ^ more) * 0x9E3779B97F4A7C15;
  return key ^ key >> 32;
}

// For one thread at a time. It lasts as long as its process.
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
      if (counter.key == key) return counter;
      if (counter.key == 0) return named(counter = {key, 0, 0, 0}, name());
    }
    return counters_[size];
  }

  Counter& operator[](const std::string& name) {
    return at(std::hash<std::string>()(name), [&] { return name; });
  }

 private:
  static constexpr std::size_t size = 1 << 12;  // one more takes what finds no room

  Counter& named(Counter& counter, const std::string& name);

  const std::string names_;
  Counter* counters_;
};

}  // namespace cuconform::watcher
