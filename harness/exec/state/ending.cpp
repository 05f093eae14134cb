#include "exec/state/ending.hpp"

#include <algorithm>

namespace cuconform::exec {

Ending::Tasks& Ending::tasks_of(Context& context) {
  const auto found = std::ranges::find(tasks_, &context, &Tasks::context);
  if (found != tasks_.end()) return *found;
  context.scratch.reset();
  return tasks_.emplace_back(Tasks{&context, {}, {}});
}

void Ending::use(Context& context) {
  const std::lock_guard lock(mutex_);
  tasks_of(context);
}

void Ending::at_end(Context& context, std::function<void()> action) {
  const std::lock_guard lock(mutex_);
  tasks_of(context).at_end.push_back(std::move(action));
}

void Ending::when_idle(Context& context, std::function<void()> action) {
  const std::lock_guard lock(mutex_);
  tasks_of(context).when_idle.push_back(std::move(action));
}

std::vector<Ending::Tasks> Ending::all() const {
  const std::lock_guard lock(mutex_);
  return {tasks_.begin(), tasks_.end()};
}

Ending::Tasks Ending::take(Context& context) {
  const std::lock_guard lock(mutex_);
  Tasks taken = std::move(tasks_of(context));
  tasks_.remove_if([&](const Tasks& each) { return each.context == &context; });
  return taken;
}

std::vector<Context*> Ending::take_contexts() {
  const std::lock_guard lock(mutex_);
  std::vector<Context*> used;
  for (const Tasks& tasks : std::exchange(tasks_, {})) used.push_back(tasks.context);
  return used;
}

}  // namespace cuconform::exec
