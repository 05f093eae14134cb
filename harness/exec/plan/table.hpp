// Lookups in the tables of named rows: kinds of work, of memory, launch routes and so on.
#pragma once

#include <stdexcept>

#include "support/text.hpp"

namespace cuconform::exec {

// For a table with one column besides the names.
template <class Type>
struct Named {
  std::string_view name;
  Type value;
};

template <class Table>
Words names_in(const Table& table) {
  Words names;
  for (const auto& row : table) names.emplace_back(row.name);
  return names;
}

// The grammar offers only names that a table has, so a miss is the runner's own mistake.
template <class Table>
const auto& row_named(const Table& table, std::string_view name) {
  for (const auto& row : table) {
    if (row.name == name) return row;
  }
  throw std::logic_error(text("no row is named '{}'", name));
}

}  // namespace cuconform::exec
