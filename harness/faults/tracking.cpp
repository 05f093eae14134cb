// What the faults need to know of the program's modules and kernels.
#include <map>

#include "faults/call.hpp"

namespace faults {
namespace {

struct Known {
  std::map<std::uint64_t, std::string> modules;
  struct Kernel {
    std::uint64_t module;
    std::string name;
    bool is_handle;
  };
  std::map<std::uint64_t, Kernel> kernels;
};

}  // namespace

void track(const Call& call) {
  auto [known, lock] = locked<Known>();
  const auto made = [&] { return *call.get<const std::uint64_t*>(0); };
  const auto is = [&](auto... ids) { return ((call.id == ids) || ...); };
  if (is(Id::ModuleLoadData, Id::ModuleLoadDataEx, Id::LibraryLoadData))
    known.modules[made()] = is_ptx(call.get<void*>(1)) ? call.get<const char*>(1) : "";
  if (is(Id::ModuleUnload, Id::LibraryUnload)) {  // or this library would seem to leak
    known.modules.erase(call.words[0]);
    std::erase_if(known.kernels, [&](const auto& it) { return it.second.module == call.words[0]; });
  }
  if (is(Id::ModuleGetFunction, Id::LibraryGetKernel))
    known.kernels[made()] = {call.words[1], call.get<const char*>(2), is(Id::LibraryGetKernel)};
}

bool is_kernel_handle(CUfunction function) {
  auto [known, lock] = locked<Known>();
  const auto found = known.kernels.find(to_word(function));
  return found != known.kernels.end() && found->second.is_handle;
}

bool is_ptx(const void* image) {
  // PTX opens with a comment, a directive or white space; no binary format does.
  const auto* text = static_cast<const char*>(image);
  return text != nullptr && *text != '\0' && std::strchr("/. \t\r\n", *text) != nullptr;
}

std::string source_of(CUfunction function) {
  auto [known, lock] = locked<Known>();
  const auto kernel = known.kernels.find(to_word(function));
  if (kernel == known.kernels.end()) return "";
  const std::string& ptx = known.modules[kernel->second.module];
  const std::size_t start = ptx.find(".entry " + kernel->second.name + "(");
  return start == std::string::npos ? "" : ptx.substr(start, ptx.find(".entry", start + 1) - start);
}

}  // namespace faults
