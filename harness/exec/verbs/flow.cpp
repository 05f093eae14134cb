// Verbs about the case itself, and those that wrap another statement.
#include "exec/verbs/one_call.hpp"

namespace cuconform::exec {
namespace {

void require_named_feature(Frame& frame, const Statement& statement) {
  require_feature(frame, statement.word("feature"));
}

void require_version(Frame& frame, const Statement& statement) {
  const int stated = frame.session().library.version();
  if (static_cast<std::uint64_t>(stated) < statement.number("version")) {
    throw driver::Unsupported(text("the case needs API version {}, and the driver states {}",
                                   statement.number("version"), stated));
  }
}

const std::string& inner_verb(const Statement& statement) {
  return statement.get<script::Block>("body").front().verb;
}

CUresult result_of_body(Frame& frame, const Statement& statement) {
  CUresult result = CUDA_SUCCESS;
  const bool was_trying = std::exchange(frame.trying, true);
  const std::uint64_t turns_around = frame.turns_around;
  try {
    const log::Block tried(Op::Attempt);
    frame.perform(statement.get<script::Block>("body"));
  } catch (const driver::CallFailed& failed) {
    frame.report().blame(0);
    frame.report().saw_expected_error = true;
    result = failed.result;
  }
  frame.trying = was_trying;
  frame.turns_around = turns_around;
  return result;
}

// Says so, and gives true, if a success may be due to a gate that has lapsed.
bool is_in_doubt(Frame& frame, const Statement& statement, CUresult result, Words answers) {
  const std::string lapse = frame.gates().lapse_while_held();
  if (result != CUDA_SUCCESS || lapse.empty()) return false;
  frame.say_undecided(inner_verb(statement) + ":", std::move(answers), lapse);
  return true;
}

void try_body(Frame& frame, const Statement& statement) {
  const CUresult result = result_of_body(frame, statement);
  if (is_in_doubt(frame, statement, result, {"SUCCESS", "NOT_READY"})) return;
  frame.say(text("{}: {}", inner_verb(statement), driver::result_name(result)),
            log::term(Op::Joined, inner_verb(statement) + ": ", Op::StatusName));
}

// For rules that promise an error and do not say which.
void expect_failure(Frame& frame, const Statement& statement) {
  const CUresult result = result_of_body(frame, statement);
  if (is_in_doubt(frame, statement, result, {"failed", "SUCCESS"})) return;
  frame.say(text("{}: {}", inner_verb(statement), result == CUDA_SUCCESS ? "SUCCESS" : "failed"),
            log::either(inner_verb(statement) + ":", {Op::Status}, "failed", "SUCCESS"));
  frame.report().observe(statement.word("name"), driver::result_name(result));
}

template <bool racy>
void observe_body(Frame& frame, const Statement& statement) {
  Transcript said;
  Transcript* const outer = std::exchange(frame.out, &said);
  const bool was_observing = std::exchange(frame.observing, true);
  const auto restore = [&] {
    frame.out = outer;
    frame.observing = was_observing;
  };
  try {
    frame.perform(statement.get<script::Block>("body"));
  } catch (const std::exception&) {
    restore();
    throw;
  }
  restore();
  if (said.empty())
    throw std::logic_error(text("'{}' says nothing to observe", inner_verb(statement)));
  Words lines;
  bool decided = true;
  for (const Said& line : said) {
    lines.push_back(line.text);
    decided = decided && line.answers.empty();
  }
  if (decided) frame.report().observe(statement.word("name"), join(lines, "; "), racy);
  frame.out->push_back({"observed " + statement.word("name")});
  script::limits::require_keepable(frame.out->size(), "lines");
  if (!frame.observing) log::note(Op::Observed, frame.out->back().text);
}

void switch_context(Frame& frame, const Statement& statement) {
  frame.switch_to(statement.word("which"));
}

}  // namespace

void add_flow_verbs(Language& language) {
  language.grammar.sets["features"] = feature_names();
  language.add({
      // Case reads these two before anything runs.
      {"only <axis:args|stream|lookup> in <values:words> because <reason:text>", nullptr},
      {"isolate because <reason:text> [uninitialized] [reusable]", nullptr},
      {"require version <version:number>", require_version, require_version},
      {"require <feature:@features>", nullptr, require_named_feature},
      {"context <which:own|other|peer>", switch_context, switch_context},
      {"context none", calling<Id::CtxSetCurrent>},
      {"try <body:statement>", try_body, prepare_body},
      {"fails <name:word> <body:statement>", expect_failure, prepare_body},
      {"observe racy <name:word> <body:statement>", observe_body<true>, prepare_body},
      {"observe <name:word> <body:statement>", observe_body<false>, prepare_body},
  });
}

}  // namespace cuconform::exec
