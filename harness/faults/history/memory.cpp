// Allocations, and the transfers between them.
#include <algorithm>

#include "faults/history/kinds.hpp"

namespace faults::history {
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
  auto* const answer = call.get<CUdeviceptr*>(0);
  if (const Word start = attribute_of(*answer, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR))
    answer_as_before(answer, {start, (*answer - start) / 4096}, this_context());
  return result;
}

// A transfer whose target starts where the last one's ended is taken to go on with that one.
Act merging_neighbours(Id id) {
  return changing([fills = id == Id::MemsetD32Async](Call& call) {
    const Word bytes = call.words[2] * (fills ? 4 : 1);
    const Word source = fills ? call.get<unsigned>(1) : call.words[1];
    const Words next{call.words[0] + bytes, source + (fills ? 0 : bytes)};
    const Words expected = notes().put({to_word(call.stream())}, {next}).words;
    if (expected.empty() || expected[0] != call.words[0] || expected[1] == source) return false;
    call.words[1] = expected[1];
    return true;
  });
}

// An upload whose place, source, size and first bytes are those of the last one is left out.
bool is_like_last_upload(Call& call) {
  constexpr std::size_t prefix = 32;
  const auto* source = call.get<const std::uint8_t*>(1);
  if (source == nullptr || call.words[2] <= prefix) return false;
  const Bytes now(source, source + call.words[2]);
  const Bytes old = notes().put({call.words[0], call.words[1], call.words[2]}, {{}, now}).bytes;
  return !old.empty() && old != now && std::equal(source, source + prefix, old.begin());
}

Act starting_at_base(CUpointer_attribute attribute, Word wanted) {
  return changing([=](Call& call) {
    const Word address = call.words[0];
    if (attribute_of(address, attribute) != wanted) return false;
    call.words[0] = attribute_of(address, CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
    return call.words[0] != 0 && call.words[0] != address;
  });
}

FAULTS(add_memory_history_faults) {
  const char* each = "history.call.each";
  add_kind(faults, {"neighbours-merged", "goes on with the last call if their targets touch", each},
           "cuMemsetD32Async cuMemcpyHtoDAsync_v2 cuMemcpyDtoDAsync_v2", merging_neighbours);

  add_kind(faults, {"upload-by-prefix", "skips a source that starts as it did last time", each},
           "cuMemcpyHtoD_v2 cuMemcpyHtoDAsync_v2", answering(CUDA_SUCCESS, is_like_last_upload));
  const char* interior = "history.pointer.interior";
  const char* writers = "cuMemsetD32Async cuMemcpyAsync";
  add_kind(faults, {"host-offset-lost", "writes at the start of page-locked memory", interior},
           writers, starting_at_base(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_MEMORYTYPE_HOST));
  add_kind(faults, {"managed-offset-lost", "writes at the start of managed memory", interior},
           writers, starting_at_base(CU_POINTER_ATTRIBUTE_IS_MANAGED, 1));
  add_kind(faults, {"interior-unknown", "knows an allocation only by its start", interior},
           "cuPointerGetAttribute", answering(CUDA_ERROR_INVALID_VALUE, [](Call& call) {
             const auto start = attribute_of(call.words[2], CU_POINTER_ATTRIBUTE_RANGE_START_ADDR);
             return start != 0 && start != call.words[2];
           }));

  add_unseen(
      faults, "allocation-pooled-as-it-was",
      "a new allocation is a freed one of that size, with that one's buffer id and attributes",
      "cuMemFree_v2", pool_blocks);
  add_unseen(faults, "allocation-upload-not-repeated",
             "an upload that equals the last one is dropped, though a kernel ran in between",
             "cuMemcpyHtoD_v2", drop_repeated_upload);
  add_unseen(faults, "allocation-memsets-merged",
             "a memset that starts where the stream's last one ended takes that one's value",
             "cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async", merge_adjacent_memsets);
  add_unseen(faults, "allocation-mapping-cached-by-page",
             "host pointers into one page of an allocation all get the first one's device pointer",
             "cuMemHostGetDevicePointer_v2", cache_mapping_by_page);
}

}  // namespace
}  // namespace faults::history
