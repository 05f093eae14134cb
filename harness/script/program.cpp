#include "script/program.hpp"

namespace cuconform::script {

const Statement::Value* Statement::find(std::string_view name) const {
  for (const Field& field : fields) {
    if (field.name == name) return &field.value;
  }
  return nullptr;
}

std::string Statement::word(std::string_view name, std::string_view otherwise) const {
  return has(name) ? get<std::string>(name) : std::string(otherwise);
}

std::uint64_t Statement::number(std::string_view name, std::uint64_t otherwise) const {
  return has(name) ? get<std::uint64_t>(name) : otherwise;
}

void Program::note_name(const std::string& name) {
  if (const int version = api::added_in(name); version > newest_version) {
    newest_name = name;
    newest_version = version;
  }
}

void walk(const Block& block, const std::function<void(const Statement&)>& visit) {
  for (const Statement& statement : block) {
    visit(statement);
    if (statement.has("body")) walk(statement.get<Block>("body"), visit);
  }
}

void walk_terms(const Statement& statement, const std::function<void(const Term&)>& visit) {
  for (const Statement::Field& field : statement.fields) {
    if (const Term* term = std::get_if<Term>(&field.value)) walk(*term, visit);
  }
}

}  // namespace cuconform::script
