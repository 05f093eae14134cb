// Turns `vary`, `use`, `repeat` and `threads` into plain lines: one list of lines for each program.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "script/tokens.hpp"

namespace cuconform::script {

using Bindings = std::map<std::string, std::string, std::less<>>;
using Sets = std::map<std::string, Words, std::less<>>;

struct Choice {
  Bindings axes;     // the values that tell this program from its siblings
  Bindings defines;  // those, and the other columns of each table
};

struct Expansion {
  Choice choice;
  std::vector<Line> lines;
};

// `sets` holds what @name stands for. A `vary` named in `axes` may take only the values there.
std::vector<Expansion> expand(std::string_view source, const Sets& sets, const Sets& axes);

}  // namespace cuconform::script
