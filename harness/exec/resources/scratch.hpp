// Memory for gates and probes. It is allocated once, since allocating can wait for a shut gate,
// and handed out afresh to each variant.
#pragma once

#include <atomic>
#include <vector>

#include "driver/owned.hpp"
#include "script/data.hpp"

namespace cuconform::exec {

// Zeroed bytes. `host` is the memory itself if pinned, and a staging copy if on the device.
struct Span {
  std::uint8_t* host = nullptr;
  CUdeviceptr device = 0;
};

class Scratch {
 public:
  explicit Scratch(const driver::Api& cu) : cu_(cu), pinned_(cu), device_(cu) {}

  // For a driver that copies all of mapped memory to and fro at each wait.
  static void keep_pinned_small();

  // Allocates on first use, which must come while a variant is being prepared.
  Span pinned(std::size_t size);
  Span device(std::size_t size);
  CUarray array(std::size_t size);

  [[nodiscard]] std::size_t device_bytes_used() const { return device_used_; }
  void upload(std::size_t from = 0) const;
  void download();
  void reset();
  void release();

 private:
  static std::size_t take(std::atomic<std::size_t>& used, std::size_t size, std::size_t room);

  const driver::Api& cu_;
  driver::PinnedMemory pinned_;
  CUdeviceptr pinned_on_device_ = 0;
  std::size_t pinned_bytes_ = 0;
  driver::DeviceMemory device_;
  script::Bytes staging_;
  std::vector<driver::OwnedArray> arrays_;
  std::atomic<std::size_t> pinned_used_ = 0;
  std::atomic<std::size_t> device_used_ = 0;
  std::size_t arrays_used_ = 0;
};

}  // namespace cuconform::exec
