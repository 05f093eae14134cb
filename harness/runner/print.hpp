// The tasks that the runner can be given. Each function gives the exit status.
#pragma once

#include "exec/state/session.hpp"
#include "log/views/trace.hpp"

namespace cuconform::runner {

// `only` holds AXIS=VALUE pairs. Gives 0 if every variant ran to its end, 1 if not, and 2 for a bad
// case.
int print_transcripts(const std::string& path, const exec::Options& options, const Words& only,
                      bool trace);

// Every form of statement, and every set.
int print_verbs();

// Each function of cuda.h, and after a space the title of its section there.
int print_functions();

// A log, as one of log/views/trace.hpp gives it.
int print_view(Words (*view)(log::Reader), const std::string& path);

// A line of JSON for each call of a log, with no text, code or kernel's argument. 1 if it was cut.
int print_calls(const std::string& path);

// A line for each function: its name as a case spells it, then its parameters' names.
int print_parameters();

// A line for each kernel in a PTX file: its name, then each parameter's type as a case spells it.
int print_kernels(const std::string& path);

// Answers a supervisor's requests, until the socket closes or the process is spoilt.
int serve(int socket, const exec::Options& options);

// Runs the `process` blocks that the first process names, variant after variant.
int serve_as_second(int socket);

}  // namespace cuconform::runner
