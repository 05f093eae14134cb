// The calls that a variant made, as lines for people: what --trace shows.
#pragma once

#include "log/file.hpp"
#include "support/text.hpp"

namespace cuconform::log {

Words trace_of(Reader log);

// "TIME<tab>QUESTION<tab>RESULT<tab>VALUES" for each call that returned, with no handle, address or
// name, since those differ from run to run. A remark has the last three itself.
Words answers_of(Reader log);

}  // namespace cuconform::log
