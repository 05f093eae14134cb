#include <dlfcn.h>

#include "client/client.hpp"
#include "support/files.hpp"

namespace cuconform::client {

Library::Library(const Words& names, const char* symbol) {
  for (const std::string& each : names) {
    handle_ = dlopen(each.c_str(), RTLD_LAZY | RTLD_LOCAL);
    name = each;
    if (handle_ != nullptr && has(symbol)) return;
  }
  throw Unsupported(text("no library with {} is installed", symbol));
}

bool Library::has(const std::string& symbol) const {
  return dlsym(handle_, symbol.c_str()) != nullptr;
}

void* Library::find(const std::string& symbol) const {
  if (void* found = dlsym(handle_, symbol.c_str())) return found;
  throw std::runtime_error(text("{} is not exported", symbol));
}

void Library::require(const std::string& symbol, int result) const {
  if (result == 0) return;
  const char* words = nullptr;
  for (const char* namer : {"cudaGetErrorName", "nvmlErrorString"}) {
    if (has(namer)) words = attempt<const char*>(namer, result);
  }
  if (words == nullptr && !symbol.starts_with("nvml") && has("cuGetErrorName"))
    attempt("cuGetErrorName", result, &words);
  throw std::runtime_error(
      text("{} returned {}", symbol, words != nullptr ? words : std::to_string(result)));
}

const Library& cuda() {
  static const Library library({"libcuda.so.1"}, "cuInit");
  return library;
}

std::string shipped_ptx(const std::string& name) {
  return read_text(find_file("ptx/" + name, folders_above("/proc/self/exe")).value(), 1U << 15U);
}

int cuda_version() {
  int version = 0;
  CALL(cuda(), cuDriverGetVersion, &version);
  return version;
}

CUdevice enter_device(int ordinal) {
  CUdevice device = 0;
  CUcontext context = nullptr;
  CALL(cuda(), cuInit, 0);
  CALL(cuda(), cuDeviceGet, &device, ordinal);
  CALL(cuda(), cuDevicePrimaryCtxRetain, &context, device);
  CALL(cuda(), cuCtxSetCurrent, context);
  return device;
}

}  // namespace cuconform::client
