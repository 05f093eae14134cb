#include "exec/state/gates.hpp"

#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <utility>

#include "exec/resources/host_word.hpp"
#include "log/logger.hpp"
#include "support/text.hpp"

namespace cuconform::exec {
namespace {

std::atomic<int> ending_signal = 0;

}  // namespace

// Never calls the driver, so no lock inside the driver can hold it up.
class Warden {
 public:
  static Warden& instance() {
    // Never destroyed: a driver may call exit() from any thread, at any time.
    static auto* const warden = new Warden;
    return *warden;
  }

  void watch(Gates* gates) {
    const std::lock_guard lock(mutex_);
    watched_ = gates;
  }

 private:
  Warden() {
    std::thread([this] {
      for (;;) {
        std::this_thread::sleep_for(std::chrono::milliseconds(4));
        look();
      }
    }).detach();
  }

  void look() {
    const std::lock_guard lock(mutex_);
    if (const int signal = ending_signal) {
      if (watched_ != nullptr) watched_->lapse("interrupted");
      _exit(128 + signal);
    }
    if (watched_ != nullptr) watched_->inspect();
  }

  std::mutex mutex_;
  Gates* watched_ = nullptr;
};

Gates::Gates(driver::Clock::duration longest_shut, driver::Clock::duration longest_call)
    : longest_shut_(longest_shut), longest_call_(longest_call) {
  Warden::instance().watch(this);
}

Gates::~Gates() { Warden::instance().watch(nullptr); }

void Gates::end_on_signals() {
  Warden::instance();
  for (const int number : {SIGTERM, SIGINT}) {
    (void)std::signal(number, [](int signal) { ending_signal = signal; });
  }
}

void Gates::add(const Gate& gate) {
  const std::lock_guard lock(mutex_);
  gates_.emplace_back(gate).is_shut_in_export = !log::Aside::is_on();
  gate.reports
      ? log::note(log::Op::Shut, log::Address(gate.words))
      : log::note(log::Op::ShutAt, log::Address(gate.words),
                  log::term(log::Op::Hex, gate.words->open), log::term(log::Op::Hex, gate.key));
  if (!lapse_.empty()) store_release(&gate.words->open, gate.key);
}

std::deque<Gate> Gates::release(std::string_view name) {
  const std::lock_guard lock(mutex_);
  std::deque<Gate> running;
  for (Gate& gate : gates_) {
    if (!name.empty() && gate.name != name) continue;
    // A call that blocked here, and had the gate opened, may not block in an exported program.
    if (log::is_exporting() && std::exchange(gate.is_shut_in_export, false))
      log::note(log::Op::Release, log::Address(gate.words));
    if (gate.released) continue;
    gate.released = true;
    if (load_acquire(&gate.words->state) == GateWords::Running) running.push_back(gate);
    store_release(&gate.words->open, gate.key);
  }
  return running;
}

void Gates::lapse(const std::string& cause, const char* blocked_call) {
  const std::lock_guard lock(mutex_);
  if (lapse_.empty()) {
    lapse_ = cause;
    blocked_call_ = blocked_call;
  }
  for (const Gate& gate : gates_) store_release(&gate.words->open, gate.key);
}

void Gates::forget_released() {
  static GateWords gone{1, GateWords::Opened, 0};
  const std::lock_guard lock(mutex_);
  for (Gate& gate : gates_) {
    if (!gate.released) continue;
    if (lapse_.empty() && load_acquire(&gate.words->state) == GateWords::Expired) {
      lapse_ = "a gate expired";
    }
    gate.words = &gone;
  }
}

void Gates::orphan_those_of(std::thread::id exited) {
  const std::lock_guard lock(mutex_);
  for (Gate& gate : gates_) {
    if (gate.owner == exited && !gate.released) gate.orphaned = true;
  }
}

bool Gates::any_held() const { return held_elsewhere || any_held_here(); }

bool Gates::any_held_here() const {
  const std::lock_guard lock(mutex_);
  return std::any_of(gates_.begin(), gates_.end(), [](const Gate& g) { return !g.released; });
}

bool Gates::any_shut() const {
  const bool held = any_held();
  const std::lock_guard lock(mutex_);
  return held && lapse_.empty();
}

const Gate* Gates::held_by_this_thread() const {
  const std::lock_guard lock(mutex_);
  const auto found = std::find_if(gates_.rbegin(), gates_.rend(), [](const Gate& gate) {
    return gate.owner == std::this_thread::get_id() && !gate.released;
  });
  return found == gates_.rend() ? nullptr : &*found;
}

std::string Gates::lapse_cause() {
  const std::lock_guard lock(mutex_);
  for (const Gate& gate : gates_) {
    if (lapse_.empty() && load_acquire(&gate.words->state) == GateWords::Expired) {
      lapse_ = "a gate expired";
    }
  }
  return lapse_;
}

std::string Gates::lapse_while_held() { return any_held() ? lapse_cause() : ""; }

std::string Gates::blocked_call() const {
  const std::lock_guard lock(mutex_);
  return blocked_call_;
}

std::string Gates::unfinished() const {
  const std::lock_guard lock(mutex_);
  for (const Gate& gate : gates_) {
    if (!gate.reports || gate.orphaned) continue;
    if (load_acquire(&gate.words->state) >= GateWords::Opened) continue;
    log::check(false, log::term(log::Op::HasEnded, log::Address(gate.words)),
               "a gate had not run when the wait returned");
    return gate.name;
  }
  return "";
}

void Gates::inspect() {
  driver::Clock::duration age{};
  {
    const std::lock_guard lock(mutex_);
    const auto oldest =
        std::find_if(gates_.begin(), gates_.end(), [](const Gate& g) { return !g.released; });
    if (oldest == gates_.end() || !lapse_.empty()) return;
    age = driver::Clock::now() - oldest->since;
  }
  const bool too_old = age > longest_shut_;
  const char* blocked = driver::call_longer_than(longest_call_);
  if (blocked != nullptr && age > longest_call_ && (too_old || calls_watched == 0)) {
    lapse(text("{} blocked while a gate was shut", blocked), blocked);
  } else if (too_old) {
    lapse("a gate expired");
  }
}

}  // namespace cuconform::exec
