// What a variant has made or changed and not yet undone, so that nothing outlives it.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <set>

#include "api/facts.hpp"
#include "exec/resources/child.hpp"
#include "exec/state/allocations.hpp"
#include "exec/state/leftovers.hpp"

namespace cuconform::exec {

class Ledger {
 public:
  // For what a verb made with a function whose first parameter received it.
  void own(api::Id maker, const void* handle);
  void forget(api::Id undoer, std::uint64_t handle);
  // Takes in what a plain call made or undid. `context` was current, and may be null.
  void note(api::Id id, const void* const* arguments, const Context* context);
  [[nodiscard]] bool owns(std::uint64_t handle) const;
  [[nodiscard]] std::size_t objects() const;
  // For a setting that would last. With `last`, it waits until the variant's objects have gone.
  void restore(const Context* context, std::function<void()> action, bool last = false);
  // True once for each setting, since only the value that it had first is put back.
  [[nodiscard]] bool is_first_change(std::string setting);

  // `into` is null unless the capture adds to a graph that has an owner already.
  void begin_capture(CUstream stream, CUgraph into);
  [[nodiscard]] bool is_capturing(const driver::Api& cu) const;
  void own_captured(CUgraph graph);
  // A capture that is still open would make every wait for the device fail.
  void end_captures(const driver::Api& cu);

  // The device's primary context, if the case holds from one to `most` retains of it.
  [[nodiscard]] CUcontext retained(CUdevice device, std::size_t most) const;
  [[nodiscard]] CUcontext context_of(CUgreenCtx green) const;

  // Newest first. Errors are ignored: a case that is about destruction makes the call itself.
  void undo_within_contexts(const driver::Api& cu, Session& session) { undo(cu, session, false); }
  void undo_contexts(const driver::Api& cu, Session& session) { undo(cu, session, true); }

  Allocations allocations;
  Leftovers leftovers;
  std::vector<FileDescriptor> files;  // those that the driver exported

 private:
  struct Entry {
    std::string_view undoer;  // empty for an action
    std::array<std::uint64_t, 2> arguments;
    const Context* context = nullptr;  // to make current, while it lasts
    driver::Lifetime lifetime = {};    // once that is over, there is nothing to undo
    std::function<void()> action = {};
    bool last = false;
  };

  void add(Entry entry);
  void remove(std::string_view undoer, std::uint64_t handle);
  void own_graph_memory(CUdeviceptr start, std::size_t size, const Context* context);
  void note_special(api::Id id, const void* const* arguments, const Context* context);
  void undo(const driver::Api& cu, Session& session, bool contexts);

  mutable std::recursive_mutex mutex_;
  std::list<Entry> entries_;
  std::map<CUstream, driver::Lifetime> capturing_;  // a stream dies with its context
  std::set<std::string> changed_;
  std::set<CUgraph> captured_into_;
  std::map<CUgreenCtx, CUcontext> green_;
};

// The value of argument `index`, whose type the caller knows.
template <class Type>
Type argument(const void* const* arguments, std::size_t index) {
  return *static_cast<const Type*>(arguments[index]);
}

}  // namespace cuconform::exec
