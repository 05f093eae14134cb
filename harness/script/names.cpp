#include "script/names.hpp"

#include "script/value_types.hpp"

namespace cuconform::script {

Names::Names(const Grammar& grammar) : grammar_(grammar) {
  for (const auto& [kind, names] : grammar.built_in) {
    for (const std::string& name : names) declare({name, {}}, {kind, ""});
  }
}

void Names::declare(const Token& name, Declaration declaration) {
  if (!is_name(name.text)) name.fail(text("'{}' cannot be a name; start with a letter", name.text));
  // Cases could name a buffer bf16 before that was a type.
  if ((find_scalar(name.text) != nullptr && name.text != "bf16") || name.text == "deadline") {
    name.fail(text("'{}' is a type and cannot be a name", name.text));
  }
  if (const auto type = grammar_.handle_types.find(declaration.kind);
      type != grammar_.handle_types.end()) {
    declaration.type = &value_type(type->second);
  }
  const bool is_buffer = declaration.kind == "buffer";
  if (const Declaration* old = find(name.text)) {
    const bool fixed = is_buffer || (old->verb.empty() && declaration.kind != "thread");
    if (old->kind != declaration.kind || fixed) {
      name.fail(text("'{}' is a {} already", name.text, old->kind));
    }
  }
  const bool allocates = is_buffer && !declaration.verb.ends_with("view");
  if (allocates && (buffer_bytes_ += declaration.shape.size()) > limits::buffer_bytes) {
    name.fail(text("the buffers are larger than {} bytes together", limits::buffer_bytes));
  }
  declaration.in_second_process = in_second_process;
  names_[name.text] = std::move(declaration);
}

void Names::declare_variable(const Token& name, const api::Type& type) {
  Declaration declaration{"variable", "let", {}, &type};
  for (const auto& [kind, type_name] : grammar_.handle_types) {
    if (type_name == type.name) declaration.kind = kind;
  }
  declare(name, declaration);
}

void Names::refer(const Token& name, const Words& kinds) const {
  const Declaration* found = find(name.text);
  const std::string wanted = join(kinds, " or ");
  if (found == nullptr) return name.expect_one_of(of(kinds), wanted);
  if (!contains(kinds, found->kind)) {
    name.fail(text("'{}' is a {}, not a {}", name.text, found->kind, wanted));
  }
  check_reach(name);
}

void Names::check_reach(const Token& name) const {
  const Declaration* found = find(name.text);
  if (found == nullptr || found->in_second_process == in_second_process || found->verb.empty())
    return;
  if (found->module || (found->type != nullptr && crosses_processes(*found->type))) return;
  name.fail(text("'{}' belongs to the {} process; only plain data and file descriptors cross",
                 name.text, in_second_process ? "first" : "second"));
}

void Names::replace_module(const ModuleRef& old, const ModuleRef& with) {
  for (auto& [name, declaration] : names_) {
    if (declaration.module == old) declaration.module = with;
  }
}

const Declaration* Names::find(const std::string& name) const {
  const auto found = names_.find(name);
  return found == names_.end() ? nullptr : &found->second;
}

const Shape* Names::find_buffer(const std::string& name) const {
  const Declaration* found = find(name);
  return found != nullptr && found->kind == "buffer" ? &found->shape : nullptr;
}

Words Names::of(const Words& kinds) const {
  Words names;
  for (const auto& [name, declaration] : names_) {
    if (contains(kinds, declaration.kind)) names.push_back(name);
  }
  return names;
}

Words Names::of_type(const api::Type* wanted) const {
  Words names = wanted == nullptr || wanted->is_address() ? of({"buffer"}) : Words();
  for (const auto& [name, declaration] : names_) {
    if (declaration.type == nullptr) continue;
    if (wanted == nullptr || converts(*declaration.type, *wanted)) names.push_back(name);
  }
  return names;
}

}  // namespace cuconform::script
