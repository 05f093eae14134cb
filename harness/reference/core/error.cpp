// The names of results.
#include <algorithm>
#include <cctype>
#include <map>
#include <string>

#include "api/types.hpp"
#include "reference/core/entry.hpp"

namespace reference {

void entry::GetErrorName(CUresult code, const char** name) {
  deref(name) = cuconform::api::type_named("CUresult").enumerator(code).data();
  require(*name != nullptr);
}

// The description is the name in plain words: "invalid value".
void entry::GetErrorString(CUresult code, const char** description) {
  GetErrorName(code, description);
  std::string& words = immortal<std::map<CUresult, std::string>>()[code];
  if (words.empty()) {
    words = code == CUDA_SUCCESS ? "no error" : *description + sizeof "CUDA_ERROR";
    std::transform(words.begin(), words.end(), words.begin(),
                   [](unsigned char c) { return c == '_' ? ' ' : std::tolower(c); });
  }
  *description = words.c_str();
}

}  // namespace reference
