// The deprecated launches, which take the block and the arguments from the function's own state.
#include <cstring>

#include "reference/code/module.hpp"
#include "reference/core/entry.hpp"

namespace reference {
namespace {

constexpr size_t kMostParameterBytes = 4096;

Function::NextLaunch& next_launch(CUfunction handle) {
  return handles<Function>().at(handle)->next_launch;
}

}  // namespace

void entry::FuncSetBlockShape(CUfunction handle, int x, int y, int z) {
  require(x > 0 && y > 0 && z > 0);
  next_launch(handle).block = {static_cast<uint32_t>(x), static_cast<uint32_t>(y),
                               static_cast<uint32_t>(z)};
}

void entry::FuncSetSharedSize(CUfunction handle, unsigned bytes) {
  next_launch(handle).shared_bytes = bytes;
}

void entry::ParamSetSize(CUfunction handle, unsigned bytes) {
  require(bytes <= kMostParameterBytes);
  next_launch(handle).argument_bytes = bytes;
}

void entry::ParamSetv(CUfunction handle, int offset, void* value, unsigned bytes) {
  require(value != nullptr && offset >= 0 && size_t{bytes} + offset <= kMostParameterBytes);
  std::vector<std::byte>& arguments = next_launch(handle).arguments;
  arguments.resize(kMostParameterBytes);
  std::memcpy(arguments.data() + offset, value, bytes);
}

void entry::LaunchGridAsync(CUfunction handle, int width, int height, CUstream stream) {
  auto& [block, shared_bytes, arguments, argument_bytes] = next_launch(handle);
  arguments.resize(kMostParameterBytes);
  std::array<void*, 5> extra{CU_LAUNCH_PARAM_BUFFER_POINTER, arguments.data(),
                             CU_LAUNCH_PARAM_BUFFER_SIZE, &argument_bytes, CU_LAUNCH_PARAM_END};
  LaunchKernel(handle, width, height, 1, block[0], block[1], block[2], shared_bytes, stream,
               nullptr, extra.data());
}

}  // namespace reference
