#include "exec/state/frame.hpp"

#include <algorithm>
#include <thread>

#include "exec/resources/host_word.hpp"

namespace cuconform::exec {

void Frame::apply(Action Verb::*stage, const script::Block& block) {
  for (const Statement& statement : block) {
    const Action action = plan().test.language.verbs[statement.form].*stage;
    if (action == nullptr) continue;
    log::note(Op::Statement, statement.location.line);
    try {
      action(*this, statement);
    } catch (const std::exception&) {
      report().blame(statement.location.line);
      throw;
    }
  }
}

void Frame::tell(Said said, const log::Value& how) const {
  if (how.op != Op::None) {
    observing ? log::note(Op::Observe, how) : log::note(Op::Say, said.text, how);
  } else if (!observing) {
    log::note(Op::Say, said.text);
  }
  out->push_back(std::move(said));
  script::limits::require_keepable(out->size(), "lines");
}

void Frame::say_from_answers(const std::string& line) const {
  say(line, log::term(Op::AsBefore, Op::SameAnswers, line, "another answer"));
}

void Frame::say_undecided(const std::string& subject, Words answers,
                          const std::string& reason) const {
  report().doubt(reason);
  tell({subject + " undecided", false, std::move(answers)}, {});
}

Context& Frame::context() const {
  if (context_ == nullptr || context_->lifetime.is_over()) {
    throw std::logic_error("there is no context here; use 'context own'");
  }
  return *context_;
}

const driver::Device& Frame::device() const {
  session().find_devices();
  return context_ != nullptr ? context_->device : session().device();
}

const driver::Device& Frame::peer() const {
  session().find_devices();
  const auto found =
      std::ranges::find(session().devices(), plan().request.peer, &driver::Device::ordinal);
  if (found == session().devices().end() || &*found == &session().device()) {
    throw driver::Unsupported("the case needs a second device");
  }
  return *found;
}

void Frame::switch_to(std::string_view which) {
  session().find_devices();
  const bool own_is_primary = plan().program.chosen("context") == "primary";
  context_ = &session().enter(which == "peer" ? peer() : session().device(),
                              own_is_primary == (which != "other") ? "primary" : "created");
  ending().use(*context_);
}

void Frame::follow_current_context() {
  CUcontext current = nullptr;
  plumbing().call<Id::CtxGetCurrent>(&current);
  context_ = current == nullptr ? nullptr : session().find(current);
  try {
    if (current != nullptr && context_ == nullptr) context_ = &session().adopt(current);
  } catch (const driver::CallFailed&) {
    // It has been destroyed or reset, and is current in name only.
  }
  driver::Lifetime::current() = context_ != nullptr ? context_->lifetime : driver::Lifetime();
  if (context_ != nullptr) ending().use(*context_);
}

void Frame::attach() const {
  if (context_ != nullptr && !context_->lifetime.is_over()) session().make_current(context_);
}

CUstream Frame::stream_named(const std::string& name) const {
  if (name == "default") return plan().setting.default_stream;
  if (name == "null") return nullptr;
  if (name == "legacy") return CU_STREAM_LEGACY;
  if (name == "per-thread") return CU_STREAM_PER_THREAD;
  return reinterpret_cast<CUstream>(variables().handle(name));
}

CUstream Frame::stream(const Statement& statement, std::string_view field) const {
  return stream_named(statement.word(field, "default"));
}

Buffer& Frame::buffer(const script::Place& place) const {
  auto& found = objects().get<Buffer>(place.buffer);
  if (!found.lifetime.is_over()) return found;
  throw std::logic_error(text("'{}' has been freed, or has gone with its context", place.buffer));
}

void Frame::fill(const Buffer& buffer, const script::Bytes& content) const {
  if (buffer.on_device())
    return plumbing().call<Id::MemcpyHtoD_v2>(buffer.device, content.data(), content.size());
  log::note(Op::Store, Address(buffer.host), content);
  std::copy_n(content.data(), content.size(), buffer.host);
  drain_stores();
}

script::Bytes Frame::read(const script::Place& place) const {
  script::Bytes bytes(place.shape.size(), script::poison);
  if (!buffer(place).on_device()) {
    std::copy_n(host(place), bytes.size(), bytes.begin());
    require_sound_gates();
    return bytes;
  }
  if (gates().any_held_here()) {
    throw std::logic_error(text("reading '{}' waits for the device; 'release' first", place.text));
  }
  const log::Aside aside;
  plumbing().call<Id::CtxSynchronize>();
  plumbing().call<Id::MemcpyDtoH_v2>(bytes.data(), address(place), bytes.size());
  return bytes;
}

log::Value Frame::reading(const script::Place& place) const {
  return buffer(place).on_device()
             ? log::term(Op::Download, Address(address(place)), place.shape.size())
             : log::term(Op::Load, Address(host(place)), place.shape.size());
}

script::Surroundings Frame::surroundings() const {
  return {[this](const script::Place& place) {
            log::note(Op::Needs, Address(address(place)));
            return log::embedded(address(place));
          },
          plan().request.variant, session().options.time_scale,
          [this](const script::Term& term) {
            return log::embedded(plan().test.language.evaluate(*this, term));
          },
          [](log::ByteView bytes, std::uint64_t state) {
            if (bytes.size() > 16) log::note(Op::Pattern, bytes, state);
          }};
}

Clock::duration Frame::time_to_finish(Clock::duration usual) const {
  constexpr Clock::duration longest = 15s;  // which a call that blocks is given too
  return scaled(std::min(usual + case_state().loop_turns.load() * 1ms, longest));
}

void Frame::require_sound_gates() const {
  if (const std::string cause = gates().lapse_while_held(); !cause.empty()) {
    throw driver::Abandoned(cause);
  }
}

std::string Frame::key_of(const Statement& statement, std::string_view role) {
  return text("{} {}", role, static_cast<const void*>(&statement));
}

bool poll(Clock::duration limit, const std::function<bool()>& done) {
  const Clock::time_point start = Clock::now();
  for (;;) {
    const Clock::duration spent = Clock::now() - start;
    if (done()) return true;
    if (spent > limit) return false;
    // A driver that runs on the CPU may need this core.
    if (spent > 200us) std::this_thread::yield();
  }
}

}  // namespace cuconform::exec
