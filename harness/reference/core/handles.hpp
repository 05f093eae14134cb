// Handles are numbers, so a stale or invented one is an error, not a crash, unless the settings ask
// for one. Only the `reuse` personality gives one out again.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <unordered_map>
#include <vector>

#include "reference/core/error.hpp"
#include "reference/core/settings.hpp"

namespace reference {

// The one T of the process. It is never destroyed, since threads may outlive main().
template <class T>
T& immortal() {
  static T* const instance = new T;
  return *instance;
}

inline uint64_t next_id() {
  static uint64_t last = 0;
  return ++last;
}

constexpr uint64_t kFirstHandle = 0x6000'0000'0000;

// NVIDIA's handles are pointers, so what is only an error here can crash there.
inline void abort_if_dead(const void* handle) {
  const uint64_t number = reinterpret_cast<uint64_t>(handle) - kFirstHandle;
  if (settings().dead_handles_abort && number < (uint64_t{1} << 32)) {
    std::fprintf(stderr, "cuconform reference: the handle %p has been destroyed\n", handle);
    std::abort();
  }
}

template <class Handle>
struct Retired : std::vector<Handle> {};

template <class Handle>
void retire_handle(Handle handle) {
  if (behaves(Personality::Reuse)) immortal<Retired<Handle>>().push_back(handle);
}

template <class Handle>
Handle new_handle() {
  if (auto& retired = immortal<Retired<Handle>>(); !retired.empty()) {
    const Handle latest = retired.back();
    retired.pop_back();
    return latest;
  }
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  return reinterpret_cast<Handle>(kFirstHandle + next_id() * 16);
}

template <class T>
class HandleTable {
 public:
  using Handle = typename T::Handle;

  Handle add(std::shared_ptr<T> object) {
    const Handle handle = object->handle = new_handle<Handle>();
    objects_[handle] = std::move(object);
    return handle;
  }
  bool contains(Handle handle) const { return objects_.contains(handle); }
  std::shared_ptr<T> at(Handle handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) const {
    const auto found = objects_.find(handle);
    if (found == objects_.end()) abort_if_dead(handle);
    require(found != objects_.end(), otherwise);
    return found->second;
  }
  void remove(Handle handle, CUresult otherwise = CUDA_ERROR_INVALID_HANDLE) {
    at(handle, otherwise);
    objects_.erase(handle);
    retire_handle(handle);
  }
  template <class Predicate>
  void remove_if(Predicate matches) {
    std::erase_if(objects_, [&](const auto& item) {
      if (!matches(*item.second)) return false;
      retire_handle(item.first);
      return true;
    });
  }

 private:
  std::unordered_map<Handle, std::shared_ptr<T>> objects_;
};

template <class T>
HandleTable<T>& handles() {
  return immortal<HandleTable<T>>();
}

}  // namespace reference
