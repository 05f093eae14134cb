#include "script/data.hpp"

#include <algorithm>
#include <bit>
#include <cstring>

#include "script/term.hpp"

namespace cuconform::script {
namespace {

static_assert(std::endian::native == std::endian::little, "values are copied as the host has them");

constexpr std::uint64_t default_deadline_ms = 1000;

// Never zero and never poison, so that a byte lost either way is noticed.
void write_pattern(std::span<std::uint8_t> out, std::uint64_t state) {
  for (std::uint8_t& byte : out) {
    do {
      state = state * 6364136223846793005ULL + 1442695040888963407ULL;
      byte = static_cast<std::uint8_t>(state >> 56);
    } while (byte == 0 || byte == poison);
  }
}

std::uint64_t element(const Piece& piece, std::size_t index, const Surroundings& surroundings) {
  switch (piece.source) {
    case Piece::Source::Iota:
      return piece.shape.type->from_integer(piece.values[0] + index);
    case Piece::Source::Pointer:
      return surroundings.address(piece.target);
    case Piece::Source::Deadline:
      return static_cast<std::uint64_t>(static_cast<double>(piece.values[0]) * 1e6 *
                                        surroundings.time_scale);
    default:
      return piece.values[index % piece.values.size()];
  }
}

Datum single_piece(std::string type, Piece piece) {
  Datum datum{std::move(type), piece.shape.size(), piece.shape.type->size, {}};
  datum.pieces.push_back(std::move(piece));
  return datum;
}

Datum wide_word(const char* type, Piece::Source source, std::uint64_t value, Place target = {}) {
  const Scalar* u64 = find_scalar("u64");
  Datum datum = single_piece(type, {source, {u64, 1}, 0, {value}, std::move(target)});
  datum.scalar = u64;
  return datum;
}

// Splits `name[inside]`; `inside` is empty without brackets.
std::pair<Token, Token> split_brackets(const Token& token) {
  const std::size_t open = token.text.find('[');
  if (open == std::string::npos) return {token, {}};
  if (!token.text.ends_with(']') || open + 2 == token.text.size()) {
    token.fail(text("expected a number and ']' after '{}'", token.text.substr(0, open + 1)));
  }
  Location inside = token.location;
  inside.column += static_cast<int>(open) + 1;
  return {{token.text.substr(0, open), token.location},
          {token.text.substr(open + 1, token.text.size() - open - 2), inside}};
}

// The lane count of a vector type such as f32x4, or 0.
std::size_t lanes_of(std::string_view type) {
  if (type.size() < 3 || type[type.size() - 2] != 'x') return 0;
  return find_scalar(type.substr(0, type.size() - 2)) != nullptr && type.back() >= '1' &&
                 type.back() <= '4'
             ? static_cast<std::size_t>(type.back() - '0')
             : 0;
}

// Reads a scalar, array or vector type.
Datum blank(Cursor& cursor) {
  const std::string type = cursor.peek().text;
  const std::size_t lanes = lanes_of(type);
  if (lanes != 0) cursor.take("a type");
  const Shape elements = lanes != 0 ? Shape{find_scalar(type.substr(0, type.size() - 2)), lanes}
                                    : DataParser::shape(cursor);
  Datum datum = single_piece(type, {Piece::Source::Listed, elements, 0, {0}, {}});
  // CUDA aligns vectors of two and four to their size, up to 16, and the others to their element.
  if (lanes == 2 || lanes == 4) datum.alignment = std::min<std::size_t>(datum.size, 16);
  datum.scalar = find_scalar(type);
  return datum;
}

bool take_alignment(Cursor& cursor, Datum& datum) {
  if (!cursor.accept("align")) return false;
  const Token& alignment = cursor.take("an alignment");
  datum.alignment = alignment.number(4096);
  if (!std::has_single_bit(datum.alignment)) alignment.fail("an alignment is a power of two");
  return true;
}

// An argument of the term's own type, such as an address or a tensor map.
Datum computed(const std::shared_ptr<const Term>& term) {
  const api::Type& type = *term->type;
  const Scalar* whole = type.is_scalar() ? find_scalar(text("b{}", 8 * type.size)) : nullptr;
  const Shape shape = whole != nullptr ? Shape{whole, 1} : Shape{find_scalar("b8"), type.size};
  Datum datum =
      single_piece(std::string(type.name), {Piece::Source::Computed, shape, 0, {}, {}, term});
  datum.alignment = type.alignment;
  return datum;
}

}  // namespace

void Datum::write(std::span<std::uint8_t> out, const Surroundings& surroundings) const {
  std::fill(out.begin(), out.end(), poison);
  for (const Piece& piece : pieces) {
    const auto bytes = out.subspan(piece.offset, piece.shape.size());
    if (piece.source == Piece::Source::Pattern) {
      const std::uint64_t seed = piece.values[0] * 0x9E3779B97F4A7C15ULL + surroundings.seed;
      write_pattern(bytes, seed);
      if (surroundings.saw_pattern) surroundings.saw_pattern(bytes, seed);
      continue;
    }
    if (piece.source == Piece::Source::File) {
      std::ranges::copy(*piece.file, bytes.begin());
      continue;
    }
    if (piece.source == Piece::Source::Computed) {
      const Bytes value = surroundings.compute(*piece.term);
      const std::size_t each =
          piece.term->type->is_scalar() ? piece.shape.type->size : bytes.size();
      for (std::size_t at = 0; at < bytes.size(); at += each)
        std::memcpy(&bytes[at], value.data(), each);
      continue;
    }
    const std::size_t width = piece.shape.type->size;
    const bool uniform = piece.source == Piece::Source::Listed && piece.values.size() == 1;
    const std::size_t distinct = uniform ? 1 : piece.shape.count;
    for (std::size_t i = 0; i < distinct; ++i) {
      const std::uint64_t bits = element(piece, i, surroundings);
      std::memcpy(&bytes[i * width], &bits, width);
    }
    // One value for megabytes is common, and doubling writes it quickly.
    for (std::size_t done = distinct * width; done < bytes.size(); done *= 2) {
      std::memcpy(&bytes[done], bytes.data(), std::min(done, bytes.size() - done));
    }
  }
}

Datum u64_datum(std::uint64_t value) { return wide_word("u64", Piece::Source::Listed, value); }

Layout lay_out(const std::vector<Datum>& arguments) {
  Layout layout;
  for (const Datum& argument : arguments) {
    layout.offsets.push_back(align_up(layout.size, argument.alignment));
    layout.size = layout.offsets.back() + argument.size;
  }
  return layout;
}

Shape DataParser::shape(Cursor& cursor) {
  const auto [type, count] = split_brackets(cursor.take("a type, such as u32[4]"));
  if (find_scalar(type.text) == nullptr) type.expect_one_of(scalar_names(), "type");
  const Shape shape{find_scalar(type.text),
                    count.text.empty() ? 1 : count.number(limits::buffer_bytes)};
  if (shape.count == 0) count.fail("an array needs at least one element");
  return shape;
}

Place DataParser::place(Cursor& cursor) const {
  const Token& token = cursor.take("a buffer");
  const auto [name, inside] = split_brackets(token);
  const Shape* whole = context_.find_buffer(name.text);
  if (whole == nullptr) {
    name.fail(
        text("unknown buffer '{}'{}", name.text, suggestion(name.text, context_.buffer_names())));
  }
  if (inside.text.empty()) return {token.text, name.text, 0, *whole};
  const std::size_t colon = inside.text.find(':');
  const auto bound = [&, location = inside.location](const std::string& digits) {
    return Token{digits, location}.number(limits::buffer_bytes);
  };
  const std::size_t first = bound(inside.text.substr(0, colon));
  const std::size_t end =
      colon == std::string::npos ? first + 1 : bound(inside.text.substr(colon + 1));
  if (first >= end || end > whole->count) {
    inside.fail(text("'{}' is empty or outside '{}', which has {} elements", token.text, name.text,
                     whole->count));
  }
  return {token.text, name.text, first * whole->type->size, {whole->type, end - first}};
}

Datum DataParser::values(Cursor& cursor, Shape shape) {
  Piece piece{Piece::Source::Listed, shape, 0, {}, {}};
  const Token first = cursor.peek();
  if (cursor.accept("pattern")) {
    piece.source = Piece::Source::Pattern;
    piece.values = {cursor.at_number() ? cursor.take("a seed").number(UINT32_MAX) : next_seed_++};
  } else if (cursor.accept("iota")) {
    piece.source = Piece::Source::Iota;
    piece.values = {cursor.at_number() ? cursor.take("a start").number() : 0};
  } else if (cursor.peek(1).quoted && cursor.accept("file")) {
    piece.source = Piece::Source::File;
    piece.file = context_.file(cursor.take("a file"), shape);
  } else if ((piece.term = cursor.at_number() ? nullptr : context_.term(cursor))) {
    const api::Type& type = *piece.term->type;
    const bool is_float = type.kind == api::Kind::Float;
    if (!type.is_scalar() || is_float != (shape.type->kind == Scalar::Kind::Float) ||
        (is_float && type.size != shape.type->size)) {
      first.fail(text("expected {}, not {}", shape.type->name, type.name));
    }
    piece.source = Piece::Source::Computed;
  } else {
    while (cursor.at_number()) piece.values.push_back(shape.type->parse(cursor.take("a value")));
    if (piece.values.empty())
      cursor.fail_expecting("a value, 'pattern', 'iota' or 'file \"NAME\"'");
    if (piece.values.size() != 1 && piece.values.size() != shape.count) {
      first.fail(text("{} values for {} elements; give one for each, or one for all",
                      piece.values.size(), shape.count));
    }
  }
  return single_piece(std::string(shape.type->name), std::move(piece));
}

Datum DataParser::parameter(Cursor& cursor) {
  if (cursor.accept("pointer")) return wide_word("pointer", Piece::Source::Listed, 0);
  Datum datum = blank(cursor);
  take_alignment(cursor, datum);
  return datum;
}

Datum DataParser::typed(Cursor& cursor) {
  Datum datum = blank(cursor);
  datum.pieces = values(cursor, datum.pieces.front().shape).pieces;
  return datum;
}

Datum DataParser::structure(Cursor& cursor, std::size_t depth) {
  if (depth == limits::nesting) {
    cursor.peek().fail(text("structs nest deeper than {}", limits::nesting));
  }
  std::vector<Datum> fields;
  do {
    arguments(cursor, fields, depth + 1);
  } while (cursor.accept(","));
  cursor.expect("}");

  const Layout layout = lay_out(fields);
  Datum whole;
  Words types;
  for (std::size_t i = 0; i < fields.size(); ++i) {
    types.push_back(fields[i].type);
    whole.alignment = std::max(whole.alignment, fields[i].alignment);
    for (Piece& piece : fields[i].pieces) {
      piece.offset += layout.offsets[i];
      whole.pieces.push_back(std::move(piece));
    }
  }
  whole.type = "{" + join(types, ", ") + "}";
  whole.size = align_up(layout.size, whole.alignment);
  return whole;
}

Datum DataParser::argument(Cursor& cursor, std::size_t depth) {
  if (depth == 0 && cursor.accept("_")) return {"_", 0, 1, {}, nullptr, true};
  if (cursor.accept("null")) return wide_word("pointer", Piece::Source::Listed, 0);
  if (cursor.accept("deadline")) {
    std::uint64_t milliseconds = default_deadline_ms;
    if (cursor.at_number()) {
      milliseconds = cursor.take("a duration").number(2000);
      cursor.expect("ms");
    }
    return wide_word("deadline", Piece::Source::Deadline, milliseconds);
  }
  if (cursor.at_number()) {
    cursor.peek().fail(text("a value needs its type, as in 'u32 {}'", cursor.peek().text));
  }
  const Token name{cursor.peek().text.substr(0, cursor.peek().text.find('[')),
                   cursor.peek().location};
  const bool is_struct = cursor.accept("{");
  const bool is_buffer = context_.find_buffer(name.text) != nullptr;
  const bool is_type = (find_scalar(name.text) != nullptr || lanes_of(name.text) != 0) &&
                       !(is_buffer && name.text.starts_with("bf16"));
  const std::shared_ptr<const Term> term = is_struct || is_type ? nullptr : context_.term(cursor);
  if (!is_struct && !is_type && !term) {
    if (!is_buffer) {
      if (!is_name(name.text)) cursor.fail_expecting("an argument");
      Words known = context_.buffer_names();
      for (std::string& type : scalar_names()) known.push_back(std::move(type));
      name.expect_one_of(known, "buffer or type");
    }
    return wide_word("pointer", Piece::Source::Pointer, 0, place(cursor));
  }
  Datum datum = term ? computed(term) : is_struct ? structure(cursor, depth) : typed(cursor);
  if (take_alignment(cursor, datum) && is_struct)
    datum.size = align_up(datum.size, datum.alignment);
  if (datum.size > limits::argument_bytes) {
    name.fail(text("this argument is larger than {} bytes", limits::argument_bytes));
  }
  return datum;
}

void DataParser::arguments(Cursor& cursor, std::vector<Datum>& out, std::size_t depth) {
  std::uint64_t copies = 1;
  if (cursor.at_number() && cursor.peek(1).text == "x") {
    copies = cursor.take("a count").number(32768);
    if (copies == 0) cursor.peek().fail("a count of arguments is at least 1");
    cursor.expect("x");
  }
  const std::size_t start = cursor.position();
  for (std::uint64_t i = 0; i < copies; ++i) {
    // Parsed anew each time, so that each `pattern` has bytes of its own.
    cursor.rewind(start);
    out.push_back(argument(cursor, depth));
    parsed_ += cursor.position() - start;
    if (parsed_ > limits::expanded_lines) cursor.peek().fail("the case has too many arguments");
  }
}

}  // namespace cuconform::script
