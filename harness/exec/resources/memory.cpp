#include "exec/resources/memory.hpp"

#include <cstdlib>

#include "exec/plan/table.hpp"
#include "log/logger.hpp"

namespace cuconform::exec {
namespace {

using driver::Api;
using driver::Id;

void ask_device_address(const Api& cu, Buffer& buffer) {
  buffer.device = mapped_address(cu, buffer.host);
}

void set_host(Buffer& buffer, void* host) {
  buffer.host = static_cast<std::uint8_t*>(host);
  buffer.device = reinterpret_cast<CUdeviceptr>(host);
}

void allocate_pageable(const Api& /*cu*/, Buffer& buffer) {
  constexpr std::size_t page = 65536;  // whole pages on every platform, as registering needs
  void* pages = std::aligned_alloc(page, script::align_up(buffer.size, page));
  if (pages == nullptr) throw std::bad_alloc();
  buffer.pages = {static_cast<std::uint8_t*>(pages), std::free};
  set_host(buffer, pages);
  log::add_pages(pages, buffer.size, page, script::align_up(buffer.size, page));
}

void adopt_pinned(Buffer& buffer, const char* allocator) {
  if (buffer.pinned.get() == nullptr)
    throw driver::Failure(text("{} gave a null pointer", allocator), allocator);
  set_host(buffer, buffer.pinned.get());
}

template <unsigned flags>
void allocate_pinned(const Api& cu, Buffer& buffer) {
  buffer.pinned.make<Id::MemHostAlloc>(buffer.size, flags);
  adopt_pinned(buffer, "cuMemHostAlloc");
  if ((flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0) ask_device_address(cu, buffer);
}

constexpr Named<void (*)(const Api&, Buffer&)> memory_kinds[]{
    {"device",
     [](const Api&, Buffer& buffer) {
       buffer.allocation.make<Id::MemAlloc_v2>(buffer.size);
       buffer.device = buffer.allocation.get();
     }},
    {"pageable", allocate_pageable},
    {"pinned", allocate_pinned<0>},
    {"pinned-simply",
     [](const Api&, Buffer& buffer) {
       buffer.pinned.make<Id::MemAllocHost_v2>(buffer.size);
       adopt_pinned(buffer, "cuMemAllocHost");
     }},
    {"portable", allocate_pinned<CU_MEMHOSTALLOC_PORTABLE>},
    {"mapped", allocate_pinned<CU_MEMHOSTALLOC_DEVICEMAP>},
    {"write-combined", allocate_pinned<CU_MEMHOSTALLOC_DEVICEMAP | CU_MEMHOSTALLOC_WRITECOMBINED>},
    {"registered",
     [](const Api& cu, Buffer& buffer) {
       allocate_pageable(cu, buffer);
       cu.call<Id::MemHostRegister_v2>(buffer.host, buffer.size, CU_MEMHOSTREGISTER_DEVICEMAP);
       buffer.registration.adopt(buffer.host);
       ask_device_address(cu, buffer);
     }},
    {"managed",
     [](const Api&, Buffer& buffer) {
       buffer.allocation.make<Id::MemAllocManaged>(buffer.size, CU_MEM_ATTACH_GLOBAL);
       set_host(buffer, reinterpret_cast<void*>(buffer.allocation.get()));
     }},
};

}  // namespace

CUdeviceptr mapped_address(const Api& cu, void* host) {
  CUdeviceptr address = 0;
  try {
    cu.call<Id::MemHostGetDevicePointer_v2>(&address, host, 0U);
  } catch (const driver::CallFailed&) {
    CUdevice device = 0;
    int can_map = 1;
    const bool told =
        cu.attempt<Id::CtxGetDevice>(&device) == CUDA_SUCCESS &&
        cu.attempt<Id::DeviceGetAttribute>(&can_map, CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY,
                                           device) == CUDA_SUCCESS;
    if (!told || can_map != 0) throw;
    throw driver::Unsupported("the device cannot map host memory");
  }
  return address;
}

Words memory_names() { return names_in(memory_kinds); }

Words host_memory_names() {
  Words names = memory_names();
  std::erase(names, "device");
  return names;
}

Buffer::Buffer(const Api& cu, std::string_view kind, std::size_t bytes)
    : size(bytes), registration(cu), pinned(cu), allocation(cu) {
  // A view's memory is there already, and its caller sets the address.
  if (kind != "view") row_named(memory_kinds, kind).value(cu, *this);
}

Buffer& BufferCache::get(const driver::Library& library, driver::Lookup lookup, CUcontext context,
                         const std::string& kind, const std::string& name, std::size_t size) {
  const char* circumstances = lookup == driver::Lookup::Dlsym ? "lookup=dlsym" : "lookup=getproc";
  const std::lock_guard lock(mutex_);
  const Api& cu = apis_.try_emplace(lookup, library, driver::Family::Plain, lookup, circumstances)
                      .first->second;
  const std::string key =
      text("{} {} {} {} {} {}", kind, name, size, circumstances, static_cast<void*>(context),
           turn_ % (size <= Buffer::small ? 3 : 2));
  const auto [first, end] = buffers_.equal_range(key);
  // A context that has ended may have left its handle to another.
  if (first != end && !std::prev(end)->second.lifetime.is_over()) return std::prev(end)->second;
  Buffer& made =
      buffers_.emplace(std::piecewise_construct, std::tie(key), std::tie(cu, kind, size))->second;
  bytes_ += size;
  return made;
}

void BufferCache::begin_variant() {
  ++turn_;
  if (!worn_.exchange(false) && bytes_ < (64 << 20) && buffers_.size() < 256) return;
  std::erase_if(buffers_, [](const auto& entry) { return entry.second.size > Buffer::small; });
  retired_ = std::exchange(buffers_, {});
  bytes_ = 0;
}

}  // namespace cuconform::exec
