// What a variant has made, by the names that the case gave. All of it lives until the variant ends.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <typeindex>
#include <vector>

#include "script/error.hpp"
#include "support/text.hpp"

namespace cuconform::exec {

class Objects {
 public:
  ~Objects() { clear(); }

  // Newest first.
  void clear() {
    named_.clear();
    while (!kept_.empty()) kept_.pop_back();
  }

  // Makes an object that has no name yet.
  template <class Type, class... Arguments>
  Type& keep(Arguments&&... arguments) {
    auto made = std::make_shared<Type>(std::forward<Arguments>(arguments)...);
    const std::lock_guard lock(mutex_);
    kept_.push_back(made);
    script::limits::require_keepable(kept_.size(), "objects");
    return *made;
  }

  // `key` is a name from the case, or one with a space in it for the runner's own.
  template <class Type>
  Type& name(const std::string& key, Type& object) {
    const std::lock_guard lock(mutex_);
    named_[{typeid(Type), key}] = &object;
    return object;
  }

  // Makes and names one, unless there is one of that name.
  template <class Type, class... Arguments>
  Type& obtain(const std::string& key, Arguments&&... arguments) {
    Type* known = find<Type>(key);
    return known != nullptr ? *known : name(key, keep<Type>(std::forward<Arguments>(arguments)...));
  }

  template <class Type>
  Type* find(const std::string& key) const {
    const std::lock_guard lock(mutex_);
    const auto found = named_.find({typeid(Type), key});
    return found == named_.end() ? nullptr : static_cast<Type*>(found->second);
  }

  template <class Type>
  Type& get(const std::string& key) const {
    if (Type* object = find<Type>(key)) return *object;
    throw std::logic_error(text("'{}' does not exist at this point", key));
  }

  template <class Type>
  [[nodiscard]] std::vector<const Type*> all() const {
    const std::lock_guard lock(mutex_);
    std::vector<const Type*> found;
    for (auto next = named_.lower_bound({typeid(Type), ""});
         next != named_.end() && next->first.first == typeid(Type); ++next) {
      found.push_back(static_cast<const Type*>(next->second));
    }
    return found;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<void>> kept_;
  std::map<std::pair<std::type_index, std::string>, void*> named_;
};

}  // namespace cuconform::exec
