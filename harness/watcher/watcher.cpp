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
  explicit Process(std::string own) : stem(std::move(own)) {
    if (const char* log = std::getenv("CUCONFORM_WATCH_LOG"); log != nullptr && *log != '\0')
      journal.emplace(stem, memory, std::string_view(log) == "whole");
  }

  const std::string stem;
  Memory memory;
  std::optional<Journal> journal;
  std::atomic<bool> has_given_up = false;
  std::mutex mutex;  // for the rest
  std::size_t profilers = 0;
  std::vector<Profiler*> idle;  // of threads that have ended
};

// Never destroyed, since a program may call its driver while it exits.
Process* process = nullptr;
pthread_once_t process_begun = PTHREAD_ONCE_INIT;
pthread_key_t own_profiler;  // unlike a thread_local, it outlasts the handlers of `exit`

// A program is never stopped for the watcher's sake.
void give_up(const std::runtime_error& error) {
  (void)std::fprintf(stderr, "cuconform: this process is no longer watched: %s\n", error.what());
  if (process != nullptr) process->has_given_up = true;
}

// The time comes first in a name, since a process keeps its number when it starts another program.
void begin_process() try {
  Dl_info self{};
  dladdr(reinterpret_cast<const void*>(begin_process), &self);
  const std::string_view link = self.dli_fname;
  const auto now = std::chrono::steady_clock::now().time_since_epoch().count();
  process = new Process(text("{}/{:020}-{}", link.substr(0, link.rfind('/')), now, getpid()));
} catch (const std::runtime_error& error) {
  give_up(error);
}

Profiler* begin_thread() try {
  pthread_once(&process_begun, begin_process);
  if (process == nullptr || process->has_given_up) return nullptr;
  const std::lock_guard lock(process->mutex);
  if (process->idle.empty()) {
    const std::string stem = text("{}.{}", process->stem, process->profilers++);
    process->idle.push_back(new Profiler(stem, process->memory));
  }
  Profiler* profiler = process->idle.back();
  process->idle.pop_back();
  ++profiler->tally["threads"].count;
  pthread_setspecific(own_profiler, profiler);
  return profiler;
} catch (const std::runtime_error& error) {
  give_up(error);
  return nullptr;
}

void end_thread(void* profiler) {
  const std::lock_guard lock(process->mutex);
  process->idle.push_back(static_cast<Profiler*>(profiler));
}

// The parent's files and locks are left alone.
void forget_parent() {
  process = nullptr;
  process_begun = PTHREAD_ONCE_INIT;
  pthread_setspecific(own_profiler, nullptr);
}

__attribute__((constructor)) void start() {
  std::ignore = layer::open_wrapped(WATCHED);  // it is loaded already, as this library needs it
  pthread_key_create(&own_profiler, end_thread);
  pthread_atfork(nullptr, nullptr, forget_parent);
}

__attribute__((destructor)) void finish() {
  if (auto* own = static_cast<Profiler*>(pthread_getspecific(own_profiler))) own->look_around();
}

CUresult watch(const layer::Call& call) {
  auto* own = static_cast<Profiler*>(pthread_getspecific(own_profiler));
  if (own == nullptr && (own = begin_thread()) == nullptr) return layer::forward_call(call);
  return process->journal ? process->journal->write(call, *own) : own->count(call);
}

}  // namespace
}  // namespace cuconform::watcher

CUresult cuconform::layer::intercept(const Call& call) { return watcher::watch(call); }

bool cuconform::layer::waves_through(Id id) {
  using enum Id;  // CUDA's runtime asks these several times for each launch
  if (id != CtxGetDevice && id != CtxGetDevice_v2 && id != CtxGetCurrent &&
      id != DevicePrimaryCtxGetState)
    return false;
  auto* own = static_cast<watcher::Profiler*>(pthread_getspecific(watcher::own_profiler));
  return own != nullptr && !watcher::process->journal && own->count_briefly(id);
}

bool cuconform::layer::hides(Id /*id*/, bool /*twin*/) { return false; }
