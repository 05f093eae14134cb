#include "faults/rewriting.hpp"

#include <algorithm>

namespace faults {
namespace {

std::string rewrite_line(const std::string& line, const Rewrite& rewrite, Instruction& last) {
  const std::size_t end = line.find(';');
  std::size_t start = line.find_first_not_of(" \t");
  if (end == std::string::npos || line.find("//") < end) return line;
  if (const std::size_t colon = line.find(": "); colon < end)
    start = line.find_first_not_of(" \t", colon + 1);
  const std::size_t statement = start;
  const bool predicated = line[start] == '@';
  if (predicated) start = line.find_first_not_of(" \t", line.find_first_of(" \t", start));
  if (start >= end) return line;
  const std::size_t gap = std::min(line.find_first_of(" \t", start), end);
  const Instruction given{line.substr(start, gap - start) + ".", line.substr(gap, end - gap),
                          predicated};
  Instruction changed = given;
  changed.previous = &last;
  rewrite(changed);
  last = given;
  if (changed.opcode == given.opcode && changed.operands == given.operands) return line;
  const std::string rest = std::string(rewritten_mark) + line.substr(end + 1);
  if (changed.opcode.empty()) return line.substr(0, statement) + rest;
  changed.opcode.pop_back();
  return line.substr(0, start) + changed.opcode + changed.operands + ";" + rest;
}

}  // namespace

Rewrite becomes(const char* patterns, const std::string& opcode, bool (*when)(const Instruction&)) {
  return [=](Instruction& it) {
    if (it.is(patterns) && (when == nullptr || when(it)))
      it.opcode = opcode.empty() ? "" : opcode + ".";
  };
}

Rewrite replacing(const char* patterns, const std::vector<std::string>& qualifiers,
                  const std::string& by) {
  return [=](Instruction& it) {
    if (!it.is(patterns)) return;
    for (const std::string& qualifier : qualifiers) {
      const std::size_t at = it.opcode.find("." + qualifier + ".");
      if (at != std::string::npos)
        it.opcode.replace(at, qualifier.size() + 1, by.empty() ? "" : "." + by);
    }
  };
}

std::string rewrite_module(std::string_view ptx, const Rewrite& rewrite) {
  std::string rewritten;
  Instruction last{};
  while (!ptx.empty()) {
    const std::size_t length = std::min(ptx.find('\n'), ptx.size() - 1) + 1;
    rewritten += rewrite_line(std::string(ptx.substr(0, length)), rewrite, last);
    ptx.remove_prefix(length);
  }
  return rewritten;
}

int optimization_level(const Call& call, std::size_t count, int otherwise) {
  for (unsigned i = 0; i < call.get<unsigned>(count); ++i) {
    if (call.get<CUjit_option*>(count + 1)[i] == CU_JIT_OPTIMIZATION_LEVEL) {
      return static_cast<int>(to_word(call.get<void**>(count + 2)[i]));
    }
  }
  return otherwise;
}

}  // namespace faults
