#include "script/module.hpp"

#include <cxxabi.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstring>

namespace cuconform::script {
namespace {

// Cuts PTX into directives, names, numbers and single marks, without comments or strings.
class PtxWords {
 public:
  explicit PtxWords(std::string_view ptx) : rest_(ptx) {}

  std::string_view next() {
    skip_ignored();
    if (rest_.empty()) return {};
    const bool number = std::isdigit(static_cast<unsigned char>(rest_[0])) != 0;
    std::size_t length = 1;
    if (rest_[0] == '.' || in_word(rest_[0])) {
      while (length < rest_.size() &&
             (in_word(rest_[length]) || (number && rest_[length] == '.'))) {
        ++length;
      }
    }
    const std::string_view word = rest_.substr(0, length);
    rest_.remove_prefix(length);
    return word;
  }

 private:
  static bool in_word(char c) {
    return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '$' || c == '%';
  }

  bool skip_between(std::string_view open, std::string_view close) {
    if (!rest_.starts_with(open)) return false;
    const std::size_t end = rest_.find(close, open.size());
    rest_.remove_prefix(end == std::string_view::npos ? rest_.size() : end + close.size());
    return true;
  }

  void skip_ignored() {
    do {
      rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\n\f\v"), rest_.size()));
    } while (skip_between("//", "\n") || skip_between("/*", "*/") || skip_between("\"", "\""));
  }

  std::string_view rest_;
};

// The first number in `word`, such as 90 in sm_90a.
int number_in(std::string_view word) {
  word.remove_prefix(std::min(word.find_first_of("0123456789"), word.size()));
  const bool hexadecimal = word.starts_with("0x");
  int value = 0;
  std::from_chars(word.data() + (hexadecimal ? 2 : 0), word.data() + word.size(), value,
                  hexadecimal ? 16 : 10);
  return std::clamp(value, 0, 1 << 24);
}

// Reads up to the comma or bracket after a parameter, which is left in `word`.
Parameter scan_parameter(PtxWords& words, std::string_view& word) {
  Parameter parameter;
  std::size_t declared_alignment = 0;
  std::size_t lanes = 1;
  std::size_t count = 0;
  bool describes_pointee = false;
  for (; !word.empty() && word != "," && word != ")"; word = words.next()) {
    if (word == ".ptr") {
      describes_pointee = true;
    } else if (word == ".align") {
      const int alignment = number_in(words.next());
      if (!describes_pointee) declared_alignment = alignment;
    } else if (word == ".v2" || word == ".v4") {
      lanes = number_in(word);
    } else if (word == "[") {
      count = number_in(words.next());
    } else if (word == ".b128") {
      parameter.scalar = find_scalar("b64");
      lanes = 2;
    } else if (word[0] == '.') {
      if (const Scalar* scalar = find_scalar(word.substr(1))) parameter.scalar = scalar;
    } else if (word != "]") {
      parameter.name = word;
    }
  }
  if (parameter.scalar == nullptr) return parameter;
  const std::size_t element = parameter.scalar->size * lanes;
  parameter.size = element * std::max<std::size_t>(count, 1);
  parameter.alignment = std::max(element, declared_alignment);
  if (count != 0 || lanes != 1) parameter.scalar = nullptr;
  return parameter;
}

Kernel scan_kernel(PtxWords& words, Location where) {
  Kernel kernel{std::string(words.next()), {}};
  if (words.next() != "(") return kernel;
  for (std::string_view word = words.next(); word != ")";) {
    kernel.parameters.push_back(scan_parameter(words, word));
    if (kernel.parameters.back().size == 0 || word.empty()) {
      throw Error(where, text("cannot read parameter {} of kernel '{}' in this PTX",
                              kernel.parameters.size(), kernel.name));
    }
    if (word == ",") word = words.next();
  }
  return kernel;
}

template <class Number>
std::uint64_t number_at(std::string_view image, std::size_t offset) {
  Number number = 0;
  std::memcpy(&number, &image[offset], sizeof number);
  return number;
}

// The driver is given no size, so it would read past the end of a part of a file.
bool is_whole(std::string_view image) {
  const auto holds = [&](std::uint64_t start, std::uint64_t size) {
    return start <= image.size() && size <= image.size() - start;
  };
  const auto half = [&](std::size_t offset) { return number_at<std::uint16_t>(image, offset); };
  const auto wide = [&](std::size_t offset) { return number_at<std::uint64_t>(image, offset); };
  if (is_fatbin(image)) return holds(0, 16) && holds(half(6), wide(8));
  return holds(0, 64) && holds(wide(32), half(54) * half(56)) &&
         holds(wide(40), half(58) * half(60));
}

}  // namespace

Words names_of(const Kernel& kernel) {
  if (!kernel.name.starts_with("_Z")) return {kernel.name};
  const auto release = [](char* text) { std::free(text); };
  const std::unique_ptr<char, decltype(release)> demangled(
      abi::__cxa_demangle(kernel.name.c_str(), nullptr, nullptr, nullptr));
  std::string whole = demangled ? demangled.get() : kernel.name;
  if (whole.starts_with("void ")) whole.erase(0, 5);  // only a template's symbol has that
  constexpr std::string_view unnamed = "(anonymous namespace)::";
  for (std::size_t at = 0; (at = whole.find(unnamed)) != std::string::npos;)
    whole.erase(at, unnamed.size());
  const std::string scoped = whole.substr(0, whole.find_first_of("<("));
  const std::string instance = whole.substr(0, whole.rfind('('));
  const std::size_t own = scoped.rfind(':') + 1;
  return {scoped.substr(own), instance.substr(own), scoped, instance, whole, kernel.name};
}

const Kernel* Module::find_kernel(const Token& name) const {
  const auto exact = std::ranges::find(kernels, name.text, &Kernel::name);
  if (exact != kernels.end()) return &*exact;
  const Kernel* found = nullptr;
  for (const Kernel& kernel : kernels) {
    if (!contains(names_of(kernel), name.text)) continue;
    if (found != nullptr) {
      name.fail(
          cuconform::text(R"(several kernels have this name; write "{}" or "{}", with the quotes)",
                          names_of(*found).rbegin()[1], names_of(kernel).rbegin()[1]));
    }
    found = &kernel;
  }
  return found;
}

bool is_cubin(std::string_view image) { return image.starts_with("\177ELF"); }
bool is_fatbin(std::string_view image) { return image.starts_with("\x50\xED\x55\xBA"); }

std::shared_ptr<const Module> scan_module(std::string path, std::string ptx, Location where) {
  auto module = std::make_shared<Module>(Module{std::move(path), std::move(ptx), 0, 0, {}});
  module->is_binary = is_cubin(module->text) || is_fatbin(module->text);
  if (module->is_binary) {
    if (!is_whole(module->text)) throw Error(where, "this cubin or fatbin is cut short");
    return module;
  }
  PtxWords words(module->text);
  int depth = 0;
  bool in_variables = false;
  for (std::string_view word = words.next(); !word.empty(); word = words.next()) {
    if (word == "{" || word == "}") {
      depth += word == "{" ? 1 : -1;
    } else if (depth == 0 && (word == ".global" || word == ".const")) {
      in_variables = true;
    } else if (in_variables) {
      in_variables = word != ";";
      const bool is_variable = std::isalpha(static_cast<unsigned char>(word[0])) != 0 ||
                               word[0] == '_' || word[0] == '$' || word[0] == '%';
      if (is_variable) module->variables.emplace_back(word);
    } else if (word == ".version") {
      const std::string_view version = words.next();
      module->version = 10 * number_in(version) + number_in(version.substr(version.find('.') + 1));
    } else if (word == ".target") {
      module->target = number_in(words.next());
    } else if (word == ".entry") {
      module->kernels.push_back(scan_kernel(words, where));
    }
  }
  if (module->version == 0 || module->target == 0) {
    throw Error(where, "this PTX lacks a .version or a .target line");
  }
  return module;
}

void check_argument(const Datum& argument, const Parameter& parameter, Location where) {
  if (argument.size != parameter.size || argument.alignment != parameter.alignment) {
    throw Error(where,
                text("{} has {} bytes aligned to {}, but parameter '{}' has {} aligned to {}",
                     argument.type, argument.size, argument.alignment, parameter.name,
                     parameter.size, parameter.alignment));
  }
  if (argument.scalar == nullptr || parameter.scalar == nullptr) return;
  const auto is = [](const Scalar* scalar, Scalar::Kind kind) { return scalar->kind == kind; };
  if (is(argument.scalar, Scalar::Kind::Bits) || is(parameter.scalar, Scalar::Kind::Bits)) return;
  if (is(argument.scalar, Scalar::Kind::Float) != is(parameter.scalar, Scalar::Kind::Float)) {
    throw Error(where, text("parameter '{}' is {}, not {}", parameter.name, parameter.scalar->name,
                            argument.type));
  }
}

}  // namespace cuconform::script
