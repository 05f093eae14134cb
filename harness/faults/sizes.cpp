// Faults that only real sizes show, or two features together, or state in the wrong place. Each
// kind applies to a table of functions.
#include <algorithm>
#include <atomic>
#include <cstring>
#include <set>

#include "api/types.hpp"
#include "faults/fault.hpp"

namespace faults {
namespace {

auto in_pool(std::size_t index) {
  return [=](Call& call) {
    return attribute_of(call.words[index], CU_POINTER_ATTRIBUTE_MEMPOOL_HANDLE) != 0;
  };
}

// Keeps the low 16 bits of the first such field in the struct that parameter `index` points to.
Act cutting_field(std::size_t index) {
  return [=](Call& call) {
    const api::Type& type = *api::parameters(call.id)[index].type->element;
    const auto* given = call.get<const std::uint8_t*>(index);
    if (given == nullptr) return call.forward();
    const api::Field& field = *std::ranges::find_if(type.fields, [](const api::Field& each) {
      return each.name == "gridDimX" || each.name == "srcY" || each.name == "height";
    });
    Bytes copy(given, given + type.size);
    std::memset(&copy[field.offset + 2], 0, field.type->size - 2);
    if (std::memcmp(given, copy.data(), type.size) != 0 && strike()) call.set(index, copy.data());
    return call.forward();
  };
}

// Makes the change in the executable that this thread changed before, too.
Act changing_another_too(std::size_t index) {
  return after_success([=](Call& call) {
    thread_local std::uint64_t changed = 0;
    Call again = call;
    again.words[index] = std::exchange(changed, call.words[index]);
    if (again.words[index] != 0 && again.words[index] != changed && strike()) again.forward();
  });
}

// A question with the arguments of the last one gets its answer, whatever has happened since.
Act repeating_last_answer(std::size_t index) {
  return after_success([=](Call& call) {
    thread_local std::pair<decltype(call.words), int> last{};
    auto question = call.words;
    question[index] = 0;
    std::fill(question.begin() + static_cast<long>(arity(call.id)), question.end(), 0);
    int& answer = *call.get<int*>(index);
    if (question == last.first && answer != last.second && strike()) answer = last.second;
    last = {question, answer};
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
     "cuMemsetD8_v2 cuMemsetD2D16Async cuMemcpyDtoD*_v2 cuMemcpyPeer*", "dstDevice",
     [](std::size_t index) { return answering(CUDA_SUCCESS, in_pool(index)); }},
    {"unordered-on-pool", "with memory from a pool, it does not wait for its stream",
     "crossing.memory", "cuMemsetD2D8Async cuMemcpyPeerAsync cuMemcpyHtoDAsync_v2", "dstDevice",
     [](std::size_t index) { return instead(in_pool(index), forward_unordered); }},
    {"field-16-bits", "a grid's width, a box's origin or a height wraps at 2^16", "size.*",
     "cuMemcpy[23]D_v2 cuMemcpy[23]D[AU]*_v2 cuMemcpy3DPeer* cuLaunchKernelEx "
     "cuGraph*KernelNodeSetParams_v2 "
     "cuGraphAddKernelNode_v2 cuGraphAddMem[cs]*Node cuGraphMem[cs]*NodeSetParams",
     "pCopy config *Params", cutting_field},
    {"joins-only-1024", "it forgets all but 1,024 dependencies", "size.count",
     "cuGraphAdd[BCH]*Node cuGraphAddE[mv]*Node cuGraphAddMem*Node cuGraphAddNode_v2 "
     "cuGraphRemoveDependencies_v2 cuStreamBeginCaptureToGraph",
     "numDependencies", [](std::size_t index) { return at_most(index, 1024); }},
    {"changes-sibling", "it changes another executable of the graph too", "graph.update.nodes",
     "cuGraphExec[BCHM]*NodeSetParams cuGraphExecKernelNodeSetParams_v2 cuGraphExecNodeSetParams",
     "*raphExec", changing_another_too},
    {"answer-stale", "asked the same again, it gives the same answer", "crossing.state",
     "cuDeviceGetMemPool cuEventElapsedTime_v2 cuFuncGetAttribute", "pool pMilliseconds pi",
     repeating_last_answer},
    {"answer-of-thread", "a thread does not see what another has set", "crossing.state",
     "cuDeviceGetMemPool cuCtxGetCacheConfig cuFuncGetAttribute cuGraphNodeGetEnabled "
     "cuCtxGetLimit cuCtxGetFlags cuKernelGetAttribute cuMemGetAccess",
     "pool pconfig pi isEnabled pvalue flags", remembering_in_each_thread},
};

// An object that has been passed to `user`, as parameter `index`, is never destroyed.
struct Spared {
  const char* user;
  std::size_t index;
  const char* destroyer;
};

constexpr Spared spared[]{
    {"cuLibraryGetGlobal", 2, "cuLibraryUnload"},
    {"cuModuleGetGlobal_v2", 2, "cuModuleUnload"},
    {"cuLinkComplete", 0, "cuLinkDestroy"},
    {"cuMipmappedArrayGetLevel", 1, "cuMipmappedArrayDestroy"},
    {"cuGraphUpload", 0, "cuGraphExecDestroy"},
    {"cuStreamAddCallback", 0, "cuStreamDestroy_v2"},
    {"cuIpcGetMemHandle", 1, "cuMemFree_v2"},
    {"cuMemHostGetDevicePointer_v2", 1, "cuMemFreeHost"},
};

Act sparing(const Spared& row) {
  return answering(CUDA_SUCCESS, [&row](Call& call) {
    thread_local std::set<std::uint64_t> used;
    if (matches_any(row.destroyer, symbol(call.id))) return used.erase(call.words[0]) != 0;
    used.insert(call.words[row.index]);
    return false;
  });
}

FAULTS(add_size_faults) {
  for (const Spared& row : spared) {
    faults.push_back(lasting_fault(
        {std::string("leaks-after:") + row.user,
         std::string(row.destroyer) + " keeps what " + row.user + " took", "cost.leak.objects",
         (std::string(row.user) + " " + row.destroyer).c_str(), sparing(row)}));
  }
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
