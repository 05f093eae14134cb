// The contents of a buffer, from a file of raw bytes or one that NumPy saved.
#include <algorithm>
#include <cstring>
#include <sstream>

#include "script/data.hpp"
#include "support/files.hpp"

namespace cuconform::script {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

// What follows a key in the header, which is a Python dictionary.
std::string entry(const std::string& header, const std::string& key) {
  const std::size_t at = header.find("'" + key + "': ");
  if (at == std::string::npos) throw std::runtime_error("its NumPy header has no " + key);
  return header.substr(at + key.size() + 4);
}

// NumPy has no bf16, so people save it as plain words. A type of bits takes any kind.
bool is_kind_of(char kind, const Scalar& type) {
  if (type.name == "bf16") return kind != 'f';
  if (type.is_real()) return kind == 'f';
  if (type.kind == Scalar::Kind::Bits) return true;
  return type.kind == Scalar::Kind::Signed ? kind == 'i' : kind == 'u' || kind == 'b';
}

// In a Fortran array the first index runs fastest.
Bytes in_c_order(const Bytes& from, const std::vector<std::size_t>& sides, std::size_t width) {
  Bytes to(from.size());
  for (std::size_t element = 0; element < from.size() / width; ++element) {
    std::size_t place = 0;
    for (std::size_t rest = element; const std::size_t side : sides) {
      place = place * side + rest % side;
      rest /= side;
    }
    std::memcpy(&to[place * width], &from[element * width], width);
  }
  return to;
}

Bytes from_npy(const std::string& file, Shape shape) {
  const std::size_t header_end = std::min(file.find('\n', 10), file.size() - 1) + 1;
  const std::string header = file.substr(0, header_end);
  const std::size_t width = shape.type->size;
  const std::string type = entry(header, "descr");  // such as '<f4'
  if (type.size() < 5 || !is_kind_of(type[2], *shape.type) ||
      type.substr(3, 2) != text("{}'", width)) {
    throw std::runtime_error(
        text("NumPy's type {} is not {}", type.substr(0, type.find(',')), shape.type->name));
  }
  std::vector<std::size_t> sides;
  std::size_t count = 1;
  std::istringstream listed(entry(header, "shape"));
  for (std::size_t side = 0; listed.ignore() >> side; count *= side) sides.push_back(side);
  if (count != shape.count)
    throw std::runtime_error(text("it has {} elements, not {}", count, shape.count));
  Bytes data(file.begin() + header_end, file.end());
  if (data.size() != shape.size()) throw std::runtime_error("its data is not as long as it says");
  for (auto at = data.begin(); type[1] == '>' && at != data.end(); at += width)
    std::reverse(at, at + width);
  return entry(header, "fortran_order").starts_with("True") ? in_c_order(data, sides, width) : data;
}

}  // namespace

Bytes read_data_file(const std::string& path, Shape shape) {
  const std::string file = read_bytes(path, limits::buffer_bytes);
  if (file.starts_with(npy_magic)) return from_npy(file, shape);
  if (path.ends_with(".npy") || path.ends_with(".npz"))
    throw std::runtime_error("it is not one array as numpy.save writes it");
  if (file.size() != shape.size()) {
    throw std::runtime_error(text("it has {} bytes, and {}[{}] has {}", file.size(),
                                  shape.type->name, shape.count, shape.size()));
  }
  return {file.begin(), file.end()};
}

}  // namespace cuconform::script
