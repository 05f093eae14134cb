// Collects a variant's outcome from all of its threads.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>

#include "exec/state/variant_result.hpp"

namespace cuconform::exec {

class Report {
 public:
  // The variant can no longer pass, though its lines are still checked.
  void doubt(const std::string& reason);
  void observe(const std::string& name, const std::string& value, bool racy = false);
  // Keeps the first line at which something was thrown. 0 forgets it.
  void blame(int line);
  void amend(const std::function<void(VariantResult&)>& change);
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
