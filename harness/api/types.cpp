#include "api/types.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <type_traits>
#include <unordered_map>
#include <utility>

namespace cuconform::api {
namespace {

struct Rename {
  std::string_view name;
  std::string_view symbol;
};

template <class Number>
constexpr Kind kind_of = std::is_same_v<Number, char>       ? Kind::Char
                         : std::is_floating_point_v<Number> ? Kind::Float
                         : std::is_signed_v<Number>         ? Kind::Signed
                                                            : Kind::Unsigned;

// Some of the macros are pointers.
#define CU_CONSTANT(name) \
  Constant { #name, (std::int64_t)(name) }
#include "api/types.def"
#undef CU_CONSTANT

// Copied, since a case may pass a value that its enumeration lacks.
template <class Value>
Value copy_of(const void* from) {
  Value value;
  std::memcpy(&value, from, sizeof(Value));
  return value;
}

template <class... Types>
constexpr auto caller_of(CUresult (*)(Types...)) {
  return []<std::size_t... index>(std::index_sequence<index...>) {
    return +[](void* function, [[maybe_unused]] const void* const* arguments) {
      return reinterpret_cast<CUresult (*)(Types...)>(function)(
          copy_of<Types>(arguments[index])...);
    };
  }
  (std::index_sequence_for<Types...>());
}

}  // namespace

const Field* Type::field(std::string_view wanted) const {
  const auto found = std::ranges::find(fields, wanted, &Field::name);
  return found == fields.end() ? nullptr : &*found;
}

std::uint64_t Type::load(const void* from) const {
  std::uint64_t bits = 0;
  std::memcpy(&bits, from, std::min(size, sizeof bits));
  const std::size_t unused = 64 - 8 * size;
  return kind == Kind::Signed ? static_cast<std::int64_t>(bits << unused) >> unused : bits;
}

std::string_view Type::enumerator(std::uint64_t value) const {
  for (const Constant& each : enumerators) {
    if (static_cast<std::uint32_t>(each.value) == static_cast<std::uint32_t>(value))
      return each.name;
  }
  return {};
}

std::size_t Type::shared_prefix() const {
  std::string_view prefix = enumerators.front().name;
  for (const Constant& each : enumerators) {
    prefix = prefix.substr(0, std::ranges::mismatch(prefix, each.name).in1 - prefix.begin());
  }
  return prefix.rfind('_') + 1;
}

std::span<const Type> types() { return rows; }

const Type* find_type(std::string_view name) {
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Type*> all;
    for (const Type& row : rows) all.emplace(row.name, &row);
    return all;
  }();
  const auto found = by_name.find(name);
  return found == by_name.end() ? nullptr : found->second;
}

const Type& type_named(std::string_view name) {
  if (const Type* type = find_type(name)) return *type;
  throw std::logic_error("cuda.h has no type " + std::string(name));
}

std::span<const Field> parameters(Id id) { return signatures[static_cast<std::size_t>(id)]; }

std::span<const Constant> macro_constants() { return macros; }

std::optional<Id> find_function(std::string_view name) {
  if (name.ends_with("_v1")) {
    name.remove_suffix(3);
  } else if (const Rename* found = std::ranges::find(renames, name, &Rename::name);
             found != std::end(renames)) {
    name = found->symbol;
  }
  for (std::size_t row = 0; row < function_count; ++row) {
    if (functions[row].symbol == name) return static_cast<Id>(row);
  }
  return std::nullopt;
}

std::string result_name(CUresult result) {
  static const Type& results = type_named("CUresult");
  if (result == CUDA_SUCCESS) return "SUCCESS";
  const std::string_view name = results.enumerator(result);
  if (name.empty()) return "ERROR_" + std::to_string(static_cast<int>(result));
  return std::string(name.substr(sizeof "CUDA_ERROR"));
}

CUresult call_through(Id id, void* function, const void* const* arguments) {
#define CU_PLAIN(name, revision, ...) caller_of(Pointer<Id::name##revision>()),
#define CU_TWIN CU_PLAIN
  static constexpr std::array<CUresult (*)(void*, const void* const*), function_count> callers{
#include "api/functions.def"
  };
  return callers[static_cast<std::size_t>(id)](function, arguments);
}

}  // namespace cuconform::api
