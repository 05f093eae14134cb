#include "driver/surface.hpp"

#include <dlfcn.h>
#include <link.h>

#include <cctype>

#include "driver/errors.hpp"

namespace cuconform::driver {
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

void* look_up(const Library& library, const std::string& name, int version) try {
  return library.look_up(name.c_str(), version);
} catch (const Failure&) {
  return nullptr;
}

// Zero if the driver's own version gives nothing.
int first_version_of_current(const Library& library, const std::string& name) {
  constexpr int step = 10;
  const void* current = look_up(library, name, library.version());
  if (current == nullptr) return 0;
  int other = 2000 / step - 1;  // no revision is older than CUDA 2.0
  int same = library.version() / step;
  while (same - other > 1) {
    const int middle = (other + same) / 2;
    (look_up(library, name, middle * step) == current ? same : other) = middle;
  }
  return same * step;
}

}  // namespace

std::set<std::string> exported_symbols(const Library& library) {
  std::set<std::string> symbols;
  // A wrapper may leave these to a library that it is linked to.
  for (const api::Function& function : api::functions) {
    symbols.emplace(function.symbol);
    if (function.twin != nullptr) symbols.emplace(function.twin);
  }
  // Linkers keep a name that is the end of another only once.
  const std::string_view strings = dynamic_strings(library.path());
  for (auto at = strings.find("cu"); at != std::string_view::npos;
       at = strings.find("cu", at + 1)) {
    const std::string_view name = strings.substr(at, strings.find('\0', at) - at);
    if (name.size() > 2 && std::isupper(static_cast<unsigned char>(name[2])) != 0)
      symbols.emplace(name);
  }
  std::erase_if(symbols,
                [&](const std::string& name) { return library.exported(name.c_str()) == nullptr; });
  return symbols;
}

std::map<std::string, int> current_revisions(const Library& library,
                                             const std::set<std::string>& symbols) {
  std::set<std::string> names;
  for (const std::string& symbol : symbols) names.insert(symbol.substr(0, symbol.find('_')));
  std::map<std::string, int> revisions;
  for (const std::string& name : names) {
    try {
      if (const int version = first_version_of_current(library, name)) revisions[name] = version;
    } catch (const std::runtime_error&) {
      // The lookup is missing, or has crashed before. The cases report that.
    }
  }
  return revisions;
}

}  // namespace cuconform::driver
