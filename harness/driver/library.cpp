#include "driver/library.hpp"

#include <dlfcn.h>
#include <link.h>

#include "driver/activity.hpp"
#include "driver/errors.hpp"
#include "support/files.hpp"

namespace cuconform::driver {
namespace {

constexpr int oldest_version = 12000;

}  // namespace

Library::Library(const std::string& name, bool linked) {
  const Activity loading("dlopen", "dlopen ");
  const Clock::time_point start = Clock::now();
  void* handle = dlopen(name.c_str(), RTLD_LAZY | (linked ? RTLD_GLOBAL : RTLD_LOCAL));
  loading_time = Clock::now() - start;
  if (handle == nullptr) {
    throw Unusable("missing",
                   text("cannot load the driver ({}). Install NVIDIA's driver, name a library with "
                        "--driver FILE, or try the suite without a GPU with --driver reference",
                        dlerror()));
  }
  link_map* map = nullptr;
  path_ = dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 ? real_path(map->l_name) : name;
  scope_ = linked ? RTLD_DEFAULT : handle;

  const auto get_version =
      reinterpret_cast<api::Pointer<api::Id::DriverGetVersion>>(exported("cuDriverGetVersion"));
  if (get_version == nullptr || exported("cuInit") == nullptr) {
    throw Unusable("broken", text("{} lacks cuInit or cuDriverGetVersion, so it is not a libcuda. "
                                  "Name one with --driver FILE",
                                  path_));
  }
  const Activity asking("cuDriverGetVersion", "cuDriverGetVersion ");
  // A driver that gives no version is held to the oldest one that the suite supports.
  if (get_version(&version_) != CUDA_SUCCESS || version_ <= 0) version_ = oldest_version;
}

void* Library::exported(const char* symbol) const { return dlsym(scope_, symbol); }

void Library::check_allowed(std::string_view label) const {
  for (const std::string& prefix : avoided_) {
    if (label.starts_with(prefix)) throw Avoided(std::string(label));
  }
}

void Library::require_version(std::string_view name, int needed) const {
  if (needed <= version_) return;
  throw Unsupported(text("{} needs CUDA {}.{}, and the driver states {}.{}", name, needed / 1000,
                         needed % 1000 / 10, version_ / 1000, version_ % 1000 / 10));
}

void* Library::resolve(api::Id id, Family family, Lookup lookup) const {
  std::atomic<void*>& cached =
      resolved_[static_cast<std::size_t>(id) * 4 + static_cast<std::size_t>(family) * 2 +
                static_cast<std::size_t>(lookup)];
  if (void* known = cached.load(std::memory_order_acquire)) return known;

  const api::Function& function = api::function(id);
  const char* symbol = symbol_of(id, family);
  require_version(symbol, function.version);
  // That of the type which it is called through: a later one could select another signature.
  const int version = symbol != function.symbol ? function.twin_version : function.version;
  void* found =
      lookup == Lookup::Dlsym ? exported(symbol) : look_up(function.base, version, family);
  if (found == nullptr) {
    throw Missing(lookup == Lookup::Dlsym ? text("the driver does not export {}", symbol)
                                          : text("cuGetProcAddress does not find {}", symbol),
                  symbol, symbol);
  }
  cached.store(found, std::memory_order_release);
  return found;
}

void* Library::look_up(const char* name, int version, Family family) const {
  constexpr api::Id id = api::Id::GetProcAddress_v2;
  const auto get = reinterpret_cast<api::Pointer<id>>(resolve(id, Family::Plain, Lookup::Dlsym));
  const char* symbol = api::function(id).symbol;
  const std::string label = text("{} lookup=getproc name={}", symbol, name);
  check_allowed(label);
  const Activity asking(symbol, label);
  void* found = nullptr;
  CUdriverProcAddressQueryResult status{};
  const CUresult result =
      get(name, &found, version,
          family == Family::PerThread ? CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM
                                      : CU_GET_PROC_ADDRESS_LEGACY_STREAM,
          &status);
  if (result != CUDA_SUCCESS) {
    throw Failure(text("{} returned {} for {}", symbol, result_name(result), name), symbol);
  }
  return found;
}

const char* Library::last_lack() const {
  if (!is_reference_) return nullptr;
  try {
    const auto take =
        reinterpret_cast<const char* (*)()>(look_up("cuconformLastLack", oldest_version));
    return take != nullptr ? take() : nullptr;
  } catch (const std::runtime_error&) {
    return nullptr;  // a wrapper has broken the lookup, so NOT_SUPPORTED stands
  }
}

std::string library_holding(void* address) {
  Dl_info info{};
  return dladdr(address, &info) != 0 && info.dli_fname != nullptr ? real_path(info.dli_fname) : "";
}

Words loaded_libraries() {
  Words paths;
  dl_iterate_phdr(
      [](dl_phdr_info* info, std::size_t, void* out) {
        if (std::string_view(info->dlpi_name).find('/') != std::string_view::npos) {
          static_cast<Words*>(out)->push_back(real_path(info->dlpi_name));
        }
        return 0;
      },
      &paths);
  return paths;
}

}  // namespace cuconform::driver
