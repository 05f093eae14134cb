// Faults that depend on what the process did before. Each kind is applied to a table of functions.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "faults/fault.hpp"

namespace faults::history {

using Key = std::vector<std::uint64_t>;

inline std::uint64_t this_thread() {
  return std::hash<std::thread::id>()(std::this_thread::get_id());
}

// What one fault keeps between calls. Its copies share it, and any thread may use it.
template <class Value, class Index = Key>
class Notes {
 public:
  // Gives what `change` does. It gets a new Value if there was none, and must not block.
  template <class Change>
  auto with(const Index& key, Change change) const {
    const std::lock_guard lock(shared_->mutex);
    return change(shared_->values[key]);
  }
  Value exchange(const Index& key, Value value) const {
    return with(key, [&](Value& kept) { return std::exchange(kept, std::move(value)); });
  }
  Value at(const Index& key) const {
    return with(key, [](const Value& kept) { return kept; });
  }
  // The first value that was offered under the key, which lasts as long as the process.
  const Value& first(const Index& key, const Value& value) const {
    const std::lock_guard lock(shared_->mutex);
    return shared_->values.try_emplace(key, value).first->second;
  }

 private:
  struct Shared {
    std::mutex mutex;
    std::map<Index, Value> values;
  };
  std::shared_ptr<Shared> shared_ = std::make_shared<Shared>();
};

struct Kind {
  std::string name;
  std::string summary;  // follows the function's symbol
  const char* rules;
  bool sees_every_call = false;
  bool needs_reuse = false;
};

// Adds KIND:SYMBOL for each function that matches, each with an act and notes of its own.
inline void add_kind(Faults& faults, const Kind& kind, const char* functions,
                     const std::function<Act(Id)>& make) {
  for (const Id id : functions_like(functions)) {
    const std::string where = symbol(id, false);
    Fault& added = faults.emplace_back(lasting_fault(
        {kind.name + ":" + where, where + " " + kind.summary, kind.rules, {id}, make(id)}));
    added.sees_every_call = kind.sees_every_call;
    added.needs_reuse = kind.needs_reuse;
  }
}

void add_cache_faults(Faults& faults);
void add_repeat_faults(Faults& faults);
void add_sharing_faults(Faults& faults);

}  // namespace faults::history
