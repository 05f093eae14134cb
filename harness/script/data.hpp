// Typed data: kernel arguments and the contents of buffers, laid out by the documented rule.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "script/scalar.hpp"

namespace cuconform::script {

using Bytes = std::vector<std::uint8_t>;

// Fills padding, the bytes around arguments, and every buffer that a case does not initialise.
inline constexpr std::uint8_t poison = 0xCD;

constexpr std::size_t align_up(std::size_t offset, std::size_t alignment) {
  return (offset + alignment - 1) / alignment * alignment;
}

struct Shape {
  const Scalar* type = nullptr;
  std::size_t count = 0;

  [[nodiscard]] std::size_t size() const { return type->size * count; }
};

// A buffer, one of its elements, or a range of them.
struct Place {
  std::string text;
  std::string buffer;
  std::size_t offset = 0;  // in bytes
  Shape shape;
};

struct Term;

// Consecutive scalars with one source.
struct Piece {
  enum class Source { Listed, Pattern, Iota, Pointer, Deadline, Computed, File };

  Source source = Source::Listed;
  Shape shape;
  std::size_t offset = 0;
  std::vector<std::uint64_t> values;  // listed bits, repeated to fill; or a seed, start or duration
  Place target;                       // of a pointer
  std::shared_ptr<const Term> term = {};  // what is computed
  std::shared_ptr<const Bytes> file = {};
};

// What only a running variant knows.
struct Surroundings {
  std::function<std::uint64_t(const Place&)> address;
  std::uint64_t seed = 0;  // differs between variants, so that none can inherit a pattern
  double time_scale = 1;
  std::function<Bytes(const Term&)> compute = {};  // a scalar comes as 8 bytes
  std::function<void(std::span<const std::uint8_t>, std::uint64_t seed)> saw_pattern = {};
};

struct Datum {
  std::string type;  // as a case spells it
  std::size_t size = 0;
  std::size_t alignment = 1;
  std::vector<Piece> pieces;
  const Scalar* scalar = nullptr;  // if it is one
  bool kept = false;               // `_`: whatever the storage holds already

  void write(std::span<std::uint8_t> out, const Surroundings& surroundings) const;
};

Datum u64_datum(std::uint64_t value);

// The packed argument block. It has no tail padding.
struct Layout {
  std::vector<std::size_t> offsets;
  std::size_t size = 0;
};

Layout lay_out(const std::vector<Datum>& arguments);

class DataParser {
 public:
  // What the case has declared, as far as data needs it.
  struct Context {
    std::function<const Shape*(const std::string&)> find_buffer;
    std::function<Words()> buffer_names;
    // Null, with nothing read, unless a variable, a bracket or a sum comes next.
    std::function<std::shared_ptr<const Term>(Cursor&)> term;
    std::function<std::shared_ptr<const Bytes>(const Token& name, Shape)> file = {};
  };

  explicit DataParser(Context context) : context_(std::move(context)) {}

  static Shape shape(Cursor& cursor);
  Place place(Cursor& cursor) const;
  Datum values(Cursor& cursor, Shape shape);
  // A type without a value: `pointer`, `f32x4` or `bytes[24] align 8`.
  static Datum parameter(Cursor& cursor);
  // Appends one argument, or several for `300 x u32 pattern`.
  void arguments(Cursor& cursor, std::vector<Datum>& out, std::size_t depth = 0);

 private:
  Datum argument(Cursor& cursor, std::size_t depth);
  Datum structure(Cursor& cursor, std::size_t depth);
  Datum typed(Cursor& cursor);

  Context context_;
  std::uint64_t next_seed_ = 1ULL << 32;  // above every seed that a case can name
  std::size_t parsed_ = 0;
};

// The elements in the order of a C array. Throws std::runtime_error unless they are of that shape.
Bytes read_data_file(const std::string& path, Shape shape);

}  // namespace cuconform::script
