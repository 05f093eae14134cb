// Creating and destroying contexts. It is above every layer, since a context owns objects of each.
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <utility>

#include "reference/code/module.hpp"
#include "reference/core/entry.hpp"
#include "reference/core/thread.hpp"
#include "reference/memory/memory.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

// Keeps other contexts off a device, in any process. A name in Linux's abstract socket space has
// one holder at a time, and unlike a lock file it leaves nothing behind. Nobody listens on it.
Descriptor claim_device(const std::string& uuid) {
  Descriptor claim =
      own_descriptor(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0), CUDA_ERROR_OPERATING_SYSTEM);
  sockaddr_un address{AF_UNIX, {}};
  ("cuconform-reference-" + uuid).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  if (bind(*claim, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0) return claim;
  fail(errno == EADDRINUSE ? CUDA_ERROR_DEVICE_UNAVAILABLE : CUDA_ERROR_OPERATING_SYSTEM);
}

// A green context has a parent, whose claim serves it too.
Context& create_context(CUcontext handle, CUdevice device, unsigned flags,
                        Context* parent = nullptr) {
  const bool claims = parent == nullptr && profile().attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) ==
                                               CU_COMPUTEMODE_EXCLUSIVE_PROCESS;
  Descriptor claim = claims ? claim_device(settings().device_uuids[device].own) : nullptr;
  Context& context = all_contexts().emplace_back();
  context.claim = std::move(claim);
  context.handle = handle;
  context.id = next_id();
  context.device = device;
  context.flags = flags;
  context.parent = parent;
  context.legacy_stream = make_stream(context);
  return context;
}

void close_streams(Context& context) {
  context.per_thread_streams.clear();
  context.tails.clear();
  context.destroyed = true;
}

void destroy_context(Context& context) {
  drain(context);
  for (Context* child : std::exchange(context.green_children, {})) close_streams(*child);
  abandon_captures(context);
  const auto owned = [&](const auto& object) { return object.context == &context; };
  handles<Stream>().remove_if(owned);
  handles<Event>().remove_if(owned);
  handles<Array>().remove_if(owned);
  handles<MipmappedArray>().remove_if(owned);
  handles<Module>().remove_if(owned);
  handles<Function>().remove_if(owned);
  address_space().remove_all_of(context);
  context.claim.reset();
  close_streams(context);
}

void reset_primary(Device& device) {
  if (device.primary != nullptr) destroy_context(*device.primary);
  device.primary = nullptr;
}

}  // namespace

void entry::DevicePrimaryCtxRetain(CUcontext* result, CUdevice ordinal) {
  Device& device = device_at(ordinal);
  deref(result) = device.primary_handle;
  if (device.primary == nullptr) {
    device.primary = &create_context(device.primary_handle, ordinal, device.primary_flags);
  }
  ++device.primary_users;
}

void entry::DevicePrimaryCtxRelease_v2(CUdevice ordinal) {
  Device& device = device_at(ordinal);
  require(device.primary_users > 0, CUDA_ERROR_INVALID_CONTEXT);
  if (--device.primary_users == 0) reset_primary(device);
}

void entry::DevicePrimaryCtxReset_v2(CUdevice ordinal) {
  Device& device = device_at(ordinal);
  reset_primary(device);
  device.primary_flags = 0;
}

void entry::CtxCreate_v2(CUcontext* result, unsigned flags, CUdevice ordinal) {
  device_at(ordinal);
  check_context_flags(flags);
  deref(result) = new_handle<CUcontext>();
  this_thread().context_stack.push_back(&create_context(*result, ordinal, flags));
}

void entry::CtxCreate_v3(CUcontext* result, CUexecAffinityParam* affinities, int count,
                         unsigned flags, CUdevice ordinal) {
  require(affinities == nullptr || count == 0, CUDA_ERROR_UNSUPPORTED_EXEC_AFFINITY);
  CtxCreate_v2(result, flags, ordinal);
}

void entry::CtxCreate_v4(CUcontext* result, CUctxCreateParams* params, unsigned flags,
                         CUdevice ordinal) {
  const CUctxCreateParams given = params != nullptr ? *params : CUctxCreateParams{};
  if (given.cigParams != nullptr) lack("contexts that are shared with graphics");
  CtxCreate_v3(result, given.execAffinityParams, given.numExecAffinityParams, flags, ordinal);
}

void entry::CtxDestroy_v2(CUcontext handle) {
  require(handle != nullptr);
  Context& context = context_at(handle);
  require(device_at(context.device).primary != &context, CUDA_ERROR_INVALID_CONTEXT);
  destroy_context(context);
  retire_handle(handle);
  auto& stack = this_thread().context_stack;
  if (!stack.empty() && stack.back() == &context) stack.pop_back();
}

void entry::GreenCtxCreate(CUgreenCtx* result, CUdevResourceDesc share, CUdevice ordinal,
                           unsigned flags) {
  const unsigned multiprocessors =
      share != nullptr ? handles<Share>().at(share, CUDA_ERROR_INVALID_VALUE)->multiprocessors
                       : profile().attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  require(result != nullptr && flags == CU_GREEN_CTX_DEFAULT_STREAM);
  CUcontext primary = nullptr;
  DevicePrimaryCtxRetain(&primary, ordinal);
  Context& parent = context_at(primary);
  Context& green = create_context(new_handle<CUcontext>(), ordinal, 0, &parent);
  green.green_handle = *result = new_handle<CUgreenCtx>();
  green.multiprocessors = multiprocessors;
  parent.green_children.push_back(&green);
}

// Its created streams stay, to say that it has gone.
void entry::GreenCtxDestroy(CUgreenCtx handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  Context& green = green_context_at(handle);
  drain(green);
  abandon_captures(green);
  close_streams(green);
  std::erase(green.parent->green_children, &green);
  retire_handle(handle);
  retire_handle(green.handle);
  DevicePrimaryCtxRelease_v2(green.device);
}

}  // namespace reference
