// Verbs that measure lines: their time, what they keep, and whether they leak.
#include <malloc.h>
#include <sched.h>
#include <unistd.h>

#include <bit>
#include <cmath>
#include <filesystem>
#include <fstream>
#include <thread>

#include "exec/calls/repetition.hpp"

namespace cuconform::exec {
namespace {

using script::Block;

const Block& lines_of(const Statement& statement) { return statement.get<Block>("body"); }

void report(Frame& frame, const Statement& statement, std::vector<Figure> figures) {
  for (Figure& figure : figures) {
    figure.name = statement.word("name");
    figure.value /= static_cast<double>(statement.number("count", 1));
    if (frame.plan().request.measure) frame.report().outcome().figures.push_back(figure);
  }
  frame.out->push_back({"measured " + statement.word("name")});
  log::note(Op::Observed, frame.out->back().text);
}

double nanoseconds(Clock::duration time) { return static_cast<double>(time / 1ns); }

// This loop keeps a core's units full, so it slows as calls do when another thread shares the core.
double one_pace() {
  std::array<std::uint64_t, 8> words{};
  auto& [a, b, c, d, e, f, g, h] = words;
  const Clock::time_point start = Clock::now();
  for (int i = 0; i < 2000; ++i) {
    a += 3, b ^= 5, c += 7, d ^= 9, e += 11, f ^= 13, g += 15, h ^= 17;
    asm volatile("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d), "+r"(e), "+r"(f), "+r"(g), "+r"(h));
  }
  return nanoseconds(Clock::now() - start);
}

double pace_now() { return std::min(one_pace(), one_pace()); }
thread_local double quiet_pace = HUGE_VAL;  // a little over the best that was lately seen

// A shared core makes calls half as slow again, so the thread moves on until its pace is quiet.
// Steps of two skip a core's twin, and seldom change the socket.
double seek_quiet_core(Clock::time_point until) {
  static thread_local int looks = 0;
  for (cpu_set_t allowed{}, next{};; quiet_pace *= 1.001) {
    const double pace = pace_now();
    quiet_pace = std::min(quiet_pace, 1.12 * pace);
    if ((++looks > 16 && pace < quiet_pace) || Clock::now() > until) return pace;
    const int here = sched_getcpu() % CPU_SETSIZE;
    if (here < 0 || sched_getaffinity(0, sizeof allowed, &allowed) != 0) return pace;
    int core = here + 2;
    while (core != here && !CPU_ISSET(core, &allowed)) core = (core + 2) % CPU_SETSIZE;
    CPU_ZERO(&next);
    CPU_SET(core, &next);
    sched_setaffinity(0, sizeof next, &next);
    sched_setaffinity(0, sizeof allowed, &allowed);
  }
}

// The least of some short rounds, since whatever else the machine does only adds to a time.
void time_rounds(Frame& frame, const Block& lines, Figure& least) {
  constexpr std::uint64_t most_turns = 128;
  Repetition repetition(frame, lines);
  const Clock::time_point start = Clock::now();
  std::uint64_t turns = 1;
  Clock::duration calm{};
  for (int rounds = 1, quiet = 0; quiet < 4 || (quiet < 24 && calm < 500us); ++rounds) {
    const int core = sched_getcpu();  // on another, the caches are cold
    const double before = seek_quiet_core(start + 3ms);
    let_work_finish(frame);
    const Clock::time_point began = Clock::now();
    const double each = nanoseconds(repetition.run(turns)) / static_cast<double>(turns);
    const Clock::duration took = Clock::now() - began + 1ns;
    const double pace = std::max(before, pace_now());
    least.value = rounds == 1 ? each : std::min(least.value, each);
    least.pace = rounds == 1 ? pace : std::min(least.pace, pace);
    if (core == sched_getcpu() && pace < quiet_pace) ++quiet, calm += took;
    // A round that was too short only tells how long the others are to be.
    if (const std::uint64_t fitting = 100us / took; fitting >= 2 && turns < most_turns) {
      turns = std::min(turns * std::bit_floor(fitting), most_turns);
      rounds = quiet = 0;
    } else if (Clock::now() - start > (rounds >= 4 ? 4ms : 10ms)) {
      break;
    }
  }
}

void add_timed_functions(const Block& lines, Words& names) {
  for (const Statement& each : lines) {
    if (each.has("body") && each.verb != "untimed") add_timed_functions(lines_of(each), names);
    if (!each.verb.starts_with("cu")) continue;
    const char* name = api::function(each.get<Term>("function").function()).base;
    if (!contains(names, name)) names.emplace_back(name);
  }
}

void measure(Frame& frame, const Statement& statement) {
  Figure figure{"", "time", 0, "ns", "lower"};
  add_timed_functions(lines_of(statement), figure.calls);
  if (frame.plan().request.measure && !statement.has("how")) {
    time_rounds(frame, lines_of(statement), figure);
  } else {
    const Clock::time_point start = Clock::now();
    figure.value = nanoseconds(time_in_driver(frame, lines_of(statement)));
    const bool waits = statement.word("how") == "elapsed";  // so this core's pace says nothing
    if (waits) figure.value = nanoseconds(Clock::now() - start);
    figure.pace = waits ? 0 : pace_now();
  }
  report(frame, statement, {figure});
}

void untimed(Frame& frame, const Statement& statement) {
  frame.cu().spent -= time_in_driver(frame, lines_of(statement)).count();
}

void state_figure(Frame& frame, const Statement& statement) {
  const std::uint64_t bits = Evaluation(frame, "").number(statement.get<Term>("value"));
  const auto value = static_cast<double>(static_cast<std::int64_t>(bits));
  Figure figure{"", "", value, statement.word("unit"), statement.word("better")};
  if (figure.unit == "ns") figure = {"", "time", value, "ns", figure.better, {}, pace_now()};
  report(frame, statement, {figure});
}

// What can run out. A leak is a growth of more than `least` in a turn, and `slack` in a batch.
struct Resource {
  const char* name;
  const char* unit;
  double least;
  double slack;  // malloc counts the blocks that it keeps at hand as in use
  double gross;  // in all; going on might use it up
};

constexpr double mebibyte = 1 << 20;
constexpr std::array<Resource, 5> resources{{
    {"descriptors", "", 0, 0, 64},
    {"threads", "", 0, 0, 64},
    {"device memory", "B", 0, 0, 256 * mebibyte},
    {"host memory", "B", 8, 4096, 256 * mebibyte},
    {"address space", "B", 8, 4096, 4096 * mebibyte},
}};
using Holdings = std::array<double, resources.size()>;  // NaN where it cannot be learnt

double entries_in(const char* folder) {
  std::error_code error;
  const std::filesystem::directory_iterator entries(folder, error);
  return error ? NAN : static_cast<double>(std::distance(begin(entries), end(entries)));
}

// Host memory is what is resident, or with `exactly` what malloc has given out.
Holdings holdings(Frame& frame, bool exactly) {
  const log::Aside aside;
  let_work_finish(frame);
  std::size_t free = 0;
  std::size_t total = 0;
  const bool knows = frame.context_or_null() != nullptr &&
                     frame.plumbing().attempt<Id::MemGetInfo_v2>(&free, &total) == CUDA_SUCCESS;
#if __GLIBC_PREREQ(2, 33)
  const auto heap = mallinfo2();
#else
  const auto heap = mallinfo();
#endif
  const auto page = static_cast<double>(sysconf(_SC_PAGESIZE));
  double pages = NAN;
  double resident = NAN;
  std::ifstream("/proc/self/statm") >> pages >> resident;
  return {entries_in("/proc/self/fd"), entries_in("/proc/self/task"),
          knows ? static_cast<double>(total - free) : NAN,
          exactly ? static_cast<double>(heap.uordblks + heap.hblkhd) : resident * page,
          pages * page};
}

void weigh(Frame& frame, const Statement& statement) {
  const Holdings before = holdings(frame, false);
  frame.perform(lines_of(statement));
  const Holdings after = holdings(frame, false);
  std::vector<Figure> figures;
  for (std::size_t i = 0; i < resources.size(); ++i) {
    if (const double kept = after[i] - before[i]; !std::isnan(kept))
      figures.push_back({"", resources[i].name, kept, resources[i].unit, "lower"});
  }
  report(frame, statement, figures);
}

// A driver may give things back a little later, and another process may be taking device memory.
bool pronounce_leak(Frame& frame, const std::string& subject, std::size_t which, double lost,
                    double held) {
  const std::string name = resources[which].name;
  std::this_thread::sleep_for(frame.scaled(100ms));
  const double meanwhile = holdings(frame, true)[which] - held;
  if (-meanwhile > lost / 2) return false;
  if (meanwhile != 0 && name == "device memory") {
    frame.say_undecided(subject, {"none"}, "another process is using the device's memory");
    return true;
  }
  frame.say(subject + " " + name);
  frame.report().observe("lost", text("{} {}", lost, resources[which].unit), true);
  frame.report().outcome().restart = lost >= resources[which].gross;
  return true;
}

// A cache stops growing, so the batches double, and one full batch without growth is a pass.
void look_for_leaks(Frame& frame, const Statement& statement) {
  const std::uint64_t full = statement.number("count");
  const std::string subject = statement.has("name") ? statement.word("name") + " leaks:" : "leaks:";
  const std::size_t files = frame.ledger().files.size();
  Repetition repetition(frame, lines_of(statement));
  const double own = repetition.is_bound() ? 1 : 2048;  // unbound, the runner keeps a little itself
  std::array<std::vector<double>, resources.size()> levels;  // since each last did not grow
  std::set<std::size_t> suspects{0, 1, 2, 3, 4};
  for (std::uint64_t batch = 0; !suspects.empty(); batch = std::max(2 * batch, (full + 7) / 8)) {
    for (std::uint64_t done = 0; done < batch; ++done) {
      repetition.run(1);
      frame.ledger().files.resize(files);  // to close what a turn exported is the caller's task
      if (done % 64 == 63) let_work_finish(frame);  // or queued work would grow with the batch
    }
    const Holdings now = holdings(frame, true);
    for (const std::size_t i : std::set(suspects)) {
      const Resource& resource = resources[i];
      const double least = resource.least * own * static_cast<double>(batch) + resource.slack;
      const bool grew = !levels[i].empty() && now[i] - levels[i].back() > least;
      if (!grew) levels[i].clear();
      levels[i].push_back(now[i]);
      const double lost = now[i] - levels[i].front();
      const bool is_sure = levels[i].size() > 3 && (batch >= 8 * full || lost >= resource.gross);
      if (is_sure && pronounce_leak(frame, subject, i, lost, now[i])) return;
      if (is_sure || (!grew && batch >= full)) suspects.erase(i);
    }
  }
  frame.say(subject + " none");
}

// `outer` is a statement round these whose lines run many times, at once, or in another process.
void check_places(const Block& lines, const Statement* outer, bool is_measured) {
  constexpr std::uint64_t most = 1'000'000;
  for (const Statement& each : lines) {
    const bool measures = contains({"measure", "weigh", "figure", "leaks"}, each.verb);
    if (measures && outer != nullptr)
      each.fail(text("'{}' cannot be inside this '{}'", each.verb, outer->verb));
    if (each.verb == "untimed" && (!is_measured || (outer != nullptr && outer->verb == "threads")))
      each.fail("'untimed' belongs inside a 'measure', and outside any 'threads'");
    if (!each.has("body")) continue;
    if (measures && lines_of(each).empty()) each.fail(text("this '{}' has no lines", each.verb));
    if (measures && each.number("count", 1) - 1 >= most)
      each.fail(text("'{}' takes a count from 1 to {}", each.verb, most));
    const bool shuts_out = contains({"threads", "process", "leaks"}, each.verb) ||
                           (each.verb == "measure" && !each.has("how"));
    check_places(lines_of(each), shuts_out ? &each : outer, is_measured || each.verb == "measure");
  }
}

}  // namespace

void add_cost_verbs(Language& language) {
  language.checks.push_back(
      [](const script::Program& program) { check_places(program.statements, nullptr, false); });
  language.add({
      {"measure <name:word> <how:once|elapsed> <body:block>", measure, prepare_body},
      {"measure <name:word> per <count:number> <body:block>", measure, prepare_body},
      {"measure <name:word> <body:block>", measure, prepare_body},
      {"untimed <body:block>", untimed, prepare_body},
      {"weigh <name:word> per <count:number> <body:block>", weigh, prepare_body},
      {"weigh <name:word> <body:block>", weigh, prepare_body},
      {"figure <name:word> <unit:word> <better:lower|higher|equal> = <value:u64>", state_figure},
      {"leaks <count:number> as <name:word> <body:block>", look_for_leaks, prepare_body},
      {"leaks <count:number> <body:block>", look_for_leaks, prepare_body},
  });
}

}  // namespace cuconform::exec
