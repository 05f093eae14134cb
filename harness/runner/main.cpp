#include <getopt.h>
#include <unistd.h>

#include <climits>
#include <cstdio>
#include <cstdlib>
#include <functional>

#include "exec/state/gates.hpp"
#include "runner/backtrace.hpp"
#include "runner/print.hpp"
#include "support/files.hpp"

namespace cuconform::runner {
namespace {

constexpr const char* usage =
    "usage: cuconform-runner CASE [--driver FILE] [--device N|UUID] [--peer N] [--ptx DIR]...\n"
    "                        [--only AXIS=VALUE]... [--timeout-scale X] [--linked] [--trace]\n"
    "       cuconform-runner --verbs | --functions | --header | --kernels PTX | --answers LOG\n"
    "       cuconform-runner --parameters | --calls LOG | --trace-of LOG\n"
    "Prints each variant's transcript. To have them checked, use 'cuconform run' or lit.";

struct CommandLine {
  exec::Options options;
  Words only;
  Words cases;
  int socket = -1;
  bool trace = false;
  std::function<int()> task;  // in place of running cases; it gives the exit status
};

struct Flag {
  const char* name;
  int has_value;
  std::function<void()> take;  // the value is in `optarg`
};

double positive_number(const char* option, const char* value) {
  char* end = nullptr;
  const double number = std::strtod(value, &end);
  if (*end != '\0' || !(number > 0 && number < 1e6)) {
    throw std::runtime_error(text("{} takes a positive number, not '{}'", option, value));
  }
  return number;
}

// For an exception that nothing caught, on any thread. It must not allocate.
[[noreturn]] void own_up() {
  const char* message = "it cannot go on";
  try {
    if (std::current_exception()) throw;
  } catch (const std::bad_alloc&) {
    message = "it ran out of host memory";
  } catch (const std::exception& error) {
    message = error.what();
  } catch (...) {
    message = "it met an unknown exception";
  }
  (void)std::fprintf(stderr, "cuconform-runner: failed by itself: %s\n", message);
  _exit(exec::own_failure);
}

// Whoever started it must be able to tell that from a driver's crash.
template <class Serve>
int owning_up(const Serve& serve) {
  std::set_terminate(own_up);
  try {
    return serve();
  } catch (const std::exception&) {
    own_up();
  }
}

int whole_number(const char* value, int most) {
  return static_cast<int>(script::Token{value, {}}.number(most));
}

int print_usage() { return std::puts(usage) < 0 ? 2 : 0; }
int print_header() {
  return std::printf("%d.%d\n", CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10) < 0;
}
int be_second(int socket) {
  print_backtrace_on_crash();
  return owning_up([&] { return serve_as_second(socket); });
}

CommandLine read_command_line(int count, char** words) {
  CommandLine line;
  exec::Options& options = line.options;
  const auto view = [&](auto of) { line.task = std::bind_front(print_view, of, optarg); };
  const std::vector<Flag> flags{
      {"help", no_argument, [&] { line.task = print_usage; }},
      {"answers", required_argument, [&] { view(log::answers_of); }},
      {"calls", required_argument, [&] { line.task = std::bind_front(print_calls, optarg); }},
      {"device", required_argument, [&] { options.device = optarg; }},
      {"driver", required_argument, [&] { options.driver = optarg; }},
      {"functions", no_argument, [&] { line.task = print_functions; }},
      {"header", no_argument, [&] { line.task = print_header; }},
      {"kernels", required_argument, [&] { line.task = std::bind_front(print_kernels, optarg); }},
      {"linked", no_argument, [&] { options.linked = true; }},
      {"only", required_argument, [&] { line.only.emplace_back(optarg); }},
      {"parameters", no_argument, [&] { line.task = print_parameters; }},
      {"peer", required_argument, [&] { options.peer = whole_number(optarg, 1023); }},
      {"ptx", required_argument, [&] { options.ptx_folders.emplace_back(optarg); }},
      {"second", required_argument,
       [&] { line.task = std::bind_front(be_second, whole_number(optarg, INT_MAX)); }},
      {"serve", required_argument,
       [&] { line.socket = static_cast<int>(positive_number("--serve", optarg)); }},
      {"status", required_argument, [] { driver::publish_activity(optarg); }},
      {"timeout-scale", required_argument,
       [&] { options.time_scale = positive_number("--timeout-scale", optarg); }},
      {"trace", no_argument, [&] { line.trace = true; }},
      {"trace-of", required_argument, [&] { view(log::trace_of); }},
      {"verbs", no_argument, [&] { line.task = print_verbs; }},
  };
  // The keys count up from 'h', so that -h is the first.
  std::vector<option> known(flags.size() + 1);
  for (int n = 0; n < std::ssize(flags); ++n)
    known[n] = {flags[n].name, flags[n].has_value, nullptr, 'h' + n};
  for (int key = 0; (key = getopt_long(count, words, "h", known.data(), nullptr)) != -1;) {
    if (key < 'h') throw std::runtime_error(usage);
    flags[key - 'h'].take();
  }
  line.cases.assign(words + optind, words + count);
  for (const std::string& folder : folders_above("/proc/self/exe")) {
    line.options.ptx_folders.push_back(folder + "/ptx");
  }
  return line;
}

int run_command_line(const CommandLine& line) {
  if (line.task) return line.task();
  if (line.cases.size() != (line.socket < 0 ? 1U : 0U)) throw std::runtime_error(usage);
  exec::Gates::end_on_signals();
  print_backtrace_on_crash();
  if (line.socket >= 0) return owning_up([&] { return serve(line.socket, line.options); });
  return print_transcripts(line.cases.front(), line.options, line.only, line.trace);
}

}  // namespace
}  // namespace cuconform::runner

int main(int count, char** words) {
  try {
    return cuconform::runner::run_command_line(cuconform::runner::read_command_line(count, words));
  } catch (const std::exception& error) {
    (void)std::fprintf(stderr, "cuconform-runner: %s\n", error.what());
    return 2;
  }
}
