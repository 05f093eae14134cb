// A variant as the statements of a C++ program. tools/cuconform/export makes a file of them, and
// has the functions that they use.
#pragma once

#include <list>

#include "log/file.hpp"
#include "log/views/symbols.hpp"

namespace cuconform::log {

// The turns of a loop are all there: a step "for" comes first, "turn" before each, and "end" last.
struct Step {
  std::string code;
  int line = 0;           // of the case
  std::string what = {};  // the symbol that it calls, or the complaint of its check
  // A line of the transcript, which `code` then gives. `as_before` says that it can give no other.
  std::optional<std::string> says = {};
  bool as_before = false;
  std::string refusal = {};
  // Not empty for the runner's own calls, which are left out unless one of these is used.
  std::vector<std::size_t> only_for = {};
};

struct Program {
  std::string refusal;  // why there is none
  std::vector<Symbol> symbols;
  std::list<Step> steps;
  std::optional<Step>
      failed;  // a check of the runner's that did not hold, or a call that never ended
};

// `second` is the log of the case's second process, or null.
Program program_of(Reader log, Reader* second);

}  // namespace cuconform::log
