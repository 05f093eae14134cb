#include "log/views/symbols.hpp"

#include <algorithm>
#include <cctype>

namespace cuconform::log {
namespace {

// No quoted text holds these.
constexpr char token_start = '\1';
constexpr char token_end = '\2';

}  // namespace

std::string Symbols::add(Symbol symbol) {
  symbols_.push_back(std::move(symbol));
  return text("{}{}{}", token_start, symbols_.size() - 1, token_end);
}

std::string Symbols::constant(const Symbol& symbol) {
  std::string& token = constants_[symbol.definition];
  if (token.empty()) token = add(symbol);
  return token;
}

void Symbols::rename(std::string_view token, const std::string& name) {
  if (token.starts_with(token_start) && token.find(token_end) == token.size() - 1)
    symbols_[tokens_in(token)[0]].name = name;
}

std::vector<std::size_t> Symbols::tokens_in(std::string_view code) {
  std::vector<std::size_t> found;
  for (std::size_t at = 0; (at = code.find(token_start, at)) != std::string_view::npos;) {
    found.push_back(std::strtoul(&code[++at], nullptr, 10));
  }
  return found;
}

// The last underscore keeps a case's names apart from C++'s, the headers' and the helpers'.
std::vector<Symbol> Symbols::settle(const std::set<std::size_t>& used) {
  std::vector<Symbol> settled;
  std::map<std::string, std::size_t> counts;
  const auto distinct = [&](const std::string& name) {
    return ++counts[name] == 1 ? name + "_" : text("{}_{}", name, counts[name]);
  };
  std::map<std::pair<std::string, std::string>, std::vector<Symbol*>> arrays;
  for (const std::size_t index : used) {
    Symbol& symbol = symbols_[index];
    std::ranges::replace_if(
        symbol.name, [](unsigned char c) { return std::isalnum(c) == 0; }, '_');
    if (symbol.is_in_loop) {
      arrays[{symbol.name, symbol.type}].push_back(&symbol);
      continue;
    }
    if (!symbol.type.empty()) symbol.name = distinct(symbol.name);
    settled.push_back(symbol);
  }
  for (const auto& [key, elements] : arrays) {
    const std::string name = distinct(key.first);
    settled.push_back({name, text("std::array<{}, {}>", key.second, elements.size())});
    for (std::size_t i = 0; i < elements.size(); ++i) elements[i]->name = text("{}[{}]", name, i);
  }
  return settled;
}

std::string Symbols::named(std::string_view code) const {
  std::string result;
  for (const std::size_t index : tokens_in(code)) {
    result.append(code.substr(0, code.find(token_start))).append(symbols_[index].name);
    code.remove_prefix(code.find(token_end) + 1);
  }
  return result.append(code);
}

}  // namespace cuconform::log
