// Counts a program's calls by function and by kind. To walk a call takes about as long as a launch,
// so it walks only the first of each kind, and knows the others by a key made of a few arguments.
#pragma once

#include <dlfcn.h>

#include <chrono>
#include <fstream>
#include <memory>

#include "api/facts.hpp"
#include "layer/layer.hpp"
#include "log/views/profile.hpp"
#include "log/walker.hpp"
#include "support/text.hpp"
#include "watcher/code.hpp"
#include "watcher/memory.hpp"

namespace cuconform::watcher {

using api::Access;
using api::Id;
using api::Shape;
using log::Detail;

constexpr std::uint64_t early_calls = 4096;  // of each function, which get the most care

inline const char* symbol_of(const layer::Call& call) {
  return log::Callee{call.id, call.twin}.symbol();
}

inline bool hides_details(const api::Field& pointer, const api::Row& row) {
  const api::Meaning& meaning = *row.meaning;
  if (meaning.shape == Shape::Memory) return meaning.length.formula != nullptr;
  if (meaning.shape != Shape::One && meaning.shape != Shape::List) return false;
  const api::Kind kind = pointer.type->element->kind;
  if (meaning.access == Access::In && (kind == api::Kind::Enum || row.element != nullptr))
    return true;
  return meaning.access != Access::Out && kind == api::Kind::Struct;
}

inline std::uint64_t key_of_launch(std::uint64_t key, const CUlaunchConfig& config) {
  key = mixed(key, log::stream_class(layer::to_word(config.hStream)));
  for (const CUlaunchAttribute& each : std::span(config.attrs, config.numAttrs))
    key = mixed(key, each.id);
  return mixed(key, log::size_class(config.sharedMemBytes));
}

inline bool is_ours(const void* address) {
  Dl_info theirs{};
  Dl_info ours{};
  dladdr(address, &theirs);
  dladdr(reinterpret_cast<const void*>(is_ours), &ours);
  return theirs.dli_fbase == ours.dli_fbase;
}

// For one thread at a time, since an atomic count after a launch would wait for the GPU's doorbell.
class Profiler {
 public:
  Profiler(const std::string& stem, Memory& memory) : tally(stem), memory_(memory) {
    walker_.most_elements = 1024;
  }

  // Makes the call.
  CUresult count(const layer::Call& call) {
    const Plan& plan = plan_of(call);
    Counter& counter = plan.counter;
    // Beforehand, since another thread may be given the address as soon as it is free.
    if (plan.frees)
      memory_.remove(call.words[*plan.frees], call.id == Id::MemUnmap ? call.words[1] : 1);

    // A driver that asks the loader for libcuda.so.1 gets the watcher, and both would recur for
    // ever.
    if (counter.count - counter.returns > 100) {
      ++tally["loop"].count;
      return CUDA_ERROR_UNKNOWN;
    }

    // The clock takes longer to read than some calls take, so of many short ones only some are
    // timed.
    using Clock = std::chrono::steady_clock;
    constexpr std::uint64_t stride = 17;  // seldom the period of a program's loop
    constexpr std::uint64_t brief = 20'000;
    constexpr std::uint64_t exceptional = 10'000'000;
    const std::uint64_t number = counter.count++;
    const bool is_sampled = number >= early_calls && counter.nanoseconds < number * brief;
    const bool is_timed = !is_sampled || number % stride == 0;
    const Clock::time_point start = is_timed ? Clock::now() : Clock::time_point();
    const CUresult result = layer::forward_call(call);
    const std::uint64_t took =
        is_timed ? std::chrono::nanoseconds(Clock::now() - start).count() : 0;
    counter.nanoseconds += is_sampled && took < exceptional ? stride * took : took;
    ++counter.returns;

    if (result == CUDA_SUCCESS) {
      count_success(call, plan);
    } else {
      const auto name = [&] {
        return text("error {} {}", symbol_of(call), api::result_name(result));
      };
      ++tally.at(mixed(~counter.key, result), name).count;
    }
    return result;
  }

  // Counts a small question that has been asked often, at 20 ns. False if it has not.
  bool count_briefly(Id id) {
    const Plan* plan = plans_[static_cast<std::size_t>(id)][0].get();
    if (plan == nullptr || plan->counter.count < early_calls) return false;
    ++plan->counter.count, ++plan->counter.returns, plan->counter.nanoseconds += 20;
    return true;
  }

  // How many calls of the same function have begun.
  std::uint64_t calls_like(const layer::Call& call) { return plan_of(call).counter.count; }
  // Notes what no call tells. It takes some microseconds.
  void look_around() {
    if (is_compiler_loaded()) tally["compiler"].count = 1;
    // What getrusage gives is never below the size of the process that started this one.
    std::ifstream status("/proc/self/status");
    std::uint64_t kibibytes = 0;
    for (std::string word; status >> word && !(word == "VmHWM:" && status >> kibibytes);) {
    }
    tally["peak host"].raise_to(kibibytes * 1024);
  }

  Tally tally;

 private:
  // How to make the key of one function's calls.
  struct Plan {
    Counter& counter;
    std::vector<std::pair<std::size_t, log::Detail>> details = {};  // by parameter
    std::vector<std::size_t> addresses = {};
    bool has_no_key = false;  // its kind lies behind pointers
    bool loads_code = false;
    const char* allocates = nullptr;
    std::optional<std::size_t> frees = {};
  };

  Plan make_plan(const layer::Call& call) {
    Plan plan{tally[text("function {}", symbol_of(call))]};
    const std::span<const api::Field> fields = api::parameters(call.id);
    const std::string_view name = api::function(call.id).base;
    for (std::size_t i = 0; i < fields.size(); ++i) {
      const Detail detail = log::detail_of(*fields[i].type, fields[i].name);
      if (detail != Detail::None) plan.details.emplace_back(i, detail);
      const api::Row& row = api::row_of(fields[i]);
      if (row.meaning == nullptr) continue;
      const Shape shape = row.meaning->shape;
      plan.has_no_key |= hides_details(fields[i], row) && call.id != Id::LaunchKernelEx;
      plan.loads_code |=
          shape == Shape::Code ||
          (shape == Shape::Path && !name.starts_with("cuLogs") && !name.starts_with("cuGraph"));
      if (shape == Shape::Extra) plan.details.emplace_back(i, Detail::None);
      if (shape != Shape::Memory) continue;
      plan.addresses.push_back(i);
      // A length is a parameter, perhaps times a power of two.
      std::string_view length = row.meaning->length.expression;
      const auto counter =
          std::ranges::find(fields, api::take_word(length, " "), &api::Field::name);
      if (counter != fields.end())
        plan.details.emplace_back(counter - fields.begin(), Detail::Size);
    }
    plan.allocates = Memory::kind_made_by(call.id);
    plan.has_no_key |= plan.loads_code || plan.allocates != nullptr;
    const auto undoing = api::undoing(call.id);
    if (undoing && !plan.addresses.empty() && call.id != Id::MemAddressFree)
      plan.frees = undoing->parameter;
    return plan;
  }

  const Plan& plan_of(const layer::Call& call) {
    auto& plan = plans_[static_cast<std::size_t>(call.id)][call.twin ? 1 : 0];
    if (plan == nullptr) plan = std::make_unique<Plan>(make_plan(call));
    return *plan;
  }

  std::uint64_t key_of(const layer::Call& call, const Plan& plan) {
    std::uint64_t key = plan.counter.key;
    for (const auto& [index, detail] : plan.details) {
      const std::uint64_t word = call.words[index];
      key = mixed(key, detail == Detail::Size     ? log::size_class(word)
                       : detail == Detail::Stream ? log::stream_class(word)
                       : detail == Detail::None   ? std::min<std::uint64_t>(word, 1)  // null or not
                                                  : word);
    }
    for (const std::size_t index : plan.addresses) {
      const api::Type& type = *api::parameters(call.id)[index].type;
      key = mixed(key, layer::to_word(memory_.kind_at(call.words[index], type)));
    }
    if (call.id != Id::LaunchKernelEx) return key;
    return key_of_launch(key, *call.get<const CUlaunchConfig*>(0));
  }

  // Only a call that succeeded is walked, so its pointers are good.
  std::string describe(const layer::Call& call, const Plan& plan) {
    log::Call walked{{call.id, call.twin}};
    walker_.read_arguments(walked, layer::arguments_of(call).data());
    const auto name = [&](const log::Value& address) -> std::string_view {
      if (address.shape != Shape::Memory)
        return plan.loads_code && address.access == Access::In ? kind_of_code(address) : "";
      if (plan.allocates != nullptr) memory_.add(plan.allocates, address, tally);
      return plan.frees ? "" : memory_.kind_at(address.bits, *address.type);
    };
    return text("kind {} {}", symbol_of(call), log::kind_of(walked, name));
  }

  void count_success(const layer::Call& call, const Plan& plan) {
    if (call.id == Id::GetProcAddress || call.id == Id::GetProcAddress_v2) {
      const void* found = *call.get<void**>(1);
      if (found != nullptr && !is_ours(found))
        ++tally[text("unseen {}", call.get<const char*>(0))].count;
    }
    if (plan.has_no_key) {
      ++tally[describe(call, plan)].count;
      if (plan.loads_code) look_around();
    } else if (!plan.details.empty() || !plan.addresses.empty()) {
      ++tally.at(key_of(call, plan), [&] { return look_around(), describe(call, plan); }).count;
    }
  }

  Memory& memory_;
  log::Walker walker_;
  std::array<std::array<std::unique_ptr<const Plan>, 2>, api::function_count> plans_{};
};

}  // namespace cuconform::watcher
