#include "exec/compute/batch.hpp"

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <stdexcept>

#include "support/text.hpp"

namespace cuconform::exec::compute {
namespace {

constexpr std::size_t most_kernel_bytes = std::size_t{1} << 30;

// Reads the words of one comment.
class Fields {
 public:
  Fields(std::string_view line, std::string_view kernel) : rest_(line), kernel_(kernel) {}

  [[nodiscard]] bool at_end() const { return rest_.empty(); }
  [[nodiscard]] std::string_view rest() const { return rest_; }

  bool accept(std::string_view mark) {
    if (!rest_.starts_with(mark)) return false;
    skip(mark.size());
    return true;
  }

  std::string_view word() {
    const std::string_view found = rest_.substr(0, rest_.find(' '));
    require(!found.empty(), "a line ends too soon");
    skip(found.size());
    return found;
  }

  std::uint64_t number(int base = 16) {
    std::uint64_t value = 0;
    const auto [end, error] =
        std::from_chars(rest_.data(), rest_.data() + rest_.size(), value, base);
    if (error != std::errc{}) fail(text("expected a number at '{}'", rest_.substr(0, 20)));
    skip(end - rest_.data());
    return value;
  }

  void require(bool condition, const char* complaint) const {
    if (!condition) fail(complaint);
  }

 private:
  [[noreturn]] void fail(const std::string& complaint) const {
    throw std::invalid_argument(text("kernel '{}' of the batch: {}", kernel_, complaint));
  }

  void skip(std::size_t count) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(' ', count), rest_.size()));
  }

  std::string_view rest_;
  std::string_view kernel_;
};

constexpr std::uint64_t ones(std::uint64_t bits) { return bits >= 64 ? ~0ULL : (1ULL << bits) - 1; }

std::uint64_t cell_at(std::span<const std::uint8_t> bytes, std::size_t index, std::size_t cell) {
  std::uint32_t word = 0;
  std::uint64_t wide = 0;
  if (cell == sizeof word) std::memcpy(&word, &bytes[index * cell], sizeof word);
  if (cell == sizeof wide) std::memcpy(&wide, &bytes[index * cell], sizeof wide);
  return word | wide;
}

// How the bits of one column compare.
struct Encoding {
  explicit Encoding(Fields& fields)
      : width(fields.number(10)), element(fields.number(10)), last_number(fields.number()) {
    fields.require(width >= 1 && width <= 64 && element <= width, "a result has a bad width");
  }

  // One NaN stands for all.
  [[nodiscard]] std::uint64_t plain(std::uint64_t bits) const {
    bits &= ones(width);
    for (std::uint64_t at = 0; element != 0 && at < width; at += element) {
      const std::uint64_t nan = ones(element - 1);
      if ((bits >> at & nan) > last_number) bits = (bits & ~(ones(element) << at)) | nan << at;
    }
    return bits;
  }

  [[nodiscard]] bool between(std::uint64_t low, std::uint64_t bits, std::uint64_t high) const {
    if (element == 0) return low <= bits && bits <= high;
    for (std::uint64_t at = 0; at < width; at += element) {
      const auto rank = [&](std::uint64_t value) {
        const auto size = static_cast<std::int64_t>(value >> at & ones(element - 1));
        return (value >> (at + element - 1) & 1) != 0 ? -1 - size : size;
      };
      if (rank(bits) < rank(low) || rank(bits) > rank(high)) return false;
    }
    return true;
  }

  std::uint64_t width;
  std::uint64_t element;  // the bits of each float in it; 0 if it holds none
  std::uint64_t last_number;
};

// tools/cuconform/compiler/sweep.py sums the same.
std::uint64_t digest_term(std::uint64_t bits, std::uint64_t thread) {
  constexpr std::uint64_t golden = 0x9e3779b97f4a7c15;
  std::uint64_t mixed = bits + thread * golden;
  mixed = (mixed ^ mixed >> 32) * golden;
  return mixed ^ mixed >> 32;
}

struct Miss {
  std::size_t thread;
  std::string what;
};

std::optional<Miss> first_miss(Fields& fields, const Kernel& kernel,
                               std::span<const std::uint8_t> column) {
  const Encoding encoding(fields);
  const auto result = [&](std::size_t thread) {
    return encoding.plain(cell_at(column, thread, kernel.cell));
  };
  for (std::size_t thread = 0; thread < kernel.threads; ++thread) {
    if (fields.accept("*")) continue;
    const std::uint64_t first = fields.number();
    if (fields.accept("#")) {
      fields.require(first != 0 && first <= kernel.threads - thread, "a digest has a bad length");
      std::uint64_t sum = 0;
      for (std::size_t i = thread; i < thread + first; ++i) sum += digest_term(result(i), i);
      if (sum != fields.number()) return Miss{thread, text("or one of the next {}", first - 1)};
      thread += first - 1;
    } else if (fields.accept("..")) {
      const std::uint64_t last = fields.number();
      if (encoding.between(first, result(thread), last)) continue;
      return Miss{thread, text("gave {:#x}, not {:#x} to {:#x}", result(thread), first, last)};
    } else if (result(thread) != encoding.plain(first)) {
      return Miss{thread, text("gave {:#x}, not {:#x}", result(thread), first)};
    }
  }
  fields.require(fields.at_end(), "a column has more results than threads");
  return std::nullopt;
}

std::string_view take_line(std::string_view& rest) {
  const std::string_view line = rest.substr(0, rest.find('\n'));
  rest.remove_prefix(std::min(line.size() + 1, rest.size()));
  return line;
}

bool fits(const TensorMap& map, std::size_t input_bytes) {
  return map.offset != 0 && map.offset % 128 == 0 && std::has_single_bit(map.width) &&
         map.width >= 16 && map.width <= 128 && map.box_lines - 1 < std::min(map.lines, 256U) &&
         map.offset + std::size_t{map.width} * map.lines <= input_bytes;
}

constexpr std::string_view kernel_mark = "//: kernel ";

Kernel take_kernel(std::string_view& rest) {
  const std::string_view title = take_line(rest).substr(kernel_mark.size());
  Fields head(title, title.substr(0, title.find(' ')));
  Kernel kernel{std::string(head.word()), head.number(10), head.number(10), {}, {}, {}};
  head.require(kernel.cell == 4 || kernel.cell == 8, "a cell has 4 or 8 bytes");
  head.require(kernel.threads != 0 && kernel.threads < most_kernel_bytes &&
                   (kernel.threads <= block_threads || kernel.threads % block_threads == 0),
               "it needs 1 to 512 threads, or a multiple of 512");
  while (rest.starts_with("//:") && !rest.starts_with(kernel_mark)) {
    Fields line(take_line(rest), kernel.name);
    if (line.accept("//: map ")) {
      const auto next = [&] { return static_cast<std::uint32_t>(line.number(10)); };
      kernel.map = {next(), next(), next(), next()};
      continue;
    }
    const bool is_input = line.accept("//: in ");
    line.require(is_input || line.accept("//: out "), "a '//:' line is not 'in', 'out' or 'map'");
    (is_input ? kernel.inputs : kernel.outputs).push_back(line.rest());
  }
  head.require(!kernel.outputs.empty(), "it has no results, so it could never fail");
  head.require(kernel.input_bytes() + kernel.output_bytes() <= most_kernel_bytes,
               "its columns take more than 1 GiB");
  head.require(!kernel.map || fits(*kernel.map, kernel.input_bytes()),
               "its map needs an offset that is a multiple of 128, a width of 16, 32, 64 or 128, "
               "a box of 1 to 256 lines, and lines that lie among the inputs");
  kernel.code = rest.substr(0, rest.find(kernel_mark));
  rest.remove_prefix(kernel.code.size());
  return kernel;
}

}  // namespace

Batch::Batch(std::string_view text) : header(text.substr(0, text.find(kernel_mark))) {
  text.remove_prefix(header.size());
  while (!text.empty()) kernels.push_back(take_kernel(text));
  if (kernels.empty()) throw std::invalid_argument("the PTX has no '//: kernel' line");
}

void Kernel::write_inputs(std::span<std::uint8_t> in) const {
  std::uint8_t* to = in.data();
  for (const std::string_view column : inputs) {
    Fields fields(column, name);
    const bool counts = fields.accept("from ");
    const std::uint64_t first = counts ? fields.number() : 0;
    for (std::size_t thread = 0; thread < threads; ++thread, to += cell) {
      const std::uint64_t value = counts ? first + thread : fields.number();
      if (cell == 4) std::memcpy(to, &value, 4);
      if (cell == 8) std::memcpy(to, &value, 8);
    }
    fields.require(fields.at_end(), "a column has more inputs than threads");
  }
}

std::vector<Wrong> Kernel::check(std::span<const std::uint8_t> in,
                                 std::span<const std::uint8_t> out) const {
  std::vector<Wrong> wrong;
  for (std::size_t column = 0; column < outputs.size(); ++column) {
    Fields fields(outputs[column], name);
    const std::string_view label = fields.word();
    const auto miss = first_miss(fields, *this, out.subspan(column * column_bytes()));
    if (!miss) continue;
    std::string how = text("thread {} {}; it had", miss->thread, miss->what);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      how += text(" {:#x}", cell_at(in, i * threads + miss->thread, cell));
    }
    wrong.push_back({std::string(label), how});
  }
  return wrong;
}

std::vector<Wrong> Kernel::all_wrong(const std::string& how) const {
  std::vector<Wrong> wrong;
  wrong.reserve(outputs.size());
  for (const std::string_view column : outputs) {
    wrong.push_back({std::string(Fields(column, name).word()), how});
  }
  return wrong;
}

}  // namespace cuconform::exec::compute
