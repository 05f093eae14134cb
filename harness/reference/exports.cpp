// The library's surface: its symbols, cuGetProcAddress, and the start and end of its life.
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <optional>
#include <stdexcept>
#include <system_error>
#include <utility>

#include "api/export.hpp"
#include "reference/context/context.hpp"
#include "reference/core/entry.hpp"
#include "reference/core/scheduler.hpp"
#include "reference/core/thread.hpp"
#include "reference/stream/capture.hpp"

namespace reference {
namespace {

namespace api = cuconform::api;

std::optional<CUresult> init_result;
thread_local std::array<char, 512> lack_text;  // no destructor, since exiting threads make calls
thread_local const char* last_lack = nullptr;

// What this thread's last call needed and this driver lacks, or null. The runner finds it through
// cuGetProcAddress, which works through any wrapper.
const char* take_last_lack() { return std::exchange(last_lack, nullptr); }

// For a run whose programs cannot ask, since they know nothing of this driver.
void note_lack(const char* lack) {
  const char* path = std::getenv("CUCONFORM_REFERENCE_LACKS");
  if (path != nullptr && lack != nullptr) std::ofstream(path, std::ios::app) << lack << '\n';
}

bool callable_any_time(api::Id id) {
  using api::Id;
  return id == Id::Init || id == Id::DriverGetVersion || id == Id::GetErrorName ||
         id == Id::GetErrorString || id == Id::GetProcAddress || id == Id::GetProcAddress_v2;
}

// NVIDIA's driver takes these for potentially unsafe during a capture. A function for which that
// depends on its arguments asks for itself.
bool always_unsafe(api::Id id) {
  using enum api::Id;
  // clang-format off
  static constexpr std::array kUnsafe{
      Array3DCreate_v2, ArrayCreate_v2, ArrayDestroy, CtxSetCacheConfig, CtxSetLimit,
      CtxSetSharedMemConfig, DeviceSetMemPool, GraphExecDestroy, GraphInstantiateWithFlags,
      GraphInstantiateWithParams, Launch, LaunchGrid, LaunchGridAsync, LibraryUnload, MemAdvise,
      MemAdvise_v2, MemAllocHost_v2, MemAllocManaged, MemAllocPitch_v2, MemAlloc_v2, MemFreeHost,
      MemFree_v2, MemHostAlloc, MemHostRegister_v2, MemHostUnregister, MemPoolCreate,
      MemPoolDestroy, MemPoolExportPointer, MemPoolExportToShareableHandle, MemPoolGetAccess,
      MemPoolGetAttribute, MemPoolImportFromShareableHandle, MemPoolImportPointer,
      MemPoolSetAccess, MemPoolSetAttribute, MemPoolTrimTo, MemSetMemPool, MipmappedArrayCreate,
      MipmappedArrayDestroy, ModuleUnload, PointerSetAttribute, StreamAttachMemAsync,
      SurfObjectCreate, SurfObjectDestroy, TexObjectCreate, TexObjectDestroy};
  // clang-format on
  return std::ranges::find(kUnsafe, id) != kUnsafe.end();
}

void admit_call(api::Id id, bool per_thread) {
  if (callable_any_time(id)) return;
  require(init_result == CUDA_SUCCESS, CUDA_ERROR_NOT_INITIALIZED);
  require(!scheduler().stopped(), CUDA_ERROR_DEINITIALIZED);
  HostThread& thread = this_thread();
  require(!thread.runs_host_functions, CUDA_ERROR_NOT_PERMITTED);
  thread.per_thread_entry = per_thread;
  if (always_unsafe(id)) forbid_unsafe_call();
}

CUresult run_call(api::Id id, bool per_thread, const std::function<void()>& body) {
  const std::lock_guard lock(driver_mutex());
  try {
    admit_call(id, per_thread);
    body();
    return CUDA_SUCCESS;
  } catch (const Error& error) {
    std::snprintf(lack_text.data(), lack_text.size(), "%s", error.lacking.c_str());
    last_lack = error.lacking.empty() ? nullptr : lack_text.data();
    note_lack(last_lack);
    log_failure(api::function(id).symbol, error.code);
    return error.code;
  } catch (const std::bad_alloc&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::length_error&) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  } catch (const std::system_error&) {
    return CUDA_ERROR_OPERATING_SYSTEM;
  }
}

template <class... Types>
auto entering(api::Id id, bool per_thread, void (*implementation)(Types...)) {
  return [=](Types... arguments) {
    const auto body = [&] {
      if (implementation == nullptr) lack(api::function(id).symbol);
      implementation(arguments...);
    };
    return run_call(id, per_thread, std::cref(body));
  };
}

// Pending work must not touch the program's memory while that is being torn down.
void stop_at_exit() {
  static const pid_t owner = getpid();
  std::atexit([] {
    if (getpid() != owner) return;  // in a forked child, the lock may be held for ever
    const std::lock_guard lock(driver_mutex());
    scheduler().stop();
  });
}

// The dynamic linker may bind a program's symbols before the environment can be read. Until then,
// every function is there.
int exported_version = INT_MAX;

__attribute__((constructor)) void limit_exports() {
  exported_version = profile().release.api_version;
}

}  // namespace

// A driver has no symbol for a function that is newer than itself.
#define EXPORT(id, suffix, version, arity, per_thread)                       \
  static CUresult enter_##id##suffix(CU_DECLARE_##arity(api::Id::id)) {      \
    return entering(api::Id::id, per_thread, entry::id)(CU_FORWARD_##arity); \
  }                                                                          \
  CU_EXPORT_INDIRECT(id, suffix, (version) <= exported_version ? enter_##id##suffix : nullptr)
#define CU_PLAIN(name, revision, version, arity) EXPORT(name##revision, , version, arity, false)
#define CU_TWIN(name, revision, version, arity, suffix, twin_version) \
  EXPORT(name##revision, , version, arity, false)                     \
  EXPORT(name##revision, suffix, twin_version, arity, true)
#include "api/functions.def"
#undef EXPORT

#define CU_RETIRED(name)                                                                           \
  extern "C" __attribute__((visibility("default"))) CUresult retired_##name() __asm__("cu" #name); \
  extern "C" CUresult retired_##name() { return CUDA_ERROR_NOT_SUPPORTED; }
#include "api/retired.def"

namespace {

void* exported_address(size_t row, bool per_thread) {
#define ADDRESS(symbol) reinterpret_cast<void*>(enter_##symbol)
#define CU_PLAIN(name, revision, ...) {ADDRESS(name##revision), ADDRESS(name##revision)},
#define CU_TWIN(name, revision, version, arity, suffix, twin_version) \
  {ADDRESS(name##revision), ADDRESS(name##revision##suffix)},
  static const std::array<std::array<void*, 2>, api::function_count> addresses{{
#include "api/functions.def"
  }};
#undef ADDRESS
  return addresses[row][per_thread ? 1 : 0];
}

}  // namespace

void entry::Init(unsigned flags) {
  require(flags == 0);
  if (!init_result) {
    try {
      read_settings();
      create_devices();
      stop_at_exit();
      init_result = CUDA_SUCCESS;
    } catch (const Error& error) {
      init_result = error.code;
    }
  }
  require(init_result == CUDA_SUCCESS, *init_result);
}

void entry::DriverGetVersion(int* version) { deref(version) = profile().release.api_version; }

void entry::GetProcAddress(const char* name, void** result, int version, cuuint64_t flags) {
  GetProcAddress_v2(name, result, version, flags, nullptr);
  require(*result != nullptr, CUDA_ERROR_NOT_FOUND);
}

void entry::GetProcAddress_v2(const char* name, void** result, int version, cuuint64_t flags,
                              CUdriverProcAddressQueryResult* status) {
  const std::string_view wanted = &deref(name);
  deref(result) = nullptr;
  const int own_version = profile().release.api_version;
  require(version <= own_version && flags <= CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM);
  if (wanted == "cuconformLastLack") {
    *result = reinterpret_cast<void*>(take_last_lack);
    return store_optional(status, CU_GET_PROC_ADDRESS_SUCCESS);
  }
  bool known = false;
  int newest = 0;
  for (size_t row = 0; row < api::function_count; ++row) {
    const api::Function& function = api::functions[row];
    if (function.base != wanted || function.version > own_version) continue;
    known = true;
    if (function.version > version || function.version < newest) continue;
    newest = function.version;
    *result = exported_address(row, flags == CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM &&
                                        function.twin_version <= version);
  }
  const auto miss =
      known ? CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT : CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  store_optional(status, *result != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : miss);
}

}  // namespace reference
