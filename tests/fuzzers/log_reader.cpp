// libFuzzer target: any bytes give both views of a log, or BadLog, and nothing else.
#include <sstream>

#include "log/views/program.hpp"
#include "log/views/trace.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace cuconform::log;
  const std::string bytes(data, data + size);
  std::istringstream for_trace(bytes);
  std::istringstream first(bytes);
  std::istringstream second(bytes);
  try {
    trace_of(Reader(for_trace));
    Reader other(second);
    program_of(Reader(first), &other);
  } catch (const BadLog&) {
    return 0;
  }
  return 0;
}
