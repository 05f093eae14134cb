// Faults in what two processes or two devices share, and in what a restored process keeps.
#include <map>

#include "faults/fault.hpp"

namespace faults {
namespace {

// As in a layer that cannot map another process's memory, and copies it instead.
CUresult open_a_copy(Call& call) {
  if (call.id == Id::IpcCloseMemHandle) return real<Id::MemFree_v2>(call.words[0]);
  const CUresult result = call.forward();
  if (result != CUDA_SUCCESS || !strike()) return result;
  auto* const address = call.get<CUdeviceptr*>(0);
  const CUdeviceptr shared = *address;
  const std::size_t size = attribute_of(shared, CU_POINTER_ATTRIBUTE_RANGE_SIZE);
  real<Id::MemAlloc_v2>(address, size);
  real<Id::MemcpyDtoD_v2>(*address, shared, size);
  real<Id::StreamSynchronize>(CU_STREAM_LEGACY);
  return real<Id::IpcCloseMemHandle>(shared);
}

void close_every_reference(Call& call) {
  while (is_device_address(call.words[0]) && strike() && call.forward() == CUDA_SUCCESS) continue;
}

void remember_handle_by_size(Call& call) {
  thread_local std::map<std::size_t, CUipcMemHandle> known;
  const std::size_t size = attribute_of(call.words[1], CU_POINTER_ATTRIBUTE_RANGE_SIZE);
  auto* const handle = call.get<CUipcMemHandle*>(0);
  if (const auto [old, added] = known.emplace(size, *handle); !added && strike()) {
    *handle = old->second;
  }
}

CUresult open_private_event(Call& call) {
  return real<Id::EventCreate>(call.get<CUevent*>(0), CU_EVENT_DISABLE_TIMING);
}

// As with a ring of records that wraps.
CUresult drop_later_records(Call& call) {
  thread_local std::map<CUevent, unsigned> records;
  if (call.id == Id::IpcGetEventHandle) records[call.get<CUevent>(1)] = 0;
  if (call.id == Id::EventDestroy_v2) records.erase(call.get<CUevent>(0));
  if (call.id != Id::EventRecord) return call.forward();
  const auto found = records.find(call.get<CUevent>(0));
  return found != records.end() && ++found->second > 64 && strike() ? CUDA_SUCCESS : call.forward();
}

void import_fresh_memory(Call& call) {
  if (!strike()) return;
  auto* const handle = call.get<CUmemGenericAllocationHandle*>(0);
  CUmemAllocationProp kind{};
  std::size_t size = 0;
  real<Id::MemGetAllocationPropertiesFromHandle>(&kind, *handle);
  real<Id::MemGetAllocationGranularity>(&size, &kind, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  real<Id::MemRelease>(*handle);
  real<Id::MemCreate>(handle, size, &kind, 0);
}

CUresult import_first_block(Call& call) {
  thread_local std::map<CUmemoryPool, CUmemPoolPtrExportData> first;
  auto* const data = call.get<CUmemPoolPtrExportData*>(2);
  const auto [old, added] = first.emplace(call.get<CUmemoryPool>(1), *data);
  if (!added && std::memcmp(data, &old->second, sizeof *data) != 0 && strike()) {
    call.set(2, &old->second);
  }
  return call.forward();
}

// -1 unless it is a device's own memory.
CUdevice device_holding(CUdeviceptr address) {
  if (!is_device_address(address)) return -1;
  return static_cast<CUdevice>(attribute_of(address, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL));
}

CUresult open_a_copy_of_peers(Call& call) {
  const CUresult result = call.forward();
  const CUdeviceptr shared = *call.get<CUdeviceptr*>(0);
  if (result != CUDA_SUCCESS || device_holding(shared) == current_device()) return result;
  real<Id::IpcCloseMemHandle>(shared);
  return open_a_copy(call);
}

// Only a process that both gives and takes handles meets this.
void shift_after_exporting(Call& call) {
  thread_local bool exported = false;
  exported |= call.id == Id::IpcGetMemHandle;
  if (call.id == Id::IpcOpenMemHandle_v2 && exported && strike()) *call.get<CUdeviceptr*>(0) += 4;
}

bool follows_restore(Call& call) {
  thread_local bool restored = false;
  return std::exchange(restored, restored || call.id == Id::CheckpointProcessRestore);
}

bool shorten_peer_copy(Call& call) {
  return call.words[4]-- > 65536 && device_holding(call.words[0]) != device_holding(call.words[2]);
}

bool goes_to_lower_device(Call& call) {
  const CUdevice target = device_holding(call.words[0]);
  return target >= 0 && target < device_holding(call.words[1]);
}

bool writes_to_peer(Call& call) {
  const CUdevice target = device_holding(call.words[1]);
  return target >= 0 && target != current_device();
}

CUresult skip_wait_for_peer(Call& call) {
  thread_local std::map<CUevent, CUdevice> recorded_on;
  if (call.id == Id::EventRecord) {
    recorded_on[call.get<CUevent>(0)] = current_device();
    return call.forward();
  }
  const auto found = recorded_on.find(call.get<CUevent>(1));
  const bool foreign = found != recorded_on.end() && found->second != current_device();
  return foreign && strike() ? CUDA_SUCCESS : call.forward();
}

void enable_both_ways(Call& call) {
  if (!strike()) return;
  CUcontext own = current_context();
  real<Id::CtxSetCurrent>(call.get<CUcontext>(0));
  real<Id::CtxEnablePeerAccess>(own, 0);
  real<Id::CtxSetCurrent>(own);
}

FAULTS(add_sharing_faults) {
  faults.add_lasting({
      {"ipc-memory-is-a-copy", "an opened allocation is a copy of the other process's",
       "ipc.memory.shared ipc.*", "cuIpcOpenMemHandle_v2 cuIpcCloseMemHandle", open_a_copy},
      {"ipc-on-peer-is-a-copy", "an allocation that is opened on another device is a copy",
       "peer.ipc peer.collective", "cuIpcOpenMemHandle_v2", open_a_copy_of_peers},
      {"ipc-both-ways-is-shifted", "a process that has exported memory opens others' four bytes in",
       "peer.collective", "cuIpcGetMemHandle cuIpcOpenMemHandle_v2",
       after_success(shift_after_exporting)},
      {"restore-loses-graphs", "a restored executable launches nothing", "node.checkpoint",
       "cuCheckpointProcessRestore cuGraphLaunch", answering(CUDA_SUCCESS, follows_restore)},
      {"restore-loses-events", "no stream waits for a restored event", "node.checkpoint",
       "cuCheckpointProcessRestore cuStreamWaitEvent", answering(CUDA_SUCCESS, follows_restore)},
      {"ipc-opens-not-counted", "the first close unmaps memory that was opened twice",
       "ipc.memory.count", "cuIpcCloseMemHandle", after_success(close_every_reference)},
      {"ipc-handle-by-size", "an allocation gets the handle of an earlier one of its size",
       "ipc.memory.renewed ipc.*", "cuIpcGetMemHandle", after_success(remember_handle_by_size)},
      {"ipc-event-is-private", "an opened event is a new one", "ipc.event.order",
       "cuIpcOpenEventHandle", instead(always, open_private_event)},
      {"import-is-other-memory", "imported virtual memory is new memory", "vmm.export",
       "cuMemImportFromShareableHandle", after_success(import_fresh_memory)},
      {"pool-imports-first-block", "every import from a pool gives the first block imported",
       "pool.export", "cuMemPoolImportPointer", import_first_block},
      {"peer-copy-drops-last-byte", "a copy of over 64 KiB between devices is one byte short",
       "peer.copy", "cuMemcpyPeer cuMemcpyPeerAsync", changing(shorten_peer_copy)},
      {"peer-copy-one-way", "a copy to a device of a lower ordinal moves nothing", "peer.copy",
       "cuMemcpy cuMemcpyAsync cuMemcpyDtoDAsync_v2",
       answering(CUDA_SUCCESS, goes_to_lower_device)},
      {"peer-value-write-refused", "a value write to a peer's memory gives INVALID_VALUE",
       "peer.value", "cuStreamWriteValue*", answering(CUDA_ERROR_INVALID_VALUE, writes_to_peer)},
      {"peer-event-not-awaited", "a stream does not wait for another device's event", "peer.event",
       "cuEventRecord cuStreamWaitEvent", skip_wait_for_peer},
      {"peer-access-both-ways", "enabling peer access enables it for the peer too",
       "peer.access.state", "cuCtxEnablePeerAccess", after_success(enable_both_ways)},
      {"ipc-event-records-wrap", "an interprocess event ignores all but its first 64 records",
       "ipc.event.order", "cuIpcGetEventHandle cuEventRecord cuEventDestroy_v2",
       drop_later_records},
  });
}

}  // namespace
}  // namespace faults
