// The ways in which a variant can stop early.
#pragma once

#include <stdexcept>

#include "api/types.hpp"
#include "support/text.hpp"

namespace cuconform::driver {

using api::result_name;

// The driver broke a promise.
struct Failure : std::runtime_error {
  explicit Failure(const std::string& message, std::string symbol = "")
      : std::runtime_error(message), call(std::move(symbol)) {}
  std::string call;
};

// A look-up gave no function. `version` is the one that was asked for, if the case chose it.
struct Missing : Failure {
  Missing(const std::string& message, std::string symbol, std::string wanted, std::string at = "")
      : Failure(message, std::move(symbol)), name(std::move(wanted)), version(std::move(at)) {}
  std::string name;
  std::string version;
};

// The case's second process ended or stopped answering.
struct ProcessLost : Failure {
  ProcessLost(const char* how, const std::string& message) : Failure(message), verdict(how) {}
  const char* verdict;  // "crash" or "timeout"
};

// The one kind of failure that a case can expect.
struct CallFailed : Failure {
  CallFailed(const std::string& symbol, CUresult code, const std::string& detail = "")
      : Failure(text("{} returned {}{}{}", symbol, result_name(code), detail.empty() ? "" : ": ",
                     detail),
                symbol),
        result(code) {}
  CUresult result;
};

// The device, or the driver's stated version, lacks what the variant needs.
struct Unsupported : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Something legal happened that leaves the variant with nothing to check.
struct Abandoned : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// The variant needs a call that has crashed or hung too often. what() is the call's label.
struct Avoided : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// No case can run on this driver. what() says what to do.
struct Unusable : std::runtime_error {
  Unusable(const char* why, const std::string& advice, std::string symbol = "",
           CUresult code = CUDA_SUCCESS)
      : std::runtime_error(advice), cause(why), call(std::move(symbol)), result(code) {}
  const char* cause;
  std::string call;  // the one that failed, if any did
  CUresult result;
};

}  // namespace cuconform::driver
