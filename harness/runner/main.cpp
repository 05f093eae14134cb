#include <getopt.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <cstdio>
#include <cstdlib>

#include "exec/state/gates.hpp"
#include "runner/backtrace.hpp"
#include "runner/print.hpp"
#include "runner/second.hpp"
#include "runner/serve.hpp"
#include "support/files.hpp"

namespace cuconform::runner {
namespace {

constexpr const char* usage =
    "usage: cuconform-runner CASE [--driver FILE] [--device N|UUID] [--peer N] [--ptx DIR]...\n"
    "                        [--only AXIS=VALUE]... [--timeout-scale X] [--linked] [--trace]\n"
    "       cuconform-runner --verbs | --functions | --header | --kernels PTX | --answers LOG\n"
    "       cuconform-runner --parameters | --calls LOG\n"
    "Prints each variant's transcript. To have them checked, use 'cuconform run' or lit.";

struct CommandLine {
  exec::Options options;
  Words only;
  Words cases;
  std::string kernels_of;
  std::string answers_of;
  std::string calls_of;
  int socket = -1;
  int first_process = -1;  // the socket that leads to it
  bool trace = false;
  bool verbs = false;
  bool functions = false;
  bool header = false;
  bool parameters = false;
  bool help = false;
};

double positive_number(const char* option, const char* value) {
  char* end = nullptr;
  const double number = std::strtod(value, &end);
  if (*end != '\0' || !(number > 0 && number < 1e6)) {
    throw std::runtime_error(text("{} takes a positive number, not '{}'", option, value));
  }
  return number;
}

CommandLine read_command_line(int count, char** words) {
  constexpr std::array<option, 20> known{{
      {"answers", required_argument, nullptr, 'a'},
      {"calls", required_argument, nullptr, 'c'},
      {"device", required_argument, nullptr, 'g'},
      {"driver", required_argument, nullptr, 'd'},
      {"functions", no_argument, nullptr, 'F'},
      {"header", no_argument, nullptr, 'H'},
      {"help", no_argument, nullptr, 'h'},
      {"kernels", required_argument, nullptr, 'k'},
      {"linked", no_argument, nullptr, 'l'},
      {"only", required_argument, nullptr, 'o'},
      {"parameters", no_argument, nullptr, 'P'},
      {"peer", required_argument, nullptr, 'e'},
      {"ptx", required_argument, nullptr, 'p'},
      {"second", required_argument, nullptr, '2'},
      {"serve", required_argument, nullptr, 's'},
      {"status", required_argument, nullptr, 'f'},
      {"timeout-scale", required_argument, nullptr, 'x'},
      {"trace", no_argument, nullptr, 't'},
      {"verbs", no_argument, nullptr, 'v'},
      {},
  }};
  CommandLine line;
  for (int key = 0; (key = getopt_long(count, words, "h", known.data(), nullptr)) != -1;) {
    switch (key) {
      // clang-format off
      case 'F': line.functions = true; break;
      case 'H': line.header = true; break;
      case 'P': line.parameters = true; break;
      case '2': line.first_process = static_cast<int>(script::Token{optarg, {}}.number(INT_MAX)); break;
      case 'a': line.answers_of = optarg; break;
      case 'c': line.calls_of = optarg; break;
      case 'd': line.options.driver = optarg; break;
      case 'e': line.options.peer = static_cast<int>(script::Token{optarg, {}}.number(1023)); break;
      case 'f': driver::publish_activity(optarg); break;
      case 'g': line.options.device = optarg; break;
      case 'h': line.help = true; break;
      case 'k': line.kernels_of = optarg; break;
      case 'l': line.options.linked = true; break;
      case 'o': line.only.emplace_back(optarg); break;
      case 'p': line.options.ptx_folders.emplace_back(optarg); break;
      case 's': line.socket = static_cast<int>(positive_number("--serve", optarg)); break;
      case 't': line.trace = true; break;
      case 'v': line.verbs = true; break;
      case 'x': line.options.time_scale = positive_number("--timeout-scale", optarg); break;
      default: throw std::runtime_error(usage);
        // clang-format on
    }
  }
  line.cases.assign(words + optind, words + count);
  for (const std::string& folder : folders_above("/proc/self/exe")) {
    line.options.ptx_folders.push_back(folder + "/ptx");
  }
  return line;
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

int run_command_line(const CommandLine& line) {
  if (line.help) return std::puts(usage) < 0 ? 2 : 0;
  if (line.first_process >= 0)
    return owning_up([&] { return serve_as_second(line.first_process); });
  if (line.verbs) return print_verbs();
  if (line.header) return std::printf("%d.%d\n", CUDA_VERSION / 1000, CUDA_VERSION % 1000 / 10) < 0;
  if (line.functions) return print_functions();
  if (line.parameters) return print_parameters();
  if (!line.calls_of.empty()) return print_calls(line.calls_of);
  if (!line.answers_of.empty()) return print_answers(line.answers_of);
  if (!line.kernels_of.empty()) return print_kernels(line.kernels_of);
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
