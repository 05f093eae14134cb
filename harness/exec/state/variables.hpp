// The typed values that a variant has named: handles, and whatever plain calls gave back.
#pragma once

#include <atomic>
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
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;

  [[nodiscard]] std::span<std::uint8_t> bytes() const { return {data_, type.size}; }

  const api::Type& type;
  const char* origin = "";  // the function that was to write it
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
  // It lives until the variant ends, since the driver may keep its address.
  Value& make(const api::Type& type);
  // For one call. What was given back last is lent next, as a caller's stack would be.
  Value& borrow(const api::Type& type);
  void give_back(Value& value);
  void name(const std::string& name, Value& value);
  void set(const std::string& name, const api::Type& type, const void* from);

  // These throw std::logic_error for a name that has no value at this point.
  [[nodiscard]] Value& get(const std::string& name) const;
  // Also throws if the handle has been destroyed, or was never written.
  [[nodiscard]] std::uint64_t handle(const std::string& name) const;

  // Under every name that it has.
  void mark_destroyed(const api::Type& type, std::uint64_t handle);
  void mark_freed(std::uint64_t address);
  [[nodiscard]] std::map<std::string, Value*> all() const;

 private:
  mutable std::mutex mutex_;
  std::vector<std::unique_ptr<Value>> kept_;
  std::map<std::string, Value*> named_;
  std::map<const api::Type*, std::vector<Value*>> spare_;
};

// A part of a variable, as the log has it.
log::Value describe(const std::string& name, const Value& whole, const api::Type& type,
                    const std::uint8_t* part);
// Tells the log which variable a handle or an address came from, since others may hold the same.
void note_use(const std::string& name, const Value& whole, const api::Type& type,
              const std::uint8_t* part);

// Throws driver::Failure if `part` of a variable is still poison.
void require_written(const std::string& name, const Value& whole,
                     std::span<const std::uint8_t> part);

}  // namespace cuconform::exec
