#include "driver/recording.hpp"

#include <algorithm>
#include <set>
#include <utility>

#include "api/facts.hpp"

namespace cuconform::driver {
namespace {

using api::Id;

constexpr std::size_t most_steps = 20000;

struct ThreadState {
  Steps* steps = nullptr;
  bool aside = false;
  int line = 0;
  std::string context;  // the call that made it current
  std::string query;
  Words answers;
};

Recording* recording = nullptr;
thread_local ThreadState this_thread;

std::string function_type(Id id) {
  if (api::find_function(api::function(id).base) == id)
    return text("decltype({})", api::function(id).base);
  Words types;
  for (const api::Field& parameter : api::parameters(id)) types.emplace_back(parameter.type->name);
  return text("CUresult({})", join(types, ", "));
}

// cuda.h gives one revision of a function a name, and only for the legacy stream.
std::string function_code(const RecordedCall::Callee& callee, Symbols& symbols) {
  const api::Function& function = api::function(callee.id);
  const std::string_view symbol = symbol_of(callee.id, callee.family);
  const bool is_twin = symbol != function.symbol;
  if (callee.lookup == Lookup::GetProc) {
    return text("proc<{}>(\"{}\", {}, {})", function_type(callee.id), function.base,
                is_twin ? function.twin_version : function.version,
                callee.family == Family::PerThread ? "per_thread" : "legacy");
  }
  if (!is_twin && api::find_function(function.base) == callee.id) return function.base;
  const std::string name = symbol == function.base ? text("{}_v1", symbol) : std::string(symbol);
  return symbols.constant({name, "",
                           text("extern std::type_identity_t<{}> {} asm(\"{}\");",
                                function_type(callee.id), name, symbol)});
}

// Later calls could mean either of two things that are alive under one handle.
void count_lives(Spelling& spelling, Id id, const void* const* arguments) {
  const std::string_view name = api::function(id).base;
  const api::Making* making = api::making(id);
  if (const auto undoing = api::undoing(id)) {
    const api::Type& type = *api::parameters(id)[undoing->parameter].type;
    spelling.alive.erase(type.load(arguments[undoing->parameter]));
  }
  if (name == "cuCtxDestroy" || name.starts_with("cuDevicePrimaryCtxRe")) spelling.alive.clear();
  if (making == nullptr || making->arguments != "*0" || making->is_shared) return;
  const api::Type& type = *api::parameters(id)[0].type->element;
  if (!spelling.alive.insert(type.load(*static_cast<const void* const*>(arguments[0]))).second)
    spelling.refuse(text("{} gave a {} that was still in use", name, type.name));
}

void push(Step step) {
  Steps& steps = *this_thread.steps;
  step.line = this_thread.line;
  if (steps.size() == most_steps)
    return refuse_export(text("it takes more than {} steps", most_steps));
  steps.push_back(std::move(step));
}

}  // namespace

Recording::Recording() {
  recording = this;
  this_thread = {};
  this_thread.steps = &steps_;
}

Recording::~Recording() {
  recording = nullptr;
  this_thread = {};
}

ExportedProgram Recording::finish() {
  this_thread.steps = nullptr;
  ExportedProgram program{spelling.refusal, {}, {}};
  std::set<std::size_t> used;
  for (auto step = steps_.rbegin(); step != steps_.rend(); ++step) {
    const auto is_used = [&](std::size_t symbol) { return used.contains(symbol); };
    if (!step->only_for.empty() && std::ranges::none_of(step->only_for, is_used)) continue;
    for (const std::size_t symbol : Symbols::tokens_in(step->code)) used.insert(symbol);
    const bool repeats =
        !program.steps.empty() && program.steps.front().code == step->code && step->line == 0;
    if (!repeats) program.steps.push_front(std::move(*step));
  }
  spelling.symbols.settle({used.begin(), used.end()});
  for (const std::size_t symbol : used) program.symbols.push_back(spelling.symbols[symbol]);
  for (Step& step : program.steps) step.code = spelling.symbols.named(step.code);
  return program;
}

bool is_recording() { return this_thread.steps != nullptr; }

void with_spelling(const std::function<void(Spelling&)>& use) {
  if (!is_recording()) return;
  const std::lock_guard lock(recording->mutex);
  // What is left out cannot be a reason to refuse.
  const std::string refusal = recording->spelling.refusal;
  use(recording->spelling);
  if (this_thread.aside) recording->spelling.refusal = refusal;
}

std::string operand(Address address) {
  std::string code;
  with_spelling([&](Spelling& spelling) { code = spelling.address(address.bits, ""); });
  return code;
}

std::string operand(ByteView bytes) {
  std::string code;
  with_spelling([&](Spelling& spelling) { code = spelling.bytes(bytes); });
  return code;
}

std::string operand(Typed typed) {
  std::string code;
  with_spelling([&](Spelling& spelling) {
    code = spelling.value(api::type_named(typed.type), static_cast<const void*>(&typed.handle));
  });
  return code;
}

void add_step(std::string code) {
  if (is_recording() && !this_thread.aside) push({std::move(code)});
}

void refuse_export(const std::string& reason) {
  with_spelling([&](Spelling& spelling) { spelling.refuse(reason); });
}

std::string declare(const std::string& name, const std::string& type) {
  std::string token;
  with_spelling([&](Spelling& spelling) { token = spelling.symbols.add({name, type}); });
  return token;
}

void name_in_export(const std::string& name, std::uint64_t bits) {
  with_spelling([&](Spelling& spelling) {
    Symbols& symbols = spelling.symbols;
    for (const std::string& code :
         {symbols.object(nullptr, bits), symbols.address(bits, "CUdeviceptr"),
          symbols.address(bits, "void*")}) {
      symbols.rename(code, name);
    }
  });
}

void spell_pointer(const void* pointer, std::string code) {
  with_spelling(
      [&](Spelling& spelling) { spelling.spelt[Address(pointer).bits] = std::move(code); });
}

void note_sizes(const void* start, std::vector<std::size_t> sizes) {
  with_spelling([&](Spelling& spelling) {
    spelling.parameter_sizes[Address(start).bits] = std::move(sizes);
  });
}

void begin_statement(int line) {
  this_thread.line = line;
  this_thread.answers.clear();
}

std::string latest_query() { return this_thread.query; }

std::string same_answers() {
  return this_thread.answers.empty() ? "" : join(this_thread.answers, " && ");
}

Aside::Aside(bool on) : was_(std::exchange(this_thread.aside, on)) {}
bool Aside::is_on() { return this_thread.aside; }
Aside::~Aside() { this_thread.aside = was_; }

Nested::Nested(const std::string& opening) { note("{}[] {{", opening); }
Nested::~Nested() { add_step("});"); }

RecordedThread::RecordedThread(Steps& steps) {
  if (recording != nullptr) this_thread.steps = &steps;
}
RecordedThread::~RecordedThread() { this_thread = {}; }

void append(Steps& steps) {
  if (is_recording()) this_thread.steps->splice(this_thread.steps->end(), steps);
}

RecordedCall::RecordedCall(const Callee& callee, const void* const* arguments)
    : callee_(callee), arguments_(arguments) {
  with_spelling([&](Spelling& spelling) {
    const std::string earlier = std::exchange(spelling.refusal, "");
    const api::Members members = api::Members::of_call(callee.id, arguments);
    Words spelt;
    for (const api::Field& parameter : members.fields)
      spelt.push_back(spelling.member(parameter, members, true));
    code_ = text("{}({})", function_code(callee, spelling.symbols), join(spelt, ", "));
    assignments_ = std::exchange(spelling.assignments, {});
    outputs_ = std::exchange(spelling.outputs, {});
    refusal_ = std::exchange(spelling.refusal, earlier);
  });
}

void RecordedCall::returned(CUresult result) {
  with_spelling([&](Spelling& spelling) {
    const Id id = callee_.id;
    const bool is_own = !callee_.is_under_test || this_thread.aside;
    if (id == Id::StreamQuery || id == Id::EventQuery) this_thread.query = text("ready({})", code_);
    if (is_own && result != CUDA_SUCCESS && (this_thread.aside || !outputs_.empty())) return;
    if (id == Id::CtxSetCurrent && is_own && !this_thread.aside && this_thread.context == code_)
      return;
    if (std::string_view(api::function(id).base).starts_with("cuCtx") && id != Id::CtxSynchronize &&
        !this_thread.aside)
      this_thread.context = code_;
    if (result == CUDA_SUCCESS) count_lives(spelling, id, arguments_);
    // One expression, so that what an assignment lends lasts through the call.
    Step step{join(assignments_, ", ") + (assignments_.empty() ? "" : ", ") +
              text("CU({});", code_)};
    for (const Output& output : outputs_) {
      if (is_own) step.only_for.push_back(Symbols::tokens_in(output.token).front());
      if (result != CUDA_SUCCESS) continue;
      const Words tests = spelling.learn(output, id, api::Members::of_call(id, arguments_));
      this_thread.answers.insert(this_thread.answers.end(), tests.begin(), tests.end());
    }
    if (this_thread.aside && step.only_for.empty()) return;
    if (!refusal_.empty() && step.only_for.empty())
      spelling.refuse(text("in {}, {}", api::function(id).base, refusal_));
    push(std::move(step));
  });
}

}  // namespace cuconform::driver
