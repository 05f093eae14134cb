#include "watcher/profiler.hpp"

#include <dlfcn.h>

#include <ctime>
#include <fstream>

#include "api/facts.hpp"
#include "support/text.hpp"
#include "watcher/code.hpp"

namespace cuconform::watcher {
namespace {

using api::Access;
using api::Id;
using api::Shape;
using log::Detail;

const char* symbol_of(const layer::Call& call) { return log::Callee{call.id, call.twin}.symbol(); }

bool hides_details(const api::Field& pointer, const api::Row& row) {
  const api::Meaning& meaning = *row.meaning;
  if (meaning.shape == Shape::Memory) return meaning.length.formula != nullptr;
  if (meaning.shape != Shape::One && meaning.shape != Shape::List) return false;
  const api::Kind kind = pointer.type->element->kind;
  if (meaning.access == Access::In && (kind == api::Kind::Enum || row.element != nullptr))
    return true;
  return meaning.access != Access::Out && kind == api::Kind::Struct;
}

std::uint64_t key_of_launch(std::uint64_t key, const CUlaunchConfig& config) {
  key = mixed(key, log::stream_class(layer::to_word(config.hStream)));
  for (const CUlaunchAttribute& each : std::span(config.attrs, config.numAttrs))
    key = mixed(key, each.id);
  return mixed(key, log::size_class(config.sharedMemBytes));
}

std::uint64_t nanoseconds_on(clockid_t clock) {
  timespec now{};
  clock_gettime(clock, &now);
  return now.tv_sec * std::uint64_t{1'000'000'000} + now.tv_nsec;
}

bool is_ours(const void* address) {
  Dl_info theirs{};
  Dl_info ours{};
  dladdr(address, &theirs);
  dladdr(reinterpret_cast<const void*>(is_ours), &ours);
  return theirs.dli_fbase == ours.dli_fbase;
}

}  // namespace

Profiler::Plan Profiler::make_plan(const layer::Call& call) {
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
    const auto counter = std::ranges::find(fields, api::take_word(length, " "), &api::Field::name);
    if (counter != fields.end()) plan.details.emplace_back(counter - fields.begin(), Detail::Size);
  }
  plan.only_asks = name.starts_with("cuCtxGet") || name == "cuDevicePrimaryCtxGetState";
  plan.allocates = Memory::kind_made_by(call.id);
  plan.has_no_key |= plan.loads_code || plan.allocates != nullptr;
  const auto undoing = api::undoing(call.id);
  if (undoing && !plan.addresses.empty() && call.id != Id::MemAddressFree)
    plan.frees = undoing->parameter;
  return plan;
}

const Profiler::Plan& Profiler::plan_of(const layer::Call& call) {
  auto& plan = plans_[static_cast<std::size_t>(call.id)][call.twin ? 1 : 0];
  if (plan == nullptr) plan = std::make_unique<Plan>(make_plan(call));
  return *plan;
}

std::uint64_t Profiler::key_of(const layer::Call& call, const Plan& plan) {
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
std::string Profiler::describe(const layer::Call& call, const Plan& plan) {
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

void Profiler::count_success(const layer::Call& call, const Plan& plan) {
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

void Profiler::look_around() {
  if (is_compiler_loaded()) tally["compiler"].count = 1;
  // What getrusage gives is never below the size of the process that started this one.
  std::ifstream status("/proc/self/status");
  std::uint64_t kibibytes = 0;
  for (std::string word; status >> word && !(word == "VmHWM:" && status >> kibibytes);) {
  }
  tally["peak host"].raise_to(kibibytes * 1024);
}

CUresult Profiler::count(const layer::Call& call) {
  const Plan& plan = plan_of(call);
  Counter& counter = plan.counter;
  // Beforehand, since another thread may be given the address as soon as it is free.
  if (plan.frees)
    memory_.remove(call.words[*plan.frees], call.id == Id::MemUnmap ? call.words[1] : 1);

  // A driver that asks the loader for libcuda.so.1 gets the watcher, and both would recur for ever.
  if (counter.count - counter.returns > 100) {
    ++tally["loop"].count;
    return CUDA_ERROR_UNKNOWN;
  }

  // The exact clock takes longer to read than some calls take. Over many calls, the coarse one's
  // ticks add up to the same.
  // CUDA's runtime asks a dozen small questions a launch, and those are put at 20 ns each.
  constexpr std::uint64_t timed_exactly = 4096;
  const bool is_early = counter.count++ < timed_exactly;
  const clockid_t clock = is_early ? CLOCK_MONOTONIC : CLOCK_MONOTONIC_COARSE;
  const bool is_timed = is_early || !plan.only_asks;
  const std::uint64_t start = is_timed ? nanoseconds_on(clock) : 0;
  const CUresult result = layer::forward_call(call);
  counter.nanoseconds += is_timed ? nanoseconds_on(clock) - start : 20;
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

}  // namespace cuconform::watcher
