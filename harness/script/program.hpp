// A checked program: statements whose names, types and sizes are known to fit together.
#pragma once

#include <array>
#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "script/expand.hpp"
#include "script/module.hpp"
#include "script/term.hpp"

namespace cuconform::script {

struct Call {
  std::shared_ptr<const Module> module;
  const Kernel* kernel = nullptr;
  std::vector<Datum> arguments;
};

using Dimensions = std::array<unsigned, 3>;
using ModuleRef = std::shared_ptr<const Module>;

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  using Value = std::variant<std::string, std::uint64_t, Words, Shape, Place, Datum, Call,
                             Dimensions, ModuleRef, Block, Term>;
  struct Field;

  std::size_t form = 0;  // which of the grammar's forms it matched
  std::string verb;
  Location location;
  std::vector<Field> fields;

  [[nodiscard]] const Value* find(std::string_view name) const;
  [[nodiscard]] bool has(std::string_view name) const { return find(name) != nullptr; }

  template <class Type>
  [[nodiscard]] const Type& get(std::string_view name) const {
    const Value* value = find(name);
    if (value == nullptr) fail(text("'{}' has no {}", verb, name));
    return std::get<Type>(*value);
  }

  [[nodiscard]] std::string word(std::string_view name, std::string_view otherwise = "") const;
  [[nodiscard]] std::uint64_t number(std::string_view name, std::uint64_t otherwise = 0) const;
  [[nodiscard]] const Place& place(std::string_view name) const { return get<Place>(name); }
  [[noreturn]] void fail(const std::string& cause) const { throw Error(location, cause); }
};

struct Statement::Field {
  std::string name;
  Value value;
};

struct Program {
  Choice choice;
  Block statements;
  std::vector<ModuleRef> modules;
  Words data_files;
  Bindings axes;  // the value of each of the grammar's axes: as varied, or else its first
  bool uses_peer = false;
  // Of the names of cuda.h that it uses, the one that came last, if that was after CUDA 12.0.
  std::string newest_name;
  int newest_version = 0;

  void note_name(const std::string& name);

  [[nodiscard]] const std::string& chosen(std::string_view axis) const {
    return axes.find(axis)->second;
  }
};

// Visits every statement in the order written, nested ones included.
void walk(const Block& block, const std::function<void(const Statement&)>& visit);

// The same for the terms of one statement, and all of their parts.
void walk_terms(const Statement& statement, const std::function<void(const Term&)>& visit);

}  // namespace cuconform::script
