#include "exec/run.hpp"

#include <sys/mman.h>

#include <fstream>

#include "log/views/trace.hpp"

namespace cuconform::exec {
namespace {

// Once a case's gates have lapsed a few times, the rest of it finds that out sooner. A retry gets
// the whole time again.
bool is_hurried(const CaseState& state, const Request& request) {
  return state.lapses >= CaseState::enough && request.patience == 0;
}

}  // namespace

Run::Run(Session& session, const Case& test, CaseState& state, const Request& request)
    : session_(session),
      test_(test),
      state_(state),
      request_(request),
      program_(test.programs[test.variants[request.variant].program]),
      setting_(matrix()[test.variants[request.variant].setting]),
      cu_(session.library, setting_.family, setting_.lookup,
          text("lookup={} args={}", setting_.axes.at("lookup"), setting_.axes.at("args"))),
      gates_(session.scaled(is_hurried(state, request) ? 100ms : 1000ms),
             session.scaled(is_hurried(state, request) ? 5ms : 150ms)),
      parts_{test,       test.language, program_, setting_,         request_,
             session,    state,         cu_,      session.plumbing, objects_,
             variables_, ledger_,       gates_,   report_,          ending_},
      outcome_(report_.outcome()) {
  cu_.is_under_test = true;
}

Outcome Run::execute() {
  return execute([this](Frame& frame) { frame.prepare(program_.statements); },
                 [this](Frame& frame) { frame.perform(program_.statements); });
}

Outcome Run::execute(const Step& prepare, const Step& perform) {
  // A trace is read from a log that no folder lists.
  const FileDescriptor unlisted(
      request_.trace && request_.log.empty() ? memfd_create("log", MFD_CLOEXEC) : -1);
  const std::string path =
      unlisted.get() < 0 ? request_.log : text("/proc/self/fd/{}", unlisted.get());
  std::optional<log::Logger> logger;
  if (!path.empty()) logger.emplace(path, !request_.log.empty());
  guarded([&] {
    session_.library.require_version(program_.newest_name, program_.newest_version);
    Frame frame(parts_, outcome_.transcript);
    if (!test_.uninitialized) {
      get_ready(prepare);
      frame.switch_to("own");
    }
    perform(frame);
  });
  log::note(Op::Statement, 0);
  finish();
  logger.reset();
  if (request_.trace && !path.empty()) {
    std::ifstream file(path, std::ios::binary);
    const Words calls = log::trace_of(log::Reader(file));
    outcome_.trace.insert(outcome_.trace.begin(), calls.begin(), calls.end());
  }
  return std::move(outcome_);
}

void Run::get_ready(const Step& prepare) {
  state_.buffers.begin_variant();
  Frame frame(parts_, outcome_.transcript);
  frame.switch_to("own");
  prepare(frame);
  log::note(Op::Statement, 0);
  for (const Ending::Tasks& tasks : ending_.all()) {
    session_.make_current(tasks.context);
    tasks.context->scratch.upload();
    session_.plumbing.call<Id::CtxSynchronize>();
  }
}

void Run::finish() {
  gates_.release("");
  // A case that provoked a sticky error has said all that it can, and its process ends with it.
  if (test_.isolated && report_.saw_expected_error) return;
  guarded([this] { ledger_.end_captures(session_.plumbing); });
  const std::vector<Ending::Tasks> all = ending_.all();
  for (const Ending::Tasks& tasks : all) {
    const log::Aside aside;
    for (const auto& action : tasks.at_end) guarded(action);
  }
  guarded([&] {
    try {
      for (const Ending::Tasks& tasks : all) {
        session_.make_current(tasks.context);
        session_.plumbing.call<Id::CtxSynchronize>();
      }
    } catch (const driver::CallFailed&) {
      outcome_.restart = true;
      throw;
    }
  });
  if (const std::string cause = gates_.lapse_cause(); !cause.empty()) {
    report_.doubt(cause);
    ++state_.lapses;
  }
  if (outcome_.error || outcome_.mistake || outcome_.abandoned || !outcome_.unsupported.empty() ||
      !outcome_.avoided.empty()) {
    return;
  }
  guarded([&] {
    if (const std::string name = gates_.unfinished(); !name.empty()) {
      throw driver::Failure(
          text("the gate on '{}' had not run when cuCtxSynchronize returned", name));
    }
    for (const Ending::Tasks& tasks : all) {
      if (all.size() > 1) session_.make_current(tasks.context);
      tasks.context->scratch.download();
      for (const auto& action : tasks.when_idle) action();
    }
  });
}

void Run::clean_up() {
  gates_.forget_released();
  // The case's contexts go last, since the runner's own objects may be in them.
  ledger_.undo_within_contexts(cu_, session_);
  objects_.clear();
  ledger_.undo_contexts(cu_, session_);
  for (Context* context : ending_.take_contexts()) {
    // Those that the case made have gone, and their leftovers with them.
    if (!context->lifetime.is_over() && session_.keeps(context->handle))
      ledger_.leftovers.overwrite(session_, *context, cu_.executables_made);
  }
  session_.forget_variant();
}

bool Run::memory_is_full() const {
  std::size_t free = 0;
  std::size_t total = 0;
  try {
    session_.plumbing.call<Id::MemGetInfo_v2>(&free, &total);
  } catch (const std::runtime_error&) {
    return true;  // it needs a context, and there may have been no room for one
  }
  return free < 2 * script::limits::buffer_bytes && free < total / 2;
}

// The first reason to stop is the one reported.
void Run::guarded(const std::function<void()>& step) {
  const auto fail = [this](Outcome::Error error) {
    error.line = report_.blamed_line();
    if (!outcome_.error && !outcome_.mistake && outcome_.avoided.empty())
      outcome_.error = std::move(error);
  };
  const auto own_up = [this](const char* message) {
    if (!outcome_.error && !outcome_.mistake) outcome_.mistake = {message, report_.blamed_line()};
  };
  const auto abandon = [this](const std::string& reason) {
    outcome_.inconclusive = reason;
    outcome_.abandoned = true;
  };
  try {
    step();
  } catch (const driver::CallFailed& failed) {
    if (driver::means_busy(failed.result) &&
        (failed.result != CUDA_ERROR_OUT_OF_MEMORY || memory_is_full())) {
      abandon(text("the GPU is unavailable or full ({})", failed.what()));
    } else {
      fail({failed.what(), 0, failed.call, driver::result_name(failed.result)});
    }
  } catch (const driver::ProcessLost& lost) {
    fail({lost.what(), 0, "", "", lost.verdict});
  } catch (const driver::Missing& missing) {
    fail({missing.what(), 0, missing.call, "", "", missing.name, missing.version});
  } catch (const driver::Failure& failure) {
    fail({failure.what(), 0, failure.call, ""});
  } catch (const driver::Unsupported& unsupported) {
    outcome_.unsupported = unsupported.what();
  } catch (const driver::Abandoned& abandoned) {
    abandon(abandoned.what());
  } catch (const driver::Avoided& avoided) {
    if (outcome_.avoided.empty()) outcome_.avoided = avoided.what();
  } catch (const driver::Unusable&) {
    throw;
  } catch (const std::bad_alloc&) {
    own_up("the runner ran out of host memory");
  } catch (const std::exception& mistake) {
    own_up(mistake.what());
  }
}

}  // namespace cuconform::exec
