// Small text helpers shared by every layer of the runner.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cuconform {

// Out of line, so that only one file pays for compiling {fmt}.
std::string format_arguments(fmt::string_view pattern, fmt::format_args arguments);

template <class... Types>
std::string text(fmt::format_string<Types...> pattern, Types&&... values) {
  return format_arguments(pattern, fmt::make_format_args(values...));
}

using Words = std::vector<std::string>;

Words split(std::string_view line, char separator = ' ');
std::string join(const Words& words, std::string_view separator);
bool contains(const Words& words, std::string_view word);
std::string hex(std::span<const std::uint8_t> bytes);

// The end of an error message: the nearest candidate, or the choices when none is near.
std::string suggestion(std::string_view word, const Words& candidates);

}  // namespace cuconform
