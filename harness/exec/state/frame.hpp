// What a verb works with: the variant that is running, and one thread's place in it.
#pragma once

#include <functional>

#include "exec/plan/case.hpp"
#include "exec/plan/table.hpp"
#include "exec/resources/memory.hpp"
#include "exec/state/ending.hpp"
#include "exec/state/gates.hpp"
#include "exec/state/ledger.hpp"
#include "exec/state/objects.hpp"
#include "exec/state/report.hpp"
#include "exec/state/session.hpp"
#include "exec/state/variables.hpp"
#include "log/logger.hpp"

namespace cuconform::exec {

using driver::Clock;
using driver::Id;
using log::Address;
using log::Op;
using namespace std::chrono_literals;

// What the variants of one request share.
struct CaseState {
  // After this many of one kind, the rest of the case stops waiting long for the same thing.
  static constexpr int enough = 3;

  BufferCache buffers;
  std::atomic<int> stalls = 0;    // controls that never overtook
  std::atomic<int> lapses = 0;    // variants whose gates had to be opened
  std::atomic<int> expiries = 0;  // spins and waits that ran to their end
  std::atomic<std::int64_t> loop_turns = 0;
  bool kernels_run = false;
};

struct Request {
  std::size_t variant = 0;
  int patience = 0;
  bool trace = false;
  int peer = -1;         // the ordinal of a second device, if the run has one
  std::string log = {};  // the file to write for export; nothing may have run in this process
  bool measure = false;  // otherwise measured lines run once, and give no figure
};

// What one variant is to do.
struct Plan {
  const Case& test;
  const Request request;
  const script::Program& program = test.programs[test.variants[request.variant].program];
  const Setting& setting = matrix()[test.variants[request.variant].setting];
};

// What lasts as long as one variant, and is shared by all of its threads.
struct Parts {
  Session& session;
  CaseState& state;
  const Plan plan;
  driver::Api cu;
  Variables variables;
  Objects objects;
  Ledger ledger;
  Gates gates;
  Report report = {};
  Ending ending = {};
};

class Frame {
 public:
  Frame(Parts& parts, Transcript& transcript) : out(&transcript), parts_(&parts) {}

  [[nodiscard]] const Plan& plan() const { return parts_->plan; }
  // By the variant's lookup and family, and for the runner's own needs.
  [[nodiscard]] const driver::Api& cu() const { return parts_->cu; }
  [[nodiscard]] const driver::Api& plumbing() const { return session().plumbing; }
  [[nodiscard]] Session& session() const { return parts_->session; }
  [[nodiscard]] CaseState& case_state() const { return parts_->state; }
  [[nodiscard]] Objects& objects() const { return parts_->objects; }
  [[nodiscard]] Variables& variables() const { return parts_->variables; }
  [[nodiscard]] Ledger& ledger() const { return parts_->ledger; }
  [[nodiscard]] Gates& gates() const { return parts_->gates; }
  [[nodiscard]] Report& report() const { return parts_->report; }
  [[nodiscard]] Ending& ending() const { return parts_->ending; }

  void perform(const script::Block& block) { apply(&Verb::perform, block); }
  void prepare(const script::Block& block) { apply(&Verb::prepare, block); }

  // `how` gives the line in an exported program. A variant that says one without it has none.
  void say(std::string line, const log::Value& how = {}) const { tell({std::move(line)}, how); }
  void tell(Said said, const log::Value& how) const;
  // For a line that follows from what the statement's calls wrote, and from nothing else.
  void say_from_answers(const std::string& line) const;
  // Says "SUBJECT undecided", in the place of one of `answers`.
  void say_undecided(const std::string& subject, Words answers, const std::string& reason) const;

  [[nodiscard]] Context& context() const;
  [[nodiscard]] Context* context_or_null() const { return context_; }
  // That of the context.
  [[nodiscard]] const driver::Device& device() const;
  // Throws Unsupported if the run has one device.
  [[nodiscard]] const driver::Device& peer() const;
  // `which` is "own", for the context that the variant starts in, "other" or "peer".
  void switch_to(std::string_view which);
  // After a call that may have changed the calling thread's context.
  void follow_current_context();
  void leave_context() { context_ = nullptr; }
  // Makes this frame's context current on the calling thread.
  void attach() const;

  // One of the runner's own kernels, from ptx/harness/FILE.ptx.
  [[nodiscard]] CUfunction own_kernel(const std::string& file, const std::string& name) const {
    return session().own_kernel(context(), file, name);
  }
  void at_end(std::function<void()> action) const { ending().at_end(context(), std::move(action)); }

  // Makes a stream, event, graph or executable that has a name, and that ends with the variant.
  template <Id create, class... Types>
  void make(const std::string& name, Types... arguments) const {
    std::remove_pointer_t<api::Parameter<create, 0>> made{};
    cu().call<create>(&made, arguments...);
    ledger().own(create, made);
    log::note(Op::Name, name, Address(made));
    variables().set(name, *api::parameters(create).front().type->element, &made);
  }
  // The same for what the runner needs, and has no name.
  template <class Owner, Id create, class... Types>
  Owner& owned(Types... arguments) const {
    auto& owner = objects().keep<Owner>(cu());
    owner.template make<create>(arguments...);
    return owner;
  }
  // Queues `function` as a host function or as a stream callback. `meaning` is what the log calls
  // it.
  template <CUhostFn function>
  void run_on_host(CUstream stream, bool as_callback, Op meaning, void* data) const {
    log::meaning(function, {meaning});
    if (!as_callback) return cu().call<Id::LaunchHostFunc>(stream, function, data);
    const CUstreamCallback callback = [](CUstream, CUresult, void* given) { function(given); };
    log::meaning(callback, log::term(Op::AsCallback, meaning));
    cu().call<Id::StreamAddCallback>(stream, callback, data, 0U);
  }
  // The handle that a field names. Throws if it has been destroyed.
  template <class Handle>
  [[nodiscard]] Handle handle(const Statement& statement, std::string_view field) const {
    return reinterpret_cast<Handle>(variables().handle(statement.word(field)));
  }

  [[nodiscard]] CUstream stream_named(const std::string& name) const;
  [[nodiscard]] bool is_built_in_stream(const std::string& name) const {
    return contains(plan().test.language.grammar.built_in.at("stream"), name);
  }
  // The stream that a field names, or the default stream if the field is absent.
  [[nodiscard]] CUstream stream(const Statement& statement,
                                std::string_view field = "stream") const;
  [[nodiscard]] bool is_per_thread(CUstream handle) const {
    return handle == CU_STREAM_PER_THREAD ||
           (handle == nullptr && cu().family() == driver::Family::PerThread);
  }
  [[nodiscard]] Buffer& buffer(const script::Place& place) const;
  [[nodiscard]] CUdeviceptr address(const script::Place& place) const {
    return buffer(place).device + place.offset;
  }
  [[nodiscard]] std::uint8_t* host(const script::Place& place) const {
    return buffer(place).host + place.offset;
  }
  void fill(const Buffer& buffer, const script::Bytes& content) const;
  // Host memory as it is now; device memory once the context is idle.
  [[nodiscard]] script::Bytes read(const script::Place& place) const;
  // The same as a term of the log.
  [[nodiscard]] log::Value reading(const script::Place& place) const;
  [[nodiscard]] script::Surroundings surroundings() const;
  // Call it after touching memory that held work may use: past a lapse, that was a race.
  void require_sound_gates() const;

  [[nodiscard]] Clock::duration scaled(Clock::duration duration) const {
    return session().scaled(duration);
  }
  // How long to poll for work to end: `usual`, and more if loops may have queued much before it.
  [[nodiscard]] Clock::duration time_to_finish(Clock::duration usual) const;

  // What `prepare` made for a statement, for `perform` to pick up.
  template <class Type>
  Type& set_aside(const Statement& statement, Type& object, std::string_view role = "") const {
    return objects().name(key_of(statement, role), object);
  }
  template <class Type>
  [[nodiscard]] Type& pick_up(const Statement& statement, std::string_view role = "") const {
    return objects().get<Type>(key_of(statement, role));
  }
  // Made when the statement first runs, and found again in each later turn of a loop.
  template <class Type, class... Arguments>
  Type& once(const Statement& statement, Arguments&&... arguments) const {
    return objects().obtain<Type>(key_of(statement, "once"), std::forward<Arguments>(arguments)...);
  }

  Transcript* out;
  std::uint64_t turns_around = 1;  // of the loops that it is in, multiplied
  bool trying = false;             // a call may be meant to fail
  bool observing = false;          // what is said becomes an observation
  bool watched = false;            // a helper is ready to open the gates if a call blocks

 private:
  static std::string key_of(const Statement& statement, std::string_view role);
  void apply(Action Verb::*stage, const script::Block& block);

  Parts* parts_;
  Context* context_ = nullptr;
};

// For a statement that wraps others.
inline void prepare_body(Frame& frame, const Statement& statement) {
  frame.prepare(statement.get<script::Block>("body"));
}

// Polls until `done` gives true or `limit` has passed. The last look comes after the limit.
bool poll(Clock::duration limit, const std::function<bool()>& done);

Words feature_names();

// Ends the variant as unsupported unless the device reports `feature`, one of feature_names().
void require_feature(const Frame& frame, std::string_view feature);

}  // namespace cuconform::exec
