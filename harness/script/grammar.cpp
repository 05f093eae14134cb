#include "script/grammar.hpp"

namespace cuconform::script {
namespace {

Element read_element(const std::string& word, const Sets& sets) {
  if (!word.starts_with('<')) return {"", "choice", {word}};
  const std::size_t colon = word.find(':');
  Element element{word.substr(1, colon - 1), word.substr(colon + 1, word.size() - colon - 2), {}};
  if (const std::size_t at = element.type.find('@'); at != std::string::npos) {
    element.choices = sets.at(element.type.substr(at + 1));
    element.type = at == 0 ? "choice" : element.type.substr(0, at);
  } else if (element.type.find('|') != std::string::npos) {
    element.choices = split(element.type, '|');
    element.type = "choice";
  }
  return element;
}

}  // namespace

void Grammar::add(const std::string& pattern) {
  Form form{pattern, {}, {}};
  bool grouped = false;
  for (std::string word : split(pattern)) {
    const bool opens = word.starts_with('[');
    const bool closes = word.ends_with(']');
    if (opens) {
      form.optional.emplace_back();
      grouped = true;
      word.erase(0, 1);
    }
    if (closes) word.pop_back();
    Element element = read_element(word, sets);
    // A lone optional word is a flag, stored under its own name.
    if (opens && closes && element.field.empty()) element.field = word;
    (grouped ? form.optional.back() : form.required).push_back(std::move(element));
    grouped = grouped && !closes;
  }
  forms.push_back(std::move(form));
}

}  // namespace cuconform::script
