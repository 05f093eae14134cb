// Spells a call's arguments as C++. The functions that the code uses are in export/helpers.cpp.
#pragma once

#include <set>

#include "api/reading.hpp"
#include "driver/symbols.hpp"

namespace cuconform::driver {

using ByteView = std::span<const std::uint8_t>;

// A C++ string literal.
std::string quote(std::string_view characters);

// Memory of the runner's whose type a pointer to it does not tell.
struct Storage {
  const api::Type* type;
  std::string name;        // empty if it is lent for one call
  std::string token = {};  // once the program has it
};

// Host memory that a call may write.
struct Output {
  const api::Type* type;
  const void* data;
  std::size_t length;  // 0 unless it is an array that no Type describes
  std::string token;
};

class Spelling {
 public:
  std::string member(const api::Field& field, const api::Members& among, bool is_parameter);
  std::string value(const api::Type& type, const void* data);
  std::string address(std::uint64_t bits, std::string_view wanted);
  std::string bytes(ByteView data);
  // A part of a Storage, or its value if no call has written there.
  std::string stored(const api::Type& type, const void* data);
  // Makes the Storage that starts there a variable of the program, and gives its token.
  std::string declare(std::uint64_t start);
  // Makes the handles and addresses that a call gave known. Gives tests for the same answers.
  Words learn(const Output& output, api::Id id, const api::Members& call);
  std::string refuse(const std::string& reason);

  Symbols symbols;
  std::map<std::uint64_t, Storage, std::greater<>> storage;
  std::map<std::uint64_t, std::string> spelt;  // pointers that the runner has spelt itself
  std::map<std::uint64_t, std::vector<std::size_t>> parameter_sizes;  // of kernelParams arrays
  std::vector<std::pair<std::vector<std::uint8_t>, std::string>> known_bytes;
  std::set<std::uint64_t> alive;
  std::string refusal;  // the first reason why there can be no program

  // Of the call that is being spelt.
  Words assignments;
  std::vector<Output> outputs;

 private:
  std::string scalar(const api::Type& type, std::uint64_t bits);
  std::string elements(const api::Type& element, const void* data, std::size_t length);
  std::string pointer(const api::Field& field, const api::Members& among, bool is_parameter);
  std::string untyped(const api::Field& field, const api::Members& among, bool is_parameter);
  std::string in_storage(std::uint64_t bits);
  std::string output(std::string_view name, Output made);
  std::string image(std::string_view content);
  std::string kernel_argument(ByteView data);
  std::string extra_list(void* const* list);
  void learn(const api::Type& type, const void* data, const std::string& code, api::Id id,
             const api::Members& among, Words& tests);

  std::string_view tag_;
};

}  // namespace cuconform::driver
