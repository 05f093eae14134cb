// The functions that are another with some arguments fixed or converted. Most are its older
// revision.
#include "reference/code/jit.hpp"
#include "reference/context/context.hpp"
#include "reference/core/entry.hpp"

namespace reference {

// A row has the function, how many parameters it has, and the call that it stands for. There, a0 is
// its first argument.
#define SHORT_FOR(name, arity, call) \
  void entry::name(CU_DECLARE_##arity(cuconform::api::Id::name)) { call; }

SHORT_FOR(CtxGetDevice, 1, CtxGetDevice_v2(a0, nullptr))
SHORT_FOR(CtxSynchronize, 0, CtxSynchronize_v2(nullptr))
SHORT_FOR(EventElapsedTime_v2, 3, EventElapsedTime(a0, a1, a2))
SHORT_FOR(EventRecord, 2, EventRecordWithFlags(a0, a1, 0))
SHORT_FOR(GraphAddDependencies, 4, GraphAddDependencies_v2(a0, a1, a2, nullptr, a3))
SHORT_FOR(GraphAddNode, 5, GraphAddNode_v2(a0, a1, a2, nullptr, a3, a4))
SHORT_FOR(GraphGetEdges, 4, GraphGetEdges_v2(a0, a1, a2, nullptr, a3))
SHORT_FOR(GraphNodeGetDependencies, 3, GraphNodeGetDependencies_v2(a0, a1, nullptr, a2))
SHORT_FOR(GraphNodeGetDependentNodes, 3, GraphNodeGetDependentNodes_v2(a0, a1, nullptr, a2))
SHORT_FOR(GraphRemoveDependencies, 4, GraphRemoveDependencies_v2(a0, a1, a2, nullptr, a3))
SHORT_FOR(GreenCtxGetDevResource, 3, CtxGetDevResource(green_context_at(a0).handle, a1, a2))
SHORT_FOR(Launch, 1, LaunchGrid(a0, 1, 1))
SHORT_FOR(LaunchGrid, 3, LaunchGridAsync(a0, a1, a2, nullptr))
SHORT_FOR(LibraryLoadFromFile, 8,
          LibraryLoadData(a0, read_image(a1).c_str(), a2, a3, a4, a5, a6, a7))
SHORT_FOR(MemAllocHost_v2, 2, MemHostAlloc(a0, a1, 0))
SHORT_FOR(Memcpy2DUnaligned_v2, 1, Memcpy2D_v2(a0))
SHORT_FOR(Memcpy3DBatchAsync_v2, 4, Memcpy3DBatchAsync(a0, a1, nullptr, a2, a3))
SHORT_FOR(MemcpyBatchAsync_v2, 8, MemcpyBatchAsync(a0, a1, a2, a3, a4, a5, a6, nullptr, a7))
SHORT_FOR(ModuleLoad, 2, ModuleLoadData(a0, read_image(a1).c_str()))
SHORT_FOR(ModuleLoadData, 2, ModuleLoadDataEx(a0, a1, 0, nullptr, nullptr))
SHORT_FOR(ModuleLoadFatBinary, 2, ModuleLoadData(a0, a1))
SHORT_FOR(OccupancyMaxActiveBlocksPerMultiprocessor, 4,
          OccupancyMaxActiveBlocksPerMultiprocessorWithFlags(a0, a1, a2, a3, 0))
SHORT_FOR(OccupancyMaxPotentialBlockSize, 6,
          OccupancyMaxPotentialBlockSizeWithFlags(a0, a1, a2, a3, a4, a5, 0))
SHORT_FOR(ParamSetf, 3, ParamSetv(a0, a1, &a2, sizeof a2))
SHORT_FOR(ParamSeti, 3, ParamSetv(a0, a1, &a2, sizeof a2))
SHORT_FOR(StreamCreate, 2, StreamCreateWithPriority(a0, a1, 0))
SHORT_FOR(StreamGetCaptureInfo, 3, StreamGetCaptureInfo_v2(a0, a1, a2, nullptr, nullptr, nullptr))
SHORT_FOR(StreamGetCaptureInfo_v2, 6, StreamGetCaptureInfo_v3(a0, a1, a2, a3, a4, nullptr, a5))
SHORT_FOR(StreamIsCapturing, 2, StreamGetCaptureInfo(a0, a1, nullptr))
SHORT_FOR(StreamUpdateCaptureDependencies, 4,
          StreamUpdateCaptureDependencies_v2(a0, a1, nullptr, a2, a3))
#undef SHORT_FOR

}  // namespace reference
