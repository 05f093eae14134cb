// The part of Spelling for data that has no type: buffers' contents, kernels' arguments and images.
#include <algorithm>
#include <cstring>

#include "driver/spelling.hpp"

namespace cuconform::driver {
namespace {

constexpr std::size_t most_literal_bytes = 1 << 20;

std::uint64_t word_at(ByteView data, std::size_t offset, std::size_t width) {
  std::uint64_t word = 0;
  std::memcpy(&word, &data[offset], width);
  return word;
}

// As a few runs of words that each grow by one step, if there are only a few. Else empty.
std::string as_runs(ByteView data, std::size_t width) {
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

std::string Spelling::bytes(ByteView data) {
  for (const auto& [known, code] : known_bytes) {
    if (std::ranges::equal(known, data)) return code;
  }
  for (const auto& [base, each] : storage) {
    if (each.token.empty() || each.type->size != data.size() || data.size() <= 8) continue;
    if (std::memcmp(reinterpret_cast<const void*>(base), data.data(), data.size()) == 0)
      return text("bytes({})", each.token);
  }
  // Addresses differ from run to run, so each is put in afterwards.
  std::vector<std::uint8_t> rest(data.begin(), data.end());
  Words addresses;
  for (std::size_t at = 0; at + 8 <= rest.size() && addresses.size() < 4096; ++at) {
    const std::uint64_t word = word_at(rest, at, 8);
    std::string code = api::can_follow(word) ? symbols.address(word, "CUdeviceptr") : "";
    if (code.empty() && word >> 32 != 0 && !(code = symbols.object(nullptr, word)).empty())
      code = text("CUdeviceptr({})", code);
    if (code.empty()) continue;
    addresses.push_back(text("{{{}, {}}}", at, code));
    std::memset(&rest[at], 0, 8);
    at += 7;
  }
  std::string code;
  for (const std::size_t width : {1, 4, 8, 2}) {
    if (code.empty()) code = as_runs(rest, width);
  }
  if (code.empty() && rest.size() > most_literal_bytes)
    return refuse(text("it needs {} bytes of data that no short rule gives", rest.size()));
  if (code.empty()) code = text("hex(\"{}\")", hex(rest));
  if (code.size() > 200 && code.starts_with("hex")) {
    Words lines;
    for (std::size_t at = 0; at < rest.size(); at += 48) {
      lines.push_back(
          quote(hex(ByteView(rest).subspan(at, std::min<std::size_t>(48, rest.size() - at)))));
    }
    code = symbols.constant({"data", "const Bytes", text("hex(\n    {})", join(lines, "\n    "))});
  }
  return addresses.empty() ? code : text("with({}, {{{}}})", code, join(addresses, ", "));
}

std::string Spelling::kernel_argument(ByteView data) {
  if (data.size() == 8 && api::can_follow(word_at(data, 0, 8))) {
    if (std::string code = symbols.address(word_at(data, 0, 8), "CUdeviceptr"); !code.empty())
      return code;
  }
  if (data.size() != 4 && data.size() != 8) return bytes(data);
  const std::uint64_t word = word_at(data, 0, data.size());
  if (word >> 32 != 0 && !symbols.object(nullptr, word).empty()) return bytes(data);
  return (word >> 31 == 0 || word % 1000 == 0 ? std::to_string(word) : text("{:#x}", word)) +
         (data.size() == 4 ? "u" : "ull");
}

std::string Spelling::extra_list(void* const* list) {
  std::size_t size = 256;  // for a list that states none; the runner's storage has that much
  for (void* const* at = list; *at != CU_LAUNCH_PARAM_END; at += 2) {
    if (*at == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<const std::size_t*>(at[1]);
  }
  Words entries;
  for (; *list != CU_LAUNCH_PARAM_END; list += 2) {
    if (*list == CU_LAUNCH_PARAM_BUFFER_POINTER) {
      if (size > 4096 && !parameter_sizes.contains(reinterpret_cast<std::uint64_t>(list[1])))
        return refuse("its `extra` states a size that the buffer lacks");
      const auto known = parameter_sizes.find(reinterpret_cast<std::uint64_t>(list[1]));
      const std::size_t real = known != parameter_sizes.end() ? known->second[0] : size;
      entries.push_back(text(
          "CU_LAUNCH_PARAM_BUFFER_POINTER, lend({}).read_only()",
          bytes({static_cast<const std::uint8_t*>(list[1]), std::clamp(size, real, real + 4096)})));
    } else {
      const std::string key = *list == CU_LAUNCH_PARAM_BUFFER_SIZE ? "CU_LAUNCH_PARAM_BUFFER_SIZE"
                                                                   : text("(void*){}", *list);
      entries.push_back(text("{}, lend<size_t>({{{}}}).read_only()", key,
                             *static_cast<const std::size_t*>(list[1])));
    }
  }
  entries.emplace_back("CU_LAUNCH_PARAM_END");
  return text("lend<void*>({{{}}}).read_only()", join(entries, ", "));
}

// PTX keeps its lines, but for blank ones and those that only hold a comment.
std::string Spelling::image(std::string_view content) {
  if (content.find('\0') != std::string_view::npos) {
    return text("lend({})",
                bytes({reinterpret_cast<const std::uint8_t*>(content.data()), content.size()}));
  }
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
  return symbols.constant(
      {"ptx", "char* const",
       is_plain ? text("(char*)R\"ptx({})ptx\"", ptx) : "(char*)" + quote(ptx)});
}

}  // namespace cuconform::driver
