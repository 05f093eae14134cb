// A libcuda that watches a program use another. It is loaded through a link in a folder of its own,
// beside a link to the driver, and each process that calls it leaves its files there.
// CUCONFORM_WATCH_LOG=whole or =answers asks for a log besides the counts.
#include <dlfcn.h>
#include <pthread.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <utility>

#include "support/text.hpp"
#include "watcher/journal.hpp"

namespace cuconform::watcher {
namespace {

struct Process {
  explicit Process(const std::string& stem) : profiler(stem) {
    if (const char* log = std::getenv("CUCONFORM_WATCH_LOG"); log != nullptr && *log != '\0')
      journal.emplace(stem, profiler, std::string_view(log) == "whole");
  }

  Profiler profiler;
  std::optional<Journal> journal;
};

// Never destroyed, since a program may call its driver while it exits.
std::atomic<Process*> process = nullptr;
pthread_once_t process_begun = PTHREAD_ONCE_INIT;

// The time comes first in a name, since a process keeps its number when it starts another program.
void begin_process() {
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(begin_process), &self);
  const std::string_view link = self.dli_fname;
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  try {
    process = new Process(text("{}/{:020}-{}", link.substr(0, link.rfind('/')), now, getpid()));
  } catch (const std::runtime_error& error) {
    (void)std::fprintf(stderr, "cuconform: this process is not watched: %s\n", error.what());
  }
}

// The parent's files and locks are left alone.
void forget_parent() {
  process = nullptr;
  process_begun = PTHREAD_ONCE_INIT;
}

__attribute__((constructor)) void start() {
  std::ignore = layer::open_wrapped(WATCHED);  // it is loaded already, as this library needs it
  pthread_atfork(nullptr, nullptr, forget_parent);
}

__attribute__((destructor)) void finish() {
  if (Process* own = process) own->profiler.look_for_compiler();
}

CUresult watch(const layer::Call& call) {
  if (process == nullptr) pthread_once(&process_begun, begin_process);
  Process* own = process;
  if (own == nullptr) return layer::forward_call(call);
  thread_local bool is_counted = false;
  if (!std::exchange(is_counted, true)) ++own->profiler.tally["threads"].count;
  return own->journal ? own->journal->write(call) : own->profiler.count(call);
}

}  // namespace
}  // namespace cuconform::watcher

CUresult cuconform::layer::intercept(const Call& call) { return watcher::watch(call); }

bool cuconform::layer::hides(Id /*id*/, bool /*twin*/) { return false; }
