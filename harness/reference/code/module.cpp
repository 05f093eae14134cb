// Modules, and libraries, which become a module in each context that uses them.
#include "reference/code/module.hpp"

#include "reference/core/entry.hpp"

namespace reference {
namespace {

struct Library : KnownBy<CUlibrary> {
  Program program;
  std::map<const Context*, CUmodule> modules;
  std::map<std::string, CUkernel> kernels;
  std::map<std::pair<CUdevice, std::string>, std::shared_ptr<FunctionSettings>> settings;

  std::shared_ptr<FunctionSettings> settings_of(CUdevice device, const std::string& kernel) {
    return settings.try_emplace({device, kernel}, std::make_shared<FunctionSettings>())
        .first->second;
  }
};

struct LibraryKernel : KnownBy<CUkernel> {
  Library* library;
  const ptx::Kernel* kernel;
};

template <class ByName, class Handle>
void list_handles(const ByName& by_name, Handle* list, unsigned room) {
  require(list != nullptr);
  for (auto next = by_name.begin(); next != by_name.end() && room > 0; ++next, --room) {
    *list++ = next->second;
  }
}

CUmodule load_module(Context& context, const Program& program) {
  auto module = std::make_shared<Module>();
  module->context = &context;
  module->program = program;
  for (const auto& unit : program) {
    AllocationPtr& data = module->data.emplace_back();
    if (unit->data_bytes > 0) {
      data = address_space().allocate(MemoryKind::Device, unit->data_bytes, context);
      data->module_data = true;
      unit->initialise_data(data->bytes, data->address);
    }
    for (const ptx::Kernel& kernel : unit->kernels) {
      const auto function = std::make_shared<Function>();
      function->context = &context;
      function->unit = unit;
      function->kernel = &kernel;
      function->data_address = data ? data->address : 0;
      module->functions[kernel.name] = handles<Function>().add(function);
    }
  }
  CUmodule handle = handles<Module>().add(module);
  for (const auto& [name, function] : module->functions)
    handles<Function>().at(function)->module = handle;
  return handle;
}

void unload_module(CUmodule handle) {
  const auto module = handles<Module>().at(handle);
  drain(*module->context);
  handles<Module>().remove(handle);
  for (const auto& [name, function] : module->functions) handles<Function>().remove(function);
  for (const AllocationPtr& data : module->data) {
    if (data) address_space().remove(*data);
  }
}

CUmodule module_in(Context& context, Library& library) {
  if (!library.modules.contains(&context)) {
    CUmodule module = load_module(context, library.program);
    handles<Module>().at(module)->from_library = true;
    for (const auto& [name, function] : handles<Module>().at(module)->functions) {
      handles<Function>().at(function)->kernel_settings = library.settings_of(context.device, name);
    }
    library.modules[&context] = module;
  }
  return library.modules[&context];
}

}  // namespace

std::shared_ptr<Function> function_in(Context& context, CUfunction handle) {
  if (auto* as_kernel = reinterpret_cast<CUkernel>(handle);
      handles<LibraryKernel>().contains(as_kernel)) {
    const auto known = handles<LibraryKernel>().at(as_kernel);
    entry::ModuleGetFunction(&handle, module_in(context, *known->library),
                             known->kernel->name.c_str());
  }
  auto function = handles<Function>().at(handle);
  require(function->context == &context, CUDA_ERROR_INVALID_HANDLE);
  return function;
}

Function kernel_on(CUdevice device, CUkernel handle) {
  const auto known = handles<LibraryKernel>().at(handle);
  Function function;
  const ptx::Kernel* kernel = function.kernel = known->kernel;
  function.kernel_settings = known->library->settings_of(device_at(device).ordinal, kernel->name);
  for (const auto& unit : known->library->program) {
    if (unit->find_kernel(kernel->name) == kernel) function.unit = unit;
  }
  return function;
}

void entry::ModuleLoadDataEx(CUmodule* result, const void* image, unsigned count,
                             CUjit_option* options, void** values) {
  Context& context = current_context();
  require(result != nullptr);
  *result = load_module(context, Jit(count, options, values).compile(unwrapped(image)));
}

void entry::ModuleUnload(CUmodule handle) {
  require(!handles<Module>().at(handle)->from_library, CUDA_ERROR_NOT_PERMITTED);
  unload_module(handle);
}

void entry::ModuleGetFunction(CUfunction* result, CUmodule handle, const char* name) {
  const auto module = handles<Module>().at(handle);
  const auto found = module->functions.find(&deref(name));
  require(found != module->functions.end(), CUDA_ERROR_NOT_FOUND);
  deref(result) = found->second;
}

void entry::ModuleGetFunctionCount(unsigned* count, CUmodule handle) {
  deref(count) = handles<Module>().at(handle)->functions.size();
}

void entry::ModuleEnumerateFunctions(CUfunction* functions, unsigned room, CUmodule handle) {
  list_handles(handles<Module>().at(handle)->functions, functions, room);
}

void entry::ModuleGetGlobal_v2(CUdeviceptr* address, size_t* size, CUmodule handle,
                               const char* name) {
  const auto module = handles<Module>().at(handle);
  require(address != nullptr || size != nullptr);
  for (size_t unit = 0; unit < module->program.size(); ++unit) {
    const ptx::Variable* variable = module->program[unit]->find_variable(&deref(name));
    if (variable == nullptr || !module->data[unit]) continue;
    store_optional(address, module->data[unit]->address + variable->offset);
    store_optional(size, variable->size);
    return;
  }
  fail(CUDA_ERROR_NOT_FOUND);
}

void entry::ModuleGetLoadingMode(CUmoduleLoadingMode* mode) {
  deref(mode) = CU_MODULE_EAGER_LOADING;
}

void entry::LibraryLoadData(CUlibrary* result, const void* image, CUjit_option* jit_options,
                            void** jit_values, unsigned jit_count, CUlibraryOption* options,
                            void** values, unsigned count) {
  require(result != nullptr && (count == 0 || (options != nullptr && values != nullptr)));
  auto library = std::make_shared<Library>();
  library->program = Jit(jit_count, jit_options, jit_values).compile(unwrapped(image));
  for (const auto& unit : library->program) {
    for (const ptx::Kernel& kernel : unit->kernels) {
      library->kernels[kernel.name] = handles<LibraryKernel>().add(
          std::make_shared<LibraryKernel>(LibraryKernel{{}, library.get(), &kernel}));
    }
  }
  *result = handles<Library>().add(library);
}

void entry::LibraryUnload(CUlibrary handle) {
  const auto library = handles<Library>().at(handle);
  handles<Library>().remove(handle);
  for (const auto& [name, kernel] : library->kernels) handles<LibraryKernel>().remove(kernel);
  for (const auto& [context, module] : library->modules) {
    if (!context->destroyed) unload_module(module);
  }
}

void entry::LibraryGetKernel(CUkernel* result, CUlibrary handle, const char* name) {
  const auto library = handles<Library>().at(handle);
  const auto found = library->kernels.find(&deref(name));
  require(found != library->kernels.end(), CUDA_ERROR_NOT_FOUND);
  deref(result) = found->second;
}

void entry::LibraryGetKernelCount(unsigned* count, CUlibrary handle) {
  deref(count) = handles<Library>().at(handle)->kernels.size();
}

void entry::LibraryEnumerateKernels(CUkernel* kernels, unsigned room, CUlibrary handle) {
  list_handles(handles<Library>().at(handle)->kernels, kernels, room);
}

void entry::LibraryGetModule(CUmodule* result, CUlibrary handle) {
  deref(result) = module_in(current_context(), *handles<Library>().at(handle));
}

void entry::LibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary handle,
                             const char* name) {
  CUmodule module = nullptr;
  LibraryGetModule(&module, handle);
  ModuleGetGlobal_v2(address, size, module, name);
}

void entry::KernelGetFunction(CUfunction* result, CUkernel handle) {
  handles<LibraryKernel>().at(handle);
  deref(result) = function_in(current_context(), reinterpret_cast<CUfunction>(handle))->handle;
}

void entry::KernelGetName(const char** name, CUkernel handle) {
  require(handle != nullptr);
  deref(name) = handles<LibraryKernel>().at(handle)->kernel->name.c_str();
}

void entry::KernelGetLibrary(CUlibrary* library, CUkernel handle) {
  deref(library) = handles<LibraryKernel>().at(handle)->library->handle;
}

void entry::KernelGetParamInfo(CUkernel handle, size_t index, size_t* offset, size_t* size) {
  require(handle != nullptr);
  describe_parameter(*handles<LibraryKernel>().at(handle)->kernel, index, offset, size);
}

}  // namespace reference
