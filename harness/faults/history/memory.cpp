// Allocations.
#include "faults/history/notes.hpp"
#include "faults/tracking.hpp"

namespace faults::unseen {
namespace {

constexpr Word most_cached_bytes = 1 << 20;

CUresult pool_blocks(Call& call) {
  if (call.id == Id::MemAlloc_v2 && call.words[1] <= most_cached_bytes) {
    return make_from_pool(call, {this_context(), call.words[1]});
  }
  const bool spare =
      call.id == Id::MemFree_v2 && fits_pool(call) && real<Id::CtxSynchronize>() == CUDA_SUCCESS;
  return spare ? destroy_into_pool(call) : pass(call);
}

CUresult drop_repeated_upload(Call& call) {
  if (is_like(call, "cuLaunch*Kernel* cuGraphLaunch")) notes().add({Count}, 1);
  if (call.id != Id::MemcpyHtoD_v2 || !is_device_address(call.words[0]) || call.words[1] == 0 ||
      call.words[2] > most_cached_bytes) {
    if (is_like(call, "cuMem* cuStreamWrite* cuStreamBatch*") && !is_like(call, "cuMemcpyDtoH*")) {
      notes().clear();
    }
    return pass(call);
  }
  const auto* source = call.get<const std::uint8_t*>(1);
  const Note upload{{call.words[0]}, Bytes(source, source + call.words[2])};
  const auto before = notes().find({Latest});
  // With no launch between the two, dropping the second would change nothing.
  if (before && before->words == upload.words && before->bytes == upload.bytes &&
      notes().find({Count}) && strike()) {
    return CUDA_SUCCESS;
  }
  notes().clear();
  const CUresult result = pass(call);
  if (result == CUDA_SUCCESS) notes().put({Latest}, upload);
  return result;
}

CUresult merge_adjacent_memsets(Call& call) {
  if (!takes_stream(call.id)) return pass(call);
  const Words stream{to_word(call.stream())};
  const auto before = notes().take(stream);
  if (!is_like(call, "cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async")) return pass(call);
  const Word width = call.id == Id::MemsetD8Async ? 1 : call.id == Id::MemsetD16Async ? 2 : 4;
  if (before && before->words[0] == call.words[0] && before->words[1] == width &&
      before->words[2] != call.words[1] && strike()) {
    call.words[1] = before->words[2];
  }
  notes().put(stream, {{call.words[0] + width * call.words[2], width, call.words[1]}});
  return pass(call);
}

CUresult cache_mapping_by_page(Call& call) {
  if (is_like(call, "cuMemFreeHost cuMemHostUnregister")) notes().clear();
  const CUresult result = pass(call);
  if (call.id != Id::MemHostGetDevicePointer_v2 || result != CUDA_SUCCESS) return result;
  // Small allocations share pages, and each has entries of its own.
  CUdeviceptr start = 0;
  auto* const answer = call.get<CUdeviceptr*>(0);
  if (real<Id::PointerGetAttribute>(&start, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR, *answer) ==
      CUDA_SUCCESS) {
    answer_as_before(answer, {start, (*answer - start) / 4096}, this_context());
  }
  return result;
}

}  // namespace

Rows memory_faults() {
  return {
      {"allocation-pooled-as-it-was",
       "a new allocation is a freed one of that size, with that one's buffer id and attributes",
       "cuMemFree_v2", pool_blocks},
      {"allocation-upload-not-repeated",
       "an upload that equals the last one is dropped, though a kernel ran in between",
       "cuMemcpyHtoD_v2", drop_repeated_upload},
      {"allocation-memsets-merged",
       "a memset that starts where the stream's last one ended takes that one's value",
       "cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async", merge_adjacent_memsets},
      {"allocation-mapping-cached-by-page",
       "host pointers into one page of an allocation all get the first one's device pointer",
       "cuMemHostGetDevicePointer_v2", cache_mapping_by_page},
  };
}

}  // namespace faults::unseen
