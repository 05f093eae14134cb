// The rows as they are written. api/pointers.hpp has them by field.
#pragma once

#include "api/pointers.hpp"

namespace cuconform::api {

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
