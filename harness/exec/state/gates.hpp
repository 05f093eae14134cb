// A variant's gates. Work that finishes while they are known to be shut has overtaken them.
#pragma once

#include <atomic>
#include <deque>
#include <mutex>
#include <string>
#include <thread>

#include "driver/activity.hpp"

namespace cuconform::exec {

// In mapped memory; ptx/harness/gate.ptx has the same layout.
struct GateWords {
  enum State : std::uint32_t { Queued, Running, Opened, Expired };

  std::uint64_t open;
  std::uint32_t state;
  std::uint64_t nanoseconds;  // the deadline of a gate that is a host function
};

struct Gate {
  std::string name;
  GateWords* words;
  std::uint64_t key = 1;       // the value of `open` that opens it
  bool reports = true;         // whether it writes its state; a value wait cannot
  std::thread::id owner = {};  // if it holds a per-thread stream
  bool orphaned = false;  // its owner exited while it was held, so a driver may drop that stream
  bool released = false;
  bool is_shut_in_export = false;
  driver::Clock::time_point since = driver::Clock::now();
};

// Watched by a warden thread, which opens the gates when a call blocks behind them, when they have
// been shut for too long, and on SIGTERM. That is a lapse: from then on they prove nothing.
class Gates {
 public:
  Gates(driver::Clock::duration longest_shut, driver::Clock::duration longest_call);
  ~Gates();

  void add(const Gate& gate);
  // Opens those of that name, or all for "", and gives the ones that were running.
  std::deque<Gate> release(std::string_view name);
  void lapse(const std::string& cause, const char* blocked_call = "");
  // Before the memory of their words goes.
  void forget_released();
  void orphan_those_of(std::thread::id exited);

  [[nodiscard]] bool any_shut() const;
  [[nodiscard]] bool any_held() const;  // shut but for a lapse
  [[nodiscard]] bool any_held_here() const;
  // The latest gate that is held in the calling thread's per-thread stream, or null.
  [[nodiscard]] const Gate* held_by_this_thread() const;
  // Why the gates cannot be trusted; empty if they can. Ask after looking at the work, not before.
  [[nodiscard]] std::string lapse_cause();
  // The same, but only while the case believes a gate to be shut.
  [[nodiscard]] std::string lapse_while_held();
  // The call that made them lapse by blocking; empty if that was not the cause.
  [[nodiscard]] std::string blocked_call() const;
  // The name of a gate that has not ended, once everything should have.
  [[nodiscard]] std::string unfinished() const;

  // While a call is expected to block, only the age of the gates limits it.
  std::atomic<int> calls_watched = 0;
  // The case's other process has gates shut. They count as held here too.
  std::atomic<bool> held_elsewhere = false;

  // Makes SIGTERM and SIGINT open all gates and end the process.
  static void end_on_signals();

 private:
  friend class Warden;
  void inspect();

  const driver::Clock::duration longest_shut_;
  const driver::Clock::duration longest_call_;
  mutable std::mutex mutex_;
  std::deque<Gate> gates_;
  std::string lapse_;
  const char* blocked_call_ = "";
};

}  // namespace cuconform::exec
