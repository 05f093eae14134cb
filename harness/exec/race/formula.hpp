// A condition on one outcome of a race, such as "flag == 1 && (a != 1 || !(b == a))".
#pragma once

#include <functional>
#include <optional>

#include "support/text.hpp"

namespace cuconform::exec::race {

// One value for each of a race's columns.
using Values = std::vector<std::uint32_t>;
using Formula = std::function<bool(const Values&)>;

// Throws std::invalid_argument, naming the cause.
Formula parse_formula(std::string_view source, const Words& columns);

// A decimal number that fits in 32 bits, with or without a sign.
std::optional<std::uint32_t> parse_word(std::string_view source);

}  // namespace cuconform::exec::race
