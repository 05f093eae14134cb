// Code loaded into a context.
#pragma once

#include <string>

#include "reference/code/jit.hpp"
#include "reference/memory/memory.hpp"

namespace reference {

using ptx::volume;
using FunctionSettings = std::map<CUfunction_attribute, int>;

struct Function : KnownBy<CUfunction> {
  CUmodule module = nullptr;
  Context* context = nullptr;
  std::shared_ptr<const ptx::Module> unit;
  const ptx::Kernel* kernel = nullptr;
  uint64_t data_address = 0;

  // What is set on the function wins over what is set on its library's kernel, if it has one.
  FunctionSettings settings;
  std::shared_ptr<FunctionSettings> kernel_settings;

  // For the deprecated launches.
  struct NextLaunch {
    ptx::Dim3 block{};
    uint32_t shared_bytes = 0;
    std::vector<std::byte> arguments;
    size_t argument_bytes = 0;
  } next_launch;

  int attribute(CUfunction_attribute name) const;
  uint32_t max_dynamic_shared_bytes() const;
  std::optional<ptx::Dim3> required_cluster() const;
  uint32_t max_threads() const;
  uint32_t max_cluster_blocks() const;  // 0 on a device without clusters
  uint32_t blocks_per_multiprocessor(uint64_t threads, size_t dynamic_shared_bytes) const;
};

struct Module : KnownBy<CUmodule> {
  Context* context = nullptr;
  Program program;
  std::vector<AllocationPtr> data;  // the variables of each unit of the program, or null
  std::map<std::string, CUfunction, std::less<>> functions;
  bool from_library = false;
};

// A CUfunction of the context, or a CUkernel, which is loaded into it on demand.
std::shared_ptr<Function> function_in(Context& context, CUfunction handle);
// A CUfunction of any context, or a CUkernel in the current one.
std::shared_ptr<Function> function_at(CUfunction handle);
// A library's kernel as a device has it, loaded into no context.
Function kernel_on(CUdevice device, CUkernel handle);

void describe_parameter(const ptx::Kernel& kernel, size_t index, size_t* offset, size_t* size);

}  // namespace reference
