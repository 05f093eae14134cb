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

Parts parts_for(Session& session, CaseState& state, const Plan& plan) {
  const auto& axes = plan.setting.axes;
  const bool hurried = is_hurried(state, plan.request);
  return {session,
          state,
          plan,
          {session.library, plan.setting.family, plan.setting.lookup,
           text("lookup={} args={}", axes.at("lookup"), axes.at("args"))},
          {},
          {},
          {},
          {session.scaled(hurried ? 100ms : 1000ms), session.scaled(hurried ? 5ms : 150ms)}};
}

}  // namespace

Run::Run(Session& session, const Case& test, CaseState& state, const Request& request)
    : parts_(parts_for(session, state, {test, request})) {
  parts_.cu.is_under_test = true;
}

VariantResult Run::execute() {
  return execute([this](Frame& frame) { frame.prepare(parts_.plan.program.statements); },
                 [this](Frame& frame) { frame.perform(parts_.plan.program.statements); });
}

VariantResult Run::execute(const Step& prepare, const Step& perform) {
  // A trace is read from a log that no folder lists.
  const FileDescriptor unlisted(parts_.plan.request.trace && parts_.plan.request.log.empty()
                                    ? memfd_create("log", MFD_CLOEXEC)
                                    : -1);
  const std::string path =
      unlisted.get() < 0 ? parts_.plan.request.log : text("/proc/self/fd/{}", unlisted.get());
  std::optional<log::Logger> logger;
  if (!path.empty()) logger.emplace(path, !parts_.plan.request.trace);
  guarded([&] {
    parts_.session.library.require_version(parts_.plan.program.newest_name,
                                           parts_.plan.program.newest_version);
    Frame frame(parts_, outcome_.transcript);
    if (!parts_.plan.test.uninitialized) {
      get_ready(prepare);
      frame.switch_to("own");
    }
    perform(frame);
  });
  log::note(Op::Statement, 0);
  finish();
  logger.reset();
  if (parts_.plan.request.trace && !path.empty()) {
    std::ifstream file(path, std::ios::binary);
    const Words calls = log::trace_of(log::Reader(file));
    outcome_.trace.insert(outcome_.trace.begin(), calls.begin(), calls.end());
  }
  return std::move(outcome_);
}

void Run::get_ready(const Step& prepare) {
  parts_.state.buffers.begin_variant();
  Frame frame(parts_, outcome_.transcript);
  frame.switch_to("own");
  prepare(frame);
  log::note(Op::Statement, 0);
  for (const Ending::Tasks& tasks : parts_.ending.all()) {
    parts_.session.make_current(tasks.context);
    tasks.context->scratch.upload();
    parts_.session.plumbing.call<Id::CtxSynchronize>();
  }
}

void Run::finish() {
  parts_.gates.release("");
  // A case that provoked a sticky error has said all that it can, and its process ends with it.
  if (parts_.plan.test.isolated && parts_.report.saw_expected_error) return;
  guarded([this] { parts_.ledger.end_captures(parts_.session.plumbing); });
  const std::vector<Ending::Tasks> all = parts_.ending.all();
  for (const Ending::Tasks& tasks : all) {
    const log::Aside aside;
    for (const auto& action : tasks.at_end) guarded(action);
  }
  guarded([&] {
    try {
      for (const Ending::Tasks& tasks : all) {
        parts_.session.make_current(tasks.context);
        parts_.session.plumbing.call<Id::CtxSynchronize>();
      }
    } catch (const driver::CallFailed&) {
      outcome_.restart = true;
      throw;
    }
  });
  if (const std::string cause = parts_.gates.lapse_cause(); !cause.empty()) {
    parts_.report.doubt(cause);
    ++parts_.state.lapses;
  }
  if (outcome_.error || outcome_.mistake || outcome_.abandoned || !outcome_.unsupported.empty() ||
      !outcome_.avoided.empty()) {
    return;
  }
  guarded([&] {
    if (const std::string name = parts_.gates.unfinished(); !name.empty()) {
      throw driver::Failure(
          text("the gate on '{}' had not run when cuCtxSynchronize returned", name));
    }
    for (const Ending::Tasks& tasks : all) {
      if (all.size() > 1) parts_.session.make_current(tasks.context);
      tasks.context->scratch.download();
      for (const auto& action : tasks.when_idle) action();
    }
  });
}

void Run::clean_up() {
  parts_.gates.forget_released();
  // The case's contexts go last, since the runner's own objects may be in them.
  parts_.ledger.undo_within_contexts(parts_.cu, parts_.session);
  parts_.objects.clear();
  parts_.ledger.undo_contexts(parts_.cu, parts_.session);
  for (Context* context : parts_.ending.take_contexts()) {
    // Those that the case made have gone, and their leftovers with them.
    if (!context->lifetime.is_over() && parts_.session.keeps(context->handle))
      parts_.ledger.leftovers.overwrite(parts_.session, *context, parts_.cu.executables_made);
  }
  parts_.session.forget_variant();
}

bool Run::memory_is_full() const {
  std::size_t free = 0;
  std::size_t total = 0;
  try {
    parts_.session.plumbing.call<Id::MemGetInfo_v2>(&free, &total);
  } catch (const std::runtime_error&) {
    return true;  // it needs a context, and there may have been no room for one
  }
  return free < 2 * script::limits::buffer_bytes && free < total / 2;
}

// The first reason to stop is the one reported.
void Run::guarded(const std::function<void()>& step) {
  const auto fail = [this](VariantResult::Error error) {
    error.line = parts_.report.blamed_line();
    if (!outcome_.error && !outcome_.mistake && outcome_.avoided.empty())
      outcome_.error = std::move(error);
  };
  const auto own_up = [this](const char* message) {
    if (!outcome_.error && !outcome_.mistake)
      outcome_.mistake = {message, parts_.report.blamed_line()};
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
