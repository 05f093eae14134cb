// What a driver offers, whether or not the header that we were built with knows it.
#include "driver/errors.hpp"
#include "driver/library.hpp"
#include "support/files.hpp"

namespace cuconform::driver {
namespace {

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
  symbols.merge(symbols_named(library.path(), "cu"));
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
