// The verb that runs many instances of a small race and looks for one outcome.
#include "exec/order/hold.hpp"
#include "exec/race/arena.hpp"

namespace cuconform::exec {
namespace {

void prepare_race(Frame& frame, const Statement& statement) {
  if (statement.has("host")) require_prompt_launches(frame);
  frame.set_aside(statement, frame.objects().keep<race::Arena>(frame, statement));
}

// As in "1024 instances in 0.002 s; a=0 b=0: 1000; a=1 b=0: 24 sought".
std::string histogram_of(const race::Description& race, const race::Counts& counts) {
  const double seconds = std::chrono::duration<double>(counts.time).count();
  Words rows{text("{} instances in {:.6f} s", counts.instances, seconds)};
  for (const auto& [values, count] : counts.outcomes) {
    Words cells;
    for (std::size_t i = 0; i < values.size(); ++i) {
      cells.push_back(text("{}={}", race.columns[i], static_cast<std::int32_t>(values[i])));
    }
    rows.push_back(text("{}: {}{}", join(cells, " "), count, race.sought(values) ? " sought" : ""));
  }
  return join(rows, "; ");
}

void run_race(Frame& frame, const Statement& statement) {
  auto& arena = frame.pick_up<race::Arena>(statement);
  const race::Description& race = arena.race;
  const race::Counts counts = arena.run(frame);
  std::uint64_t seen = 0;
  for (const auto& [values, count] : counts.outcomes) seen += race.sought(values) ? count : 0;
  if (statement.has("histogram")) {
    frame.report().observe(statement.word("histogram"), histogram_of(race, counts), true);
  }
  frame.say(seen == 0 ? race.name + " not seen"
                      : text("{} seen in {} of {}", race.name, seen, counts.instances));
}

}  // namespace

void add_race_verbs(Language& language) {
  language.add({
      {"race <name:word> number <number:number> parties <parties:text> memory <memory:text> report "
       "<report:text> "
       "seek <seek:text> [host <host:text>] [instances <instances:number>] [seed <seed:number>] "
       "[histogram <histogram:word>]",
       run_race, prepare_race,
       [](const Statement& statement) { const race::Description checked(statement); }},
  });
}

}  // namespace cuconform::exec
