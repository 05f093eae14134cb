// Links between devices. Every device can reach every other, with native atomic operations.
#include "reference/context/context.hpp"
#include "reference/core/entry.hpp"

namespace reference {
namespace {

bool linked(CUdevice one, CUdevice other) {
  return device_at(one).ordinal != device_at(other).ordinal && !profile().mig;
}

}  // namespace

void entry::DeviceCanAccessPeer(int* result, CUdevice device, CUdevice peer) {
  deref(result) = linked(device, peer) ? 1 : 0;
}

void entry::DeviceGetP2PAttribute(int* result, CUdevice_P2PAttribute attribute, CUdevice from,
                                  CUdevice to) {
  require(result != nullptr);
  require(from != to, CUDA_ERROR_INVALID_DEVICE);
  const bool is_ability = row_for<bool>(
      attribute, {{CU_DEVICE_P2P_ATTRIBUTE_ACCESS_SUPPORTED, true},
                  {CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED, true},
                  {CU_DEVICE_P2P_ATTRIBUTE_CUDA_ARRAY_ACCESS_SUPPORTED, true},
                  {CU_DEVICE_P2P_ATTRIBUTE_PERFORMANCE_RANK, false},
                  {CU_DEVICE_P2P_ATTRIBUTE_ONLY_PARTIAL_NATIVE_ATOMIC_SUPPORTED, false}});
  *result = linked(from, to) && is_ability ? 1 : 0;
}

void entry::DeviceGetP2PAtomicCapabilities(unsigned* results, const CUatomicOperation* operations,
                                           unsigned count, CUdevice from, CUdevice to) {
  require(results != nullptr && operations != nullptr && count > 0);
  require(from != to, CUDA_ERROR_INVALID_DEVICE);
  constexpr unsigned kEvery = CU_ATOMIC_CAPABILITY_SIGNED | CU_ATOMIC_CAPABILITY_UNSIGNED |
                              CU_ATOMIC_CAPABILITY_REDUCTION | CU_ATOMIC_CAPABILITY_SCALAR_32 |
                              CU_ATOMIC_CAPABILITY_SCALAR_64;
  for (unsigned index = 0; index < count; ++index) {
    require(operations[index] < CU_ATOMIC_OPERATION_MAX);
    results[index] = linked(from, to) ? kEvery : 0;
  }
}

void entry::CtxEnablePeerAccess(CUcontext handle, unsigned flags) {
  Context& context = current_context();
  const Context& peer = context_at(handle);
  require(flags == 0);
  require(linked(context.device, peer.device), CUDA_ERROR_PEER_ACCESS_UNSUPPORTED);
  require(context.peers.insert(&peer).second, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
}

void entry::CtxDisablePeerAccess(CUcontext handle) {
  Context& context = current_context();
  const Context& peer = context_at(handle);
  require(context.peers.contains(&peer), CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
  drain(context);
  context.peers.erase(&peer);
}

}  // namespace reference
