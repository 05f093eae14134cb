// The kinds of memory that a case can declare.
#pragma once

#include <map>
#include <memory>

#include "driver/owned.hpp"
#include "script/data.hpp"

namespace cuconform::exec {

Words memory_names();
Words host_memory_names();  // all but device memory

// Where kernels reach page-locked memory. Unsupported on a device that says that they cannot.
CUdeviceptr mapped_address(const driver::Api& cu, void* host);

struct Buffer {
  static constexpr std::size_t small = 1 << 20;

  Buffer(const driver::Api& cu, std::string_view kind, std::size_t bytes);

  [[nodiscard]] bool on_device() const { return host == nullptr; }

  std::size_t size;
  bool is_whole = true;  // a view may show only a part of its memory
  driver::Lifetime lifetime = driver::Lifetime::current();
  std::uint8_t* host = nullptr;
  CUdeviceptr device =
      0;  // what a kernel is given; the host's address unless the driver has another

  std::unique_ptr<std::uint8_t, void (*)(void*)> pages{nullptr, nullptr};
  driver::Registration registration;
  driver::PinnedMemory pinned;
  driver::DeviceMemory allocation;
};

// Allocating costs more than a whole variant, so a case's variants share buffers and refill them.
// They take turns, so that an address that the driver has kept from the last variant is a wrong
// one.
class BufferCache {
 public:
  Buffer& get(const driver::Library& library, driver::Lookup lookup, CUcontext context,
              const std::string& kind, const std::string& name, std::size_t size);
  void begin_variant();
  // The next variant gets new buffers, since this one has changed more than their contents.
  void wear_out() { worn_ = true; }

 private:
  std::map<driver::Lookup, driver::Api> apis_;
  std::mutex mutex_;
  std::multimap<std::string, Buffer> buffers_;
  std::multimap<std::string, Buffer> retired_;  // so that their addresses do not come straight back
  std::size_t turn_ = 0;
  std::size_t bytes_ = 0;
  std::atomic<bool> worn_ = false;
};

}  // namespace cuconform::exec
