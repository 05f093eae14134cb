// Work that takes a place in a stream and leaves no trace of when it ran. Its stream shows in what
// a capture picks up, in the legacy stream's barrier, or in a refusal.
#include "exec/kernel/launch.hpp"
#include "exec/order/work.hpp"

namespace cuconform::exec {
namespace {

constexpr Effect traceless{Where::Nowhere, Where::Traceless, {}};

void require_pools(Frame& frame, Job& /*job*/) { require_feature(frame, "memory-pools"); }

void allocate_in_stream(Frame& frame, Job& job, CUstream stream) {
  CUdeviceptr address = 0;
  frame.cu().call<Id::MemAllocAsync>(&address, Box::bytes, stream);
  job.allocation.adopt(address);
}

void allocate_from_pool(Frame& frame, Job& job, CUstream stream) {
  CUmemoryPool pool = nullptr;
  frame.cu().call<Id::DeviceGetDefaultMemPool>(&pool, frame.device().handle);
  CUdeviceptr address = 0;
  frame.cu().call<Id::MemAllocFromPoolAsync>(&address, Box::bytes, pool, stream);
  job.allocation.adopt(address);
}

void verify_allocation(const driver::Api& cu, const Job& job) {
  const script::Bytes written(Box::bytes, 0x5A);
  script::Bytes read(Box::bytes);
  if (const CUdeviceptr address = job.allocation.get(); address != 0) {
    cu.call<Id::MemcpyHtoD_v2>(address, written.data(), written.size());
    cu.call<Id::MemcpyDtoH_v2>(read.data(), address, read.size());
  }
  if (read != written) {
    throw driver::Failure(text("{} succeeded and gave no memory", job.kind.name),
                          std::string(job.kind.name));
  }
}

void prepare_free(Frame& frame, Job& job) {
  require_pools(frame, job);
  job.allocation.make<Id::MemAllocAsync>(Box::bytes, frame.context().control());
}

// A capture can free only what a graph allocates.
void free_in_stream(Frame& frame, Job& job, CUstream stream) {
  const driver::Api& plumbing = frame.plumbing();
  CUstream named = frame.is_per_thread(stream) ? CU_STREAM_PER_THREAD : stream;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  if (plumbing.attempt<Id::StreamIsCapturing>(named, &status) == CUDA_SUCCESS &&
      status == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
    CUdeviceptr address = 0;
    plumbing.call<Id::MemAllocAsync>(&address, Box::bytes, named);
    return frame.cu().call<Id::MemFreeAsync>(address, stream);
  }
  frame.cu().call<Id::MemFreeAsync>(job.allocation.get(), stream);
  job.allocation.adopt(0);
}

// Jobs of one kind share it, since managed memory is slow to allocate.
void prepare_managed(Frame& frame, Job& job) {
  require_feature(frame, "concurrent-managed-access");
  job.transfer.to.device =
      frame.case_state()
          .buffers
          .get(frame.session().library, frame.plan().setting.lookup, frame.context().handle,
               "managed", text("for {}", job.kind.name), Box::bytes)
          .device;
}

void prepare_prefetch(Frame& frame, Job& job) {
  prepare_managed(frame, job);
  frame.plumbing().call<Id::MemPrefetchAsync>(job.target(), Box::bytes, CU_DEVICE_CPU,
                                              frame.context().control());
}

void prefetch_to_location(Frame& frame, Job& job, CUstream stream) {
  const CUmemLocation device{CU_MEM_LOCATION_TYPE_DEVICE, frame.device().handle};
  frame.cu().call<Id::MemPrefetchAsync_v2>(job.target(), Box::bytes, device, 0U, stream);
}

void prefetch_to_device(Frame& frame, Job& job, CUstream stream) {
  frame.cu().call<Id::MemPrefetchAsync>(job.target(), Box::bytes, frame.device().handle, stream);
}

void verify_prefetch(const driver::Api& cu, const Job& job) {
  int location = CU_DEVICE_INVALID;
  cu.call<Id::MemRangeGetAttribute>(&location, sizeof location,
                                    CU_MEM_RANGE_ATTRIBUTE_LAST_PREFETCH_LOCATION, job.target(),
                                    Box::bytes);
  if (location < 0) {
    throw driver::Failure(text("{} succeeded and was not noted as the last", job.kind.name),
                          std::string(job.kind.name));
  }
}

template <unsigned flags>
void attach_memory(Frame& frame, Job& job, CUstream stream) {
  frame.cu().call<Id::StreamAttachMemAsync>(stream, job.target(), 0U, flags);
}

// Uploading must not run the graph, so its kernel would mark the job's source.
void prepare_graph(Frame& frame, Job& job) {
  CUdeviceptr word = job.transfer.from.address();
  std::uint64_t zero = 0;
  std::array<void*, 2> arguments{&word, &zero};
  log::add_sizes(static_cast<const void*>(arguments.data()), {sizeof word, sizeof zero});
  Launch what;
  what.function = frame.own_kernel("mark", "mark");
  what.arguments.params = arguments.data();
  job.graph.make<Id::GraphCreate>(0U);
  what.add_to(frame.cu(), job.graph.get());
}

void prepare_executable(Frame& frame, Job& job) {
  prepare_graph(frame, job);
  job.executable.make<Id::GraphInstantiateWithFlags>(job.graph.get(), 0ULL);
}

void upload_graph(Frame& frame, Job& job, CUstream stream) {
  frame.cu().call<Id::GraphUpload>(job.executable.get(), stream);
}

void instantiate_and_upload(Frame& /*frame*/, Job& job, CUstream stream) {
  CUDA_GRAPH_INSTANTIATE_PARAMS parameters{};
  parameters.flags = CUDA_GRAPH_INSTANTIATE_FLAG_UPLOAD;
  parameters.hUploadStream = stream;
  job.executable.make<Id::GraphInstantiateWithParams>(job.graph.get(), &parameters);
}

void verify_upload(const driver::Api& cu, const Job& job) {
  const auto* word = static_cast<const std::uint8_t*>(job.transfer.from.pointer());
  const std::string name(job.kind.name);
  if (*word == 0) throw driver::Failure(name + " ran the graph", name);
  if (job.executable.get() == nullptr) throw driver::Failure(name + " gave no graph", name);
  cu.call<Id::GraphLaunch>(job.executable.get(), nullptr);
  cu.call<Id::CtxSynchronize>();
  std::uint8_t seen = *word;
  // A driver that mirrors mapped memory may not have brought the kernel's write yet.
  if (seen != 0) cu.call<Id::MemcpyDtoH_v2>(&seen, job.transfer.from.address(), 1U);
  if (seen != 0) throw driver::Failure(text("after {}, the graph does nothing", name), name);
}

}  // namespace

std::vector<WorkKind> traceless_work() {
  constexpr Effect upload{Where::Pinned, Where::Traceless, {}};
  // clang-format off
  return {
    {"cuMemAllocAsync", "", "unseen allocators", traceless, allocate_in_stream, {}, require_pools, verify_allocation},
    {"cuMemAllocFromPoolAsync", "", "unseen allocators", traceless, allocate_from_pool, {}, require_pools, verify_allocation},
    {"cuMemFreeAsync", "", "unseen queued-unseen", traceless, free_in_stream, {}, prepare_free},
    {"cuMemPrefetchAsync", "", "unseen queued-unseen", traceless, prefetch_to_location, {}, prepare_prefetch, verify_prefetch},
    {"cuMemPrefetchAsync_v1", "", "unseen queued-unseen", traceless, prefetch_to_device, {}, prepare_prefetch, verify_prefetch},
    {"cuStreamAttachMemAsync", "", "unseen queued-unseen", traceless, attach_memory<CU_MEM_ATTACH_GLOBAL>, {}, prepare_managed},
    {"attach-singly", "", "", traceless, attach_memory<CU_MEM_ATTACH_SINGLE>, {}, prepare_managed},
    {"cuGraphUpload", "", "unseen queued-unseen", upload, upload_graph, {}, prepare_executable, verify_upload},
    {"cuGraphInstantiateWithParams", "", "unseen queued-unseen", upload, instantiate_and_upload, {}, prepare_graph, verify_upload},
  };
  // clang-format on
}

}  // namespace cuconform::exec
