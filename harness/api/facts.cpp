#include "api/facts.hpp"

#include <algorithm>

namespace cuconform::api {
namespace {

constexpr bool outlives = true;
constexpr bool shared = true;

constexpr Making makings[]{
    {"cuArray3DCreate", "cuArrayDestroy"},
    {"cuArrayCreate", "cuArrayDestroy"},
    {"cuCtxCreate", "cuCtxDestroy", "*0", outlives},
    {"cuCtxEnablePeerAccess", "cuCtxDisablePeerAccess", "0"},
    {"cuDevicePrimaryCtxRetain", "cuDevicePrimaryCtxRelease", "1 *0", outlives, shared},
    {"cuEventCreate", "cuEventDestroy"},
    {"cuGraphClone", "cuGraphDestroy"},
    {"cuGraphCreate", "cuGraphDestroy"},
    {"cuGraphInstantiate", "cuGraphExecDestroy"},
    {"cuGraphInstantiateWithFlags", "cuGraphExecDestroy"},
    {"cuGraphInstantiateWithParams", "cuGraphExecDestroy"},
    {"cuGreenCtxCreate", "cuGreenCtxDestroy", "*0", outlives},
    {"cuGreenCtxStreamCreate", "cuStreamDestroy"},
    {"cuImportExternalMemory", "cuDestroyExternalMemory"},
    {"cuImportExternalSemaphore", "cuDestroyExternalSemaphore"},
    {"cuIpcOpenEventHandle", "cuEventDestroy", "*0", !outlives, shared},
    {"cuIpcOpenMemHandle", "cuIpcCloseMemHandle", "*0", !outlives, shared},
    {"cuLibraryLoadData", "cuLibraryUnload", "*0", outlives},
    {"cuLibraryLoadFromFile", "cuLibraryUnload", "*0", outlives},
    {"cuLinkCreate", "cuLinkDestroy", "*3"},
    {"cuLogsRegisterCallback", "cuLogsUnregisterCallback", "*2", outlives},
    {"cuMemAddressReserve", "cuMemAddressFree", "*0 1", outlives},
    {"cuMemAlloc", "cuMemFree"},
    {"cuMemAllocAsync", "cuMemFree", "*0", outlives},
    {"cuMemAllocFromPoolAsync", "cuMemFree", "*0", outlives},
    {"cuMemAllocHost", "cuMemFreeHost"},
    {"cuMemAllocManaged", "cuMemFree"},
    {"cuMemAllocPitch", "cuMemFree"},
    {"cuMemCreate", "cuMemRelease", "*0", outlives},
    {"cuMemHostAlloc", "cuMemFreeHost"},
    {"cuMemHostRegister", "cuMemHostUnregister", "0"},
    {"cuMemImportFromShareableHandle", "cuMemRelease", "*0", outlives, shared},
    {"cuMemMap", "cuMemUnmap", "0 1", outlives},
    {"cuMemPoolCreate", "cuMemPoolDestroy", "*0", outlives},
    {"cuMemPoolImportFromShareableHandle", "cuMemPoolDestroy", "*0", outlives, shared},
    {"cuMemPoolImportPointer", "cuMemFree", "*0", outlives, shared},
    {"cuMemRetainAllocationHandle", "cuMemRelease", "*0", outlives, shared},
    {"cuMipmappedArrayCreate", "cuMipmappedArrayDestroy"},
    {"cuModuleLoad", "cuModuleUnload"},
    {"cuModuleLoadData", "cuModuleUnload"},
    {"cuModuleLoadDataEx", "cuModuleUnload"},
    {"cuModuleLoadFatBinary", "cuModuleUnload"},
    {"cuMulticastCreate", "cuMemRelease", "*0", outlives},
    {"cuStreamCreate", "cuStreamDestroy"},
    {"cuStreamCreateWithPriority", "cuStreamDestroy"},
    {"cuSurfObjectCreate", "cuSurfObjectDestroy"},
    {"cuTexObjectCreate", "cuTexObjectDestroy"},
    {"cuTexRefCreate", "cuTexRefDestroy"},
};

struct OtherUndoer {
  std::string_view name;
  Undoing undoing;
};

constexpr OtherUndoer other_undoers[]{
    {"cuMemFreeAsync", {"cuMemFree", 0}},
    {"cuGraphAddMemFreeNode", {"cuMemFree", 4}},
};

}  // namespace

const Making* making(Id maker) {
  const Making* found = std::ranges::find(makings, function(maker).base, &Making::maker);
  return found == std::end(makings) ? nullptr : found;
}

std::optional<Undoing> undoing(Id id) {
  const std::string_view name = function(id).base;
  for (const OtherUndoer& other : other_undoers) {
    if (other.name == name) return other.undoing;
  }
  if (std::ranges::find(makings, name, &Making::undoer) == std::end(makings)) return std::nullopt;
  return Undoing{name, 0};
}

}  // namespace cuconform::api
