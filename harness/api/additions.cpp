// The version of cuda.h in which a name first appeared.
#include <map>
#include <sstream>
#include <string>

#include "api/types.hpp"

namespace cuconform::api {

int added_in(std::string_view name) {
  static const auto versions = [] {
    const std::map<int, const char*> additions{
#include "api/additions.inc"
    };
    std::map<std::string, int, std::less<>> all;
    for (const auto& [version, names] : additions) {
      std::istringstream words(names);
      for (std::string word; words >> word;) all[word] = version;
    }
    return all;
  }();
  const auto found = versions.find(name);
  return found != versions.end() ? found->second : 0;
}

}  // namespace cuconform::api
