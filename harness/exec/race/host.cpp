// The party of a race that the host plays, through mapped memory.
#include "exec/race/arena.hpp"
#include "exec/resources/host_word.hpp"

namespace cuconform::exec::race {
namespace {

std::uint32_t* word_at(const Buffer& shared, std::uint64_t device_address) {
  return reinterpret_cast<std::uint32_t*>(shared.host + (device_address - shared.device));
}

void play_instance(const Description& race, const Plan& plan, const Buffer& shared,
                   std::uint32_t instance) {
  const auto word = [&](std::size_t cell) {
    return word_at(shared, plan.cells[cell].base + plan.cells[cell].offset(instance));
  };
  for (const HostStep& step : race.host) {
    std::uint32_t* location = word(step.location);
    std::uint32_t* reg = word(most_cells + step.column);
    if (step.kind == HostStep::Kind::Load) {
      *reg = step.ordered ? load_acquire(location) : __atomic_load_n(location, __ATOMIC_RELAXED);
    } else if (step.kind == HostStep::Kind::Store) {
      const std::uint32_t value = step.constant ? *step.constant : *reg;
      if (step.ordered) {
        store_release(location, value);
      } else {
        __atomic_store_n(location, value, __ATOMIC_RELAXED);
      }
    } else if (step.kind == HostStep::Kind::Fence) {
      std::atomic_thread_fence(std::memory_order_acq_rel);
    } else {
      std::atomic_thread_fence(std::memory_order_seq_cst);
    }
  }
}

}  // namespace

std::uint64_t play_host(const Frame& frame, const Description& race, const Plan& plan,
                        const Buffer& shared, std::uint32_t instances) {
  std::uint64_t met = 0;
  bool waiting = true;
  for (std::uint32_t group = 0; group < instances / plan.lanes; ++group) {
    std::uint32_t* posts = word_at(shared, plan.posts) + group * posts_per_group;
    const auto arrived = [&] { return load_acquire(posts) >= plan.stamp; };
    // The query is for drivers that start no kernel until they are asked about it.
    const auto arrived_or_idle = [&] {
      return arrived() || frame.cu().ready<Id::StreamQuery>(frame.plan().setting.default_stream);
    };
    if (waiting && !arrived()) waiting = poll(frame.scaled(1s), arrived_or_idle) && arrived();
    if (load_acquire(posts) == plan.stamp) ++met;
    // The blocks take a while to see the post, so it comes at a different point in each group.
    const std::uint32_t head_start = (group + plan.noise) % 4 * plan.lanes / 4;
    for (std::uint32_t lane = 0; lane < plan.lanes; ++lane) {
      if (lane == head_start) store_release(posts + race.parties.size(), plan.stamp);
      play_instance(race, plan, shared, group * plan.lanes + lane);
    }
  }
  return met;
}

}  // namespace cuconform::exec::race
