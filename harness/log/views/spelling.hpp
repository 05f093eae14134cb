// Spells the values of one process's log as C++.
#pragma once

#include "log/table.hpp"
#include "log/views/symbols.hpp"

namespace cuconform::log {

// What one thread has said and been answered, as code that a program can use again.
struct Heard {
  std::string query;
  std::string stream_query;
  Words answers;  // in this statement
  Words latest;   // in the latest call
  // The variables that this statement has read, where their values alone would not lead to them.
  std::map<std::uint64_t, std::string> uses;
  std::map<std::string, std::string> used_structs;
  bool guards_arguments = false;
  int loops = 0;  // that it is in. Their turns are spelt alike, so that they can be folded
};

class Spelling {
 public:
  // `shared` has the variables that both processes have, by name.
  Spelling(Symbols& symbols, std::map<std::string, std::string>& shared)
      : symbols_(symbols), shared_(shared) {}

  void begin_step(Heard& heard);
  // For an event, the whole statement; empty if it only leaves a note.
  std::string value(const Value& value);
  std::string argument(const Value& value);
  // Makes the handles and addresses that the step's call gave known.
  void learn(const Call& call);
  std::string refuse(const std::string& reason);

  Table table;

  // Of the step.
  std::string refusal;  // the first reason why there can be no program with it
  Words assignments;
  Words outputs;  // the variables that its call may write

 private:
  // spelling.cpp: typed data.
  std::string scalar(const api::Type& type, std::uint64_t bits);
  std::string address(std::uint64_t bits, std::string_view wanted);
  [[nodiscard]] std::string known_address(std::uint64_t bits, std::string_view wanted) const;
  std::string elements(std::span<const Value> parts);
  std::string target(const Value& pointer);
  std::string into_variable(std::uint64_t bits, const Value& variable);
  std::string place(std::uint64_t lent);
  std::string declare(const Value& variable);
  std::string read(const Value& term);
  void use(const Value& read);
  std::string from_driver(const Value& term);
  [[nodiscard]] const char* guard() const { return heard_->guards_arguments ? ".read_only()" : ""; }
  std::string define(const Value& variable, const Value& source);
  void learn(api::Id function, const Value& result, const std::string& code);
  // spelling_bytes.cpp: data that has no type.
  std::string bytes(std::string_view data);
  void embed(std::string_view data);
  std::string image(std::string_view content);
  std::string kernel_argument(std::string_view data);
  std::string extra_list(const Value& list);
  // spelling_host.cpp: what the host does.
  std::string host(const Value& term);

  Symbols& symbols_;
  std::map<std::string, std::string>& shared_;
  Heard* heard_ = nullptr;
  std::map<std::uint64_t, std::string> variables_;    // by serial, once the program has them
  std::map<std::uint64_t, std::string> contents_;     // of those, as the latest call left them
  std::map<const api::Field*, std::string> results_;  // the step's other outputs
  std::map<std::pair<Op, std::uint64_t>, std::string> objects_;  // the host's own
  std::map<std::uint64_t, std::string> meanings_;
  std::set<std::uint64_t> embedded_;
  std::map<std::uint64_t, std::size_t> places_;
  std::map<std::string, std::string, std::less<>> known_bytes_;  // patterns, and what calls wrote
};

inline const api::Type& type_of(const Value& value) {
  return value.type != nullptr ? *value.type : throw BadLog("a value has no type");
}

// A C++ string literal.
std::string quote(std::string_view characters);

}  // namespace cuconform::log
