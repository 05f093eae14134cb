// Collects a variant's outcome from all of its threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <functional>
#include <mutex>

#include "exec/state/variant_result.hpp"

namespace cuconform::exec {

class Report {
 public:
  // The variant can no longer pass, though its lines are still checked.
  void doubt(const std::string& reason) {
    const std::lock_guard lock(mutex_);
    if (outcome_.inconclusive.empty()) outcome_.inconclusive = reason;
  }
  void observe(const std::string& name, const std::string& value, bool racy = false) {
    const std::lock_guard lock(mutex_);
    std::vector<Observation>& all = outcome_.observations;
    auto found = std::ranges::find(all, name, &Observation::name);
    if (found == all.end()) found = all.insert(found, {name, {}, racy});
    found->values.insert(value);
  }
  // Keeps the first line at which something was thrown. 0 forgets it.
  void blame(int line) {
    const std::lock_guard lock(mutex_);
    if (blamed_line_ == 0 || line == 0) blamed_line_ = line;
  }
  void amend(const std::function<void(VariantResult&)>& change) {
    const std::lock_guard lock(mutex_);
    change(outcome_);
  }
  [[nodiscard]] int blamed_line() const { return blamed_line_; }

  // For the main thread, while no other runs.
  VariantResult& outcome() { return outcome_; }

  std::atomic<bool> saw_expected_error = false;

 private:
  std::mutex mutex_;
  VariantResult outcome_;
  std::atomic<int> blamed_line_ = 0;
};

}  // namespace cuconform::exec
