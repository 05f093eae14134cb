// Reads one plain call or one term, and checks it against the types of cuda.h.
#pragma once

#include "script/names.hpp"
#include "script/term_reader.hpp"

namespace cuconform::script {

// What a term can refer to.
struct Scope {
  const Grammar& grammar;
  Names& names;
  Program& program;
  std::function<Call(const Token&)> find_kernel;
  std::function<Call(Cursor&)> kernel_call;
};

class TermParser {
 public:
  TermParser(const Scope& scope, Cursor& cursor) : scope_(scope), reader_(cursor) {}

  // `wanted` may be null, for a term of any type.
  Term whole(const api::Type* wanted);
  Term comparison();
  Term function_call();
  // `NAME [TYPE] = VALUE`, as a NewVariable.
  Term definition();

 private:
  // In term_parser.cpp: numbers, names and operators.
  Term finished(Term term);
  Term value(const api::Type* wanted);
  Term operation(const api::Type* wanted, std::size_t level);
  Term operand(const api::Type* wanted);
  Term number(const api::Type* wanted, bool negative);
  Term named(const Token& name, const api::Type* wanted);
  Term buffer(const Token& name, const Declaration& declaration, const api::Type* wanted);
  Term module(const Token& name, const Declaration& declaration, const api::Type* wanted);
  const api::Field& field_of(const api::Type& owner, const Token& name);
  Term path(Term term);
  Term size_of();
  std::uint64_t count();

  // In call_parser.cpp: pointers, structs, arrays and calls.
  Term pointer(const api::Type& wanted);
  Term new_variable(const Token& name, const api::Type* element);
  const api::Type* stated_type();
  Term braces(const api::Type& wanted);
  Term structure(const api::Type& type);
  Term list(const api::Type& element);
  [[nodiscard]] bool at_field_of(const api::Type& type) const;

  const Scope& scope_;
  TermReader reader_;
  std::vector<std::pair<Token, const api::Type*>> declared_;
  std::size_t depth_ = 0;
  std::size_t operators_ = 0;
};

}  // namespace cuconform::script
