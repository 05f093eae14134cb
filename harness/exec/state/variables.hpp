// The typed values that a variant has named: handles, and whatever plain calls gave back.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "api/types.hpp"
#include "log/logger.hpp"
#include "script/data.hpp"

namespace cuconform::exec {

// Starts as poison.
class Value {
 public:
  explicit Value(const api::Type& of);

  [[nodiscard]] std::span<std::uint8_t> bytes() const { return {data_, type.size}; }

  const api::Type& type;
  std::string origin;  // the function that was to write it
  bool origin_failed = false;
  std::atomic<bool> stays = false;  // the driver may have kept its address
  std::atomic<bool> destroyed = false;
  std::atomic<bool> freed = false;  // an address, which a call that may fail can still be given
  std::uint64_t part_of = 0;        // the module or library that it goes with

 private:
  script::Bytes storage_;
  std::uint8_t* data_;
};

// False for fewer than four bytes, which need all of their values.
bool is_poison(std::span<const std::uint8_t> bytes);

class Variables {
 public:
  // Once its name has gone to another, a later one may take its place, unless it `stays`.
  Value& make(const api::Type& type);
  // For one call. What was given back last is lent next, as a caller's stack would be.
  Value& borrow(const api::Type& type);
  void give_back(Value& value);
  void name(const std::string& name, Value& value);
  void set(const std::string& name, const api::Type& type, const void* from);

  // The one, lent or named, that has this address in it. Null if none has.
  [[nodiscard]] const Value* holding(std::uint64_t address) const;

  // These throw std::logic_error for a name that has no value at this point.
  [[nodiscard]] Value& get(const std::string& name) const;
  // Also throws if the handle has been destroyed, or was never written.
  [[nodiscard]] std::uint64_t handle(const std::string& name) const;

  // Under every name that it has.
  void mark_destroyed(const api::Type& type, std::uint64_t handle);
  void mark_freed(std::uint64_t address);
  [[nodiscard]] std::map<std::string, Value*> all() const;

 private:
  Value& make_anew(const api::Type& type);

  mutable std::mutex mutex_;
  std::map<std::uint64_t, std::unique_ptr<Value>, std::greater<>> kept_;  // by their data
  std::size_t kept_bytes_ = 0;
  std::map<std::string, Value*> named_;
  std::map<const api::Type*, std::vector<Value*>> spare_;
  std::map<const api::Type*, std::deque<Value*>> nameless_;  // oldest first
};

// A part of a variable, as the log has it.
log::Value describe(const std::string& name, const Value& whole, const api::Type& type,
                    const std::uint8_t* part);
// Tells the log which variable a handle, an address or a struct came from, since others may hold
// the same.
void note_use(const std::string& name, const Value& whole, const api::Type& type,
              const std::uint8_t* part);

// Throws std::logic_error if the call that was to write it failed, and so owes nothing.
void require_owed(const std::string& name, const Value& whole);
// Throws that or driver::Failure if `part` of a variable is still poison.
void require_written(const std::string& name, const Value& whole,
                     std::span<const std::uint8_t> part);

}  // namespace cuconform::exec
