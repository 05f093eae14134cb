#include "exec/order/work.hpp"

#include <array>

#include "exec/kernel/launch.hpp"
#include "exec/resources/host_word.hpp"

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
constexpr Effect array_upload{Pinned, Array, line};
constexpr Effect array_download{Array, Pinned, line};
constexpr Effect plane_download{Device, Pinned, plane};
constexpr Effect volume_download{Device, Pinned, volume};
constexpr Effect volume_within{Device, Device, volume};
constexpr Effect wide_mark{Nowhere, Mark, word64, 8};
constexpr Effect mark{Nowhere, Mark, word32, 4};
constexpr Effect host_mark{Nowhere, Pinned, word32, 4};
constexpr Effect none{Nowhere, Nowhere, {}};

void launch_mark(Frame& frame, std::string_view route, const Job& job, CUstream stream) {
  launch_own(frame, route, frame.own_kernel("mark", "mark"), {job.target(), Job::value}, stream);
}

// Adds, so that running twice is noticed.
void mark_from_host(void* word) {
  __atomic_fetch_add(static_cast<std::uint32_t*>(word), static_cast<std::uint32_t>(Job::value),
                     __ATOMIC_RELEASE);
}

template <bool as_callback>
void mark_on_host(Frame& frame, Job& job, CUstream stream) {
  frame.run_on_host<mark_from_host>(stream, as_callback, Op::Mark, job.host_target());
}

template <Id id>
void moved_by(Frame& frame, Job& job, CUstream stream) {
  transfer_by(frame.cu(), id, job.transfer, stream);
}

template <Id id>
void write_value(Frame& frame, Job& job, CUstream stream) {
  if constexpr (sizeof(api::Parameter<id, 2>) == 8) require_feature(frame, "wide-values");
  frame.cu().call<id>(stream, job.target(), static_cast<api::Parameter<id, 2>>(Job::value), 0U);
}

// The two halves of a wide mark.
void write_values(Frame& frame, Job& job, CUstream stream) {
  std::array<CUstreamBatchMemOpParams, 2> writes{};
  for (std::size_t half = 0; half < writes.size(); ++half) {
    writes[half].writeValue.operation = CU_STREAM_MEM_OP_WRITE_VALUE_32;
    writes[half].writeValue.address = job.target() + 4 * half;
    writes[half].writeValue.value = static_cast<std::uint32_t>(Job::value >> (32 * half));
  }
  frame.cu().call<Id::StreamBatchMemOp_v2>(stream, static_cast<unsigned>(writes.size()),
                                           writes.data(), 0U);
}

// A kind in @implied takes no stream: it goes to the default stream of the entry point's family.
// A name means what it does in cuda.h, and _v1 marks the revision that it meant before.
// clang-format off
const std::vector<WorkKind> work_kinds{
  {"cuLaunchKernel", "kernel", "async launchers", mark, [](Frame& f, Job& j, CUstream s) { launch_mark(f, "kernel", j, s); }},
  {"cuLaunchKernelEx", "", "async launchers", mark, [](Frame& f, Job& j, CUstream s) { launch_mark(f, "ex", j, s); }},
  {"cuLaunchCooperativeKernel", "", "async", mark, [](Frame& f, Job& j, CUstream s) { launch_mark(f, "cooperative", j, s); }},
  {"cuGraphLaunch", "graph", "async launchers", mark, [](Frame& f, Job& j, CUstream s) { launch_mark(f, "graph", j, s); }},
  {"cuLaunchHostFunc", "host-function", "async", host_mark, mark_on_host<false>},
  {"cuStreamAddCallback", "callback", "async", host_mark, mark_on_host<true>},
  {"cuEventRecord", "event", "async", none,
   [](Frame& f, Job& j, CUstream s) { f.cu().call<Id::EventRecord>(j.event.get(), s); }},
  {"cuEventRecordWithFlags", "", "async", none,
   [](Frame& f, Job& j, CUstream s) { f.cu().call<Id::EventRecordWithFlags>(j.event.get(), s, 0U); }},
  {"cuStreamWriteValue32", "value-write", "async", mark, write_value<Id::StreamWriteValue32_v2>},
  {"cuStreamWriteValue64", "", "async", wide_mark, write_value<Id::StreamWriteValue64_v2>},
  {"cuStreamBatchMemOp", "", "async", wide_mark, write_values},

  {"cuMemcpyAsync", "", "async", download, moved_by<Id::MemcpyAsync>},
  {"cuMemcpyHtoDAsync", "upload", "async", upload, moved_by<Id::MemcpyHtoDAsync_v2>},
  {"cuMemcpyDtoHAsync", "download", "async", download, moved_by<Id::MemcpyDtoHAsync_v2>},
  {"cuMemcpyDtoDAsync", "device-copy", "async", within_device, moved_by<Id::MemcpyDtoDAsync_v2>},
  {"cuMemcpyPeerAsync", "", "async", within_device, moved_by<Id::MemcpyPeerAsync>},
  {"cuMemcpyHtoAAsync", "", "async", array_upload, moved_by<Id::MemcpyHtoAAsync_v2>},
  {"cuMemcpyAtoHAsync", "", "async", array_download, moved_by<Id::MemcpyAtoHAsync_v2>},
  {"cuMemcpy2DAsync", "", "async", plane_download, moved_by<Id::Memcpy2DAsync_v2>},
  {"cuMemcpy3DAsync", "", "async", volume_download, moved_by<Id::Memcpy3DAsync_v2>},
  {"cuMemcpy3DPeerAsync", "", "async", volume_within, moved_by<Id::Memcpy3DPeerAsync>},
  {"cuMemsetD8Async", "", "async", {Nowhere, Device, line, 1}, moved_by<Id::MemsetD8Async>},
  {"cuMemsetD16Async", "", "async", {Nowhere, Device, line, 2}, moved_by<Id::MemsetD16Async>},
  {"cuMemsetD32Async", "memset", "async", {Nowhere, Device, line, 4}, moved_by<Id::MemsetD32Async>},
  {"cuMemsetD2D8Async", "", "async", {Nowhere, Device, plane, 1}, moved_by<Id::MemsetD2D8Async>},
  {"cuMemsetD2D16Async", "", "async", {Nowhere, Device, plane, 2}, moved_by<Id::MemsetD2D16Async>},
  {"cuMemsetD2D32Async", "", "async", {Nowhere, Device, plane, 4}, moved_by<Id::MemsetD2D32Async>},

  {"cuMemcpyBatchAsync", "", "batches", download, moved_by<Id::MemcpyBatchAsync_v2>},
  {"cuMemcpyBatchAsync_v1", "", "batches", download, moved_by<Id::MemcpyBatchAsync>},
  {"cuMemcpy3DBatchAsync", "", "batches", volume_download, moved_by<Id::Memcpy3DBatchAsync_v2>},
  {"cuMemcpy3DBatchAsync_v1", "", "batches", volume_download, moved_by<Id::Memcpy3DBatchAsync>},

  {"cuMemcpy", "", "implied", download, moved_by<Id::Memcpy>, "cuMemcpyAsync"},
  {"cuMemcpyHtoD", "", "implied", upload, moved_by<Id::MemcpyHtoD_v2>, "cuMemcpyHtoDAsync"},
  {"cuMemcpyDtoH", "", "implied", download, moved_by<Id::MemcpyDtoH_v2>, "cuMemcpyDtoHAsync"},
  {"cuMemcpyDtoD", "", "implied", within_device, moved_by<Id::MemcpyDtoD_v2>, "cuMemcpyDtoDAsync"},
  {"cuMemcpyPeer", "", "implied", within_device, moved_by<Id::MemcpyPeer>, "cuMemcpyPeerAsync"},
  {"cuMemcpyHtoA", "", "implied", array_upload, moved_by<Id::MemcpyHtoA_v2>, "cuMemcpyHtoAAsync"},
  {"cuMemcpyAtoH", "", "implied", array_download, moved_by<Id::MemcpyAtoH_v2>, "cuMemcpyAtoHAsync"},
  {"cuMemcpy2D", "", "implied", plane_download, moved_by<Id::Memcpy2D_v2>, "cuMemcpy2DAsync"},
  {"cuMemcpy3D", "", "implied", volume_download, moved_by<Id::Memcpy3D_v2>, "cuMemcpy3DAsync"},
  {"cuMemcpy3DPeer", "", "implied", volume_within, moved_by<Id::Memcpy3DPeer>, "cuMemcpy3DPeerAsync"},
  {"cuMemcpy2DUnaligned", "", "implied", plane_download, moved_by<Id::Memcpy2DUnaligned_v2>, "cuMemcpy2DAsync"},
  {"cuMemcpyDtoA", "", "implied", {Device, Array, line}, moved_by<Id::MemcpyDtoA_v2>, "cuMemcpyDtoDAsync"},
  {"cuMemcpyAtoD", "", "implied", {Array, Device, line}, moved_by<Id::MemcpyAtoD_v2>, "cuMemcpyDtoDAsync"},
  {"cuMemcpyAtoA", "", "implied", {Array, Array, line}, moved_by<Id::MemcpyAtoA_v2>, "cuMemcpyDtoDAsync"},
  {"cuMemsetD8", "", "implied", {Nowhere, Device, line, 1}, moved_by<Id::MemsetD8_v2>, "cuMemsetD8Async"},
  {"cuMemsetD16", "", "implied", {Nowhere, Device, line, 2}, moved_by<Id::MemsetD16_v2>, "cuMemsetD16Async"},
  {"cuMemsetD32", "", "implied", {Nowhere, Device, line, 4}, moved_by<Id::MemsetD32_v2>, "cuMemsetD32Async"},
  {"cuMemsetD2D8", "", "implied", {Nowhere, Device, plane, 1}, moved_by<Id::MemsetD2D8_v2>, "cuMemsetD2D8Async"},
  {"cuMemsetD2D16", "", "implied", {Nowhere, Device, plane, 2}, moved_by<Id::MemsetD2D16_v2>, "cuMemsetD2D16Async"},
  {"cuMemsetD2D32", "", "implied", {Nowhere, Device, plane, 4}, moved_by<Id::MemsetD2D32_v2>, "cuMemsetD2D32Async"},
};
// clang-format on

const std::vector<WorkKind>& every_kind() {
  static const std::vector<WorkKind> all = [] {
    std::vector<WorkKind> kinds = traceless_work();
    kinds.insert(kinds.begin(), work_kinds.begin(), work_kinds.end());
    return kinds;
  }();
  return all;
}

}  // namespace

const WorkKind& work_kind(std::string_view name) {
  for (const WorkKind& kind : every_kind()) {
    if (kind.name == name || kind.alias == name) return kind;
  }
  throw std::logic_error(text("no work is named '{}'", name));
}

script::Sets work_sets() {
  script::Sets sets;
  for (const WorkKind& kind : every_kind()) {
    for (const std::string& set : split(kind.sets)) sets[set].emplace_back(kind.name);
    sets["work"].emplace_back(kind.name);
    if (kind.alias.empty()) continue;
    sets["work"].emplace_back(kind.alias);
    sets["common"].emplace_back(kind.alias);
  }
  return sets;
}

}  // namespace cuconform::exec
