// What a log holds: calls, the host's own events, and the values of both. Nothing in them refers
// to the memory of the process that wrote them.
#pragma once

#include <chrono>
#include <stdexcept>
#include <variant>

#include "api/pointers.hpp"
#include "log/operations.hpp"

namespace cuconform::log {

struct BadLog : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// A tree of typed data, or, with an `op`, something that the host does with its `parts`.
struct Value {
  Op op = Op::None;
  const api::Type* type = nullptr;
  std::uint64_t bits = 0;  // of a scalar
  std::string data = {};   // the text or bytes that a pointer leads to
  // An array's elements, a struct's fields that are in use and not zero, or the elements that a
  // pointer leads to. A scalar may instead have one with an `op`, which says where it came from.
  std::vector<Value> parts = {};
  const api::Field* field = nullptr;  // if it is one, or a parameter

  // For a pointer or an address, from its row.
  api::Access access = api::Access::None;
  api::Shape shape = api::Shape::Opaque;
  std::uint64_t length = 0;
  bool followed = false;  // `data` or `parts` hold what it leads to

  [[nodiscard]] const Value& operator[](std::size_t index) const {
    return index < parts.size() ? parts[index] : throw BadLog("a value lacks a part");
  }
  [[nodiscard]] const Value* origin() const {
    return !followed && !parts.empty() && parts[0].op != Op::None ? parts.data() : nullptr;
  }
  // The one that a pointer leads into.
  [[nodiscard]] const Value* variable() const {
    return origin() != nullptr && parts[0].op == Op::Variable ? origin() : nullptr;
  }
};

struct Callee {
  api::Id function{};
  bool per_thread = false;  // the family of entry points
  bool looked_up = false;   // found by cuGetProcAddress
  bool is_tested = true;    // otherwise the runner calls it for its own needs

  [[nodiscard]] const char* symbol() const {
    return api::function(function).symbol_for(per_thread);
  }
};

struct Call : Callee {
  std::uint32_t thread = 0;
  bool is_aside = false;  // see log::Aside
  std::vector<Value> arguments = {};
  std::vector<Value> results = {};      // those that it may have written through, afterwards
  std::optional<CUresult> result = {};  // none if the log ends before it returned
  std::chrono::nanoseconds start{};     // on the steady clock
  std::chrono::nanoseconds duration{};
};

struct Event {
  std::uint32_t thread = 0;
  bool is_aside = false;
  Value what;
};

using Entry = std::variant<Call, Event>;

// Some handles are numbers to which cuda.h gives a type of their own, as CUdevice is.
inline bool is_handle(const api::Type& type) {
  return type.kind == api::Kind::Handle || type.name == "fd" ||
         (type.is_integer() && type.name.starts_with("CU") && !type.is_address());
}

// What the runner puts wherever a driver is yet to write.
inline bool is_poison(const Value& scalar) {
  return (scalar.bits ^ 0xCDCDCDCDCDCDCDCD) << (64 - 8 * scalar.type->size) == 0;
}

}  // namespace cuconform::log
