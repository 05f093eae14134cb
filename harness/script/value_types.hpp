// The types of terms: those of cuda.h, the scalars of the language, and arrays of either.
#pragma once

#include "script/term.hpp"

namespace cuconform::script {

// A scalar such as u32, `fd`, `pointer`, or a name from cuda.h. Null for any other word.
const api::Type* find_value_type(std::string_view name);
// For the name of a type that is known to exist, which may be an array.
const api::Type& value_type(std::string_view name);

const api::Type& array_of(const api::Type& element, std::size_t count);
const api::Type& pointer_to(const api::Type& element);

// Plain data does, and so does a file descriptor. Handles and addresses do not.
bool crosses_processes(const api::Type& type);

// Whether a value of one type may stand where the other is wanted.
bool converts(const api::Type& given, const api::Type& wanted);

// An enumerator or a macro. Where an enumeration is wanted, the last words of its name will do, and
// anywhere the CU_ or CUDA_ may be left out.
std::optional<Term> find_constant(const Token& word, const api::Type* wanted);
// The names to suggest, in their short forms.
Words constant_names(const api::Type* wanted);

}  // namespace cuconform::script
