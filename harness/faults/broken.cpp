// Drivers that crash, hang or lack things. A name is KIND:PATTERNS, where the patterns select
// symbols.
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "api/types.hpp"
#include "faults/launch.hpp"

namespace faults {
namespace {

[[noreturn]] void hang() {
  // As a thread that is stuck in the kernel would, it keeps the process from ending politely.
  (void)std::signal(SIGTERM, SIG_IGN);
  for (;;) pause();
}

CUresult crash(Call& /*call*/) {
  (void)std::signal(SIGSEGV, SIG_DFL);  // past a sanitizer's handler
  (void)std::raise(SIGSEGV);
  return CUDA_ERROR_UNKNOWN;
}

CUresult chatter(Call& call) {
  (void)std::printf("{\"event\": \"done\"}\n\x1b[31m[driver] %s\n", symbol(call.id, call.twin));
  (void)std::fflush(stdout);
  return call.forward();
}

// Faults the context for real, with a kernel that traps.
CUresult poison(Call& call) {
  constexpr const char* ptx =
      ".version 4.0\n.target sm_50\n.address_size 64\n.visible .entry poison() { trap; }\n";
  const CUresult result = call.forward();
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  if (real<Id::ModuleLoadData>(&module, ptx) == CUDA_SUCCESS &&
      real<Id::ModuleGetFunction>(&function, module, "poison") == CUDA_SUCCESS) {
    real<Id::LaunchKernel>(function, 1U, 1U, 1U, 1U, 1U, 1U, 0U, nullptr, nullptr, nullptr);
  }
  return result;
}

constexpr std::array<std::pair<std::string_view, CUresult (*)(Call&)>, 9> behaviours{{
    {"crash", crash},
    {"abort", [](Call&) -> CUresult { std::abort(); }},
    {"exit", [](Call&) -> CUresult { std::exit(0); }},
    {"hang", [](Call&) -> CUresult { hang(); }},
    {"hang-at-exit",
     [](Call& call) {
       (void)std::atexit(hang);
       return call.forward();
     }},
    {"print", chatter},
    {"poison", poison},
    {"no-effect", [](Call&) { return CUDA_SUCCESS; }},
    {"not-supported", [](Call&) { return CUDA_ERROR_NOT_SUPPORTED; }},
}};

}  // namespace

std::optional<Fault> broken_driver(const std::string& name) {
  Fault fault{name, "", "", {}, nullptr};
  if (name == "partial") {
    fault.calls = launch_functions();
    fault.act = refusing_launch(CUDA_ERROR_NOT_SUPPORTED,
                                [](const Launch& launch) { return launch.node.extra != nullptr; });
    fault.hides = [](const char* symbol) {
      return matches_any("cuGraph* *Captur* *_pt??", symbol);
    };
    return fault;
  }
  if (name == "nvml-hangs") return fault;
  const std::size_t colon = name.find(':');
  if (colon == std::string::npos) return std::nullopt;
  const std::string kind = name.substr(0, colon);
  std::string patterns = name.substr(colon + 1);
  std::replace(patterns.begin(), patterns.end(), ',', ' ');
  if (kind == "missing" || kind == "only") {
    fault.hides = [patterns, hide = kind == "missing"](const char* symbol) {
      return matches_any(patterns.c_str(), symbol) == hide;
    };
    return fault;
  }
  if (kind.starts_with("slower-by-")) {  // so many percent
    const double percent = std::strtod(kind.c_str() + kind.rfind('-') + 1, nullptr);
    fault.act = slower_by(percent / 100, functions_like(patterns.c_str()));
    return watching_every_call(fault);
  }
  Act behave;
  for (const auto& [known, behaviour] : behaviours) {
    if (known == kind) behave = behaviour;
  }
  for (int code = 1; code <= CUDA_ERROR_UNKNOWN; ++code) {
    const auto result = static_cast<CUresult>(code);
    if (kind.starts_with("gives-") && kind.substr(6) == api::result_name(result))
      behave = [result](Call&) { return result; };
  }
  if (!behave) return std::nullopt;
  fault.act = [patterns, behave](Call& call) {
    const bool chosen = matches_any(patterns.c_str(), symbol(call.id, call.twin));
    return chosen && strike() ? behave(call) : call.forward();
  };
  return watching_every_call(fault);
}

}  // namespace faults
