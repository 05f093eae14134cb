// Verbs for a second process. runner/second.cpp is its side of them.
#include <algorithm>

#include "exec/process/exchange.hpp"

namespace cuconform::exec {
namespace {

constexpr auto longest_start = 20s;
constexpr auto longest_block = 5s;
const char* const second_key = "the second process";

class Second {
 public:
  Second(const Frame& frame, std::string name)
      : frame_(frame),
        name_(std::move(name)),
        child_(frame.session().second_process),
        exchange_(child_->line),
        blocks_(process_blocks(frame.plan().program)) {}

  // Without this, it would be in the middle of this variant when the next one begins.
  ~Second() {
    if (!over_) child_.reset();
  }

  void begin() {
    exchange_.send({{"options", frame_.session().options},
                    {"case", frame_.plan().test.path},
                    {"serial", frame_.plan().test.serial},
                    {"request", frame_.plan().request}});
    await(frame_, longest_start);
  }

  void perform(Frame& frame, const Statement& statement) {
    const auto index = std::ranges::find(blocks_, &statement) - blocks_.begin();
    exchange_.pass_turn({{"block", index}, {"observing", frame.observing}}, frame);
    await(frame, longest_block);
    // Its probes took our gates for shut.
    frame.require_sound_gates();
  }

  // It opens its gates, waits for its work, checks it, and destroys what it made unless it
  // `leaves`.
  void finish(bool leaves) {
    if (over_) return;
    exchange_.send({{"leave", leaves}});
    await(frame_, longest_block);
    if (leaves && child_) {
      log::note(Op::AwaitExit);
      if (!child_->line.wait(limit(longest_block))) lose("timeout", "did not exit");
      const std::string ending = child_->reap();
      if (ending != "exited with status 0") lose("crash", ending);
      child_.reset();
    }
  }

  void kill() {
    log::note(Op::Kill);
    over_ = true;
    frame_.gates().held_elsewhere = false;
    child_.reset();
  }

 private:
  [[nodiscard]] std::chrono::milliseconds limit(Clock::duration unscaled) const {
    return std::chrono::duration_cast<std::chrono::milliseconds>(frame_.scaled(unscaled));
  }

  [[noreturn]] void lose(const char* verdict, const std::string& how) {
    kill();
    if (how == text("exited with status {}", own_failure))
      throw std::runtime_error(text("the runner of process '{}' failed by itself", name_));
    throw driver::ProcessLost(verdict, text("process '{}' {}", name_, how));
  }

  void await(const Frame& frame, Clock::duration longest) {
    const log::Aside kept(false);
    log::note(Op::HandOver);
    if (!child_->line.wait(limit(longest)))
      lose("timeout", text("gave no answer for {} ms", limit(longest).count()));
    const std::optional<json> answer = exchange_.receive();
    if (!answer) lose("crash", child_->reap());
    for (const std::string& symbol : answer->value("calls", Words()))
      driver::note_call_elsewhere(symbol);
    for (Said& said : answer->at("said").get<Transcript>()) frame.out->push_back(std::move(said));
    if (answer->contains("variables")) return exchange_.take_turn(*answer, frame);
    over_ = true;
    frame.gates().held_elsewhere = false;
    if (answer->at("restart").get<bool>()) child_.reset();
    take_outcome(*answer);
  }

  // What stopped the variant there stops it here.
  void take_outcome(const json& outcome) const {
    for (const Observation& seen : outcome.at("observations").get<std::vector<Observation>>()) {
      for (const std::string& value : seen.values)
        frame_.report().observe(seen.name, value, seen.racy);
    }
    frame_.report().amend([&](VariantResult& ours) {
      for (const std::string& line : outcome.at("trace").get<Words>())
        ours.trace.push_back(text("{}: {}", name_, line));
    });
    const auto here = [&](const std::string& message) {
      return text("in process '{}': {}", name_, message);
    };
    const std::string doubt = outcome.at("inconclusive");
    if (outcome.contains("mistake")) {
      const VariantResult::Mistake mistake = outcome["mistake"];
      frame_.report().blame(mistake.line);
      throw std::logic_error(here(mistake.message));
    }
    if (outcome.contains("error")) {
      const VariantResult::Error error = outcome["error"];
      frame_.report().blame(error.line);
      log::note(Op::Statement, error.line);
      if (!error.code.empty()) log::note(Op::Failed, error.call);
      throw driver::Failure(here(error.message), error.call);
    }
    if (const std::string lack = outcome.at("unsupported"); !lack.empty())
      throw driver::Unsupported(lack);
    // A gate that lapsed there may have let work through here.
    if (!doubt.empty()) throw driver::Abandoned(here(doubt));
  }

  const Frame frame_;
  const std::string name_;
  std::unique_ptr<Child>& child_;
  Exchange exchange_;
  const std::vector<const Statement*> blocks_;
  bool over_ = false;
};

Second& second_of(const Frame& frame) { return frame.objects().get<Second>(second_key); }

void start_second(Frame& frame, const Statement& statement) {
  if (frame.objects().find<Second>(second_key) != nullptr) return;
  if (frame.device().is_exclusive(frame.plumbing())) {
    throw driver::Unsupported("in exclusive-process mode the device refuses a second process");
  }
  if (!frame.session().second_process) frame.session().second_process = std::make_unique<Child>();
  Second& second =
      frame.objects().name(second_key, frame.objects().keep<Second>(frame, statement.word("name")));
  frame.at_end([&second] { second.finish(false); });
  second.begin();
}

void check_processes(const script::Program& program) {
  std::string name;
  bool ended = false;
  script::walk(program.statements, [&](const Statement& statement) {
    const bool is_block = statement.verb == "process";
    if (is_block || statement.has("process")) {
      if (ended) statement.fail(text("process '{}' has ended", name));
      if (is_block && !name.empty() && statement.word("name") != name)
        statement.fail(text("a case has one second process, and it is '{}'", name));
      if (is_block) name = statement.word("name");
      ended = !is_block;
    }
    if (statement.verb == "isolate" && statement.has("uninitialized") &&
        !process_blocks(program).empty()) {
      statement.fail("a case with a second process leaves cuInit to the runner");
    }
    if (!statement.has("body") || statement.verb == "loop" || statement.verb == "observe" ||
        statement.verb == "watch" || (statement.verb == "measure" && statement.has("how")))
      return;
    script::walk(statement.get<script::Block>("body"), [&](const Statement& inner) {
      if (inner.verb == "process" || inner.has("process"))
        inner.fail(text("'{}' cannot be inside '{}'", inner.verb, statement.verb));
    });
  });
}

}  // namespace

void add_process_verbs(Language& language) {
  language.checks.push_back(check_processes);
  language.add({
      {"process <name:+process> <body:block>",
       [](Frame& frame, const Statement& statement) { second_of(frame).perform(frame, statement); },
       start_second},
      {"join <process:process>",
       [](Frame& frame, const Statement&) { second_of(frame).finish(true); }},
      {"kill <process:process>", [](Frame& frame, const Statement&) { second_of(frame).kill(); }},
  });
}

}  // namespace cuconform::exec
