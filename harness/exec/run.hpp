// The life of one variant: prepare, perform, wait for the device, and check what was left to check.
#pragma once

#include "exec/plan/case.hpp"
#include "exec/state/frame.hpp"

namespace cuconform::exec {

class Run {
 public:
  Run(Session& session, const Case& test, CaseState& state, const Request& request);
  // NOLINTNEXTLINE(bugprone-exception-escape): only for a kind of memory that is in no table
  ~Run() { clean_up(); }

  using Step = std::function<void(Frame&)>;

  VariantResult execute();
  // With other statements than the program's own, as a second process has.
  VariantResult execute(const Step& prepare, const Step& perform);
  // Destroys what the variant made. That can hang once a context is spoilt.
  void clean_up();

 private:
  void get_ready(const Step& prepare);
  void finish();
  void guarded(const std::function<void()>& step);
  [[nodiscard]] bool memory_is_full() const;

  Parts parts_;
  VariantResult& outcome_ = parts_.report.outcome();
};

}  // namespace cuconform::exec
