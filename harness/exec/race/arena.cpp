#include "exec/race/arena.hpp"

#include <algorithm>
#include <bit>

#include "exec/kernel/launch.hpp"
#include "support/files.hpp"

namespace cuconform::exec::race {
namespace {

constexpr std::uint32_t word_bytes = sizeof(std::uint32_t);
constexpr std::uint32_t fewest_lanes = 32;
constexpr std::uint32_t most_lanes = 128;
constexpr std::uint32_t scratch_bytes = 1 << 20;
constexpr std::uint32_t unreported = 0x01010101U * script::poison;
constexpr std::size_t plans_per_upload = 64;
constexpr auto longest_race = 20s;  // well inside the limit on a variant

std::uint32_t instances_per_launch(const Description& race, bool small) {
  const std::uint64_t most = small ? most_lanes : 1 << 17;
  const std::uint64_t wanted = race.instances == 0 ? most : race.instances;
  return std::bit_ceil(std::clamp<std::uint64_t>(wanted, most_lanes, most));
}

std::vector<script::Datum> race_arguments(CUdeviceptr plan, std::uint32_t number) {
  return {script::u64_datum(plan), script::u64_datum(number)};
}

// The functions in harness/race.ptx, to go at the end of a module.
std::string race_support(const Session& session) {
  const std::string ptx = read_text(session.own_ptx("race"), script::limits::ptx_bytes);
  const std::size_t start = ptx.find('\n', ptx.find(".address_size"));
  return ptx.substr(start, ptx.find(".visible") - start);
}

}  // namespace

Arena::Arena(Frame& frame, const script::Statement& statement)
    : race(statement),
      small_(frame.device().is_reference()),
      per_launch_(instances_per_launch(race, small_)),
      widest_(race.host.empty() ? 32 : word_bytes),
      random_(race.seed),
      argument_(race_arguments(0, 0), script::lay_out(race_arguments(0, 0)), false) {
  load_kernels(frame);
  lay_out(frame);
}

void Arena::load_kernels(Frame& frame) {
  script::ModuleRef source;
  for (const script::ModuleRef& module : frame.plan().program.modules) {
    for (const script::Kernel& kernel : module->kernels) {
      const auto& takes = kernel.parameters;
      const bool fits = takes.size() == 2 && takes[0].size == 8 && takes[1].size == 8;
      if (kernel.name == "races" && fits) source = module;
    }
  }
  if (!source) {
    throw std::logic_error("no module has a kernel 'races' that takes two .u64");
  }
  Session& session = frame.session();
  auto whole = std::make_shared<script::Module>(*source);
  whole->text += race_support(session);
  whole->path = "harness/race.ptx";  // like a file, it is then compiled once for all its races
  LoadedModule& module = frame.context().modules.get(session.plumbing, session.device(), whole,
                                                     frame.plan().program.chosen("load"));
  racer_ = module.function("races");
  tally_ = session.own_kernel(frame.context(), "race", "race_tally");
}

void Arena::lay_out(Frame& frame) {
  const auto allocate = [&](const char* kind, const char* name, std::size_t bytes) -> Buffer& {
    // Rounded up, so that races of like size share one buffer.
    return frame.case_state().buffers.get(frame.session().library, frame.plan().setting.lookup,
                                          frame.context().handle, kind, name, std::bit_ceil(bytes));
  };
  const std::size_t words = std::size_t{per_launch_} * word_bytes;
  const std::size_t region = std::size_t{per_launch_} * widest_;
  const std::size_t posts = words / fewest_lanes * posts_per_group;
  shared_ = &allocate(race.host.empty() ? "device" : "mapped", "race cells",
                      posts + region * race.locations.size() + words * race.columns.size());
  CUdeviceptr next = shared_->device;
  const auto take = [&next](std::size_t bytes) { return std::exchange(next, next + bytes); };
  fixed_.posts = take(posts);
  for (std::size_t i = 0; i < race.locations.size(); ++i) {
    fixed_.cells[i] = {take(region), 0, 0, race.initial[i], 0};
  }
  for (std::size_t i = 0; i < race.columns.size(); ++i) {
    fixed_.cells[most_cells + i] = {take(words), word_bytes, ~0U, unreported, 0};
  }

  const std::size_t plans = plans_per_upload * sizeof(Plan);
  next = allocate("device", "race books", scratch_bytes + words + sizeof(Tally) + plans).device;
  fixed_.scratch = take(scratch_bytes);
  fixed_.ran = take(words);
  fixed_.tally = take(sizeof(Tally));
  plans_ = take(plans);

  const Clock::duration patience = race.host.empty() ? Clock::duration(small_ ? 5ms : 50us) : 50ms;
  fixed_.patience = std::chrono::nanoseconds(frame.scaled(patience)).count();
  fixed_.rows = *std::max_element(race.parties.begin(), race.parties.end());
  fixed_.locations = race.locations.size();
  fixed_.columns = race.columns.size();
  for (const std::uint32_t count : race.parties) fixed_.parties += count;
}

// From then on, the kernel that counts a round also resets the words that it used.
void Arena::clear(const Frame& frame) const {
  const driver::Api& cu = frame.plumbing();
  const auto fill = [&](CUdeviceptr start, std::uint32_t value, std::size_t bytes) {
    const std::size_t offset = start - shared_->device;
    if (shared_->on_device() || offset >= shared_->size) {
      return cu.call<Id::MemsetD32_v2>(start, value, bytes / word_bytes);
    }
    std::fill_n(reinterpret_cast<std::uint32_t*>(shared_->host + offset), bytes / word_bytes,
                value);
  };
  fill(fixed_.posts, 0, fixed_.cells[0].base - fixed_.posts);
  fill(fixed_.ran, 0, plans_ - fixed_.ran);
  for (std::size_t i = 0; i < race.locations.size(); ++i) {
    fill(fixed_.cells[i].base, race.initial[i], std::size_t{per_launch_} * widest_);
  }
  fill(fixed_.cells[most_cells].base, unreported, race.columns.size() * per_launch_ * word_bytes);
  cu.call<Id::CtxSynchronize>();
}

// No one setting shows every weak outcome, so each launch draws its own.
Plan Arena::next_plan() {
  const auto any = [this] { return static_cast<std::uint32_t>(random_()); };
  const auto one_of = [&](std::initializer_list<std::uint32_t> choices) {
    return choices.begin()[any() % choices.size()];
  };
  const bool with_host = !race.host.empty();
  const auto blocks = static_cast<std::uint32_t>(race.parties.size());
  Plan plan = fixed_;
  plan.stamp = 2 * ++round_;
  plan.attendees = with_host ? blocks + 1 : one_of({0, blocks});
  plan.lanes = with_host ? most_lanes : one_of({fewest_lanes, 64, most_lanes});
  while (plan.lanes * (plan.rows + 1) > 512) plan.lanes /= 2;
  plan.turn = any() % blocks;
  plan.twist = one_of({0, any()});
  plan.noise = any();
  // A lost acquire shows best on a cached payload, so even the shortest race has such a round.
  plan.primed = (round_ % 2 == 1 ? ~0U : one_of({0, any()})) & ((1U << plan.locations) - 1);
  plan.delay = small_ ? 8 : one_of({0, 16, 128, 1024});
  plan.stress = small_ ? one_of({0, 0, 0, 1}) : one_of({0, 0, 2, 8});
  plan.stress_mask = one_of({0x1000, 0x10000, scratch_bytes}) - word_bytes;
  for (std::size_t i = 0; i < race.locations.size(); ++i) {
    const std::uint32_t spacing = one_of({word_bytes, widest_});
    // Each scattered word of mapped memory would be a transfer of its own.
    plan.cells[i].step = spacing * (with_host ? 1 : one_of({1, any() | 1}));
    plan.cells[i].mask = spacing * per_launch_ - 1;
  }
  for (std::size_t i = 0; i < race.columns.size(); ++i) {
    if (const auto shown = race.location_of(i)) plan.cells[most_cells + i] = plan.cells[*shown];
  }
  return plan;
}

void Arena::launch_round(Frame& frame, const Plan& plan, CUdeviceptr uploaded) {
  CUstream stream = frame.plan().setting.default_stream;
  argument_.fill(race_arguments(uploaded, race.number), {});
  Launch what;
  what.arguments = argument_.hand_over(frame.plan().setting.method, "", argument_.layout().size);
  what.function = racer_;
  what.grid = {static_cast<unsigned>(race.parties.size()), per_launch_ / plan.lanes, 1};
  what.block = {plan.lanes, plan.rows + (plan.stress != 0 ? 1 : 0), 1};
  launch(frame, "kernel", what, stream);
  if (!race.host.empty()) met_host_ += play_host(frame, race, plan, *shared_, per_launch_);
  what.function = tally_;
  what.grid = {per_launch_ / most_lanes, 1, 1};
  what.block = {most_lanes, 1, 1};
  launch(frame, "kernel", what, stream);
  // The host must not start on the next round before its memory has been reset.
  if (!race.host.empty()) frame.cu().call<Id::StreamSynchronize>(stream);
}

Counts Arena::run(Frame& frame) {
  const driver::Api& cu = frame.plumbing();
  const std::uint64_t usual = race.host.empty() ? (small_ ? 8 : 32) : 4;
  std::uint64_t rounds = race.instances == 0 ? usual : (race.instances - 1) / per_launch_ + 1;
  Counts counts;
  const Clock::time_point start = Clock::now();
  clear(frame);
  while (rounds != 0 && (counts.instances == 0 || counts.time < frame.scaled(longest_race))) {
    std::vector<Plan> plans(std::min<std::uint64_t>(rounds, plans_per_upload));
    for (Plan& plan : plans) plan = next_plan();
    cu.call<Id::MemcpyHtoD_v2>(plans_, plans.data(), plans.size() * sizeof(Plan));
    cu.call<Id::CtxSynchronize>();
    for (std::size_t i = 0; i < plans.size(); ++i) {
      launch_round(frame, plans[i], plans_ + i * sizeof(Plan));
    }
    cu.call<Id::CtxSynchronize>();
    rounds -= plans.size();
    counts.instances += plans.size() * per_launch_;
    counts.time = Clock::now() - start;
  }
  collect(frame, counts);
  counts.time = Clock::now() - start;
  if (!race.host.empty() && met_host_ == 0) {
    frame.report().doubt("the host and the kernel never ran at the same time");
  }
  return counts;
}

void Arena::collect(const Frame& frame, Counts& counts) const {
  const auto tally = std::make_unique<Tally>();
  frame.plumbing().call<Id::MemcpyDtoH_v2>(tally.get(), fixed_.tally, sizeof(Tally));
  std::uint64_t counted = tally->overflowed;
  for (std::size_t slot = 0; slot < Tally::slots; ++slot) {
    if (tally->keys[slot] == 0) continue;
    const Values values(tally->values[slot].begin(), tally->values[slot].begin() + fixed_.columns);
    for (const auto& set : tally->counts) {
      counts.outcomes[values] += set[slot];
      counted += set[slot];
    }
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (values[i] == unreported && !race.location_of(i)) {
        throw driver::Failure(text("'{}' left no value for {}", race.name, race.columns[i]));
      }
    }
  }
  if (counted != counts.instances) {
    throw driver::Failure(text("of {} instances of '{}', {} ran to their end and were counted",
                               counts.instances, race.name, counted));
  }
  if (tally->overflowed != 0)
    frame.report().doubt("there were too many different outcomes to count");
}

}  // namespace cuconform::exec::race
