#include "reference/ptx/symbols.hpp"

#include <algorithm>
#include <charconv>

namespace reference::ptx {
namespace {

constexpr uint32_t kMaxSlots = 1U << 18;

bool register_fits(Type held, Type wanted, Fit fit) {
  if ((held.kind == Type::Predicate) != (wanted.kind == Type::Predicate)) return false;
  const bool typed = held.kind != Type::Bits && wanted.kind != Type::Bits;
  if (typed && held.is_float() != wanted.is_float()) return false;
  return held.bits == wanted.bits || (fit == Fit::OrWider && held.bits > wanted.bits);
}

uint32_t slots_per_lane(Type type) { return type.bits == 128 ? 2 : 1; }

// ".x" is 0, and so on. Anything else is npos.
size_t lane_named(std::string_view name) {
  const size_t found =
      name.size() == 2 ? std::string_view("xyzwrgba").find(name[1]) : std::string_view::npos;
  return found == std::string_view::npos ? found : found % 4;
}

}  // namespace

void Symbols::begin_function(Function& function) {
  function_ = &function;
  preloaded_ = {};
  open_scope();
}

void Symbols::open_scope() {
  if (scopes_.size() > kMaxNesting) tokens_.invalid("scopes are nested too deeply");
  scopes_.emplace_back();
}

void Symbols::close_scope() {
  const Names& inner = scopes_.back();
  for (const Branch& branch : inner.unresolved) {
    if (const auto label = inner.labels.find(branch.label); label != inner.labels.end()) {
      function_->instructions[branch.instruction].target = label->second;
    } else if (scopes_.size() > 2) {
      scopes_[scopes_.size() - 2].unresolved.push_back(branch);
    } else {
      refuse(ParseError::Kind::Invalid, branch.line, "unknown label " + in_quotes(branch.label));
    }
  }
  scopes_.pop_back();
}

Symbol& Symbols::declare(std::string_view name, const Symbol& symbol) {
  const auto [entry, added] = scopes_.back().symbols.emplace(name, symbol);
  if (!added) tokens_.invalid(in_quotes(name) + " is declared twice");
  return entry->second;
}

void Symbols::declare_registers(std::string_view prefix, const Symbol& symbol) {
  if (!scopes_.back().register_ranges.emplace(prefix, symbol).second) {
    tokens_.invalid(in_quotes(prefix) + " is declared twice");
  }
}

Symbol* Symbols::find(std::string_view name) {
  const std::string_view prefix = name.substr(0, name.find_last_not_of("0123456789") + 1);
  uint64_t number = ~0ULL;
  std::from_chars(name.data() + prefix.size(), name.data() + name.size(), number);
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    if (const auto found = scope->symbols.find(name); found != scope->symbols.end()) {
      return &found->second;
    }
    const auto range = scope->register_ranges.find(prefix);
    if (range != scope->register_ranges.end() && number < range->second.size) {
      return &scope->symbols.emplace(name, range->second).first->second;
    }
  }
  return nullptr;
}

Symbol& Symbols::take_symbol() {
  const std::string_view name = tokens_.expect(Token::Name, "a name");
  Symbol* symbol = find(name);
  if (symbol == nullptr) tokens_.invalid(in_quotes(name) + " is not declared");
  return *symbol;
}

void Symbols::define_label(std::string_view name) {
  const auto here = static_cast<uint32_t>(function_->instructions.size());
  if (!scopes_.back().labels.emplace(name, here).second) {
    tokens_.invalid("label " + in_quotes(name) + " is defined twice");
  }
}

void Symbols::branch_to(std::string_view name) {
  scopes_.back().unresolved.push_back({name, function_->instructions.size(), tokens_.line()});
}

uint32_t Symbols::new_slots(uint32_t count) {
  if (function_->slots + count > kMaxSlots) tokens_.invalid("too many registers");
  function_->slots += count;
  return function_->slots - count;
}

uint32_t Symbols::slot_of(Symbol& symbol) {
  if (symbol.place == kZeroSlot)
    symbol.place = new_slots(symbol.lanes * slots_per_lane(symbol.type));
  return static_cast<uint32_t>(symbol.place);
}

uint32_t Symbols::preload(Special special, uint32_t index) {
  uint32_t& slot = preloaded_[{reinterpret_cast<uintptr_t>(special), index}];
  if (slot == kZeroSlot) {
    slot = new_slots(1);
    function_->preloads.push_back({slot, special, index});
  }
  return slot;
}

Destination Symbols::take_register(Type type, unsigned lanes, Fit fit) {
  const std::string_view name = tokens_.peek().text;
  Symbol& symbol = take_symbol();
  if (symbol.kind != Symbol::Register) tokens_.invalid(in_quotes(name) + " is not a register");
  uint32_t slot = slot_of(symbol);
  unsigned held_lanes = symbol.lanes;
  if (held_lanes > 1 && tokens_.peek().kind == Token::Directive) {
    const size_t lane = lane_named(tokens_.take().text);
    if (lane >= held_lanes) tokens_.invalid(in_quotes(name) + " has no such element");
    slot += static_cast<uint32_t>(lane);
    held_lanes = 1;
  }
  if (held_lanes != lanes || !register_fits(symbol.type, type, fit)) {
    tokens_.invalid("the type of register " + in_quotes(name) + " does not fit the instruction");
  }
  return {slot, low_mask(symbol.type.bits)};
}

Source Symbols::special_register() {
  const std::string_view name = tokens_.take().text;
  if (listed("%clock %clock_hi %clock64 %globaltimer %globaltimer_lo %globaltimer_hi", name)) {
    Instruction read;
    read.op = Op::Clock;
    read.mode = name.ends_with("_hi") ? 32 : 0;
    read.out[0] = {new_slots(1), ~0ULL};
    function_->instructions.push_back(read);
    return {read.out[0].slot};
  }
  const auto* found = std::ranges::find(kSpecialRegisters, name, &SpecialRegister::name);
  if (found == std::end(kSpecialRegisters)) {
    if (name.starts_with("%envreg") || name.starts_with("%reserved_smem") ||
        listed("%gridid %aggr_smem_size %current_graph_exec %pm0 %pm1 %pm2 %pm3", name)) {
      tokens_.unsupported("special register " + in_quotes(name));
    }
    tokens_.invalid(in_quotes(name) + " is not declared");
  }
  if (found->index != kByAxis) return {preload(found->special, found->index)};
  if (tokens_.peek().kind != Token::Directive) tokens_.unsupported("use of " + in_quotes(name));
  const size_t axis = lane_named(tokens_.take().text);
  if (axis > 3) tokens_.invalid(in_quotes(name) + " has no such element");
  return axis == 3 ? Source{} : Source{preload(found->special, static_cast<uint32_t>(axis))};
}

Source Symbols::variable_address(const Symbol& symbol) {
  switch (symbol.kind) {
    case Symbol::Global:
      return {preload(module_data), symbol.place};
    case Symbol::Shared:
      return {preload(shared_variable, static_cast<uint32_t>(symbol.place))};
    case Symbol::Local:
      return {preload(frame_start), symbol.place};
    case Symbol::KernelParameter:
      return {kZeroSlot, symbol.place};
    default:
      tokens_.unsupported("address of a function");
  }
}

uint64_t Symbols::offset() { return tokens_.at("+") || tokens_.at("-") ? tokens_.integer() : 0; }

bool Symbols::at_variable() {
  const Symbol* symbol = tokens_.peek().kind == Token::Name ? find(tokens_.peek().text) : nullptr;
  return symbol != nullptr && symbol->kind != Symbol::Register;
}

Source Symbols::source(Type type, Fit fit) {
  const bool negated = type.kind == Type::Predicate && tokens_.accept("!");
  Source value;
  if (tokens_.peek().kind != Token::Name || tokens_.at("WARP_SZ")) {
    value.constant = tokens_.constant(type);
  } else if (const Symbol* symbol = find(tokens_.peek().text); symbol == nullptr) {
    value = special_register();
  } else if (symbol->kind == Symbol::Register) {
    value = {take_register(type, 1, fit).slot, offset()};
  } else {
    tokens_.take();
    value = variable_address(*symbol);
    if (tokens_.accept("[")) {
      value.constant += tokens_.integer() * symbol->type.bytes();
      tokens_.expect("]");
    }
    value.constant += offset();
  }
  if (negated) ++value.constant;
  return value;
}

Destination Symbols::destination(Type type, Fit fit) {
  return tokens_.accept("_") ? Destination{} : take_register(type, 1, fit);
}

std::vector<Source> Symbols::sources(Type type, unsigned lanes, Fit fit) {
  std::vector<Source> list;
  if (type.bits != 128 && tokens_.accept("{")) {
    for (unsigned lane = 0; lane < lanes; ++lane) {
      if (lane > 0) tokens_.expect(",");
      list.push_back(source(type, fit));
    }
    tokens_.expect("}");
  } else if (lanes * slots_per_lane(type) == 1) {
    list.push_back(source(type, fit));
  } else {
    const uint32_t first = take_register(type, lanes, fit).slot;
    for (uint32_t i = 0; i < lanes * slots_per_lane(type); ++i) list.push_back({first + i});
  }
  return list;
}

std::vector<Destination> Symbols::destinations(Type type, unsigned lanes, Fit fit) {
  std::vector<Destination> list;
  if (type.bits != 128 && tokens_.accept("{")) {
    for (unsigned lane = 0; lane < lanes; ++lane) {
      if (lane > 0) tokens_.expect(",");
      list.push_back(destination(type, fit));
    }
    tokens_.expect("}");
  } else if (tokens_.accept("_")) {
    list.resize(size_t{lanes} * slots_per_lane(type));
  } else {
    const Destination first = take_register(type, lanes, fit);
    for (uint32_t i = 0; i < lanes * slots_per_lane(type); ++i) {
      list.push_back({first.slot + i, first.mask});
    }
  }
  return list;
}

Source Symbols::address(Space& space) {
  if (tokens_.peek().kind != Token::Name) return {kZeroSlot, tokens_.integer()};
  if (!at_variable()) return {take_register(kWord, 1, Fit::OrWider).slot, offset()};
  const std::string_view name = tokens_.peek().text;
  const Symbol& symbol = take_symbol();
  Source place = variable_address(symbol);
  Space home = Space::Global;
  if (symbol.kind == Symbol::Shared) home = Space::Shared;
  if (symbol.kind == Symbol::Local) home = Space::Local;
  if (symbol.kind == Symbol::KernelParameter) home = Space::Param;
  // The parameters of calls live in the local frame.
  if (space != home && space != Space::Generic && (space != Space::Param || home != Space::Local)) {
    tokens_.invalid(in_quotes(name) + " is in another state space");
  }
  space = home;
  place.constant += offset();
  return place;
}

}  // namespace reference::ptx
