// Faults that only real sizes show, or two features together. Each kind applies to a table of
// functions.
#include <algorithm>
#include <atomic>

#include "api/types.hpp"
#include "faults/fault.hpp"

namespace faults {
namespace {

Act skipping_pool_memory(std::size_t index) {
  return answering(CUDA_SUCCESS, [=](Call& call) {
    CUmemoryPool pool = nullptr;
    real<Id::PointerGetAttribute>(&pool, CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE, call.words[index]);
    return pool != nullptr;
  });
}

// Once another thread has asked, a thread keeps the answer that it had.
Act remembering_in_each_thread(std::size_t index) {
  return after_success([=](Call& call) {
    static std::atomic<unsigned> asked = 0;
    thread_local unsigned own = 0;
    thread_local int kept = 0;
    int& answer = *call.get<int*>(index);
    if (own != 0 && own != asked && answer != kept && strike()) answer = kept;
    kept = answer;
    own = ++asked;
  });
}

struct Kind {
  const char* name;
  const char* summary;
  const char* rules;
  const char* functions;
  const char* parameters;  // the first that a function has is the one
  Act (*make)(std::size_t index);
};

constexpr const char* lines =
    "cuMemsetD8_v2 cuMemsetD16_v2 cuMemsetD32_v2 cuMemsetD8Async cuMemsetD16Async cuMemsetD32Async "
    "cuMemcpy cuMemcpyAsync cuMemcpyPeer cuMemcpyPeerAsync cuMemcpy[DH]toD*_v2 cuMemcpyDtoH*_v2";
constexpr const char* rows = "cuMemsetD2D*_v2 cuMemsetD2D*Async";

constexpr Kind kinds[]{
    {"size-32-bits", "its size wraps at 2^32", "size.transfer", lines, "N ByteCount",
     [](std::size_t index) { return masking(index, 0xffff'ffff); }},
    {"size-stops-at-2g", "its size stops at 2^31", "size.transfer", lines, "N ByteCount",
     [](std::size_t index) { return at_most(index, 0x8000'0000); }},
    {"height-16-bits", "its height wraps at 2^16", "size.transfer", rows, "Height",
     [](std::size_t index) { return masking(index, 0xffff); }},
    {"shared-17-bits", "dynamic shared memory wraps at 2^17", "crossing.launch size.count",
     "cuLaunchKernel cuLaunchCooperativeKernel", "sharedMemBytes",
     [](std::size_t index) { return masking(index, 0x1ffff); }},
    {"joins-only-64", "it forgets all but 64 dependencies", "size.count",
     "cuGraphAddKernelNode_v2 cuGraphAddDependencies_v2 cuStreamUpdateCaptureDependencies_v2",
     "numDependencies", [](std::size_t index) { return at_most(index, 64); }},
    {"skips-pool-memory", "it does nothing to memory from a pool", "crossing.memory",
     "cuMemsetD8_v2 cuMemsetD2D16Async cuMemcpyDtoD*_v2 cuMemcpyPeer* cuStreamWriteValue64_v2",
     "dstDevice addr", skipping_pool_memory},
    {"answer-of-thread", "a thread does not see what another has set", "crossing.state",
     "cuDeviceGetMemPool cuCtxGetCacheConfig cuFuncGetAttribute cuGraphNodeGetEnabled",
     "pool pconfig pi isEnabled", remembering_in_each_thread},
};

FAULTS(add_size_faults) {
  for (const Kind& kind : kinds) {
    faults.add_each(
        {kind.name, std::string("*: ") + kind.summary, kind.rules, kind.functions, nullptr},
        [&](Id id) {
          const auto parameters = api::parameters(id);
          const auto found = std::ranges::find_if(parameters, [&](const api::Field& each) {
            return matches_any(kind.parameters, std::string(each.name).c_str());
          });
          return kind.make(found - parameters.begin());
        });
  }
}

}  // namespace
}  // namespace faults
