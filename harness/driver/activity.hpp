// Which driver call each thread is in, for the supervisor after a crash and for the gates' warden,
// and which functions have been called.
#pragma once

#include <pthread.h>

#include <chrono>
#include <optional>

#include "support/text.hpp"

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

// For the next call of a timed loop, which has no time for an Activity of its own.
void relabel(std::string_view label);
// This thread's place in that file; -1 if it has never made a call, as the driver's own have not.
int own_slot();
std::optional<pthread_t> thread_in_call();
// The symbol of a call that some thread has been in for longer than `limit`, or null.
const char* call_longer_than(Clock::duration limit);

// `symbol` must be a literal: it is told apart by its address.
void note_call(const char* symbol);

// For one that the case's second process called.
void note_call_elsewhere(const std::string& symbol);

// The symbols called for the first time since this was last asked, in order.
Words take_first_calls();

// Makes every symbol new again.
void forget_calls();

}  // namespace cuconform::driver
