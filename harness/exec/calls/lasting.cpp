// Calls that change what the next variant would find: a limit, a kernel's attribute, a pool's
// policy.
#include "api/reading.hpp"
#include "exec/calls/plain_call.hpp"

namespace cuconform::exec {
namespace {

struct Change {
  Frame& frame;
  const void* const* arguments;
};

// For a pair of functions that both start with the same `Leading` arguments.
template <Id get, Id set, class Setting, class... Leading>
void put_back_with(const Change& change, Leading... leading) {
  const driver::Api& cu = change.frame.plumbing();
  Setting old{};
  if constexpr (sizeof...(Leading) <= 1) {
    if (cu.attempt<get>(&old, leading...) != CUDA_SUCCESS) return;
    change.frame.ledger().restore(change.frame.context_or_null(),
                                  [&cu, old, leading...] { cu.call<set>(leading..., old); });
  } else {
    if (cu.attempt<get>(leading..., &old) != CUDA_SUCCESS) return;
    change.frame.ledger().restore(change.frame.context_or_null(), [&cu, old, leading...]() mutable {
      cu.call<set>(leading..., &old);
    });
  }
}

template <Id get, Id set, class Setting, std::size_t... index>
void put_back(const Change& change) {
  put_back_with<get, set, Setting>(
      change, argument<api::Parameter<set, index>>(change.arguments, index)...);
}

// A pool that the case made is gone by then, and so is a stream.
template <void (*restore)(const Change&)>
void unless_made(const Change& change) {
  if (!change.frame.ledger().owns(argument<std::uint64_t>(change.arguments, 0))) restore(change);
}

void put_back_capture_mode(const Change& change) {
  change.frame.ledger().restore(nullptr, [&cu = change.frame.plumbing()] {
    CUstreamCaptureMode mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
    cu.call<Id::ThreadExchangeStreamCaptureMode>(&mode);
  });
}

void put_back_location_pool(const Change& change) {
  const driver::Api& cu = change.frame.plumbing();
  auto* const given = argument<CUmemLocation*>(change.arguments, 0);
  const auto type = argument<CUmemAllocationType>(change.arguments, 1);
  CUmemoryPool old = nullptr;
  if (given == nullptr || cu.attempt<Id::MemGetMemPool>(&old, given, type) != CUDA_SUCCESS) return;
  change.frame.ledger().restore(nullptr, [&cu, location = *given, type, old]() mutable {
    cu.call<Id::MemSetMemPool>(&location, type, old);
  });
}

void reload_modules(const Change& change) {
  Context* context = change.frame.context_or_null();
  if (context == nullptr) return;
  for (const script::ModuleRef& module : change.frame.plan().program.modules) {
    change.frame.ledger().restore(
        context, [context, module] { context->modules.forget(module); }, true);
  }
}

// Where the old value undoes it, that saves compiling the runner's library again.
void put_back_kernel_attribute(const Change& change) {
  const driver::Api& cu = change.frame.plumbing();
  const auto attribute = argument<CUfunction_attribute>(change.arguments, 0);
  auto* const kernel = argument<CUkernel>(change.arguments, 2);
  const auto device = argument<CUdevice>(change.arguments, 3);
  const bool is_plain = attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
                        attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT ||
                        attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
  CUlibrary library = nullptr;
  int old = 0;
  if (!is_plain || kernel == nullptr ||
      change.frame.session().library.version() < api::function(Id::KernelGetLibrary).version ||
      cu.attempt<Id::KernelGetLibrary>(&library, kernel) != CUDA_SUCCESS ||
      change.frame.ledger().owns(reinterpret_cast<std::uint64_t>(library)) ||
      cu.attempt<Id::KernelGetAttribute>(&old, attribute, kernel, device) != CUDA_SUCCESS) {
    return reload_modules(change);
  }
  change.frame.ledger().restore(change.frame.context_or_null(), [=, &cu] {
    cu.call<Id::KernelSetAttribute>(attribute, old, kernel, device);
  });
}

void renew_buffers(const Change& change) { change.frame.case_state().buffers.wear_out(); }

void renew_process(const Change& change) {
  change.frame.report().amend([](VariantResult& outcome) { outcome.restart = true; });
}

struct Lasting {
  std::string_view prefix;  // of the functions' names
  void (*plan)(const Change&);
  std::size_t keys = 0;  // how many of the first arguments say which setting is meant
};

constexpr Lasting lasting[]{
    {"cuCoredumpSet", renew_process},
    {"cuCtxSetCacheConfig", put_back<Id::CtxGetCacheConfig, Id::CtxSetCacheConfig, CUfunc_cache>},
    {"cuCtxSetFlags", put_back<Id::CtxGetFlags, Id::CtxSetFlags, unsigned>},
    {"cuCtxSetLimit", put_back<Id::CtxGetLimit, Id::CtxSetLimit, std::size_t, 0>, 1},
    {"cuCtxSetSharedMemConfig",
     put_back<Id::CtxGetSharedMemConfig, Id::CtxSetSharedMemConfig, CUsharedconfig>},
    {"cuDevicePrimaryCtxSetFlags", renew_process},
    {"cuDeviceSetMemPool", put_back<Id::DeviceGetMemPool, Id::DeviceSetMemPool, CUmemoryPool, 0>,
     1},
    {"cuFuncSet", reload_modules},
    {"cuKernelSetAttribute", put_back_kernel_attribute, 4},
    {"cuKernelSetCacheConfig", reload_modules},
    {"cuMemAdvise", renew_buffers},
    {"cuMemDiscard", renew_buffers},
    {"cuMemPoolSetAccess", unless_made<renew_process>, 1},
    {"cuMemPoolSetAttribute",
     unless_made<put_back<Id::MemPoolGetAttribute, Id::MemPoolSetAttribute, std::uint64_t, 0, 1>>,
     2},
    {"cuMemPrefetch", renew_buffers},
    {"cuMemSetMemPool", put_back_location_pool, 2},
    {"cuParamSet", reload_modules},
    {"cuPointerSetAttribute", renew_buffers},
    {"cuStreamAttachMemAsync", renew_buffers},
    {"cuStreamCopyAttributes", unless_made<renew_process>, 1},
    {"cuStreamSetAttribute",
     unless_made<put_back<Id::StreamGetAttribute, Id::StreamSetAttribute, CUstreamAttrValue, 0, 1>>,
     2},
    {"cuThreadExchangeStreamCaptureMode", put_back_capture_mode},
};

}  // namespace

void plan_restoration(Frame& frame, Id id, const void* const* arguments) {
  const std::string_view name = api::function(id).base;
  for (const Lasting& row : lasting) {
    if (!name.starts_with(row.prefix)) continue;
    std::string setting = text("{} {}", name, static_cast<void*>(frame.context_or_null()));
    for (std::size_t i = 0; i < row.keys; ++i) {
      const api::Type& type = *api::parameters(id)[i].type;
      const std::uint64_t key = type.load(arguments[i]);
      const bool is_struct = type.kind == api::Kind::Pointer && api::can_follow(key);
      setting += text(" {}", is_struct ? type.element->load(reinterpret_cast<void*>(key)) : key);
    }
    if (frame.ledger().is_first_change(std::move(setting))) row.plan({frame, arguments});
  }
}

}  // namespace cuconform::exec
