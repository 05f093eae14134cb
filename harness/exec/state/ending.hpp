// What is left to do once a variant's statements are over, context by context.
#pragma once

#include <algorithm>
#include <functional>
#include <list>
#include <mutex>

#include "exec/state/context.hpp"

namespace cuconform::exec {

class Ending {
 public:
  using Actions = std::vector<std::function<void()>>;

  struct Tasks {
    Context* context;
    Actions at_end;     // before the device is waited for
    Actions when_idle;  // after that, if nothing has gone wrong
  };

  // The first use of a context in a variant also empties its scratch memory.
  void use(Context& context) {
    const std::lock_guard lock(mutex_);
    tasks_of(context);
  }
  void at_end(Context& context, std::function<void()> action) {
    const std::lock_guard lock(mutex_);
    tasks_of(context).at_end.push_back(std::move(action));
  }
  void when_idle(Context& context, std::function<void()> action) {
    const std::lock_guard lock(mutex_);
    tasks_of(context).when_idle.push_back(std::move(action));
  }

  // In the order of first use.
  [[nodiscard]] std::vector<Tasks> all() const {
    const std::lock_guard lock(mutex_);
    return {tasks_.begin(), tasks_.end()};
  }
  // Gives up those of a context that is about to end.
  Tasks take(Context& context) {
    const std::lock_guard lock(mutex_);
    Tasks taken = std::move(tasks_of(context));
    tasks_.remove_if([&](const Tasks& each) { return each.context == &context; });
    return taken;
  }
  // Gives up all, once they are done.
  std::vector<Context*> take_contexts() {
    const std::lock_guard lock(mutex_);
    std::vector<Context*> used;
    for (const Tasks& tasks : std::exchange(tasks_, {})) used.push_back(tasks.context);
    return used;
  }

 private:
  Tasks& tasks_of(Context& context) {
    const auto found = std::ranges::find(tasks_, &context, &Tasks::context);
    if (found != tasks_.end()) return *found;
    context.scratch.reset();
    return tasks_.emplace_back(Tasks{&context, {}, {}});
  }

  mutable std::mutex mutex_;
  std::list<Tasks> tasks_;
};

}  // namespace cuconform::exec
