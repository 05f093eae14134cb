#include <doctest/doctest.h>

#include <algorithm>
#include <set>

#include "api/reading.hpp"

namespace {

namespace api = cuconform::api;

const api::Field& field_of(const api::Members& members, std::string_view name) {
  return *std::ranges::find(members.fields, name, &api::Field::name);
}

std::uint64_t length_of(const api::Members& members, std::string_view name) {
  return members.length(*api::row_of(field_of(members, name)).meaning);
}

bool is_address(const api::Type& type) {
  return type.kind == api::Kind::Pointer || type.name == "CUdeviceptr";
}

void check_pointer(const api::Field& field, const api::Members& among) {
  const auto& [meaning, element, choice] = api::row_of(field);
  CHECK(is_address(*field.type) == (meaning != nullptr));
  if (meaning == nullptr) return;
  const bool is_typed = meaning->shape == api::Shape::One || meaning->shape == api::Shape::List;
  if (is_typed) CHECK(field.type->element->kind != api::Kind::Void);
  CHECK((is_typed && is_address(*field.type->element)) == (element != nullptr));
  if (field.type->points_to_const) CHECK(meaning->access < api::Access::Out);
  for (const api::Meaning* each : {meaning, element}) {
    for (std::string_view rest = each != nullptr ? each->length.expression : ""; !rest.empty();) {
      const std::string_view name = api::take_word(rest, " *-0123456789");
      // The operand of a copy over a fabric finds its size further out.
      if (name.empty() || (name == "size" && among.outer != nullptr)) continue;
      CHECK(std::ranges::count(among.fields, name, &api::Field::name) == 1);
    }
  }
}

void check_union_member(const api::Field& field) {
  const api::Choice* choice = api::row_of(field).choice;
  REQUIRE(choice != nullptr);
  const std::set<std::string_view> aliases{"asBytes", "gCtx", "pad", "reserved"};
  CHECK((choice->when_not || !choice->values.empty() || aliases.contains(field.name)));
}

}  // namespace

TEST_CASE("every pointer and union of cuda.h has one row, and every row fits") {
  for (const std::string& misfit : api::misfit_rows()) FAIL_CHECK(misfit);
  const api::Members outer{};
  for (std::size_t id = 0; id < api::function_count; ++id) {
    const auto call = api::Members::of_call(static_cast<api::Id>(id), nullptr);
    for (const api::Field& parameter : call.fields) {
      INFO(std::string(api::functions[id].symbol), ": ", std::string(parameter.name));
      check_pointer(parameter, call);
    }
  }
  for (const api::Type& type : api::types()) {
    for (const api::Field& field : type.fields) {
      INFO(std::string(type.name), ": ", std::string(field.name));
      check_pointer(field, api::Members::of_struct(type, nullptr, &outer));
      if (std::ranges::count(type.fields, field.offset, &api::Field::offset) > 1)
        check_union_member(field);
    }
  }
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
