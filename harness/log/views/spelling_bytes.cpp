// The part of Spelling for data that has no type: buffers' contents, kernels' arguments and images.
#include <algorithm>
#include <cstring>

#include "log/views/spelling.hpp"

namespace cuconform::log {
namespace {

constexpr std::size_t most_literal_bytes = 1 << 20;

std::uint64_t word_at(std::string_view data, std::size_t offset, std::size_t width) {
  std::uint64_t word = 0;
  std::memcpy(&word, &data[offset], width);
  return word;
}

// As a few runs of words that each grow by one step, if there are only a few. Else empty.
std::string as_runs(std::string_view data, std::size_t width) {
  if (data.size() % width != 0) return "";
  const std::uint64_t mask = UINT64_MAX >> (64 - 8 * width);
  Words runs;
  for (std::size_t at = 0; at < data.size();) {
    const std::uint64_t first = word_at(data, at, width);
    const std::uint64_t step =
        at + width < data.size() && word_at(data, at + width, width) == ((first + 1) & mask) ? 1
                                                                                             : 0;
    std::size_t count = 0;
    for (; at < data.size() && word_at(data, at, width) == ((first + count * step) & mask);
         at += width)
      ++count;
    runs.push_back(text("{{{}, {:#x}{}}}", count, first, step != 0 ? ", 1" : ""));
    if (runs.size() > std::min<std::size_t>(24, 1 + data.size() / 16)) return "";
  }
  return text("runs({}, {{{}}})", width, join(runs, ", "));
}

}  // namespace

std::string quote(std::string_view characters) {
  std::string literal = "\"";
  for (const unsigned char c : characters) {
    if (c == '"' || c == '\\' || c == '\n') {
      literal += c == '\n' ? "\\n" : text("\\{}", static_cast<char>(c));
    } else {
      literal += c < ' ' || c > '~' ? text("\\{:03o}", c) : std::string(1, static_cast<char>(c));
    }
  }
  return literal + "\"";
}

void Spelling::embed(std::string_view data) {
  for (std::size_t at = 0; at + 8 <= data.size(); at += 8) embedded_.insert(word_at(data, at, 8));
}

std::string Spelling::bytes(std::string_view data) {
  if (const auto found = known_bytes_.find(data); found != known_bytes_.end()) return found->second;
  // Addresses differ from run to run, so each is put in afterwards.
  std::string rest(data);
  Words addresses;
  for (std::size_t at = 0; at + 8 <= rest.size() && addresses.size() < 4096; ++at) {
    const std::uint64_t word = word_at(rest, at, 8);
    if (!embedded_.contains(word)) continue;
    std::string code = known_address(word, "CUdeviceptr");
    const std::string* handle = word >> 32 != 0 ? table.handle(nullptr, word) : nullptr;
    if (code.empty() && handle != nullptr) code = text("CUdeviceptr({})", *handle);
    if (code.empty()) continue;
    addresses.push_back(text("{{{}, {}}}", at, code));
    std::memset(&rest[at], 0, 8);
    at += 7;
  }
  std::string code;
  if (heard_->loops > 0 && rest.size() <= 256) {
    const std::size_t width = rest.size() % 4 == 0 ? 4 : 1;
    Words each;
    for (std::size_t at = 0; at < rest.size(); at += width)
      each.push_back(std::to_string(word_at(rest, at, width)));
    code = text("words({}, {{{}}})", width, join(each, ", "));
  }
  for (const std::size_t width : {1, 4, 8, 2}) {
    if (code.empty()) code = as_runs(rest, width);
  }
  if (code.empty() && rest.size() > most_literal_bytes)
    return refuse(text("it needs {} bytes of data that no short rule gives", rest.size()));
  const std::string digits =
      code.empty() ? hex({reinterpret_cast<const std::uint8_t*>(rest.data()), rest.size()}) : "";
  if (code.empty()) code = text("hex(\"{}\")", digits);
  if (code.size() > 200 && code.starts_with("hex")) {
    Words lines;
    for (std::size_t at = 0; at < digits.size(); at += 96)
      lines.push_back(quote(digits.substr(at, 96)));
    code = symbols_.constant({"data", "const Bytes", text("hex(\n    {})", join(lines, "\n    "))});
  }
  return addresses.empty() ? code : text("with({}, {{{}}})", code, join(addresses, ", "));
}

std::string Spelling::kernel_argument(std::string_view data) {
  if (data.size() != 4 && data.size() != 8) return bytes(data);
  const std::uint64_t word = word_at(data, 0, data.size());
  if (data.size() == 8 && table.memory(word) != nullptr) return known_address(word, "CUdeviceptr");
  if (word >> 32 != 0 && table.handle(nullptr, word) != nullptr) return bytes(data);
  return (word >> 31 == 0 || word % 1000 == 0 ? std::to_string(word) : text("{:#x}", word)) +
         (data.size() == 4 ? "u" : "ull");
}

std::string Spelling::extra_list(const Value& list) {
  Words entries;
  for (std::size_t i = 0; i < list.parts.size(); i += 2) {
    const auto* key = reinterpret_cast<const void*>(list[i].bits);
    const std::string& data = list[i + 1].data;
    if (key == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      if (!list[i + 1].followed) return refuse("its `extra` has a buffer of unknown size");
      entries.push_back(text("CU_LAUNCH_PARAM_BUFFER_POINTER, lend({}){}{}", bytes(data), guard(),
                             place(list[i + 1].bits)));
    } else {
      entries.push_back(text("{}, lend<size_t>({{{}}}){}",
                             key == CU_LAUNCH_PARAM_BUFFER_SIZE ? "CU_LAUNCH_PARAM_BUFFER_SIZE"
                                                                : text("(void*){}", key),
                             data.size() == 8 ? word_at(data, 0, 8) : 0, guard()));
    }
  }
  entries.emplace_back("CU_LAUNCH_PARAM_END");
  return text("lend<void*>({{{}}}){}", join(entries, ", "), guard());
}

// PTX keeps its lines, but for blank ones and those that only hold a comment.
std::string Spelling::image(std::string_view content) {
  if (content.find('\0') != std::string_view::npos) return text("lend({})", bytes(content));
  Words lines = split(content, '\n');
  std::erase_if(lines, [](const std::string& line) {
    const std::size_t start = line.find_first_not_of(" \t");
    return start == std::string::npos ||
           (line.compare(start, 2, "//") == 0 && line.find("*/") == std::string::npos);
  });
  const std::string ptx = join(lines, "\n") + "\n";
  const bool is_plain =
      ptx.find(")ptx\"") == std::string::npos &&
      std::ranges::none_of(ptx, [](unsigned char c) { return c < '\t' || c > '~'; });
  return symbols_.constant(
      {"ptx", "char* const",
       is_plain ? text("(char*)R\"ptx({})ptx\"", ptx) : "(char*)" + quote(ptx)});
}

}  // namespace cuconform::log
