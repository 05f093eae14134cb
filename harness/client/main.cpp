#include <unistd.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "client/client.hpp"

namespace cuconform::client {
namespace {

using Check = void (*)(const Settings&, const Axes&);

constexpr const char* usage =
    "usage: cuconform-client [--nvml FILE]... [--timeout-scale X] AXIS=VALUE[,...]... CHECK\n"
    "CHECK is nvml, runtime or collective. Cases run it as %client.";

const std::map<std::string, Check> checks{{"nvml", check_nvml},
                                          {"runtime", check_runtime},
                                          {"collective", check_collective},
                                          {"xids", watch_xids}};

Words lines;

// In the form that %check reads, as tools/cuconform/judging/pipeline.py has it.
void print_variant(Check check, const Settings& settings, const Axes& axes) {
  nlohmann::json header{{"program", axes}, {"defines", axes}};
  try {
    check(settings, axes);
  } catch (const Unsupported& lack) {
    header["outcome"]["reason"] = {{"status", "unsupported"}, {"cause", lack.what()}};
  } catch (const std::runtime_error& error) {
    header["outcome"]["reason"] = {
        {"status", "fail"}, {"cause", error.what()}, {"kind", "program"}};
  }
  const std::string head = header.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace);
  (void)std::printf("=== variant %s\n%s\n", head.c_str(),
                    join(std::exchange(lines, {}), "\n").c_str());
  (void)std::fflush(stdout);
}

void run(Words words) {
  Settings settings;
  for (; words.size() > 2 && words[0].starts_with("--");
       words.erase(words.begin(), words.begin() + 2)) {
    if (words[0] == "--nvml") {
      settings.nvml.push_back(words[1]);
    } else {
      settings.time_scale = std::stod(words[1]);
    }
  }
  const Check check = checks.at(words.at(words.size() - 1));
  for (const std::string& variant : std::span(words).first(words.size() - 1)) {
    Axes axes;
    for (const std::string& pair : split(variant, ','))
      axes[split(pair, '=').at(0)] = split(pair, '=').at(1);
    print_variant(check, settings, axes);
  }
}

}  // namespace

void say(const std::string& line) { lines.push_back(line); }

}  // namespace cuconform::client

int main(int count, char** words) {
  try {
    cuconform::client::run({words + 1, words + count});
  } catch (const std::exception&) {
    (void)std::fprintf(stderr, "%s\n", cuconform::client::usage);
    _exit(2);
  }
  _exit(0);  // tearing down is slow, and a thread may be stuck in a library
}
