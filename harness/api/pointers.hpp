// What cuda.h does not say about its pointers and unions. Every pointer and CUdeviceptr among a
// function's parameters or a struct's fields has a row, and so has every union.
#pragma once

#include <string>
#include <vector>

#include "api/types.hpp"

namespace cuconform::api {

struct Members;

// What the driver does with the data that a pointer leads to. In a struct that the driver fills,
// the fields are results whatever their rows say.
enum class Access { None, In, Out, Both };

enum class Shape {
  One,        // one element
  List,       // `length` elements
  Bytes,      // `length` bytes of host memory whose type cuda.h does not give
  Text,       // characters up to a zero; `length`, if there is one, is the room for them
  Path,       // the same, and they name a file
  Code,       // PTX, a cubin or a fatbin, which says its own size unless there is a `length`
  Arguments,  // a pointer to each argument of a kernel
  Extra,      // the `extra` list of a launch
  Memory,     // an address in device or host memory; the call concerns `length` bytes from it
  Opaque,     // only passed along, and perhaps no address at all
};

// Members::length works it out.
struct Length {
  using Formula = std::uint64_t (*)(const Members& among, std::size_t index);

  // Numbers and the names of members, with `*` or `-` between them: "tensorRank - 1". A pointer
  // stands for the number that it leads to, so a count that the call updates has two values.
  std::string_view expression = {};
  Formula formula = nullptr;

  [[nodiscard]] bool is_stated() const { return !expression.empty() || formula != nullptr; }
};

struct Meaning {
  Access access = Access::None;
  Shape shape = Shape::Opaque;
  Length length = {};
};

// A member of a union is in use when its tag has one of these values.
struct Choice {
  std::vector<std::string_view> tag_names;  // sought beside the member, and then further out
  std::vector<std::uint64_t> values;
  bool when_not = false;  // it is in use with any other value instead, and with no tag in sight
};

struct Row {
  const Meaning* meaning = nullptr;
  const Meaning* element = nullptr;  // where the elements are pointers or addresses themselves
  const Choice* choice = nullptr;
};

// An empty row for a field that needs none.
const Row& row_of(const Field& field);

// Those that name no field, or one that another row names.
std::vector<std::string> misfit_rows();

// The rows as pointer_table.cpp has them.
struct PointerRows {
  Meaning meaning;
  // Items such as `Memcpy|MemcpyAsync(dst,src)`. A function is named without its "cu", and a
  // function or a struct without its revision. `a.b` is a field of `a`, and `*a` an element of it.
  std::string_view members;
};

struct UnionRow {
  struct Arm {
    std::string_view member;
    std::uint64_t value;
  };

  std::string_view owners;
  std::string_view tags;       // the names that the tag goes by
  std::string_view otherwise;  // the member in use when no arm has the tag's value
  std::vector<Arm> arms;
};

std::span<const PointerRows> pointer_rows();
std::span<const UnionRow> union_rows();

}  // namespace cuconform::api
