#include "exec/resources/modules.hpp"

#include <array>

#include "exec/plan/table.hpp"
#include "exec/resources/ptxas.hpp"
#include "exec/resources/temporary_file.hpp"
#include "log/logger.hpp"

namespace cuconform::exec {
namespace {

using driver::Api;
using driver::Id;

void* as_option(std::uintptr_t value) { return reinterpret_cast<void*>(value); }

struct Loading {
  const Api& cu;
  const std::string& ptx;
  driver::OwnedModule& module;
  driver::OwnedLibrary& library;
};

template <std::uintptr_t level>
void load_at_level(const Loading& to) {
  CUjit_option option = CU_JIT_OPTIMIZATION_LEVEL;
  void* value = as_option(level);
  to.module.make<Id::ModuleLoadDataEx>(to.ptx.c_str(), 1U, &option, &value);
}

void load_linked(const Loading& to) {
  driver::OwnedLink link(to.cu);
  CUlinkState state = nullptr;
  to.cu.call<Id::LinkCreate_v2>(0U, nullptr, nullptr, &state);
  link.adopt(state);
  std::string input = to.ptx;
  to.cu.call<Id::LinkAddData_v2>(state, CU_JIT_INPUT_PTX, input.data(), input.size() + 1, "case",
                                 0U, nullptr, nullptr);
  void* cubin = nullptr;
  std::size_t size = 0;
  to.cu.call<Id::LinkComplete>(state, &cubin, &size);
  to.module.make<Id::ModuleLoadData>(cubin);
}

void load_from_file(const Loading& to) {
  to.module.make<Id::ModuleLoad>(TemporaryFile().fill(to.ptx).c_str());
}

constexpr Named<void (*)(const Loading&)> loaders[]{
    {"ptx", [](const Loading& to) { to.module.make<Id::ModuleLoadData>(to.ptx.c_str()); }},
    {"file", load_from_file},
    {"jit-0", load_at_level<0>},
    {"jit-4", load_at_level<4>},
    {"cubin", load_linked},
    {"library",
     [](const Loading& to) {
       to.library.make<Id::LibraryLoadData>(to.ptx.c_str(), nullptr, nullptr, 0U, nullptr, nullptr,
                                            0U);
     }},
};

// Loads again, only to learn what the compiler objects to.
std::string compiler_log(const Api& cu, const std::string& ptx) {
  std::array<char, 2048> log{};
  std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
  std::array values{static_cast<void*>(log.data()), as_option(log.size() - 1)};
  try {
    driver::OwnedModule module(cu);
    module.make<Id::ModuleLoadDataEx>(ptx.c_str(), 2U, options.data(), values.data());
  } catch (const driver::Failure&) {
    // Expected. A driver without this function leaves the log empty.
  }
  return join(split(log.data(), '\n'), "; ");
}

// CUDA 12.0 reads PTX 8.0 and 13.0 reads 9.0. Minor versions keep step, but for 12.6 and after.
int newest_ptx(int driver_version) {
  const int cuda = driver_version / 1000 * 10 + driver_version % 1000 / 10;
  return cuda - 40 - (cuda >= 126 && cuda < 130 ? 1 : 0);
}

}  // namespace

Words load_names() { return names_in(loaders); }

LoadedModule::LoadedModule(const Api& cu, const driver::Device& device,
                           const script::Module& source, std::string_view load)
    : cu_(cu), module_(cu), library_(cu) {
  const bool assembles = uses_ptxas() && !source.is_binary && source.path.empty();
  try {
    const std::string cubin =
        assembles ? assembled(source.text, device.architecture(cu), load == "jit-0") : "";
    const std::string& image = assembles ? cubin : source.text;
    const bool is_binary = assembles || source.is_binary;
    if (is_binary) log::add_sizes(image.data(), {image.size()});
    // A binary is linked already.
    row_named(loaders, is_binary && load == "cubin" ? "ptx" : load)
        .value({cu, image, module_, library_});
  } catch (const driver::CallFailed& failed) {
    if (source.is_binary && (failed.result == CUDA_ERROR_NO_BINARY_FOR_GPU ||
                             failed.result == CUDA_ERROR_UNSUPPORTED_PTX_VERSION)) {
      throw driver::Unsupported(text("{} has no code that this driver can run on sm_{}",
                                     source.path, device.architecture(cu)));
    }
    if (const int sm = device.architecture(cu); source.target > sm) {
      throw driver::Unsupported(
          text("the PTX needs sm_{}, and the device is sm_{}", source.target, sm));
    }
    if (assembles) throw;
    if (source.version > newest_ptx(cu.library().version())) {
      throw driver::Unsupported(
          text("PTX {}.{} is newer than the driver", source.version / 10, source.version % 10));
    }
    throw driver::CallFailed(failed.call, failed.result, compiler_log(cu, source.text));
  }
}

CUfunction LoadedModule::function(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (const auto known = functions_.find(name); known != functions_.end()) return known->second;
  CUfunction function = nullptr;
  if (is_library()) {
    CUkernel kernel = nullptr;
    cu_.call<Id::LibraryGetKernel>(&kernel, library_.get(), name.c_str());
    cu_.call<Id::KernelGetFunction>(&function, kernel);
    function = reinterpret_cast<CUfunction>(kernel);
  } else {
    cu_.call<Id::ModuleGetFunction>(&function, module_.get(), name.c_str());
  }
  log::note(log::Op::Name, name, log::Address(function));
  return functions_[name] = function;
}

std::pair<CUdeviceptr, std::size_t> LoadedModule::global(const std::string& name) const {
  CUdeviceptr address = 0;
  std::size_t size = 0;
  if (is_library()) {
    cu_.call<Id::LibraryGetGlobal>(&address, &size, library_.get(), name.c_str());
  } else {
    cu_.call<Id::ModuleGetGlobal_v2>(&address, &size, module_.get(), name.c_str());
  }
  return {address, size};
}

CUmodule LoadedModule::module() const {
  CUmodule handle = module_.get();
  if (is_library()) cu_.call<Id::LibraryGetModule>(&handle, library_.get());
  return handle;
}

LoadedModule& ModuleCache::get(const Api& cu, const driver::Device& device,
                               const script::ModuleRef& source, const std::string& load) {
  const std::lock_guard lock(mutex_);
  std::shared_ptr<LoadedModule>& loaded = in_case_[{source, load}];
  if (loaded) return *loaded;
  // A module with variables remembers what a case did, so the next case gets it afresh.
  const bool shareable = !source->path.empty() && !source->has_variables();
  std::shared_ptr<LoadedModule>& home = shareable ? files_[load + source->text] : loaded;
  if (!home) home = std::make_shared<LoadedModule>(cu, device, *source, load);
  loaded = home;
  return *loaded;
}

void ModuleCache::forget(const script::ModuleRef& source) {
  const std::lock_guard lock(mutex_);
  std::erase_if(in_case_,
                [&](const auto& entry) { return entry.first.first->text == source->text; });
  std::erase_if(files_, [&](const auto& entry) { return entry.first.ends_with(source->text); });
}

void ModuleCache::forget_all() {
  const std::lock_guard lock(mutex_);
  in_case_.clear();
  files_.clear();
}

void ModuleCache::forget_case() {
  const std::lock_guard lock(mutex_);
  in_case_.clear();
}

}  // namespace cuconform::exec
