// A host thread that does one task at a time and lives on between them, as does its per-thread
// stream.
#pragma once

#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <optional>
#include <thread>

namespace cuconform::exec {

class HostThread {
 public:
  HostThread() : thread_([this] { serve(); }) {}
  ~HostThread() { stop(); }

  void start(std::function<void()> task);  // on a new thread, if it has stopped
  // Waits for the task, and gives what it threw.
  [[nodiscard]] std::exception_ptr finish();
  void stop();
  // Nothing once it has stopped.
  [[nodiscard]] std::optional<std::thread::id> id() const {
    return thread_.joinable() ? std::optional(thread_.get_id()) : std::nullopt;
  }

 private:
  void serve();

  std::mutex mutex_;
  std::condition_variable changed_;
  std::function<void()> task_;
  std::exception_ptr thrown_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace cuconform::exec
