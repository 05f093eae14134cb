// The structure of a module: its header, variables, functions and statements.
#include <algorithm>
#include <charconv>
#include <unordered_set>

#include "reference/ptx/declarations.hpp"
#include "reference/ptx/decoder.hpp"
#include "reference/ptx/engine.hpp"

namespace reference::ptx {
namespace {

constexpr uint64_t kMaxStaticSharedBytes = 48ULL * 1024;
constexpr uint64_t kMaxDeclaredRegisters = 1U << 20;

// The first PTX version that knows each family of targets.
constexpr std::pair<unsigned, unsigned> kFirstVersions[] = {
    {120, 87}, {100, 86}, {89, 78}, {87, 74}, {86, 71}, {80, 70}, {75, 63}, {70, 60}, {60, 50}};

// Reads the digits at the start of `text` and removes them.
std::optional<unsigned> pop_number(std::string_view& text) {
  unsigned value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  text.remove_prefix(end - text.data());
  return error == std::errc{} && value < 10000 ? std::optional(value) : std::nullopt;
}

class ModuleParser {
 public:
  explicit ModuleParser(std::string_view text) : tokens_(text), symbols_(tokens_) {}

  Module parse(unsigned newest_version) {
    read_version(newest_version);
    read_target();
    while (tokens_.peek().kind != Token::End) read_top_level();
    for (const Function& function : *functions_) check_calls(function);
    for (size_t i = 0; i < entries_.size(); ++i) link(module_.kernels[i], entries_[i]);
    return std::move(module_);
  }

 private:
  struct SharedVariable {
    uint64_t size;  // 0 for dynamic shared memory
    uint64_t alignment;
  };
  struct Entry {
    uint32_t function;
    unsigned line;
  };

  void read_version(unsigned newest) {
    tokens_.expect(".version");
    const std::string_view text = tokens_.expect(Token::Number, "a version");
    std::string_view rest = text;
    const auto major = pop_number(rest);
    if (!major || !rest.starts_with('.')) tokens_.invalid("bad version " + in_quotes(text));
    rest.remove_prefix(1);
    const auto minor = pop_number(rest);
    if (!minor || !rest.empty()) tokens_.invalid("bad version " + in_quotes(text));
    module_.version = *major * 10 + std::min(*minor, 9U);
    if (module_.version > newest) {
      refuse(ParseError::Kind::VersionTooNew, tokens_.line(),
             "PTX version " + std::string(text) + " is newer than this driver");
    }
  }

  void read_target() {
    tokens_.expect(".target");
    do {
      const std::string_view word = tokens_.expect(Token::Name, "a target");
      if (listed("debug texmode_unified texmode_independent", word)) continue;
      std::string_view rest = word.substr(word.find('_') + 1);
      module_.target = pop_number(rest).value_or(0);
      if (!word.starts_with("sm_") && !word.starts_with("compute_")) module_.target = 0;
      if (module_.target == 0) tokens_.invalid("unknown target " + in_quotes(word));
    } while (tokens_.accept(","));
    for (const auto& [target, version] : kFirstVersions) {
      if (module_.target >= target && module_.version < version) {
        tokens_.invalid("this PTX version does not know sm_" + std::to_string(module_.target));
      }
    }
    if (tokens_.accept(".address_size") && tokens_.integer() != 64) {
      tokens_.invalid("only .address_size 64 is valid");
    }
  }

  // Debug information and pragmas, which change nothing here.
  bool skip_annotation(std::string_view word) {
    if (word == ".file" || word == ".loc") {
      tokens_.skip_line();
    } else if (word == ".pragma" || word == ".section") {
      const std::string_view last = word == ".pragma" ? ";" : "}";
      while (!tokens_.at(last) && tokens_.peek().kind != Token::End) tokens_.take();
      tokens_.expect(last);
    } else {
      return false;
    }
    return true;
  }

  void read_top_level() {
    const bool external = tokens_.at(".extern");
    if (listed(".extern .visible .weak .common", tokens_.peek().text)) tokens_.take();
    const std::string_view word = tokens_.expect(Token::Directive, "a directive");
    if (word == ".entry" || word == ".func") {
      read_function(word == ".entry");
    } else if (listed(".global .const .shared", word)) {
      read_variables(word, external);
    } else if (listed(".alias .tex", word)) {
      tokens_.unsupported("directive " + in_quotes(word));
    } else if (!skip_annotation(word)) {
      tokens_.invalid("unexpected " + in_quotes(word));
    }
  }

  void read_variables(std::string_view space, bool external) {
    const Declaration specifiers = read_specifiers(tokens_);
    do {
      const Declaration declaration = read_declarator(tokens_, specifiers);
      if (space == ".reg") {
        declare_register(declaration);
      } else if (declaration.type.kind == Type::Predicate) {
        tokens_.invalid("only a register can be a predicate");
      } else if (space == ".shared") {
        symbols_.declare(declaration.name, {Symbol::Shared, declaration.type, 1, shared_.size()});
        shared_.push_back({external ? 0 : declaration.size, declaration.alignment});
      } else if (space == ".local" || space == ".param") {
        declare_in_frame(declaration);
      } else if (external) {
        tokens_.unsupported("external variable " + in_quotes(declaration.name));
      } else {
        declare_global(declaration);
      }
    } while (tokens_.accept(","));
    tokens_.expect(";");
  }

  Symbol* declare_register(const Declaration& declaration) {
    Symbol symbol{Symbol::Register, declaration.type, declaration.lanes};
    if (!tokens_.accept("<")) return &symbols_.declare(declaration.name, symbol);
    symbol.size = tokens_.integer_up_to(kMaxDeclaredRegisters, "the number of registers");
    tokens_.expect(">");
    symbols_.declare_registers(declaration.name, symbol);
    return nullptr;
  }

  const Symbol& declare_in_frame(const Declaration& declaration) {
    Function& function = symbols_.function();
    const uint64_t offset = round_up(function.frame_bytes, declaration.alignment);
    if (offset + declaration.size > kMaxLocalBytes) tokens_.invalid("too much local memory");
    function.frame_bytes = static_cast<uint32_t>(offset + declaration.size);
    function.frame_alignment =
        std::max(function.frame_alignment, static_cast<uint32_t>(declaration.alignment));
    return symbols_.declare(declaration.name,
                            {Symbol::Local, declaration.type, 1, offset, declaration.size});
  }

  void declare_global(const Declaration& declaration) {
    // Each variable starts as an allocation would, since programs copy to and from it.
    const uint64_t offset =
        round_up(module_.data_bytes, std::max<uint64_t>(declaration.alignment, 16));
    symbols_.declare(declaration.name, {Symbol::Global, declaration.type, 1, offset});
    Initialiser initial;
    if (tokens_.accept("=")) initial = read_initialiser(tokens_, symbols_, declaration);
    const uint64_t size = std::max<uint64_t>(declaration.size, initial.bytes.size());
    if (size == 0) tokens_.invalid(in_quotes(declaration.name) + " has no size");
    module_.data_bytes = offset + size;
    if (module_.data_bytes > kMaxDataBytes) tokens_.invalid("the module's variables are too large");
    for (const uint64_t pointer : initial.pointers) module_.relocations.push_back(offset + pointer);
    module_.variables.push_back(
        {std::string(declaration.name), offset, size, std::move(initial.bytes)});
  }

  void add_kernel_parameter(Kernel& kernel, const Declaration& declaration) {
    const uint64_t limit = module_.version >= 81 ? 32764 : 4352;
    const uint64_t offset = round_up(kernel.parameter_bytes, declaration.alignment);
    if (declaration.size == 0 || declaration.type.kind == Type::Predicate) {
      tokens_.invalid(in_quotes(declaration.name) + " cannot be a kernel's parameter");
    }
    if (offset + declaration.size > limit) {
      tokens_.invalid("the parameters take more than " + std::to_string(limit) + " bytes");
    }
    kernel.parameter_bytes = static_cast<uint32_t>(offset + declaration.size);
    kernel.parameters.push_back(
        {static_cast<uint32_t>(offset), static_cast<uint32_t>(declaration.size)});
    symbols_.declare(declaration.name, {Symbol::KernelParameter, declaration.type, 1, offset});
  }

  // Those of a kernel go into `kernel`; those of a function are returned.
  std::vector<Passed> read_parameters(Kernel* kernel) {
    std::vector<Passed> list;
    if (!tokens_.accept("(") || tokens_.accept(")")) return list;
    do {
      const bool in_register = kernel == nullptr && tokens_.accept(".reg");
      if (!in_register) tokens_.expect(".param");
      const Declaration declaration = read_declarator(tokens_, read_specifiers(tokens_));
      if (kernel != nullptr) {
        add_kernel_parameter(*kernel, declaration);
      } else if (in_register) {
        Symbol* symbol = declare_register(declaration);
        if (symbol == nullptr || declaration.size > 8 || declaration.lanes > 1) {
          tokens_.unsupported("kind of register parameter");
        }
        const uint32_t slot = symbols_.slot_of(*symbol);
        list.push_back({false, 0, 0, {slot}, {slot, low_mask(declaration.type.bits)}});
      } else {
        const auto offset = static_cast<uint32_t>(declare_in_frame(declaration).place);
        list.push_back({true, offset, static_cast<uint32_t>(declaration.size), {}, {}});
      }
    } while (tokens_.accept(","));
    tokens_.expect(")");
    return list;
  }

  Dim3 read_extents() {
    Dim3 extents{1, 1, 1};
    for (uint32_t& extent : extents) {
      extent = static_cast<uint32_t>(tokens_.integer_up_to(UINT32_MAX, "an extent"));
      if (extent == 0) tokens_.invalid("an extent cannot be 0");
      if (!tokens_.accept(",")) break;
    }
    return extents;
  }

  void read_tuning(Kernel& kernel) {
    for (;;) {
      if (tokens_.accept(".maxntid")) {
        kernel.max_threads = read_extents();
      } else if (tokens_.accept(".reqntid")) {
        kernel.required_threads = read_extents();
      } else if (tokens_.accept(".reqnctapercluster")) {
        kernel.required_cluster = read_extents();
      } else if (listed(".maxnreg .minnctapersm .maxnctapersm .maxclusterrank",
                        tokens_.peek().text)) {
        tokens_.take();
        tokens_.integer();
      } else if (tokens_.accept(".pragma")) {
        skip_annotation(".pragma");
      } else if (!tokens_.accept(".noreturn") && !tokens_.accept(".explicitcluster")) {
        return;
      }
    }
  }

  // The name stands after the results, which belong to the function's own scope.
  uint32_t declare_function(bool is_kernel) {
    Tokens ahead = tokens_;
    if (!is_kernel && ahead.at("(")) {
      while (!ahead.accept(")") && ahead.peek().kind != Token::End) ahead.take();
    }
    const std::string_view name = ahead.expect(Token::Name, "a function's name");
    const Symbol::Kind kind = is_kernel ? Symbol::Entry : Symbol::Subroutine;
    if (const Symbol* known = symbols_.find(name); known != nullptr && known->kind == kind) {
      return static_cast<uint32_t>(known->place);
    }
    symbols_.declare(name, {kind, {}, 1, functions_->size()});
    functions_->emplace_back().name = name;
    return static_cast<uint32_t>(functions_->size() - 1);
  }

  void read_function(bool is_kernel) {
    const unsigned line = tokens_.line();
    const uint32_t index = declare_function(is_kernel);
    Function function;
    Kernel kernel;
    symbols_.begin_function(function);
    if (!is_kernel) function.results = read_parameters(nullptr);
    kernel.name = function.name = tokens_.take().text;
    function.parameters = read_parameters(is_kernel ? &kernel : nullptr);
    read_tuning(kernel);
    if (tokens_.at("{")) {
      if ((*functions_)[index].defined)
        tokens_.invalid(in_quotes(kernel.name) + " is defined twice");
      read_body(is_kernel);
      function.instructions.emplace_back().op = is_kernel ? Op::Exit : Op::Return;
      function.defined = true;
    } else if (!tokens_.accept(";") && tokens_.peek().kind != Token::Directive) {
      tokens_.expected("a function's body");
    }
    symbols_.close_scope();
    if (!function.defined) return;
    if (is_kernel) {
      kernel.local_bytes = function.frame_bytes;
      module_.kernels.push_back(std::move(kernel));
      entries_.push_back({index, line});
    }
    (*functions_)[index] = std::move(function);
  }

  void read_body(bool is_kernel) {
    tokens_.expect("{");
    symbols_.open_scope();
    while (!tokens_.accept("}")) {
      if (tokens_.at("{")) {
        read_body(is_kernel);
      } else if (tokens_.peek().kind == Token::Directive) {
        read_body_directive();
      } else {
        read_statement(is_kernel);
      }
    }
    symbols_.close_scope();
  }

  void read_body_directive() {
    const bool external = tokens_.accept(".extern");
    const std::string_view word = tokens_.take().text;
    if (listed(".reg .local .param .shared .global .const", word)) {
      read_variables(word, external);
    } else if (listed(".callprototype .calltargets .branchtargets", word)) {
      tokens_.unsupported("directive " + in_quotes(word));
    } else if (!skip_annotation(word)) {
      tokens_.invalid("unexpected " + in_quotes(word));
    }
  }

  void read_statement(bool is_kernel) {
    const bool guarded = tokens_.accept("@");
    const Source guard = guarded ? symbols_.source(kPredicate) : Instruction{}.guard;
    const std::string_view name = tokens_.expect(Token::Name, "an instruction");
    if (!guarded && tokens_.accept(":")) {
      symbols_.define_label(name);
    } else {
      Decoder(tokens_, symbols_, is_kernel, guard, name).decode();
    }
  }

  void check_calls(const Function& function) const {
    const auto fits = [](const Passed& a, const Passed& b) {
      return a.in_frame && b.in_frame ? a.size == b.size : std::max(a.size, b.size) <= 8;
    };
    for (const Call& call : function.calls) {
      const Function& callee = (*functions_)[call.function];
      if (!callee.defined) {
        // The CUDA driver itself provides these few.
        const bool built_in = listed("vprintf malloc free __assertfail", callee.name);
        refuse(
            built_in ? ParseError::Kind::Unsupported : ParseError::Kind::Invalid, call.line,
            (built_in ? "unsupported call of " : "undefined function ") + in_quotes(callee.name));
      }
      if (!std::ranges::equal(call.arguments, callee.parameters, fits) ||
          !std::ranges::equal(call.results, callee.results, fits)) {
        refuse(ParseError::Kind::Invalid, call.line,
               "the call does not match the signature of " + in_quotes(callee.name));
      }
    }
  }

  // The shared variables that a function, or anything that it calls, uses. In order.
  std::vector<uint32_t> shared_reached_from(uint32_t entry) const {
    std::vector<uint32_t> variables;
    std::unordered_set<uint32_t> seen{entry};
    for (std::vector<uint32_t> pending{entry}; !pending.empty();) {
      const Function& function = (*functions_)[pending.back()];
      pending.pop_back();
      for (const Preload& preload : function.preloads) {
        if (preload.special == shared_variable) variables.push_back(preload.index);
      }
      for (const Call& call : function.calls) {
        if (seen.insert(call.function).second) pending.push_back(call.function);
      }
    }
    std::sort(variables.begin(), variables.end());
    variables.erase(std::unique(variables.begin(), variables.end()), variables.end());
    return variables;
  }

  void link(Kernel& kernel, const Entry& entry) const {
    auto code = std::make_shared<Code>();
    code->functions = functions_;
    code->entry = entry.function;
    uint64_t end = 0;
    uint64_t dynamic_alignment = 16;
    for (const uint32_t number : shared_reached_from(entry.function)) {
      const SharedVariable& variable = shared_[number];
      if (variable.size == 0) {
        dynamic_alignment = std::max(dynamic_alignment, variable.alignment);
        continue;
      }
      const uint64_t offset = round_up(end, variable.alignment);
      code->shared_offsets[number] = static_cast<uint32_t>(offset);
      end = offset + variable.size;
    }
    if (end > kMaxStaticSharedBytes) {
      refuse(ParseError::Kind::Invalid, entry.line,
             in_quotes(kernel.name) + " uses too much shared memory");
    }
    kernel.static_shared_bytes = static_cast<uint32_t>(end);
    code->dynamic_shared_offset = static_cast<uint32_t>(round_up(end, dynamic_alignment));
    kernel.code = std::move(code);
  }

  Tokens tokens_;
  Symbols symbols_;
  Module module_;
  std::shared_ptr<std::vector<Function>> functions_ = std::make_shared<std::vector<Function>>();
  std::vector<Entry> entries_;  // one for each of the module's kernels
  std::vector<SharedVariable> shared_;
};

}  // namespace

std::variant<Module, ParseError> parse(std::string_view text, unsigned newest_version) {
  try {
    return ModuleParser(text).parse(newest_version);
  } catch (const ParseError& error) {
    return error;
  }
}

}  // namespace reference::ptx
