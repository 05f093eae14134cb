// The life of one variant: prepare, perform, wait for the device, and check what was left to check.
#pragma once

#include "exec/plan/case.hpp"
#include "exec/state/frame.hpp"

namespace cuconform::exec {

class Run {
 public:
  Run(Session& session, const Case& test, CaseState& state, const Request& request);
  ~Run() { clean_up(); }
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;

  using Step = std::function<void(Frame&)>;

  Outcome execute();
  // With other statements than the program's own, as a second process has.
  Outcome execute(const Step& prepare, const Step& perform);
  // Destroys what the variant made. That can hang once a context is spoilt.
  void clean_up();

 private:
  void get_ready(const Step& prepare);
  void finish();
  void guarded(const std::function<void()>& step);
  [[nodiscard]] bool memory_is_full() const;

  Session& session_;
  const Case& test_;
  CaseState& state_;
  const Request request_;
  const script::Program& program_;
  const Setting& setting_;
  driver::Api cu_;
  Variables variables_;
  Objects objects_;
  Ledger ledger_;
  Gates gates_;
  Report report_;
  Ending ending_;
  const Parts parts_;
  Outcome& outcome_;
};

}  // namespace cuconform::exec
