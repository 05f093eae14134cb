#include <doctest/doctest.h>

#include <algorithm>

#include "api/reading.hpp"

namespace {

namespace api = cuconform::api;

const api::Field& field_of(const api::Members& members, std::string_view name) {
  return *std::ranges::find(members.fields, name, &api::Field::name);
}

std::uint64_t length_of(const api::Members& members, std::string_view name) {
  return members.length(*api::row_of(field_of(members, name)).meaning);
}

}  // namespace

TEST_CASE("every pointer and union of cuda.h has one row, and every row fits") {
  for (const std::string& flaw : api::flaws_in_rows()) FAIL_CHECK(flaw);
}

TEST_CASE("a tensor map has one stride fewer than dimensions") {
  const std::uint64_t zero = 0;
  cuuint32_t rank = 3;
  std::vector<const void*> arguments(12, &zero);
  arguments[2] = &rank;
  const auto call = api::Members::of_call(api::Id::TensorMapEncodeTiled, arguments.data());
  CHECK(length_of(call, "globalDim") == 3);
  CHECK(length_of(call, "globalStrides") == 2);
  rank = 0;
  CHECK(length_of(call, "globalStrides") == 0);
}

TEST_CASE("a box reaches to the end of its last row, on the side that its memory type selects") {
  CUDA_MEMCPY3D copy{};
  const auto members = api::Members::of_struct(api::type_named("CUDA_MEMCPY3D"), &copy);
  copy.srcMemoryType = CU_MEMORYTYPE_HOST;
  copy.srcXInBytes = copy.srcY = copy.srcZ = 1;
  copy.WidthInBytes = copy.Height = copy.Depth = 2;
  copy.srcPitch = 10;
  copy.srcHeight = 100;
  CHECK(members.uses(field_of(members, "srcHost")));
  CHECK_FALSE(members.uses(field_of(members, "srcDevice")));
  CHECK(length_of(members, "srcHost") == 2023);
  copy.srcPitch = SIZE_MAX / 2;
  CHECK(length_of(members, "srcHost") == UINT64_MAX);
  copy.Depth = 0;
  CHECK(length_of(members, "srcHost") == 0);
}

TEST_CASE("a union's tag may be a parameter of the call") {
  const std::uint64_t zero = 0;
  const CUstreamAttrID attribute = CU_STREAM_ATTRIBUTE_PRIORITY;
  const std::array<const void*, 3> arguments{&zero, &attribute, &zero};
  const auto call = api::Members::of_call(api::Id::StreamSetAttribute, arguments.data());
  const CUstreamAttrValue value{};
  const auto members = api::Members::of_struct(*call.fields[2].type->element, &value, &call);
  for (const api::Field& field : members.fields)
    CHECK(members.uses(field) == (field.name == "priority"));
}
