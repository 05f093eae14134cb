// The calls that a variant made, as lines for people: what --trace shows.
#pragma once

#include "log/file.hpp"
#include "support/text.hpp"

namespace cuconform::log {

Words trace_of(Reader log);

}  // namespace cuconform::log
