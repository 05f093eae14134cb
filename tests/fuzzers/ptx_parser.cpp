// libFuzzer target: no text may crash the PTX parser, and no kernel that it accepts the engine.
#include <array>
#include <vector>

#include "reference/ptx/engine.hpp"

namespace {

namespace ptx = reference::ptx;

// Small addresses are all valid, so that mutated kernels get past their first access.
class LowMemory : public ptx::Memory {
 public:
  ptx::Region find(uint64_t /*address*/) override { return {0, bytes.size(), bytes.data()}; }
  alignas(16) std::array<std::byte, 4096> bytes{};
};

void run_briefly(const ptx::Module& module, const ptx::Kernel& kernel, uint64_t seed) {
  LowMemory memory;
  ptx::Launch launch;
  launch.grid = {2, 1, 1};
  launch.block = {3, 1, 1};
  launch.cluster = {{1 + static_cast<uint32_t>(seed % 2), 1, 1}};
  launch.weak = seed % 3 == 0;
  launch.seed = seed;
  if (module.data_bytes <= memory.bytes.size()) module.initialise_data(memory.bytes.data(), 0);
  ptx::Grid(kernel, launch, {}, memory).run(2000);
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const auto result = ptx::parse({reinterpret_cast<const char*>(data), size});
  if (const auto* module = std::get_if<ptx::Module>(&result)) {
    for (const ptx::Kernel& kernel : module->kernels) run_briefly(*module, kernel, size);
  }
  return 0;
}
