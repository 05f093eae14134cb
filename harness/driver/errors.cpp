#include "driver/errors.hpp"

#include "support/text.hpp"

namespace cuconform::driver {

CallFailed::CallFailed(const std::string& symbol, CUresult code, const std::string& detail)
    : Failure(
          text("{} returned {}{}{}", symbol, result_name(code), detail.empty() ? "" : ": ", detail),
          symbol),
      result(code) {}

}  // namespace cuconform::driver
