// A batch: PTX whose comments give each kernel's inputs and the results that the ISA calls for.
// docs/compiler.md has the format. Everything here throws std::invalid_argument for a bad one.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cuconform::exec::compute {

struct Wrong {
  std::string label;
  std::string how;
};

// Of a matrix of bytes among a kernel's inputs. It takes the place of their first 128 bytes.
struct TensorMap {
  std::uint32_t offset;
  std::uint32_t width;  // of a line, and of its swizzle
  std::uint32_t lines;
  std::uint32_t box_lines;
};

// Its parts are views of the batch's text.
struct Kernel {
  std::string name;
  std::size_t threads = 0;
  std::size_t cell = 0;  // bytes
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::string_view code;
  std::optional<TensorMap> map = {};

  [[nodiscard]] std::size_t column_bytes() const { return threads * cell; }
  [[nodiscard]] std::size_t input_bytes() const { return inputs.size() * column_bytes(); }
  [[nodiscard]] std::size_t output_bytes() const { return outputs.size() * column_bytes(); }

  void write_inputs(std::span<std::uint8_t> in) const;
  // The first wrong result of each column.
  [[nodiscard]] std::vector<Wrong> check(std::span<const std::uint8_t> in,
                                         std::span<const std::uint8_t> out) const;
  [[nodiscard]] std::vector<Wrong> all_wrong(const std::string& how) const;
};

struct Batch {
  explicit Batch(std::string_view text);

  std::string_view header;
  std::vector<Kernel> kernels;
};

inline constexpr std::size_t block_threads = 512;

}  // namespace cuconform::exec::compute
