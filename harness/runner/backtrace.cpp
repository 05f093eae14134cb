#include "runner/backtrace.hpp"

#include <execinfo.h>
#include <pthread.h>
#include <ucontext.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "driver/activity.hpp"

namespace cuconform::runner {
namespace {

std::atomic<pthread_t> reporter{};
const pthread_t main_thread = pthread_self();
sigjmp_buf unwinding;
std::array<void*, 32> frames{};

// No unwinder gets past an address that holds no code, so this goes back to the call that led
// there.
bool undo_wild_jump(mcontext_t& state, const void* fault) {
#ifdef __x86_64__
  if (state.gregs[REG_RIP] != reinterpret_cast<greg_t>(fault)) return false;
  state.gregs[REG_RIP] = *reinterpret_cast<greg_t*>(state.gregs[REG_RSP]) - 1;
  state.gregs[REG_RSP] += sizeof(greg_t);
  return true;
#elif defined(__aarch64__)
  if (state.pc != reinterpret_cast<std::uintptr_t>(fault)) return false;
  state.pc = state.regs[30] - 4;
  return true;
#else
  return false;
#endif
}

void write_frames(bool jumped) {
  std::array<char, 80> heading{};
  const int length =
      std::snprintf(heading.data(), heading.size(), "cuconform-runner: backtrace of slot %d%s\n",
                    driver::own_slot(), jumped ? " after a wild jump" : "");
  auto* const first = frames.begin() + 2;  // past the handler and its caller
  const auto count = static_cast<int>(std::find(first, frames.end(), nullptr) - first);
  // After a call of abort, a return address lies in the next function. This is within the call.
  for (int n = 1; n < count; ++n) first[n] = static_cast<char*>(first[n]) - 1;
  if (write(STDERR_FILENO, heading.data(), length) > 0)
    backtrace_symbols_fd(first, count, STDERR_FILENO);
}

void report_exit() {
  if (pthread_self() == main_thread && !driver::thread_in_call()) return;  // the runner's own end
  (void)backtrace(frames.data(), frames.size());
  write_frames(false);
}

void report(int number, siginfo_t* info, void* context) {
  const pthread_t self = pthread_self();
  const pthread_t stuck = number == SIGRTMAX ? driver::thread_in_call().value_or(self) : self;
  if (stuck != self && pthread_kill(stuck, number) == 0) return;
  // A spoilt stack crashes the unwinder too. The frames that it found until then are good.
  if (reporter == self) siglongjmp(unwinding, 1);
  for (pthread_t none{}; !reporter.compare_exchange_strong(none, self);) pause();
  static bool jumped = false;
  if (sigsetjmp(unwinding, 1) == 0) {
    jumped = info->si_code > 0 && (number == SIGSEGV || number == SIGBUS) &&
             undo_wild_jump(static_cast<ucontext_t*>(context)->uc_mcontext, info->si_addr);
    (void)backtrace(frames.data(), frames.size());
  }
  (void)std::signal(SIGSEGV, SIG_DFL);
  (void)std::signal(number, SIG_DFL);
  write_frames(jumped);
  (void)std::raise(number);
}

}  // namespace

void print_backtrace_on_crash() {
  // The first use loads the unwinder, which a signal handler must not do.
  (void)backtrace(frames.data(), 1);
  (void)std::atexit(report_exit);
  static std::array<char, 1 << 18> spare;  // for a driver that calls itself without end
  const stack_t stack{.ss_sp = spare.data(), .ss_flags = 0, .ss_size = spare.size()};
  for (const int number : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGRTMAX}) {
    struct sigaction action {};
    // A sanitizer's handler says more.
    if (sigaction(number, nullptr, &action) != 0 || action.sa_handler != SIG_DFL) continue;
    if (number == SIGSEGV) sigaltstack(&stack, nullptr);
    action.sa_sigaction = report;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK | SA_NODEFER | SA_RESTART;
    sigaction(number, &action, nullptr);
  }
}

}  // namespace cuconform::runner
