// A grammar with every kind of field, for testing the parser without a driver's verbs.
#pragma once

#include "script/parser.hpp"

namespace script_test {

inline const cuconform::script::Grammar& grammar() {
  static const cuconform::script::Grammar made = [] {
    cuconform::script::Grammar all;
    all.sets = {{"memory", {"device", "mapped"}}, {"host", {"mapped"}}};
    all.axes = {{"args", {}}, {"context", {"primary", "created"}}};
    all.built_in = {{"stream", {"default"}}, {"thread", {"main"}}};
    for (const char* pattern : {
             "<memory:@memory> <name:+buffer> <shape:shape> [= <values:values>]",
             "set <place:place@host> = <values:values>",
             "print <place:place> [indexed]",
             "stream <name:+stream> <flags:blocking|non-blocking>",
             "ptx <module:ptx>",
             "launch <call:call> [on <stream:stream>] [grid <grid:dimensions>] [shared <n:number>]",
             "only <axis:word> in <values:words> because <reason:text>",
             "try <body:statement>",
             "thread <name:+thread> <body:block>",
             "threads <body:block>",
         }) {
      all.add(pattern);
    }
    return all;
  }();
  return made;
}

// Writes out every value, as a run would, so that a layout that overruns its storage is noticed.
inline void write_all_values(const cuconform::script::Program& program) {
  namespace script = cuconform::script;
  const auto write = [](const script::Datum& datum) {
    if (datum.size > 4096) return;
    script::Bytes bytes(datum.size);
    datum.write(bytes, {[](const script::Place& place) { return place.offset; }});
  };
  script::walk(program.statements, [&](const script::Statement& statement) {
    for (const auto& field : statement.fields) {
      if (const auto* datum = std::get_if<script::Datum>(&field.value)) write(*datum);
      if (const auto* call = std::get_if<script::Call>(&field.value)) {
        for (const script::Datum& argument : call->arguments) write(argument);
      }
    }
  });
}

}  // namespace script_test
