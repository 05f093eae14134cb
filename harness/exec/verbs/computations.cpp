// The verb that runs a batch of kernels whose results are known.
#include "exec/compute/batch_run.hpp"

namespace cuconform::exec {
namespace {

// Sets this list of labels apart from any other. It has no digits, which `diff` takes for noise.
std::string fingerprint(const std::vector<compute::Wrong>& wrong) {
  std::uint64_t hash = 0;
  for (const compute::Wrong& each : wrong) {
    for (const char letter : each.label + " ") {
      hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001b3;
    }
  }
  std::string letters;
  for (; letters.size() < 8; hash /= 26) letters += static_cast<char>('a' + hash % 26);
  return letters;
}

// The first line speaks for all, since a known failure is recognized by its first wrong line.
void compute_batch(Frame& frame, const Statement& statement) {
  const compute::Method method{statement.word("route") != "loader", statement.has("also-level-0"),
                               !statement.has("compile-only")};
  const auto wrong =
      compute::wrong_results(frame, *statement.get<script::ModuleRef>("batch"), method);
  const char* none = method.runs ? "wrong: none" : "refused: none";
  const log::Value how = log::term(Op::Either, Op::AllRight, none, "wrong: some");
  if (wrong.empty()) return frame.say(none, how);
  constexpr std::size_t most_named = 4;
  Words labels;
  for (std::size_t i = 0; i < std::min(wrong.size(), most_named); ++i) {
    labels.push_back(wrong[i].label);
  }
  if (wrong.size() > most_named) labels.push_back(text("and {} more", wrong.size() - most_named));
  frame.say(text("wrong: {} (list {})", join(labels, " "), fingerprint(wrong)), how);
  for (const compute::Wrong& each : wrong) frame.out->push_back({each.label + ": " + each.how});
}

void check_batch_file(const Statement& statement) {
  try {
    const compute::Batch checked(statement.get<script::ModuleRef>("batch")->text);
  } catch (const std::invalid_argument& error) {
    statement.fail(error.what());
  }
}

}  // namespace

void add_computation_verbs(Language& language) {
  language.add({
      {"compute <batch:module> [via <route:linker|loader>] [also-level-0] [compile-only]",
       compute_batch, nullptr, check_batch_file},
  });
}

}  // namespace cuconform::exec
