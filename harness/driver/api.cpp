#include "driver/api.hpp"

#include <array>

namespace cuconform::driver {

void Trace::add(std::string line) {
  constexpr std::size_t most_lines = 5000;
  const std::lock_guard lock(mutex_);
  // Polling would repeat the same few lines without end.
  if (line.find("Query") != std::string::npos) {
    for (std::size_t i = lines_.size(); i > 0 && lines_[i - 1].find("Query") != std::string::npos;
         --i) {
      if (lines_[i - 1] == line) return;
    }
  }
  if (lines_.size() < most_lines) lines_.push_back(std::move(line));
  if (lines_.size() == most_lines) lines_.emplace_back("(the trace stops here)");
}

Words Trace::take() {
  const std::lock_guard lock(mutex_);
  return std::move(lines_);
}

void Api::check(Id id, CUresult result) const {
  if (result != CUDA_SUCCESS) throw CallFailed(symbol_of(id, family_), result);
}

Activity Api::begin(Id id, std::initializer_list<Argument> arguments) const {
  constexpr std::array handles{" stream=0", " stream=0x1", " stream=0x2", " stream=created"};
  const char* symbol = symbol_of(id, family_);
  thread_local std::string label;
  label.assign(symbol).append(" ").append(circumstances_);
  for (const Argument& argument : arguments) {
    if (argument.is_stream) label += handles[std::min<std::uint64_t>(argument.bits, 3)];
  }
  library_.check_allowed(label);
  return {symbol, label};
}

void Api::record(Id id, std::initializer_list<Argument> arguments, CUresult result) const {
  Words shown;
  for (const Argument& argument : arguments) {
    const bool is_address = argument.bits > 0xFFFFF || (argument.is_stream && argument.bits != 0);
    shown.push_back(is_address ? text("{:#x}", argument.bits) : std::to_string(argument.bits));
  }
  trace_->add(text("{}({}) = {}", symbol_of(id, family_), join(shown, ", "), result_name(result)));
}

}  // namespace cuconform::driver
