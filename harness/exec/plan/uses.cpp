// Which axes can matter to a case, going by what its statements do.
#include <algorithm>

#include "exec/plan/case.hpp"

namespace cuconform::exec {
namespace {

using script::Term;

struct Uses {
  bool arguments = false;
  bool twins = false;  // functions that have a per-thread entry point
  bool default_stream = false;
  bool lookups = false;  // anything but batches, which would only be compiled again
};

// What a statement does beyond what its pattern shows. The default gate and the launches of
// `compute` and `race` are the runner's instruments, so they count for nothing.
void add_verb(Uses& uses, const script::Grammar& grammar, const Statement& statement) {
  const std::string& verb = statement.verb;
  if (verb == "hold" || verb == "submit") {
    const std::string kind = statement.word(verb == "hold" ? "gate" : "work");
    uses.arguments |=
        contains({"kernel", "ex", "graph"}, kind) || contains(grammar.sets.at("launchers"), kind);
  }
  uses.lookups |= verb != "compute";
  uses.twins |= verb == "call";
  uses.default_stream |= verb == "classify";
}

void add_fields(Uses& uses, const script::Grammar& grammar, const Statement& statement) {
  const auto add = [&](const std::vector<script::Element>& elements) {
    for (const script::Element& element : elements) {
      uses.arguments |= element.type == "call";
      if (element.type != "stream") continue;
      uses.twins = true;
      uses.default_stream |=
          contains(grammar.built_in.at("stream"), statement.word(element.field, "default"));
    }
  };
  add(grammar.forms[statement.form].required);
  std::ranges::for_each(grammar.forms[statement.form].optional, add);
}

void add_term(Uses& uses, const Term& term) {
  const auto is_stream = [](const Term& part) { return part.type->name == "CUstream"; };
  uses.arguments |= term.form == Term::Form::Extra;
  uses.default_stream |= term.form == Term::Form::BuiltIn && is_stream(term);
  if (term.form != Term::Form::FunctionCall || api::function(term.function()).twin == nullptr)
    return;
  bool given_one = false;
  walk(term, [&](const Term& part) { given_one |= part.is_stored() && is_stream(part); });
  (given_one ? uses.twins : uses.default_stream) = true;
}

}  // namespace

Alike alike_values(const script::Grammar& grammar, const std::vector<script::Program>& programs,
                   std::string_view source) {
  // A check line with a prefix is held to the variants that have it, whatever the statements do.
  const auto checks = [&](const Words& prefixes) {
    return std::ranges::any_of(prefixes, [&](const std::string& prefix) {
      return source.find(prefix + ":") != std::string_view::npos ||
             source.find(prefix + "-") != std::string_view::npos;
    });
  };
  Uses uses{checks({"PARAMS", "EXTRA"}), checks({"PLAIN", "PTSZ"}),
            checks({"LEGACY", "PER-THREAD"})};
  for (const script::Program& program : programs) {
    script::walk(program.statements, [&](const Statement& statement) {
      add_verb(uses, grammar, statement);
      add_fields(uses, grammar, statement);
      script::walk_terms(statement, [&](const Term& term) { add_term(uses, term); });
    });
  }
  Alike alike;
  if (!uses.arguments) alike["args"]["extra"] = "params";
  if (!uses.lookups) alike["lookup"]["getproc"] = "dlsym";
  for (const std::string& spelling : uses.default_stream ? Words() : axis_values("stream")) {
    const char* kept = uses.twins && spelling.ends_with("-ptsz") ? "null-ptsz" : "null";
    if (spelling != kept) alike["stream"][spelling] = kept;
  }
  return alike;
}

}  // namespace cuconform::exec
