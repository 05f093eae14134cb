#include "exec/plan/case.hpp"

#include <algorithm>
#include <set>

#include "script/parser.hpp"
#include "support/files.hpp"

namespace cuconform::exec {
namespace {

using script::Program;
using script::Statement;

int cases_read = 0;
const Words timed_verbs = split("hold watch race contend flip relay raise await spin");

// Narrows `settings` to the values that an `only` statement lists.
Narrowing narrow(const Statement& only, std::vector<std::size_t>& settings) {
  Narrowing narrowing{only.word("axis"), only.get<Words>("values"), only.word("reason")};
  for (const std::string& value : narrowing.values) {
    script::Token{value, only.location}.expect_one_of(axis_values(narrowing.axis), narrowing.axis);
  }
  std::erase_if(settings, [&](std::size_t index) {
    return !contains(narrowing.values, matrix()[index].axes.at(narrowing.axis));
  });
  if (settings.empty()) only.fail("this 'only' leaves no variant");
  return narrowing;
}

// Measuring is slow, and the variants seldom cost differently unless the case is about them.
bool measures_one_way(const Program& program) {
  bool measures = false;
  bool names_default = false;
  script::walk(program.statements, [&](const Statement& each) {
    measures |= contains({"measure", "weigh", "figure", "leaks"}, each.verb);
    names_default |= each.word("stream") == "default";
    script::walk_terms(each, [&](const auto& term) { names_default |= term.name == "default"; });
  });
  return measures && !names_default;
}

void check_program(const Language& language, const Program& program) {
  if (program.statements.empty()) throw script::Error({}, "the case has no statements");
  script::walk(program.statements, [&](const Statement& statement) {
    if (const auto check = language.verbs[statement.form].check) check(statement);
  });
  for (const auto check : language.checks) check(program);
}

}  // namespace

Case::Case(const Language& in, const std::string& file, const Words& ptx_folders)
    : language(in), path(file), serial(++cases_read) {
  std::string source;
  try {
    source = read_text(path, script::limits::case_bytes);
  } catch (const std::runtime_error& error) {
    throw script::Error({}, error.what());
  }
  const Words above = folders_above(path);
  Words folders{above.front()};
  for (const std::string& folder : above) folders.push_back(folder + "/ptx");
  folders.insert(folders.end(), ptx_folders.begin(), ptx_folders.end());
  programs = script::parse(source, language.grammar, folders);
  alike = alike_values(language.grammar, programs, source);

  for (std::size_t index = 0; index < programs.size(); ++index) {
    const Program& program = programs[index];
    check_program(language, program);
    if (program.uses_peer) devices = 2;

    std::vector<std::size_t> settings;
    for (std::size_t i = 0; i < matrix().size(); ++i) {
      if (!contains(language.routes_without_extra, program.chosen("launch")) ||
          matrix()[i].method == Method::Params) {
        settings.push_back(i);
      }
    }
    for (const Statement& statement : program.statements) {
      if (statement.verb == "isolate") {
        isolated = true;
        uninitialized = statement.has("uninitialized");
        reusable = statement.has("reusable");
        if (index == 0) narrowed.push_back({"process", {"own"}, statement.word("reason")});
      } else if (statement.verb == "only") {
        Narrowing narrowing = narrow(statement, settings);
        const auto same = [&](const Narrowing& known) {
          return known.axis == narrowing.axis && known.values == narrowing.values;
        };
        if (std::none_of(narrowed.begin(), narrowed.end(), same))
          narrowed.push_back(std::move(narrowing));
      }
    }
    // A process costs as much as thousands of variants. The first and last differ on every axis.
    bool ends_process = isolated;
    script::walk(program.statements, [&](const Statement& each) {
      ends_process = ends_process || each.has("process");
      timed = timed || contains(timed_verbs, each.verb);
    });
    if (ends_process && settings.size() > 2) settings = {settings.front(), settings.back()};
    if (measures_one_way(program)) settings.resize(1);
    std::set<script::Bindings> taken;
    for (const std::size_t setting : settings) {
      if (alike.empty() || taken.insert(plainest(matrix()[setting].axes)).second)
        variants.push_back({index, setting});
    }
  }
}

script::Bindings Case::plainest(script::Bindings axes) const {
  for (auto& [axis, value] : axes) {
    if (alike.contains(axis) && alike.at(axis).contains(value)) value = alike.at(axis).at(value);
  }
  return axes;
}

script::Bindings Case::axes(const Variant& variant) const {
  script::Bindings all = matrix()[variant.setting].axes;
  const script::Bindings& varied = programs[variant.program].choice.axes;
  all.insert(varied.begin(), varied.end());
  return all;
}

}  // namespace cuconform::exec
