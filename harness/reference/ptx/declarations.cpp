#include "reference/ptx/declarations.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

namespace reference::ptx {
namespace {

uint64_t read_alignment(Tokens& tokens) {
  const uint64_t alignment = tokens.integer_up_to(1U << 20, "an alignment");
  if (!std::has_single_bit(alignment)) tokens.invalid("an alignment must be a power of two");
  return alignment;
}

class InitialiserReader {
 public:
  InitialiserReader(Tokens& tokens, Symbols& symbols, const Declaration& declaration)
      : tokens_(tokens), symbols_(symbols), declaration_(declaration) {}

  void read(size_t depth, uint64_t offset) {
    const auto& extents = declaration_.extents;
    if (depth == extents.size()) {
      element(offset);
      return;
    }
    uint64_t stride = declaration_.type.bytes();
    for (size_t inner = depth + 1; inner < extents.size(); ++inner) stride *= extents[inner];
    tokens_.expect("{");
    for (uint64_t index = 0; !tokens_.accept("}"); ++index) {
      if (index > 0) tokens_.expect(",");
      if (extents[depth] != 0 && index == extents[depth])
        tokens_.invalid("too many initial values");
      read(depth + 1, offset + index * stride);
    }
  }

  Initialiser result;

 private:
  void element(uint64_t offset) {
    constexpr uint64_t kMaxInitialisedBytes = 64U << 20;
    const unsigned size = declaration_.type.bytes();
    if (offset > kMaxInitialisedBytes) tokens_.unsupported("initialiser of over 64 MiB");
    uint64_t value = 0;
    if (tokens_.peek().kind == Token::Name) {
      value = pointer();
      result.pointers.push_back(offset);
    } else {
      value = tokens_.constant(declaration_.type);
      if (tokens_.at("(")) tokens_.unsupported("masked address in an initialiser");
    }
    result.bytes.resize(offset + size);
    std::memcpy(&result.bytes[offset], &value, std::min<size_t>(size, sizeof value));
  }

  uint64_t pointer() {
    const bool generic = tokens_.accept("generic");
    if (generic) tokens_.expect("(");
    const Symbol& symbol = symbols_.take_symbol();
    if (symbol.kind != Symbol::Global || declaration_.type.bits != 64) {
      tokens_.unsupported("kind of address in an initialiser");
    }
    if (generic) tokens_.expect(")");
    return symbol.place + (tokens_.at("+") ? tokens_.integer() : 0);
  }

  Tokens& tokens_;
  Symbols& symbols_;
  const Declaration& declaration_;
};

}  // namespace

Declaration read_specifiers(Tokens& tokens) {
  Declaration declaration;
  while (tokens.peek().kind == Token::Directive) {
    const std::string_view word = tokens.take().text;
    if (const auto type = type_named(word); type && declaration.type.bits == 0) {
      declaration.type = *type;
    } else if (word == ".align") {
      declaration.alignment = read_alignment(tokens);
    } else if (word == ".v2" || word == ".v4") {
      declaration.lanes = word == ".v2" ? 2 : 4;
    } else if (word == ".ptr") {
      // What follows describes the memory pointed to, and does not move the parameter.
      if (listed(".global .const .shared .local", tokens.peek().text)) tokens.take();
      if (tokens.accept(".align")) read_alignment(tokens);
    } else if (listed(".attribute .f16x2 .texref .samplerref .surfref", word)) {
      tokens.unsupported("declaration with " + in_quotes(word));
    } else {
      tokens.invalid("unexpected " + in_quotes(word) + " in a declaration");
    }
  }
  if (declaration.type.bits == 0) tokens.expected("a type");
  if (declaration.type.bits == 128 && declaration.lanes > 1)
    tokens.invalid("the vector is too wide");
  const uint64_t natural = uint64_t{declaration.type.bytes()} * declaration.lanes;
  declaration.alignment = std::max({declaration.alignment, natural, uint64_t{1}});
  return declaration;
}

Declaration read_declarator(Tokens& tokens, Declaration specifiers) {
  Declaration declaration = std::move(specifiers);
  declaration.name = tokens.expect(Token::Name, "a name");
  uint64_t size = uint64_t{std::max(declaration.type.bytes(), 1U)} * declaration.lanes;
  auto& extents = declaration.extents;
  while (tokens.accept("[")) {
    const uint64_t extent = tokens.at("]") ? 0 : tokens.integer();
    tokens.expect("]");
    if (extent == 0 && !extents.empty()) tokens.invalid("only the first extent may be left out");
    if (extent > kMaxDataBytes / size || extents.size() == kMaxNesting) {
      tokens.invalid(in_quotes(declaration.name) + " is too large");
    }
    size *= std::max<uint64_t>(extent, 1);
    extents.push_back(extent);
  }
  declaration.size = !extents.empty() && extents[0] == 0 ? 0 : size;
  if (declaration.lanes > 1) extents.push_back(declaration.lanes);
  return declaration;
}

Initialiser read_initialiser(Tokens& tokens, Symbols& symbols, const Declaration& declaration) {
  InitialiserReader reader(tokens, symbols, declaration);
  reader.read(0, 0);
  return std::move(reader.result);
}

}  // namespace reference::ptx
