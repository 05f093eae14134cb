// Plain calls, and the verbs that name, show and compare what they give.
#include <cstring>

#include "api/reading.hpp"
#include "exec/calls/plain_call.hpp"
#include "script/value_types.hpp"

namespace cuconform::exec {
namespace {

using script::Block;
using script::Bytes;

Bytes evaluate(const Frame& frame, const Term& term) {
  Frame here = frame;
  return Evaluation(here, "").bytes(term);
}

std::uint64_t number_of(Frame& frame, const Statement& statement, std::string_view field) {
  return Evaluation(frame, "").number(statement.get<Term>(field));
}

void define(Frame& frame, const Statement& statement) {
  Evaluation(frame, "").define(statement.get<Term>("definition"));
}

// An exported program cannot name an enumerator or lay out a struct, so it compares the value.
log::Value is_unchanged(const Term& term, const log::Value& read, const Bytes& value) {
  const api::Type& type = *term.type;
  if (type.is_scalar() && type.kind != api::Kind::Float)
    return log::term(Op::Equal, read, log::term(Op::Signed, type.load(value.data())));
  const auto* characters = reinterpret_cast<const char*>(value.data());
  if (type.kind == api::Kind::Array && type.element->kind == api::Kind::Char)
    return log::term(Op::SameText, read,
                     std::string_view(characters, strnlen(characters, type.size)), type.size);
  return log::term(Op::Equal, log::term(Op::BytesOf, read), log::ByteView(value).first(type.size));
}

void print_term(Frame& frame, const Statement& statement) {
  const Term& term = statement.get<Term>("term");
  Evaluation evaluation(frame);
  const Bytes value = evaluation.bytes(term);
  frame.require_sound_gates();
  const std::string shown = show(*term.type, value.data());
  const std::string line = text("{} = {}", term.text, shown);
  const log::Value read = evaluation.describe(term);
  log::Value how;
  if (term.type->is_scalar() && (shown == "set" || shown == "null")) {
    how = log::term(Op::OrPoison, term.text + " = ",
                    log::term(Op::Either, log::term(Op::IsSet, read), "set", "null"));
  } else if (term.type->is_scalar() && term.type->kind != api::Kind::Float &&
             shown == std::to_string(static_cast<std::int64_t>(term.type->load(value.data())))) {
    how = log::term(Op::OrPoison, term.text + " = ", log::term(Op::Decimal, read));
  } else if (term.is_stored() && term.type->kind != api::Kind::Pointer &&
             line.find(" set") == std::string::npos) {
    how = log::term(Op::AsBefore, is_unchanged(term, read, value), line, "another value");
  }
  frame.say(line, how);
}

std::string answer(Frame& frame, const Term& comparison) {
  Evaluation evaluation(frame);
  bool poisoned = false;
  script::walk(comparison, [&](const Term& part) {
    if (part.is_stored() && part.type->is_scalar()) {
      const Bytes value = evaluation.bytes(part);
      poisoned = poisoned || is_poison({value.data(), part.type->size});
    }
  });
  const Term& left = comparison.parts[0];
  if (left.type->is_scalar())
    return poisoned ? "poison" : evaluation.number(comparison) != 0 ? "yes" : "no";
  const Bytes first = evaluation.bytes(left);
  const Bytes second = evaluation.bytes(comparison.parts[1]);
  if (poisoned || is_poison(first) || is_poison(second)) return "poison";
  return (first == second) == (comparison.name == "==") ? "yes" : "no";
}

void say_whether(Frame& frame, const Statement& statement) {
  const Term& comparison = statement.get<Term>("comparison");
  const std::string holds = answer(frame, comparison);
  if (const std::string lapse = frame.gates().lapse_while_held(); !lapse.empty()) {
    return frame.say_undecided(comparison.text + ":", {"yes", "no"}, lapse);
  }
  frame.say(text("{}: {}", comparison.text, holds),
            log::term(Op::OrPoison, comparison.text + ": ",
                      log::term(Op::Either, Evaluation(frame).describe(comparison), "yes", "no")));
}

void require_comparison(Frame& frame, const Statement& statement) {
  const Term& comparison = statement.get<Term>("comparison");
  const std::string holds = answer(frame, comparison);
  log::note(Op::Require, Evaluation(frame).describe(comparison), statement.word("reason"));
  if (holds == "poison") {
    // Reading a side says whose fault it is.
    for (const Term& side : comparison.parts) Evaluation(frame, "").bytes(side);
    log::note(Op::Failed);
    throw driver::Failure(text("the driver did not write a value in '{}'", comparison.text));
  }
  if (holds == "no") throw driver::Unsupported(statement.word("reason"));
}

void require_attribute(Frame& frame, const Statement& statement) {
  const auto attribute = static_cast<CUdevice_attribute>(number_of(frame, statement, "attribute"));
  // A driver that is older than the attribute does not know it.
  int ignored = 0;
  if (frame.plumbing().attempt<Id::DeviceGetAttribute>(
          &ignored, attribute, frame.device().handle) == CUDA_ERROR_INVALID_VALUE ||
      frame.device().attribute(frame.plumbing(), attribute) == 0) {
    throw driver::Unsupported(
        text("the device does not report {}", statement.get<Term>("attribute").text));
  }
}

void view(Frame& frame, const Statement& statement) {
  const std::size_t size = statement.get<script::Shape>("shape").size();
  auto& buffer = frame.once<Buffer>(statement, frame.cu(), "view", size);
  buffer.is_whole = false;
  buffer.lifetime = {};
  buffer.device = number_of(frame, statement, "address");
  if (buffer.device == 0)
    throw driver::Failure(text("the address of '{}' is null", statement.word("name")));
  const bool on_host = statement.verb == "host-view";
  if (on_host) buffer.host = reinterpret_cast<std::uint8_t*>(buffer.device);
  // A view of a range may outlast its mappings, or come before some of them.
  if (const auto allocation = frame.ledger().allocations.at(buffer.device);
      allocation && !allocation->is_mapping) {
    if (size > allocation->end - buffer.device)
      throw std::logic_error(text("'{}' is larger than its allocation", statement.word("name")));
    if (on_host && allocation->on_device)
      throw std::logic_error("the host cannot reach device memory; use 'view'");
    buffer.lifetime = allocation->lifetime;
  }
  frame.objects().name(statement.word("name"), buffer);
  log::note(Op::Spans, buffer.device, size);
  if (!statement.has("values")) return;
  Bytes content(size);
  statement.get<script::Datum>("values").write(content, frame.surroundings());
  frame.fill(buffer, content);
  if (buffer.on_device()) frame.plumbing().call<Id::CtxSynchronize>();
}

// The block is prepared when it is reached, since its context may not exist until then.
void perform_in_context(Frame& frame, const Statement& statement) {
  CUcontext outer = nullptr;
  frame.plumbing().call<Id::CtxGetCurrent>(&outer);
  frame.plumbing().call<Id::CtxSetCurrent>(
      reinterpret_cast<CUcontext>(number_of(frame, statement, "context")));
  Frame inner = frame;
  inner.follow_current_context();
  Context& context = inner.context();
  const std::size_t uploaded = context.scratch.device_bytes_used();
  Frame preparing = inner;
  preparing.prepare(statement.get<Block>("body"));
  inner.attach();
  context.scratch.upload(uploaded);
  if (!frame.gates().any_held()) frame.plumbing().call<Id::CtxSynchronize>();
  inner.perform(statement.get<Block>("body"));
  frame.plumbing().call<Id::CtxSetCurrent>(outer);
  frame.follow_current_context();
}

std::string too_many_turns(std::uint64_t count) {
  return text("a loop takes from 0 to {} turns, with those of the loops in it, and not {}",
              script::limits::turns, static_cast<std::int64_t>(count));
}

// As far as they are known before the case runs.
std::uint64_t turns_of(const Statement& statement) {
  if (!statement.has("body")) return 1;
  std::uint64_t inner = 1;
  for (const Statement& each : statement.get<Block>("body"))
    inner = std::max(inner, turns_of(each));
  if (statement.verb != "loop") return inner;
  const Term& count = statement.get<Term>("count");
  if (count.form != Term::Form::Number) return inner;
  const std::uint64_t turns = api::times(count.number, inner);
  if (turns > script::limits::turns) count.fail(too_many_turns(turns));
  return turns;
}

void check_loop(const Statement& statement) { turns_of(statement); }

void loop(Frame& frame, const Statement& statement) {
  const std::uint64_t count = number_of(frame, statement, "count");
  const std::uint64_t turns = api::times(frame.turns_around, count);
  if (turns > script::limits::turns) throw std::length_error(too_many_turns(turns));
  const std::uint64_t around = std::exchange(frame.turns_around, turns);
  Value& counter = frame.once<Value>(statement, script::value_type("u64"));
  counter.stays = true;
  if (statement.has("name")) frame.variables().name(statement.word("name"), counter);
  const log::Block logged(Op::Loop, Op::EndLoop);
  for (std::uint64_t i = 0; i < count; ++i) {
    log::note(Op::Statement, statement.location.line);
    log::note(Op::Turn);
    log::add_variable(counter.type, counter.bytes().data(), statement.word("name"));
    std::memcpy(counter.bytes().data(), &i, sizeof i);
    ++frame.case_state().loop_turns;
    frame.perform(statement.get<Block>("body"));
  }
  frame.turns_around = around;
}

}  // namespace

void add_call_verbs(Language& language) {
  language.evaluate = evaluate;
  for (const BuiltIn& row : built_ins())
    language.grammar.built_in_values.emplace(row.name, row.type);
  language.add({
      {"<function:function>",
       [](Frame& frame, const Statement& statement) {
         make_plain_call(frame, statement.get<Term>("function"));
       },
       Evaluation::prepare},
      {"let <definition:definition>", define, Evaluation::prepare},
      {"print <term:term>", print_term},
      {"whether <comparison:comparison>", say_whether},
      {"require attribute <attribute:CUdevice_attribute>", require_attribute, require_attribute},
      {"require <comparison:comparison> else <reason:text>", require_comparison},
      {"<kind:view|host-view> <name:+buffer> <shape:shape> at <address:CUdeviceptr> [= "
       "<values:values>]",
       view},
      {"in <context:CUcontext> <body:block>", perform_in_context},
      {"loop <count:u64> as <name:+counter> <body:block>", loop, prepare_body, check_loop},
      {"loop <count:u64> <body:block>", loop, prepare_body, check_loop},
  });
}

}  // namespace cuconform::exec
