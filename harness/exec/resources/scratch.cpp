#include "exec/resources/scratch.hpp"

#include "exec/resources/memory.hpp"

#include <cstring>

#include "log/logger.hpp"

namespace cuconform::exec {
namespace {

using driver::Id;

constexpr std::size_t scratch_bytes = 4 << 20;
std::atomic<std::size_t> pinned_bytes_wanted = scratch_bytes;

}  // namespace

void Scratch::keep_pinned_small() { pinned_bytes_wanted = scratch_bytes / 16; }

std::size_t Scratch::take(std::atomic<std::size_t>& used, std::size_t size, std::size_t room) {
  const std::size_t offset = used.fetch_add(script::align_up(size, 64));
  if (offset + size > room) {
    used = offset;
    throw std::length_error("the case has too many gates, probes and pieces of work");
  }
  return offset;
}

Span Scratch::pinned(std::size_t size) {
  if (pinned_.get() == nullptr || (pinned_used_ == 0 && pinned_bytes_ != pinned_bytes_wanted)) {
    pinned_.destroy();
    pinned_on_device_ = 0;
    pinned_bytes_ = pinned_bytes_wanted;
    pinned_.make<Id::MemHostAlloc>(pinned_bytes_,
                                   CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_PORTABLE);
    log::note(log::Op::Name, "scratch", log::Address(pinned_.get()));
    const log::Aside kept(false);
    log::note(log::Op::Zero, log::Address(pinned_.get()), pinned_bytes_);
  }
  if (pinned_on_device_ == 0) pinned_on_device_ = mapped_address(cu_, pinned_.get());
  const std::size_t offset = take(pinned_used_, size, pinned_bytes_);
  const Span span{static_cast<std::uint8_t*>(pinned_.get()) + offset, pinned_on_device_ + offset};
  std::memset(span.host, 0, size);
  return span;
}

Span Scratch::device(std::size_t size) {
  if (device_.get() == 0) {
    device_.make<Id::MemAlloc_v2>(scratch_bytes);
    staging_.resize(scratch_bytes);
    log::note(log::Op::Name, "device_scratch", device_.get());
  }
  const std::size_t offset = take(device_used_, size, scratch_bytes);
  std::memset(&staging_[offset], 0, size);
  return {&staging_[offset], device_.get() + offset};
}

CUarray Scratch::array(std::size_t size) {
  if (arrays_used_ == arrays_.size()) {
    const CUDA_ARRAY_DESCRIPTOR row{size, 0, CU_AD_FORMAT_UNSIGNED_INT8, 1};
    driver::OwnedArray array(cu_);
    array.make<Id::ArrayCreate_v2>(&row);
    arrays_.push_back(std::move(array));
  }
  return arrays_[arrays_used_++].get();
}

void Scratch::upload(std::size_t from) const {
  const log::Aside aside;  // an exported program fills each span by itself
  if (const std::size_t used = device_used_; used > from) {
    cu_.call<Id::MemcpyHtoD_v2>(device_.get() + from, &staging_[from], used - from);
  }
}

void Scratch::download() {
  const log::Aside aside;
  if (const std::size_t used = device_used_; used != 0) {
    cu_.call<Id::MemcpyDtoH_v2>(staging_.data(), device_.get(), used);
  }
}

void Scratch::reset() {
  pinned_used_ = 0;
  device_used_ = 0;
  arrays_used_ = 0;
}

void Scratch::release() {
  reset();
  arrays_.clear();
  device_.destroy();
  pinned_.destroy();
  pinned_on_device_ = 0;
}

}  // namespace cuconform::exec
