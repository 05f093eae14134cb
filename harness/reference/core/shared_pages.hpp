// Memory that another process can map: a file without a name.
#pragma once

#include <cuda.h>
#include <sys/types.h>

#include <cstddef>
#include <cstdint>
#include <memory>

namespace reference {

// It is closed with the last copy.
using Descriptor = std::shared_ptr<const int>;

// Fails with `otherwise` if the call that was to open it failed.
Descriptor own_descriptor(int file, CUresult otherwise = CUDA_ERROR_INVALID_VALUE);

// Addresses from mmap, which are given back with the last copy.
using HostRange = std::shared_ptr<std::byte>;

// Addresses that nothing may touch. `hint` may be 0.
HostRange reserve_host_range(size_t size, size_t alignment, uint64_t hint);
// Puts zeros of no file in a range's place, with that protection.
void clear_host_range(std::byte* start, size_t size, int protection);

class SharedPages {
 public:
  // How another process finds them, for as long as this one has them.
  struct Name {
    pid_t process = 0;
    int file = 0;
    uint64_t inode = 0;
  };

  explicit SharedPages(size_t size);  // full of zeros
  explicit SharedPages(const Name& name);
  static SharedPages duplicate(int file);

  Name name() const;
  size_t size() const;
  int new_descriptor() const;  // the caller closes it
  HostRange map() const;
  void map_at(std::byte* start, size_t size) const;

  // A few bytes after the pages, which tell an importer what it has been given.
  void append_label(const auto& label) const { append(&label, sizeof label); }
  template <class Label>
  Label label() const {
    Label label;
    read_end(&label, sizeof label);
    return label;
  }

 private:
  SharedPages() = default;
  void append(const void* bytes, size_t count) const;
  void read_end(void* bytes, size_t count) const;

  Descriptor file_;
};

}  // namespace reference
