#include "log/logger.hpp"

#include <atomic>
#include <utility>

#include "support/text.hpp"

namespace cuconform::log {
namespace {

struct Shared {
  Writer writer;
  Walker walker = {};
  std::map<std::uint64_t, std::vector<std::size_t>> sizes = {};
  std::uint64_t variables_added = 0;
};

// A driver's thread may be in a call when the variant ends, so it is used under the lock.
std::mutex shared_mutex;
std::atomic<Shared*> shared = nullptr;

std::atomic<std::uint32_t> threads_seen = 0;
thread_local const std::uint32_t thread_number = threads_seen++;
thread_local bool thread_exports = false;
thread_local bool thread_is_aside = false;

template <class Use>
void if_logging(const Use& use) {
  if (shared == nullptr) return;
  const std::lock_guard lock(shared_mutex);
  if (Shared* log = shared) use(*log);
}

std::chrono::nanoseconds now() { return std::chrono::steady_clock::now().time_since_epoch(); }

}  // namespace

Logger::Logger(const std::string& path, bool for_export) {
  auto* log = new Shared{{path, std::size_t{1} << (for_export ? 30 : 28)}};
  log->walker.keeps_data = thread_exports = for_export;
  log->walker.most_elements = for_export ? 1 << 20 : 64;
  log->walker.sizes_of = [log](std::uint64_t pointer, const api::Members&) {
    const auto found = log->sizes.find(pointer);
    return found != log->sizes.end() ? std::optional<Walker::Sizes>(found->second) : std::nullopt;
  };
  shared = log;
  note(Op::Begin);
}

Logger::~Logger() {
  thread_exports = false;
  const std::lock_guard lock(shared_mutex);
  delete shared.exchange(nullptr);
}

bool is_exporting() { return thread_exports; }

OpenCall::OpenCall(const Callee& callee, const void* const* arguments) : arguments_(arguments) {
  if_logging([&](Shared& log) {
    // Any other thread is the driver's, or a helper of the runner's.
    if (log.walker.keeps_data && !thread_exports) return;
    call_ = std::make_unique<Call>(Call{callee, thread_number, thread_is_aside});
    log.walker.read_arguments(*call_, arguments);
    call_->start = now();
    log.writer.write_start(*call_);
  });
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a call that succeeded has its parts read
OpenCall::~OpenCall() {
  if (!call_ || call_->result) return;
  returned(CUDA_ERROR_NOT_FOUND);
  note(Op::Failed, call_->symbol());
}

void OpenCall::returned(CUresult result) {
  if (!call_) return;
  call_->result = result;
  call_->duration = now() - call_->start;
  if_logging([&](Shared& log) {
    log.walker.read_results(*call_, arguments_);
    log.writer.write_return(*call_);
    for (std::size_t i = 0; i < call_->arguments.size(); ++i)
      log.walker.origins.erase(arguments_[i]);
    if (result != CUDA_SUCCESS || !log.walker.keeps_data) return;
    log.walker.allocations.retire(*call_);
    for (const Value& pointer : call_->results) {
      const Value* variable = pointer.variable();
      if (variable != nullptr) log.walker.allocations.learn(call_->function, (*variable)[2], "");
      if (variable == nullptr && pointer.followed && pointer.shape == api::Shape::One)
        log.walker.allocations.learn(call_->function, pointer[0], "");
    }
  });
}

Aside::Aside(bool on) : was_(std::exchange(thread_is_aside, on)) {}
Aside::~Aside() { thread_is_aside = was_; }
bool Aside::is_on() { return thread_is_aside; }

Block::Block(Op opening, Op closing) : end(closing) { note(opening); }
Block::~Block() { note(end); }

void begin_block_of(const std::string& thread) {
  if_logging([](Shared& log) { thread_exports = log.walker.keeps_data; });
  note(Op::Begin, thread);
}

Value operand(CUstream stream) { return read(api::type_named("CUstream"), &stream); }
Value operand(CUarray array) { return read(api::type_named("CUarray"), &array); }

void note(Value event) {
  if_logging([&](Shared& log) {
    log.writer.write({thread_number, thread_is_aside, std::move(event)});
  });
}

Value either(std::string_view subject, const Value& test, std::string_view yes,
             std::string_view no) {
  if (!is_exporting()) return {};
  return term(Op::Either, test, text("{} {}", subject, yes), text("{} {}", subject, no));
}

bool check(bool holds, const Value& test, std::string_view complaint) {
  note(Op::Insist, test, complaint);
  if (!holds) note(Op::Failed, complaint);
  if (!holds && test.op == Op::SameAnswer) note(Op::Refuse, "only a sound driver has the answer");
  return holds;
}

void remark(std::string_view text) { note({.op = Op::Remark, .parts = {operand(text)}}); }

void add_variable(const api::Type& type, const void* data, const std::string& name) {
  if_logging([&](Shared& log) {
    log.walker.variables[Address(data).bits] = {&type, name, ++log.variables_added};
  });
}

void add_origin(const void* scalar, std::uint64_t bits, Value term) {
  if_logging([&](Shared& log) {
    log.walker.origins[scalar] = {.bits = bits, .parts = {std::move(term)}};
  });
}

void add_sizes(const void* start, std::vector<std::size_t> sizes) {
  if_logging([&](Shared& log) { log.sizes[Address(start).bits] = std::move(sizes); });
}

void add_pages(const void* start, std::size_t size, std::size_t alignment, std::size_t rounded) {
  const Address address(start);
  if_logging([&](Shared& log) {
    log.walker.allocations.add({"", address.bits, address.bits + size, false});
  });
  note(Op::Allocate, term(Op::Pages, "pages", address.bits), alignment, rounded, address.bits,
       size);
}

Value read(const api::Type& type, const void* data) {
  Value value;
  if_logging([&](Shared& log) { value = log.walker.read(type, data); });
  return value;
}

Value variable(const api::Type& type, const void* data, const std::string& name) {
  Value value;
  if_logging([&](Shared& log) {
    log.walker.variables.try_emplace(Address(data).bits,
                                     Walker::Variable{&type, name, ++log.variables_added});
    value = log.walker.variable_at(Address(data).bits);
  });
  return value;
}

}  // namespace cuconform::log
