// The types of cuda.h as data, for code that handles every function alike.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "api/functions.hpp"

namespace cuconform::api {

// A union is a Struct whose fields overlap. A Function is a pointer to one.
enum class Kind {
  Void,
  Char,
  Unsigned,
  Signed,
  Float,
  Enum,
  Handle,
  Pointer,
  Function,
  Array,
  Struct
};

struct Type;

// A member of a struct, or a parameter.
struct Field {
  std::string_view name;
  const Type* type;
  std::size_t offset;
};

struct Constant {
  std::string_view name;
  std::int64_t value;
};

struct Type {
  std::string_view name;  // as C++ spells it
  Kind kind;
  std::size_t size;
  std::size_t alignment;
  const Type* element = nullptr;  // of a pointer or an array
  bool points_to_const = false;
  std::span<const Field> fields = {};
  std::span<const Constant> enumerators = {};

  [[nodiscard]] bool is_integer() const {
    return kind == Kind::Char || kind == Kind::Unsigned || kind == Kind::Signed;
  }
  [[nodiscard]] bool is_address() const { return kind == Kind::Pointer || name == "CUdeviceptr"; }
  [[nodiscard]] bool is_scalar() const { return kind != Kind::Array && kind != Kind::Struct; }
  [[nodiscard]] const Field* field(std::string_view wanted) const;
  // The value of a scalar, with its sign extended.
  [[nodiscard]] std::uint64_t load(const void* from) const;
  // Empty if no enumerator has that value.
  [[nodiscard]] std::string_view enumerator(std::uint64_t value) const;
  // How many characters the names of all enumerators share, in whole words.
  [[nodiscard]] std::size_t shared_prefix() const;
};

std::span<const Type> types();
const Type* find_type(std::string_view name);
// For a name that every cuda.h has.
const Type& type_named(std::string_view name);

std::span<const Field> parameters(Id id);

// The macros that stand for numbers.
std::span<const Constant> macro_constants();

// A name means what it does in cuda.h. An exported symbol means itself, and NAME_v1 the first
// revision.
std::optional<Id> find_function(std::string_view name);

// INVALID_VALUE for CUDA_ERROR_INVALID_VALUE. No driver is asked.
std::string result_name(CUresult result);

// Calls `function`, whose type is that of `id`, with the values that `arguments` point to.
CUresult call_through(Id id, void* function, const void* const* arguments);

// The version of cuda.h in which a constant, a function's symbol or a TYPE.FIELD first appeared. It
// is 0 for one that 12.0 has, and for a function whose own version is right.
int added_in(std::string_view name);

}  // namespace cuconform::api
