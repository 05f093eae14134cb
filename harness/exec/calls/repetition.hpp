// Runs a block's lines over and over, with as little of the runner between the calls as can be.
#pragma once

#include <list>
#include <set>

#include "exec/calls/evaluation.hpp"

namespace cuconform::exec {

// Performs the lines as ever, and gives the time that their calls spent in the driver.
Clock::duration time_in_driver(Frame& frame, const script::Block& lines);
// Waits for the device, unless a gate or a capture forbids that.
void let_work_finish(Frame& frame);

// Plain calls that undo all that they make are *bound*: their arguments are worked out once, and
// the driver's functions are called directly. Any other lines are performed anew in each turn.
class Repetition {
 public:
  // Performs the lines once, with every check. Only that turn prints.
  Repetition(Frame& frame, const script::Block& lines);

  // The time that so many turns spend in the driver.
  Clock::duration run(std::uint64_t turns);
  [[nodiscard]] bool is_bound() const { return !stretches_.empty(); }

 private:
  struct Call {
    Id id;
    void* function;
    int line;  // 0 if it may fail
    std::vector<const void*> arguments = {};
    std::string label = {};
  };

  bool bind(const script::Block& lines, bool timed, bool may_fail);
  const void* argument(const Term& term);
  void make_calls(const std::vector<Call>& calls) const;

  Frame& frame_;
  const script::Block& lines_;

  Evaluation evaluation_{frame_, ""};
  // Calls that follow each other, and whether they are timed.
  std::vector<std::pair<std::vector<Call>, bool>> stretches_;
  std::set<std::string> written_;  // the variables that a turn writes,
  std::set<std::string> fresh_;    // and those of them that it has written so far
  bool writes_address_ = false;
  std::list<Value> storage_;
};

}  // namespace cuconform::exec
