#include <dlfcn.h>
#include <link.h>

#include <cctype>

#include "support/files.hpp"

namespace cuconform {
namespace {

// The names that a loaded library defines or needs, each ended by a null.
std::string_view dynamic_strings(const std::string& path) {
  void* handle = dlopen(path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  link_map* map = nullptr;
  if (handle == nullptr || dlinfo(handle, RTLD_DI_LINKMAP, &map) != 0) return {};
  ElfW(Addr) start = 0;
  std::size_t size = 0;
  for (const ElfW(Dyn)* entry = map->l_ld; entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag == DT_STRTAB) start = entry->d_un.d_ptr;
    if (entry->d_tag == DT_STRSZ) size = entry->d_un.d_val;
  }
  // The loader relocates the entry only where it may write to it.
  if (start < map->l_addr) start += map->l_addr;
  return {reinterpret_cast<const char*>(start), size};  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

std::set<std::string> symbols_named(const std::string& path, const std::string& prefix) {
  std::set<std::string> symbols;
  // Linkers keep a name that is the end of another only once.
  const std::string_view strings = dynamic_strings(path);
  for (auto at = strings.find(prefix); at != std::string_view::npos;
       at = strings.find(prefix, at + 1)) {
    const std::string_view name = strings.substr(at, strings.find('\0', at) - at);
    if (name.size() > prefix.size() &&
        std::isupper(static_cast<unsigned char>(name[prefix.size()])) != 0)
      symbols.emplace(name);
  }
  return symbols;
}

}  // namespace cuconform
