#include "exec/resources/host_thread.hpp"

#include <utility>

namespace cuconform::exec {

void HostThread::start(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  if (task_) throw std::logic_error("that thread is busy");
  if (std::exchange(stopping_, false)) thread_ = std::thread([this] { serve(); });
  task_ = std::move(task);
  changed_.notify_all();
}

std::exception_ptr HostThread::finish() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [this] { return !task_; });
  return std::exchange(thrown_, nullptr);
}

void HostThread::stop() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
    changed_.notify_all();
  }
  if (thread_.joinable()) thread_.join();
}

void HostThread::serve() {
  std::unique_lock lock(mutex_);
  for (;;) {
    changed_.wait(lock, [this] { return task_ || stopping_; });
    if (!task_) return;
    lock.unlock();
    std::exception_ptr thrown;
    try {
      task_();
    } catch (...) {
      thrown = std::current_exception();
    }
    lock.lock();
    thrown_ = std::move(thrown);
    task_ = nullptr;
    changed_.notify_all();
  }
}

}  // namespace cuconform::exec
