#include "exec/state/report.hpp"

#include <algorithm>

namespace cuconform::exec {

void Report::amend(const std::function<void(VariantResult&)>& change) {
  const std::lock_guard lock(mutex_);
  change(outcome_);
}

void Report::doubt(const std::string& reason) {
  const std::lock_guard lock(mutex_);
  if (outcome_.inconclusive.empty()) outcome_.inconclusive = reason;
}

void Report::observe(const std::string& name, const std::string& value, bool racy) {
  const std::lock_guard lock(mutex_);
  std::vector<Observation>& all = outcome_.observations;
  auto found = std::ranges::find(all, name, &Observation::name);
  if (found == all.end()) found = all.insert(found, {name, {}, racy});
  found->values.insert(value);
}

void Report::blame(int line) {
  const std::lock_guard lock(mutex_);
  if (blamed_line_ == 0 || line == 0) blamed_line_ = line;
}

}  // namespace cuconform::exec
