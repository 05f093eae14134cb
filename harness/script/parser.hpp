// Case text to checked programs.
#pragma once

#include "script/grammar.hpp"
#include "script/program.hpp"

namespace cuconform::script {

// One program for each combination of `vary` values. `ptx_folders` is where modules are looked for.
// Throws an Error at the first mistake.
std::vector<Program> parse(std::string_view source, const Grammar& grammar,
                           const Words& ptx_folders);

}  // namespace cuconform::script
