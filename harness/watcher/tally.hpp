// Named counters in a file of fixed size, so that memory stays flat and a SIGKILL loses nothing.
// STEM.counts is the array of counters, and STEM.names has a line "INDEX NAME" for each one in use.
#pragma once

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "support/files.hpp"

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
  explicit Tally(const std::string& stem)
      : names_(stem + ".names"),
        counters_(
            static_cast<Counter*>(map_shared(stem + ".counts", (size + 1) * sizeof(Counter)))) {}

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

  // No file stays open, since a program may close any descriptor and use its number again.
  Counter& named(Counter& counter, const std::string& name) {
    const std::string line = text("{} {}\n", &counter - counters_, name);
    const int file = open(names_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    std::ignore = write(file, line.data(), line.size());  // a count without a name shows the loss
    close(file);
    return counter;
  }

  const std::string names_;
  Counter* counters_;
};

}  // namespace cuconform::watcher
