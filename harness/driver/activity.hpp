// Which driver call each thread is in: for the supervisor after a crash, and for the gates' warden.
#pragma once

#include <chrono>
#include <string>
#include <string_view>

namespace cuconform::driver {

using Clock = std::chrono::steady_clock;

// From now on, mirrors the labels into this file. Throws std::runtime_error if it cannot.
void publish_activity(const std::string& path);

class Activity {
 public:
  // `symbol` must outlive the process's threads, as a literal does.
  Activity(const char* symbol, std::string_view label);
  ~Activity();
  Activity(const Activity&) = delete;
  Activity& operator=(const Activity&) = delete;
};

// The symbol of a call that some thread has been in for longer than `limit`, or null.
const char* call_longer_than(Clock::duration limit);

}  // namespace cuconform::driver
