#include "exec/work.hpp"

#include "exec/host_word.hpp"
#include "exec/launch.hpp"

namespace cuconform::exec {
namespace {

using enum Where;

// No box starts at the origin, so a driver that drops an offset is noticed.
constexpr Box line{{16, 0, 0}, {48, 0, 0}, 200, 1, 1};
constexpr Box plane{{4, 1, 0}, {8, 2, 0}, 12, 3, 1};
constexpr Box volume{{4, 1, 2}, {8, 2, 1}, 12, 2, 2};
constexpr Box word32{{}, {8, 0, 0}, 4, 1, 1};
constexpr Box word64{{}, {8, 0, 0}, 8, 1, 1};

constexpr Effect upload{Pinned, Device, line};
constexpr Effect download{Device, Pinned, line};
constexpr Effect within_device{Device, Device, line};
constexpr Effect mark{Nowhere, Mark, word32, 4};
constexpr Effect host_mark{Nowhere, Pinned, word32, 4};
constexpr Effect none{Nowhere, Nowhere, {}};

void launch_mark(Frame& frame, std::string_view route, const Job& job, CUstream stream) {
  launch_own(frame, route, frame.run.session.own_kernel(frame.context(), "mark", "mark"),
             {job.target(), Job::value}, stream);
}

// Adds, so that running twice is noticed.
void mark_from_host(void* word) {
  __atomic_fetch_add(static_cast<std::uint32_t*>(word), static_cast<std::uint32_t>(Job::value),
                     __ATOMIC_RELEASE);
}

template <class Element>
constexpr Element fill_value = static_cast<Element>(Job::value);

template <class Description>
Description describe_copy(const Job& job) {
  const auto type = [](const Job::Block& block) {
    return block.where == Device ? CU_MEMORYTYPE_DEVICE : CU_MEMORYTYPE_HOST;
  };
  Description copy{};
  copy.srcXInBytes = job.box.from.x;
  copy.srcY = job.box.from.y;
  copy.srcMemoryType = type(job.from);
  copy.srcHost = job.from.where == Device ? nullptr : job.from.host;
  copy.srcDevice = job.from.device;
  copy.srcPitch = Box::pitch;
  copy.dstXInBytes = job.box.to.x;
  copy.dstY = job.box.to.y;
  copy.dstMemoryType = type(job.to);
  copy.dstHost = job.to.where == Device ? nullptr : job.to.host;
  copy.dstDevice = job.to.device;
  copy.dstPitch = Box::pitch;
  copy.WidthInBytes = job.box.width;
  copy.Height = job.box.height;
  if constexpr (requires { copy.Depth; }) {
    copy.srcZ = job.box.from.z;
    copy.dstZ = job.box.to.z;
    copy.srcHeight = copy.dstHeight = Box::rows;
    copy.Depth = job.box.depth;
  }
  return copy;
}

// Calls a function with the stream last if it takes one.
template <Id id, class... Types>
void call_in(Frame& frame, CUstream stream, Types... arguments) {
  if constexpr (api::Parameters<api::Pointer<id>>::count > sizeof...(Types)) {
    frame.cu.call<id>(arguments..., stream);
  } else {
    frame.cu.call<id>(arguments...);
  }
}

template <Id id>
void copy_addresses(Frame& frame, Job& job, CUstream stream) {
  call_in<id>(frame, stream, job.target(), job.source(), job.box.width);
}

template <Id id>
void copy_up(Frame& frame, Job& job, CUstream stream) {
  call_in<id>(frame, stream, job.target(), job.host_source(), job.box.width);
}

template <Id id>
void copy_down(Frame& frame, Job& job, CUstream stream) {
  call_in<id>(frame, stream, job.host_target(), job.source(), job.box.width);
}

template <Id id, class Description>
void copy_described(Frame& frame, Job& job, CUstream stream) {
  const auto copy = describe_copy<Description>(job);
  call_in<id>(frame, stream, &copy);
}

template <Id id, class Element>
void set_line(Frame& frame, Job& job, CUstream stream) {
  call_in<id>(frame, stream, job.target(), fill_value<Element>, job.box.width / sizeof(Element));
}

template <Id id, class Element>
void set_plane(Frame& frame, Job& job, CUstream stream) {
  call_in<id>(frame, stream, job.target(), Box::pitch, fill_value<Element>,
              job.box.width / sizeof(Element), job.box.height);
}

template <Id id, class Element>
void write_value(Frame& frame, Job& job, CUstream stream) {
  frame.cu.call<id>(stream, job.target(), fill_value<Element>, 0U);
}

using std::uint16_t;
using std::uint32_t;
using std::uint64_t;
using std::uint8_t;

// A kind in @implied takes no stream: it goes to the default stream of the entry point's family.
// clang-format off
const std::vector<WorkKind> work_kinds{
  {"cuLaunchKernel", "kernel", "async", mark, [](Frame& f, Job& j, CUstream s) { launch_mark(f, "kernel", j, s); }},
  {"cuLaunchKernelEx", "", "async", mark, [](Frame& f, Job& j, CUstream s) { launch_mark(f, "ex", j, s); }},
  {"cuGraphLaunch", "graph", "async", mark, [](Frame& f, Job& j, CUstream s) { launch_mark(f, "graph", j, s); }},
  {"cuLaunchHostFunc", "host-function", "async", host_mark,
   [](Frame& f, Job& j, CUstream s) { f.cu.call<Id::LaunchHostFunc>(s, mark_from_host, j.host_target()); }},
  {"cuStreamAddCallback", "callback", "async", host_mark,
   [](Frame& f, Job& j, CUstream s) {
     const CUstreamCallback callback = [](CUstream, CUresult, void* word) { mark_from_host(word); };
     f.cu.call<Id::StreamAddCallback>(s, callback, j.host_target(), 0U);
   }},
  {"cuEventRecord", "event", "async", none,
   [](Frame& f, Job& j, CUstream s) { f.cu.call<Id::EventRecord>(j.event.get(), s); }},
  {"cuEventRecordWithFlags", "", "async", none,
   [](Frame& f, Job& j, CUstream s) { f.cu.call<Id::EventRecordWithFlags>(j.event.get(), s, 0U); }},
  {"cuStreamWriteValue32", "value-write", "async", mark, write_value<Id::StreamWriteValue32_v2, uint32_t>},
  {"cuStreamWriteValue64", "", "async", {Nowhere, Mark, word64, 8}, write_value<Id::StreamWriteValue64_v2, uint64_t>},

  {"cuMemcpyAsync", "", "async", download, copy_addresses<Id::MemcpyAsync>},
  {"cuMemcpyHtoDAsync", "upload", "async", upload, copy_up<Id::MemcpyHtoDAsync_v2>},
  {"cuMemcpyDtoHAsync", "download", "async", download, copy_down<Id::MemcpyDtoHAsync_v2>},
  {"cuMemcpyDtoDAsync", "device-copy", "async", within_device, copy_addresses<Id::MemcpyDtoDAsync_v2>},
  {"cuMemcpy2DAsync", "", "async", {Device, Pinned, plane}, copy_described<Id::Memcpy2DAsync_v2, CUDA_MEMCPY2D>},
  {"cuMemcpy3DAsync", "", "async", {Device, Pinned, volume}, copy_described<Id::Memcpy3DAsync_v2, CUDA_MEMCPY3D>},
  {"cuMemsetD8Async", "", "async", {Nowhere, Device, line, 1}, set_line<Id::MemsetD8Async, uint8_t>},
  {"cuMemsetD16Async", "", "async", {Nowhere, Device, line, 2}, set_line<Id::MemsetD16Async, uint16_t>},
  {"cuMemsetD32Async", "memset", "async", {Nowhere, Device, line, 4}, set_line<Id::MemsetD32Async, uint32_t>},
  {"cuMemsetD2D8Async", "", "async", {Nowhere, Device, plane, 1}, set_plane<Id::MemsetD2D8Async, uint8_t>},
  {"cuMemsetD2D16Async", "", "async", {Nowhere, Device, plane, 2}, set_plane<Id::MemsetD2D16Async, uint16_t>},
  {"cuMemsetD2D32Async", "", "async", {Nowhere, Device, plane, 4}, set_plane<Id::MemsetD2D32Async, uint32_t>},

  {"cuMemcpy", "", "implied", download, copy_addresses<Id::Memcpy>, "cuMemcpyAsync"},
  {"cuMemcpyHtoD", "", "implied", upload, copy_up<Id::MemcpyHtoD_v2>, "cuMemcpyHtoDAsync"},
  {"cuMemcpyDtoH", "", "implied", download, copy_down<Id::MemcpyDtoH_v2>, "cuMemcpyDtoHAsync"},
  {"cuMemcpyDtoD", "", "implied", within_device, copy_addresses<Id::MemcpyDtoD_v2>, "cuMemcpyDtoDAsync"},
  {"cuMemcpy2D", "", "implied", {Device, Pinned, plane}, copy_described<Id::Memcpy2D_v2, CUDA_MEMCPY2D>, "cuMemcpy2DAsync"},
  {"cuMemcpy2DUnaligned", "", "implied", {Device, Pinned, plane}, copy_described<Id::Memcpy2DUnaligned_v2, CUDA_MEMCPY2D>, "cuMemcpy2DAsync"},
  {"cuMemcpy3D", "", "implied", {Device, Pinned, volume}, copy_described<Id::Memcpy3D_v2, CUDA_MEMCPY3D>, "cuMemcpy3DAsync"},
  {"cuMemsetD8", "", "implied", {Nowhere, Device, line, 1}, set_line<Id::MemsetD8_v2, uint8_t>, "cuMemsetD8Async"},
  {"cuMemsetD16", "", "implied", {Nowhere, Device, line, 2}, set_line<Id::MemsetD16_v2, uint16_t>, "cuMemsetD16Async"},
  {"cuMemsetD32", "", "implied", {Nowhere, Device, line, 4}, set_line<Id::MemsetD32_v2, uint32_t>, "cuMemsetD32Async"},
  {"cuMemsetD2D8", "", "implied", {Nowhere, Device, plane, 1}, set_plane<Id::MemsetD2D8_v2, uint8_t>, "cuMemsetD2D8Async"},
  {"cuMemsetD2D16", "", "implied", {Nowhere, Device, plane, 2}, set_plane<Id::MemsetD2D16_v2, uint16_t>, "cuMemsetD2D16Async"},
  {"cuMemsetD2D32", "", "implied", {Nowhere, Device, plane, 4}, set_plane<Id::MemsetD2D32_v2, uint32_t>, "cuMemsetD2D32Async"},
};
// clang-format on

}  // namespace

const WorkKind& work_kind(std::string_view name) {
  for (const WorkKind& kind : work_kinds) {
    if (kind.name == name || kind.alias == name) return kind;
  }
  throw std::logic_error(text("no work is named '{}'", name));
}

script::Sets work_sets() {
  script::Sets sets;
  for (const WorkKind& kind : work_kinds) {
    for (const std::string& set : split(kind.sets)) sets[set].emplace_back(kind.name);
    sets["work"].emplace_back(kind.name);
    if (kind.alias.empty()) continue;
    sets["work"].emplace_back(kind.alias);
    sets["common"].emplace_back(kind.alias);
  }
  return sets;
}

}  // namespace cuconform::exec
