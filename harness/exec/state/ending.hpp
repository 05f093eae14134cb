// What is left to do once a variant's statements are over, context by context.
#pragma once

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
  void use(Context& context);
  void at_end(Context& context, std::function<void()> action);
  void when_idle(Context& context, std::function<void()> action);

  // In the order of first use.
  [[nodiscard]] std::vector<Tasks> all() const;
  // Gives up those of a context that is about to end.
  Tasks take(Context& context);
  // Gives up all, once they are done.
  std::vector<Context*> take_contexts();

 private:
  Tasks& tasks_of(Context& context);

  mutable std::mutex mutex_;
  std::list<Tasks> tasks_;
};

}  // namespace cuconform::exec
