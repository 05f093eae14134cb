// Gives terms their values, for one statement.
#pragma once

#include "exec/kernel/call.hpp"

namespace cuconform::exec {

using script::Term;

class Evaluation {
 public:
  // `origin` is the function that is to write the new variables. Without one, terms may be poison
  // or destroyed, as they are only looked at.
  explicit Evaluation(Frame& frame, const char* origin = nullptr)
      : frame_(frame), origin_(origin) {}

  // Loads the modules and makes the contexts that a statement's terms need.
  static void prepare(Frame& frame, const Statement& statement);

  std::uint64_t number(const Term& term);
  // A scalar's value has 8 bytes, whatever its type.
  script::Bytes bytes(const Term& term);
  void write(const Term& term, const api::Type& type, std::uint8_t* to);

  // The term as the log has it.
  log::Value describe(const Term& term);

  // For `let`.
  void define(const Term& definition);
  // Until this, a new variable's name still means the old one.
  void name_new_variables();
  // For an argument whose address the driver has no use for once the call has returned.
  void only_during_call(const Term& argument) { passing_ = &argument; }
  // Poisons what the driver was lent for the call alone.
  void after_call(CUresult result);
  // The address that was added to, if `address` is a sum. Otherwise `address`.
  [[nodiscard]] std::uint64_t start_of_sum(std::uint64_t address) const;

 private:
  struct Stored {
    std::string name;
    Value* whole;
    std::uint8_t* at;
  };

  Stored locate(const Term& term);
  std::span<const std::uint8_t> read(const Term& term);
  std::uint64_t built_in(const Term& term);
  std::uint64_t address_in_buffer(const Term& term);
  std::uint64_t code(const Term& term);
  std::uint64_t pointer(const Term& term);

  Frame& frame_;
  const char* origin_;
  const Term* passing_ = nullptr;
  std::map<std::uint64_t, std::uint64_t> starts_of_sums_;
  std::vector<std::pair<std::string, Value*>> new_variables_;
  std::vector<Value*> lent_;
  std::map<const Statement*, PreparedCall> calls_;
};

struct BuiltIn {
  std::string_view name;
  std::string_view type;
  std::uint64_t (*value)(Frame&);
  Op function = Op::None;  // what a host function is to the log
};

std::span<const BuiltIn> built_ins();

}  // namespace cuconform::exec
