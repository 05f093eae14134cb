// A case file, parsed, with the list of its variants.
#pragma once

#include "exec/plan/language.hpp"
#include "exec/plan/matrix.hpp"
#include "script/program.hpp"

namespace cuconform::exec {

struct Variant {
  std::size_t program;
  std::size_t setting;  // in matrix()
};

struct Narrowing {
  std::string axis;
  Words values;
  std::string reason;
};

// For an axis, each value that would run just as another does, and that other.
using Alike = std::map<std::string, script::Bindings>;

Alike alike_values(const script::Grammar& grammar, const std::vector<script::Program>& programs,
                   std::string_view source);

struct Case {
  // Throws script::Error. Modules are looked for beside the case, in a `ptx` folder above it, and
  // then in `ptx_folders`.
  Case(const Language& language, const std::string& file, const Words& ptx_folders);

  [[nodiscard]] script::Bindings axes(const Variant& variant) const;
  // With each value replaced by the one that stands for it. No two variants are the same then.
  [[nodiscard]] script::Bindings plainest(script::Bindings axes) const;

  const Language& language;
  std::string path;
  int serial;  // tells this reading of the file from an earlier one
  std::vector<script::Program> programs;
  std::vector<Variant> variants;
  std::vector<Narrowing> narrowed;
  Alike alike;
  int devices = 1;
  bool isolated = false;
  bool reusable = false;       // other measuring cases may follow it in its process
  bool timed = false;          // another process on the GPU could leave it undecided
  bool uninitialized = false;  // the runner leaves cuInit to the case
};

}  // namespace cuconform::exec
