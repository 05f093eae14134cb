#include <algorithm>
#include <cstring>

#include "reference/ptx/engine.hpp"

namespace reference::ptx {

const Kernel* Module::find_kernel(std::string_view name) const {
  const auto found = std::ranges::find(kernels, name, &Kernel::name);
  return found == kernels.end() ? nullptr : &*found;
}

const Variable* Module::find_variable(std::string_view name) const {
  const auto found = std::ranges::find(variables, name, &Variable::name);
  return found == variables.end() ? nullptr : &*found;
}

void Module::initialise_data(void* host, uint64_t device_address) const {
  auto* data = static_cast<std::byte*>(host);
  std::fill_n(data, data_bytes, std::byte{});
  for (const Variable& variable : variables) {
    std::ranges::copy(variable.initial, data + variable.offset);
  }
  for (const uint64_t offset : relocations) {
    uint64_t pointer = 0;
    std::memcpy(&pointer, data + offset, sizeof pointer);
    pointer += device_address;
    std::memcpy(data + offset, &pointer, sizeof pointer);
  }
}

}  // namespace reference::ptx
