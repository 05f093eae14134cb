// The records of an interprocess event, as every process that has it sees them.
#include <unistd.h>

#include <cstring>

#include "reference/core/entry.hpp"
#include "reference/stream/stream.hpp"

namespace reference {
namespace {

// Records in different streams may complete in any order, so each has a slot of its own.
struct Records {
  uint64_t latest;
  std::array<uint64_t, 4095> completed;

  uint64_t* slot(uint64_t number) { return &completed[number % completed.size()]; }
};

Records& records_in(const HostRange& words) { return *reinterpret_cast<Records*>(words.get()); }

}  // namespace

SharedEvent::SharedEvent() : pages_(sizeof(Records)), words_(pages_.map()) {}

SharedEvent::SharedEvent(const SharedPages::Name& name) : pages_(name), words_(pages_.map()) {
  require(pages_.size() == sizeof(Records));
}

Work SharedEvent::record() const {
  const uint64_t number = __atomic_add_fetch(&records_in(words_).latest, 1, __ATOMIC_ACQ_REL);
  return instant_work(CU_GRAPH_NODE_TYPE_EMPTY, [words = words_, number] {
    __atomic_store_n(records_in(words).slot(number), number, __ATOMIC_RELEASE);
  });
}

Work SharedEvent::wait() const {
  const uint64_t number = __atomic_load_n(&records_in(words_).latest, __ATOMIC_ACQUIRE);
  return {.step = [words = words_, number] {
    const uint64_t seen = __atomic_load_n(records_in(words).slot(number), __ATOMIC_ACQUIRE);
    return seen >= number ? Step::Done : Step::Stalled;
  }};
}

void entry::IpcGetEventHandle(CUipcEventHandle* result, CUevent handle) {
  require(handle != nullptr);
  const auto event = handles<Event>().at(handle);
  require(event->shared != nullptr, CUDA_ERROR_INVALID_HANDLE);
  const SharedPages::Name name = event->shared->name();
  deref(result) = {};
  std::memcpy(result, &name, sizeof name);
}

void entry::IpcOpenEventHandle(CUevent* result, CUipcEventHandle handle) {
  require(result != nullptr);
  SharedPages::Name name;
  std::memcpy(static_cast<void*>(&name), &handle, sizeof name);
  require(name.process != getpid(), CUDA_ERROR_INVALID_CONTEXT);
  auto event = std::make_shared<Event>();
  event->context = &current_context();
  event->flags = CU_EVENT_INTERPROCESS | CU_EVENT_DISABLE_TIMING;
  event->shared = std::make_shared<SharedEvent>(name);
  *result = handles<Event>().add(std::move(event));
}

}  // namespace reference
