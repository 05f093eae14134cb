// Logs one variant of a case. Calls are logged where they are made, and verbs add what the host
// does between them with note(). Without a Logger, all of these do nothing.
#pragma once

#include <memory>

#include "log/file.hpp"
#include "log/walker.hpp"

namespace cuconform::log {

using ByteView = std::span<const std::uint8_t>;

class Logger {
 public:
  // With `for_export`, the calling thread's events are logged too, and the data of calls.
  Logger(const std::string& path, bool for_export);
  ~Logger();
  Logger(const Logger&) = delete;
  Logger& operator=(const Logger&) = delete;
};

// Whether this thread's events are logged.
bool is_exporting();

// Lasts from before a call until it has returned.
class OpenCall {
 public:
  OpenCall(const Callee& callee, const void* const* arguments);
  ~OpenCall();  // if the function was not found
  void returned(CUresult result);

 private:
  std::unique_ptr<Call> call_;
  const void* const* arguments_;
};

// Marks the runner's own work on this thread, such as controls and trials, which a program lacks.
class Aside {
 public:
  explicit Aside(bool on = true);
  ~Aside();
  Aside(const Aside&) = delete;
  Aside& operator=(const Aside&) = delete;

  static bool is_on();

 private:
  bool was_;
};

struct Block {
  explicit Block(Op opening, Op closing = Op::End);
  ~Block();
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;

  const Op end;
};

// Has the events of one of the case's threads logged, from here on.
void begin_block_of(const std::string& thread);

// The operands of term() and note(), besides numbers, text, bytes and other terms.
struct Address {
  std::uint64_t bits;
  Address(std::uint64_t device) : bits(device) {}
  template <class Target>
  Address(Target* host) : bits(reinterpret_cast<std::uint64_t>(host)) {}
};
Value operand(CUstream stream);
Value operand(CUarray array);
inline Value operand(Address address) { return {.op = Op::Address, .bits = address.bits}; }
inline Value operand(std::integral auto number) { return {Op::Number, {}, std::uint64_t(number)}; }
inline Value operand(std::string_view text) { return {.op = Op::Text, .data = std::string(text)}; }
inline Value operand(const char* text) { return operand(std::string_view(text)); }
inline Value operand(ByteView bytes) { return {Op::Data, {}, 0, {bytes.begin(), bytes.end()}}; }
inline Value operand(Op op) { return {op}; }
inline Value operand(Value value) { return value; }
inline Value word(std::string_view text) { return {.op = Op::Word, .data = std::string(text)}; }

template <class... Operands>
Value term(Op op, const Operands&... operands) {
  return is_exporting() ? Value{.op = op, .parts = {operand(operands)...}} : Value();
}

void note(Value event);
template <class... Operands>
void note(Op op, const Operands&... operands) {
  if (is_exporting()) note(term(op, operands...));
}

// A line that is "SUBJECT YES" if `test` holds, and "SUBJECT NO" otherwise.
Value either(std::string_view subject, const Value& test, std::string_view yes,
             std::string_view no);
// Says what a host function, or its data, stands for.
template <class Target>
Target* meaning(Target* pointer, const Value& what) {
  note(Op::Means, Address(pointer), what);
  return pointer;
}
// For a check of the runner's own, which a program makes by `test`. Gives `holds`.
bool check(bool holds, const Value& test, std::string_view complaint);
// For a word, or bytes, on the way into a buffer or a kernel's arguments.
template <class Data>
Data embedded(Data data) {
  if constexpr (std::integral<Data>) {
    note(Op::Embeds, ByteView(reinterpret_cast<const std::uint8_t*>(&data), sizeof data));
  } else {
    note(Op::Embeds, data);
  }
  return data;
}
void remark(std::string_view text);

// See Walker for these.
void add_variable(const api::Type& type, const void* data, const std::string& name);
void add_origin(const void* scalar, std::uint64_t bits, Value term);
void add_sizes(const void* start, std::vector<std::size_t> sizes);
void add_pages(const void* start, std::size_t size, std::size_t alignment, std::size_t rounded);
Value read(const api::Type& type, const void* data);
// It is added if it is new.
Value variable(const api::Type& type, const void* data, const std::string& name);

}  // namespace cuconform::log
