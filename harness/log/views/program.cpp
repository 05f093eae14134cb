#include "log/views/program.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "log/views/spelling.hpp"

namespace cuconform::log {
namespace {

using api::Id;
using Steps = std::list<Step>;

constexpr std::size_t most_steps = 200000;

std::string function_type(Id id) {
  if (api::find_function(api::function(id).base) == id)
    return text("decltype({})", api::function(id).base);
  Words types;
  for (const api::Field& parameter : api::parameters(id)) types.emplace_back(parameter.type->name);
  return text("CUresult({})", join(types, ", "));
}

// cuda.h gives one revision of a function a name, and only for the legacy stream.
std::string function_code(const Callee& callee, Symbols& symbols) {
  const api::Function& function = api::function(callee.function);
  const std::string_view symbol = callee.symbol();
  const bool is_twin = symbol != function.symbol;
  if (callee.looked_up) {
    return text("proc<{}>(\"{}\", {}, {})", function_type(callee.function), function.base,
                is_twin ? function.twin_version : function.version,
                callee.per_thread ? "per_thread" : "legacy");
  }
  if (!is_twin && api::find_function(function.base) == callee.function) return function.base;
  const std::string name = symbol == function.base ? text("{}_v1", symbol) : std::string(symbol);
  return symbols.constant({name, "",
                           text("extern std::type_identity_t<{}> {} asm(\"{}\");",
                                function_type(callee.function), name, symbol)});
}

// What the processes share.
struct Whole {
  Symbols symbols;
  std::map<std::string, std::string> shared;
  std::size_t steps = 0;
  std::optional<Step> failed;
  std::string refusal;
};

class Process {
 public:
  Process(Whole& whole, Reader* log, Process* second) : whole_(whole), log_(log), second_(second) {}

  // Until its turn, or its log, ends.
  Steps run() {
    for (std::optional<Entry> entry; log_ != nullptr && (entry = log_->next());) {
      const auto* event = std::get_if<Event>(&*entry);
      if (event != nullptr && event->what.op == Op::HandBack) break;
      take(*entry);
    }
    if (whole_.refusal.empty()) whole_.refusal = spelling_.table.ambiguity;
    if (whole_.steps > most_steps || (log_ != nullptr && log_->is_cut()))
      whole_.refusal = text("it takes more than {} steps, or its log is full", most_steps);
    return std::exchange(steps_, {});
  }

 private:
  void take(const Entry& entry) {
    const std::uint32_t number = std::visit([](const auto& each) { return each.thread; }, entry);
    const auto* event = std::get_if<Event>(&entry);
    if (event != nullptr && event->what.op == Op::Begin) {
      const Value& begin = event->what;
      threads_[number] = {begin.parts.empty() ? &steps_ : &blocks_[begin[0].data]};
    }
    if (!threads_.contains(number)) return;
    thread_ = &threads_[number];
    spelling_.begin_step(thread_->heard);
    event != nullptr ? take(*event) : take(std::get<Call>(entry));
  }

  struct Thread {
    Steps* steps;
    int line = 0;
    std::string context = {};  // the call that made it current
    Heard heard = {};
  };

  void push(Step step) {
    step.line = thread_->line;
    step.refusal = spelling_.refusal;
    if (++whole_.steps <= most_steps) thread_->steps->push_back(std::move(step));
  }

  void take(const Call& call) {
    const Id id = call.function;
    const std::string_view name = api::function(id).base;
    Words arguments;
    for (const Value& argument : call.arguments) arguments.push_back(spelling_.argument(argument));
    const std::string code =
        text("{}({})", function_code(call, whole_.symbols), join(arguments, ", "));
    if (!call.result && !call.is_aside) whole_.failed = {"", thread_->line, call.symbol()};
    if (id == Id::StreamQuery || id == Id::EventQuery)
      thread_->heard.query = text("ready({})", code);
    if (id == Id::StreamQuery) thread_->heard.stream_query = thread_->heard.query;

    const bool is_own = !call.is_tested || call.is_aside;
    const bool was_refused = call.result && call.result != CUDA_SUCCESS;
    if (is_own && was_refused && (call.is_aside || !spelling_.outputs.empty())) return;
    if (id == Id::CtxSetCurrent && is_own && !call.is_aside && thread_->context == code) return;
    if (name.starts_with("cuCtx") && id != Id::CtxSynchronize && !call.is_aside)
      thread_->context = code;
    if (!call.is_aside && code.find(".read_only()") != std::string::npos)
      thread_->heard.guards_arguments = false;
    // One expression, so that what an assignment lends lasts through the call.
    spelling_.assignments.push_back(text("CU({});", code));
    Step step{.code = join(spelling_.assignments, ", "), .what = call.symbol()};
    // A question about a buffer may change what the driver answers later.
    const bool names_memory =
        !call.is_aside && std::ranges::any_of(call.arguments, [](const Value& each) {
          return each.shape == api::Shape::Memory && each.access == api::Access::None;
        });
    for (const std::string& token : spelling_.outputs) {
      if (is_own && call.result && !names_memory)
        step.only_for.push_back(Symbols::tokens_in(token).front());
    }
    if (!spelling_.refusal.empty()) spelling_.refusal = text("in {}, {}", name, spelling_.refusal);
    if (!call.is_aside || !step.only_for.empty()) push(std::move(step));
    if (call.result == CUDA_SUCCESS) spelling_.learn(call);
  }

  void take(const Event& event) {
    const Value& what = event.what;
    if (event.is_aside && what.op == Op::Guard) return;
    if (what.op == Op::Statement) {
      thread_->line = static_cast<int>(what[0].bits);
      thread_->heard.answers.clear();
      thread_->heard.uses.clear();
      thread_->heard.used_structs.clear();
    } else if (what.op == Op::Failed) {
      if (event.is_aside || thread_->steps->empty()) return;
      whole_.failed =
          what.parts.empty() ? thread_->steps->back() : Step{"", thread_->line, what[0].data};
    } else if (what.op == Op::HandOver && second_ != nullptr) {
      place("in_second([] {", second_->run());
    } else if (what.op == Op::Run || what.op == Op::Start) {
      place(spelling_.value(what), std::exchange(blocks_[what[0][0].data], {}));
    } else if (what.op == Op::Say || what.op == Op::Observed) {
      if (!event.is_aside) say(what);
    } else if (const std::string code = spelling_.value(what); event.is_aside) {
      return;
    } else if (!code.empty() || !spelling_.refusal.empty()) {
      push({code, 0, what.op == Op::Insist ? what[1].data : ""});
    }
  }

  void place(const std::string& opening, Steps block) {
    push({opening});
    thread_->steps->splice(thread_->steps->end(), block);
    push({"});"});
  }

  void say(const Value& what) {
    const bool has_way = what.parts.size() > 1;
    const std::string code = has_way ? spelling_.value(what[1]) : "";
    if (what.op == Op::Say && code.empty())
      spelling_.refuse(text("only the runner can tell '{}'", what[0].data));
    push({.code = code, .says = what[0].data, .as_before = has_way && what[1].op == Op::AsBefore});
  }

  Whole& whole_;
  Reader* log_;
  Process* second_;
  Spelling spelling_{whole_.symbols, whole_.shared};
  Steps steps_;
  std::map<std::string, Steps> blocks_;  // of threads, until they are placed
  std::map<std::uint32_t, Thread> threads_;
  Thread* thread_ = nullptr;
};

}  // namespace

Program program_of(Reader log, Reader* second) {
  Whole whole;
  Process other(whole, second, nullptr);
  Steps steps = Process(whole, &log, &other).run();
  Program program{"", {}, {}, whole.failed};
  std::set<std::size_t> used;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    const auto is_used = [&](std::size_t symbol) { return used.contains(symbol); };
    if (!step->only_for.empty() && std::ranges::none_of(step->only_for, is_used)) continue;
    if (!step->refusal.empty()) program.refusal = step->refusal;
    for (const std::size_t symbol : Symbols::tokens_in(step->code)) used.insert(symbol);
    const bool repeats =
        !program.steps.empty() && program.steps.front().code == step->code && step->line == 0;
    if (!repeats) program.steps.push_front(std::move(*step));
  }
  if (program.refusal.empty()) program.refusal = whole.refusal;
  program.symbols = whole.symbols.settle(used);
  for (Step& step : program.steps) step.code = whole.symbols.named(step.code);
  return program;
}

}  // namespace cuconform::log
