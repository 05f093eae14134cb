// Work is what a stream or a graph node is given to do. An Op is one execution of it.
#pragma once

#include <cuda.h>

#include <chrono>
#include <functional>
#include <memory>
#include <vector>

namespace reference {

// For an object that callers name by a handle. Its table gives it one.
template <class Type>
struct KnownBy {
  using Handle = Type;
  Handle handle = nullptr;
};

struct Event;
struct GraphMemory;
struct KernelLaunch;

enum class Step {
  Done,
  Busy,
  Stalled,  // it only waits for memory or the clock to change
};

// With neither function set, it is a marker that only passes order on.
struct Work {
  CUgraphNodeType type = CU_GRAPH_NODE_TYPE_EMPTY;
  // Does a bounded part of the work, with the driver's lock held. An Error faults the context.
  // Every execution gets its own copy, so it may keep its position in its captures.
  std::function<Step()> step{};
  // Runs on a thread of its own, without the lock, and is told the context's fault.
  std::function<void(CUresult)> host_function{};
  std::shared_ptr<const KernelLaunch> launch{};  // of a kernel
  std::shared_ptr<Event> event{};                // of a graph's record or wait node
  std::shared_ptr<GraphMemory> memory{};         // of a graph's allocation or free node
};

// Work that is done in one step.
template <class Action>
Work instant_work(CUgraphNodeType type, Action action) {
  return {type, [action = std::move(action)] {
            action();
            return Step::Done;
          }};
}

struct Op;
using OpPtr = std::shared_ptr<Op>;
using Ops = std::vector<OpPtr>;

struct Op {
  Work work;
  CUresult* fault = nullptr;  // the context's sticky error
  uint64_t serial = 0;
  bool done = false;
  std::chrono::steady_clock::time_point done_at;

  size_t unfinished_blockers = 0;
  Ops dependents;
  std::vector<std::weak_ptr<Op>> blockers;  // kept by the lazy personality
  bool wanted = false;                      // the host has waited for it
  unsigned turns_to_skip = 0;               // set by the random personality
};

}  // namespace reference
