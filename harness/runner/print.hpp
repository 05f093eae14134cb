// Runs a case for a person, and prints each variant's transcript.
#pragma once

#include "exec/session.hpp"

namespace cuconform::runner {

// `only` holds AXIS=VALUE pairs. Gives 0 if every variant ran to its end, 1 if not, and 2 for a bad
// case.
int print_transcripts(const std::string& path, const exec::Options& options, const Words& only,
                      bool trace);

}  // namespace cuconform::runner
