#include "api/pointers.hpp"

#include <algorithm>
#include <list>
#include <unordered_map>

#include "api/reading.hpp"

namespace cuconform::api {
namespace {

using Fields = std::span<const Field>;

std::vector<std::string_view> pieces(std::string_view text, std::string_view marks) {
  std::vector<std::string_view> all;
  while (!text.empty()) {
    if (const std::string_view piece = take_word(text, marks); !piece.empty()) all.push_back(piece);
  }
  return all;
}

// The written tables, by the fields that they name.
class Index {
 public:
  Index() {
    for (std::size_t id = 0; id < function_count; ++id)
      owners_.emplace(functions[id].base + 2, parameters(static_cast<Id>(id)));
    for (const Type& type : types()) {
      if (type.kind == Kind::Struct)
        owners_.emplace(type.name.substr(0, type.name.rfind("_v")), type.fields);
    }
    for (const PointerRows& written : pointer_rows()) add(written);
    for (const UnionRow& written : union_rows()) add(written);
  }

  [[nodiscard]] const Row& at(const Field& field) const {
    static constexpr Row none;
    const auto found = rows_.find(&field);
    return found == rows_.end() ? none : found->second;
  }

  std::vector<std::string> misfits;

 private:
  // Visits the field at `path` in each revision that has it, with the fields beside it.
  template <class Visit>
  void each_field(std::string_view owners, std::string_view path, const Visit& visit) {
    for (const std::string_view owner : pieces(owners, "|")) {
      bool found = false;
      for (auto [next, end] = owners_.equal_range(owner); next != end; ++next) {
        Fields fields = next->second;
        for (std::string_view rest = path; !rest.empty();) {
          const auto field = std::ranges::find(fields, take_word(rest, "."), &Field::name);
          if (field == fields.end()) break;
          if (rest.empty()) visit(*field, fields);
          found |= rest.empty();
          fields = field->type->fields;
        }
      }
      if (!found) misfits.push_back(std::string(owner) + " has no " + std::string(path));
    }
  }

  void add(const PointerRows& written) {
    for (std::string_view item : pieces(written.members, " \n)")) {
      const std::string_view owners = take_word(item, "(");
      for (const std::string_view member : pieces(item, ",")) {
        const bool of_element = member.starts_with('*');
        each_field(owners, member.substr(of_element ? 1 : 0), [&](const Field& field, Fields) {
          const Meaning*& meaning = of_element ? rows_[&field].element : rows_[&field].meaning;
          if (meaning != nullptr) misfits.push_back(std::string(owners) + " is in two rows");
          meaning = &written.meaning;
        });
      }
    }
  }

  void add(const UnionRow& written) {
    static const Choice& never = *new Choice;
    Choice& others = choices_.emplace_back(Choice{pieces(written.tags, "|"), {}, true});
    each_field(written.owners, written.otherwise, [&](const Field& field, Fields beside) {
      for (const Field& each : beside) {
        if (each.offset == field.offset) rows_[&each].choice = &each == &field ? &others : &never;
      }
    });
    std::unordered_map<std::string_view, Choice*> by_member;
    for (const UnionRow::Arm& arm : written.arms) {
      Choice*& choice = by_member[arm.member];
      if (choice == nullptr) choice = &choices_.emplace_back(Choice{others.tag_names, {}});
      choice->values.push_back(arm.value);
      others.values.push_back(arm.value);
      each_field(written.owners, arm.member,
                 [&](const Field& field, Fields) { rows_[&field].choice = choice; });
    }
  }

  std::unordered_multimap<std::string_view, Fields> owners_;
  std::unordered_map<const Field*, Row> rows_;
  std::list<Choice> choices_;
};

// Never destroyed, since a program may call its driver while it exits.
const Index& index_of_rows() {
  static const Index& index = *new Index;
  return index;
}

}  // namespace

const Row& row_of(const Field& field) { return index_of_rows().at(field); }

std::vector<std::string> misfit_rows() { return index_of_rows().misfits; }

}  // namespace cuconform::api
