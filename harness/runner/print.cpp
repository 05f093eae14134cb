// What the runner prints for a person.
#include "runner/print.hpp"

#include <algorithm>
#include <cstdio>
#include <fstream>

#include "exec/run.hpp"
#include "exec/verbs/language.hpp"
#include "support/files.hpp"

namespace cuconform::runner {
namespace {

void put(const std::string& line) { (void)std::puts(line.c_str()); }

void put_outcome(const exec::VariantResult& outcome) {
  for (const std::string& call : outcome.trace) put("# " + call);
  for (const exec::Said& said : outcome.transcript) put(said.text);
  for (const exec::Observation& seen : outcome.observations) {
    for (const std::string& value : seen.values) put(text("# {}: {}", seen.name, value));
  }
  for (const exec::Figure& figure : outcome.figures)
    put(text("# {} {}: {} {}", figure.name, figure.kind, figure.value, figure.unit));
  if (outcome.error) put(text("error at line {}: {}", outcome.error->line, outcome.error->message));
  if (const auto& mistake = outcome.mistake) {
    put(text("mistake at line {}: {}", mistake->line, mistake->message));
  }
  if (!outcome.unsupported.empty()) put("unsupported: " + outcome.unsupported);
  if (!outcome.inconclusive.empty()) put("inconclusive: " + outcome.inconclusive);
  (void)std::fflush(stdout);
}

}  // namespace

int print_transcripts(const std::string& path, const exec::Options& options, const Words& only,
                      bool trace) try {
  const exec::Case test(exec::language(), path, options.ptx_folders);
  exec::Session session(options);
  exec::CaseState state;
  int status = 2;
  for (std::size_t index = 0; index < test.variants.size(); ++index) {
    Words axes;
    for (const auto& [axis, value] : test.axes(test.variants[index]))
      axes.push_back(text("{}={}", axis, value));
    const script::Bindings own = test.plainest(test.axes(test.variants[index]));
    const auto has = [&](const std::string& pair) {
      const std::size_t mark = pair.find('=');
      return std::ranges::includes(own,
                                   test.plainest({{pair.substr(0, mark), pair.substr(mark + 1)}}));
    };
    if (!std::ranges::all_of(only, has)) continue;
    put("== " + join(axes, " "));
    const exec::VariantResult outcome =
        exec::Run(session, test, state, {index, 0, trace, options.peer, "", true}).execute();
    put_outcome(outcome);
    if (outcome.mistake) return 2;
    status = outcome.error || status == 1 ? 1 : 0;
    if (outcome.restart || test.isolated) {
      put("# any other variant needs a new process; choose it with --only");
      break;
    }
  }
  if (status == 2) throw std::runtime_error("no variant has " + join(only, " and "));
  return status;
} catch (const script::Error& error) {
  (void)std::fprintf(stderr, "%s:%d:%d: error: %s\n", path.c_str(), error.location.line,
                     error.location.column, error.what());
  return 2;
}

int print_verbs() {
  const script::Grammar& grammar = exec::language().grammar;
  for (const script::Form& form : grammar.forms) put(form.pattern);
  for (const auto& [name, members] : grammar.sets) put(text("@{} = {}", name, join(members, " ")));
  return 0;
}

int print_functions() {
  const Words with_areas{
#include "api/areas.def"
  };
  for (const std::string& line : with_areas) put(line);
  return 0;
}

int print_view(Words (*view)(log::Reader), const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  std::ranges::for_each(view(log::Reader(file)), put);
  return 0;
}

int print_kernels(const std::string& path) {
  const auto module = script::scan_module(path, read_text(path, script::limits::ptx_bytes), {});
  for (const script::Kernel& kernel : module->kernels) {
    Words words{kernel.name, script::names_of(kernel).front()};
    for (const script::Parameter& parameter : kernel.parameters) {
      const bool plain = parameter.scalar != nullptr && parameter.alignment == parameter.size;
      words.push_back(plain ? std::string(parameter.scalar->name)
                            : text("bytes[{}]/{}", parameter.size, parameter.alignment));
    }
    put(join(words, " "));
  }
  return 0;
}

}  // namespace cuconform::runner
