// The names of results, and the error log, which has a line for each call that failed.
#include <algorithm>
#include <cctype>
#include <deque>
#include <fstream>
#include <map>

#include "api/types.hpp"
#include "reference/core/entry.hpp"

namespace reference {
namespace {

constexpr size_t kMostLines = 100;

struct Log {
  std::deque<std::string> lines;
  CUlogIterator next = 0;  // the number of the line that will follow these
  std::map<CUlogsCallbackHandle, std::pair<CUlogsCallback, void*>> listeners;
};

// The latest lines from `iterator` on, as many as fit in `room`.
std::string text_since(const CUlogIterator* iterator, size_t room) {
  const Log& log = immortal<Log>();
  size_t count = log.lines.size();
  if (iterator != nullptr) count = std::min<size_t>(count, log.next - *iterator);
  std::string text;
  for (auto line = log.lines.rbegin(); count > 0 && text.size() + line->size() <= room; --count) {
    text.insert(0, *line++);
  }
  require(count == 0 || !text.empty());
  return text;
}

}  // namespace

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

void log_failure(const char* function, CUresult code) {
  if (code == CUDA_ERROR_NOT_READY) return;
  static const cuconform::api::Type& results = cuconform::api::type_named("CUresult");
  std::string line =
      std::string(function).append(": ").append(results.enumerator(code)).append("\n");
  Log& log = immortal<Log>();
  if (log.lines.size() == kMostLines) log.lines.pop_front();
  log.lines.push_back(line);
  ++log.next;
  for (const auto& [handle, listener] : log.listeners) {
    listener.first(listener.second, CU_LOG_LEVEL_ERROR, line.data(), line.size());
  }
}

void entry::LogsRegisterCallback(CUlogsCallback callback, void* data,
                                 CUlogsCallbackHandle* result) {
  require(callback != nullptr);
  auto* const handle = new_handle<CUlogsCallbackHandle>();
  immortal<Log>().listeners[handle] = {callback, data};
  store_optional(result, handle);
}

void entry::LogsUnregisterCallback(CUlogsCallbackHandle handle) {
  require(immortal<Log>().listeners.erase(handle) != 0);
}

void entry::LogsCurrent(CUlogIterator* iterator, unsigned flags) {
  require(flags == 0);
  deref(iterator) = immortal<Log>().next;
}

void entry::LogsDumpToFile(CUlogIterator* iterator, const char* path, unsigned flags) {
  require(flags == 0);
  std::ofstream file(&deref(path));
  require(static_cast<bool>(file << text_since(iterator, SIZE_MAX) << std::flush));
  store_optional(iterator, immortal<Log>().next);
}

void entry::LogsDumpToMemory(CUlogIterator* iterator, char* buffer, size_t* size, unsigned flags) {
  const size_t room = std::exchange(deref(size), 0);
  require(flags == 0 && buffer != nullptr && room > 0);
  *size = text_since(iterator, room - 1).copy(buffer, room - 1);
  buffer[*size] = '\0';
  store_optional(iterator, immortal<Log>().next);
}

}  // namespace reference
