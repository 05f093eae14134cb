#include "reference/context/context.hpp"

#include <algorithm>
#include <bit>

#include "reference/core/entry.hpp"
#include "reference/core/scheduler.hpp"
#include "reference/core/thread.hpp"

namespace reference {
namespace {

// The newest context with the handle, or null.
Context* find_context(CUcontext handle) {
  auto& contexts = all_contexts();
  for (auto context = contexts.rbegin(); context != contexts.rend(); ++context) {
    if (context->handle == handle) return &*context;
  }
  return nullptr;
}

}  // namespace

void Context::throw_fault() const { require(fault == CUDA_SUCCESS, fault); }

Ops Context::pending_work() const {
  Ops ops{barrier};
  for (const Tail& tail : tails) ops.push_back(tail.op);
  for (const Context* child : green_children) {
    std::ranges::copy(child->pending_work(), std::back_inserter(ops));
  }
  return ops;
}

std::deque<Context>& all_contexts() { return immortal<std::deque<Context>>(); }

Context& exact_context(CUcontext handle) {
  if (handle != nullptr) {
    Context* context = find_context(handle);
    if (context == nullptr || context->destroyed) fail(CUDA_ERROR_INVALID_CONTEXT);
    return *context;
  }
  const auto& stack = this_thread().context_stack;
  require(!stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
  // A primary context that was reset has a successor. Another's handle may be a stranger's by now.
  Context& pushed = *stack.back();
  const bool primary = pushed.handle == device_at(pushed.device).primary_handle;
  Context& context = primary ? deref(find_context(pushed.handle)) : pushed;
  require(!context.destroyed, CUDA_ERROR_CONTEXT_IS_DESTROYED);
  return context;
}

Context& context_at(CUcontext handle) {
  require(handle != nullptr, CUDA_ERROR_INVALID_CONTEXT);
  return context_or_current(handle);
}

Context& context_or_current(CUcontext handle) { return exact_context(handle).owner(); }

Context& current_context() {
  Context& context = context_or_current(nullptr);
  context.throw_fault();
  return context;
}

void check_context_flags(unsigned flags) {
  require((flags & ~CU_CTX_FLAGS_MASK) == 0 && std::popcount(flags & CU_CTX_SCHED_MASK) <= 1);
}

void drain(Context& context) { scheduler().wait(context.pending_work()); }

void entry::DevicePrimaryCtxSetFlags_v2(CUdevice ordinal, unsigned flags) {
  Device& device = device_at(ordinal);
  check_context_flags(flags);
  device.primary_flags = flags;
  if (device.primary != nullptr) device.primary->flags = flags;
}

void entry::DevicePrimaryCtxGetState(CUdevice ordinal, unsigned* flags, int* active) {
  const Device& device = device_at(ordinal);
  deref(flags) = device.primary != nullptr ? device.primary->flags : device.primary_flags;
  deref(active) = device.primary != nullptr ? 1 : 0;
}

void entry::CtxPushCurrent_v2(CUcontext handle) {
  require(handle != nullptr);
  this_thread().context_stack.push_back(&exact_context(handle));
}

void entry::CtxPopCurrent_v2(CUcontext* result) {
  auto& stack = this_thread().context_stack;
  require(!stack.empty(), CUDA_ERROR_INVALID_CONTEXT);
  store_optional(result, stack.back()->handle);
  stack.pop_back();
}

void entry::CtxSetCurrent(CUcontext handle) {
  Context* context = handle != nullptr ? &exact_context(handle) : nullptr;
  auto& stack = this_thread().context_stack;
  if (!stack.empty()) stack.pop_back();
  if (context != nullptr) stack.push_back(context);
}

void entry::CtxGetCurrent(CUcontext* result) {
  const auto& stack = this_thread().context_stack;
  deref(result) = stack.empty() ? nullptr : stack.back()->handle;
}

void entry::CtxGetDevice_v2(CUdevice* result, CUcontext handle) {
  deref(result) = context_or_current(handle).device;
}

void entry::CtxGetId(CUcontext handle, unsigned long long* id) {
  deref(id) = exact_context(handle).id;
}

void entry::CtxGetApiVersion(CUcontext handle, unsigned* version) {
  exact_context(handle);
  deref(version) = 3020;  // the last change that broke the binary interface
}

void entry::CtxGetFlags(unsigned* flags) { deref(flags) = context_or_current(nullptr).flags; }

void entry::CtxSetFlags(unsigned flags) {
  check_context_flags(flags);
  current_context().flags = flags;
}

void entry::CtxGetStreamPriorityRange(int* least, int* greatest) {
  context_or_current(nullptr);
  store_optional(least, kLeastPriority);
  store_optional(greatest, greatest_priority());
}

}  // namespace reference
