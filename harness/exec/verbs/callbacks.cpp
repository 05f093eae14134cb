// Verbs for host functions and stream callbacks that remember how they were called.
#include "exec/state/frame.hpp"

namespace cuconform::exec {
namespace {

struct Callback {
  explicit Callback(const driver::Api& api) : cu(api), event(api) {}

  void run() {
    try {
      if (event.get() != nullptr) answer = cu.attempt<Id::EventQuery>(event.get());
    } catch (const std::exception&) {
      thrown = std::current_exception();  // it must not unwind through the driver
    }
    ++runs;
  }

  const driver::Api& cu;
  driver::OwnedEvent event;  // for one that calls the driver to ask about
  CUstream created_stream = nullptr;
  bool is_host_function = false;
  log::Value logged;

  // Written before `runs`.
  CUresult status = CUDA_SUCCESS;
  bool given_other_stream = false;
  std::optional<CUresult> answer;
  std::exception_ptr thrown;
  std::atomic<int> runs = 0;
};

void enqueue_callback(Frame& frame, const Statement& statement) {
  auto& callback =
      frame.objects().name(statement.word("name"), frame.objects().keep<Callback>(frame.cu()));
  if (statement.has("calling-back")) callback.event.make<Id::EventCreate>(0U);
  CUstream stream = frame.stream(statement);
  callback.is_host_function = statement.word("kind") == "host-function";
  if (statement.has("calling-back")) log::note(Op::Refuse, "its callback calls the driver");
  callback.logged = log::term(Op::Callback, statement.word("name"), Address(&callback));
  log::meaning(&callback, log::term(Op::AddressOf, callback.logged));
  if (callback.is_host_function) {
    const CUhostFn function = [](void* self) { static_cast<Callback*>(self)->run(); };
    log::meaning(function, {Op::CountCall});
    return frame.cu().call<Id::LaunchHostFunc>(stream, function, &callback);
  }
  // A default stream has several spellings, and a driver may hand back any of them.
  if (!frame.is_built_in_stream(statement.word("stream", "default"))) {
    callback.created_stream = stream;
    log::note(Op::ExpectStream, callback.logged, stream);
  }
  const CUstreamCallback function = [](CUstream given, CUresult status, void* pointer) {
    auto& self = *static_cast<Callback*>(pointer);
    self.status = status;
    self.given_other_stream = self.created_stream != nullptr && given != self.created_stream;
    self.run();
  };
  log::meaning(function, {Op::CountCallback});
  frame.cu().call<Id::StreamAddCallback>(stream, function, &callback, 0U);
}

void report_callback(Frame& frame, const Statement& statement) {
  const std::string name = statement.word("callback");
  const auto& callback = frame.objects().get<Callback>(name);
  // After a fault, a wait can return its error before the callbacks have been told.
  if (frame.report().saw_expected_error && !callback.is_host_function) {
    poll(frame.scaled(5s), [&] { return callback.runs > 0; });
    log::note(Op::AwaitCallback, callback.logged);
  }
  const int runs = callback.runs;
  frame.require_sound_gates();
  const log::Value how = log::term(Op::Joined, name, log::term(Op::Report, callback.logged));
  if (runs != 1) return frame.say(text("{} ran {} times", name, runs), how);
  if (callback.thrown) std::rethrow_exception(callback.thrown);
  std::string line = name + " ran once";
  if (callback.status != CUDA_SUCCESS) line += ", with an error";
  if (callback.given_other_stream) line += ", for another stream";
  if (callback.answer) line += ", and was answered " + driver::result_name(*callback.answer);
  frame.say(line, how);
}

}  // namespace

void add_callback_verbs(Language& language) {
  language.add({
      {"enqueue <kind:host-function|callback> <name:+callback> [on <stream:stream>] [calling-back]",
       enqueue_callback},
      {"report <callback:callback>", report_callback},
  });
}

}  // namespace cuconform::exec
