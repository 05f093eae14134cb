// The table of instructions, and the decoding of those that touch only registers.
#include <algorithm>

#include "reference/ptx/decoder.hpp"

namespace reference::ptx {

Decoder::Decoder(Tokens& tokens, Symbols& symbols, bool in_kernel, Source guard,
                 std::string_view name)
    : tokens_(tokens), symbols_(symbols), in_kernel_(in_kernel), opcode_(name, tokens) {
  made_.guard = guard;
  made_.line = tokens.line();
}

void Decoder::decode() {
  using Part = void (Decoder::*)();
  struct Row {
    std::string_view name;
    Part part;
  };
  static constexpr Row kRows[] = {
      {"ld", &Decoder::load},
      {"ldu", &Decoder::load},
      {"st", &Decoder::store},
      {"mov", &Decoder::move},
      {"cvt", &Decoder::conversion},
      {"cvta", &Decoder::address_conversion},
      {"isspacep", &Decoder::space_test},
      {"mapa", &Decoder::map_to_rank},
      {"set", &Decoder::comparison},
      {"setp", &Decoder::comparison},
      {"addc", &Decoder::add_with_carry},
      {"subc", &Decoder::add_with_carry},
      {"madc", &Decoder::add_with_carry},
      {"slct", &Decoder::select_by_sign},
      {"dp2a", &Decoder::dot},
      {"dp4a", &Decoder::dot},
      {"atom", &Decoder::atomic},
      {"red", &Decoder::atomic},
      {"fence", &Decoder::fence},
      {"membar", &Decoder::fence},
      {"prefetch", &Decoder::prefetch},
      {"prefetchu", &Decoder::prefetch},
      {"griddepcontrol", &Decoder::grid_dependency},
      {"bra", &Decoder::branch},
      {"call", &Decoder::call},
      {"ret", &Decoder::leave},
      {"exit", &Decoder::leave},
      {"trap", &Decoder::leave},
      {"brkpt", &Decoder::leave},
      {"nanosleep", &Decoder::sleep},
      {"bar", &Decoder::barrier},
      {"barrier", &Decoder::barrier},
      {"shfl", &Decoder::shuffle},
      {"vote", &Decoder::vote},
      {"match", &Decoder::match},
      {"redux", &Decoder::reduce},
      {"mma", &Decoder::matrix},
      {"wmma", &Decoder::matrix},
      {"ldmatrix", &Decoder::matrix},
      {"stmatrix", &Decoder::matrix},
      {"movmatrix", &Decoder::matrix},
      {"cp", &Decoder::copy},
      {"mbarrier", &Decoder::memory_barrier},
      {"activemask", &Decoder::active_mask},
  };
  const auto* row = std::ranges::find(kRows, opcode_.name(), &Row::name);
  (this->*(row == std::end(kRows) ? &Decoder::arithmetic : row->part))();
  opcode_.finish();
  tokens_.expect(";");
  symbols_.function().instructions.push_back(made_);
}

void Decoder::begin_second_half() {
  symbols_.function().instructions.push_back(made_);
  Instruction second;
  second.guard = made_.guard;
  second.line = made_.line;
  made_ = second;
}

Source Decoder::next_source(Type type, Fit fit) {
  tokens_.expect(",");
  return symbols_.source(type, fit);
}

void Decoder::float_modifiers() {
  if (const auto rounding = opcode_.take_one_of(".rn .rz .rm .rp .rni .rzi .rmi .rpi")) {
    made_.rounding = static_cast<Rounding>(*rounding % 4);
    made_.to_integral = *rounding >= 4;
  }
  made_.flush = opcode_.take(".ftz");
  made_.saturate = opcode_.take(".sat");
  made_.rectify = opcode_.take(".relu");
  if (made_.rounding != Rounding::Nearest || made_.flush || made_.saturate || made_.rectify) {
    made_.op = Op::ComputeModified;
  }
}

void Decoder::arithmetic() {
  const std::string_view name = opcode_.name();
  if (opcode_.has_all(".cc") && listed("add sub mad", name)) {
    add_with_carry();
    return;
  }
  const Type type = opcode_.take_type();
  const auto table = operations();
  const auto row = std::ranges::find_if(table, [&](const Operation& operation) {
    return operation.name == name && operation.kinds.find(type.kind) != std::string_view::npos &&
           opcode_.has_all(operation.modifiers);
  });
  if (row == table.end() || type.bits == 8 || type.bits == 128) opcode_.reject();
  if (row->operands[0] == 'w' && type.bits == 64) opcode_.reject();
  opcode_.drop(row->modifiers);
  if (type.packed &&
      !listed(type.is_float() ? "add sub mul fma abs neg min max ex2 tanh" : "add min max", name))
    opcode_.reject();
  made_.op = type.packed ? Op::ComputeModified : Op::Compute;
  if (type.is_float() && name != "selp") {
    opcode_.drop(".approx .full");
    float_modifiers();
  }
  opcode_.finish();
  const auto type_for = [type](char letter) {
    if (letter == 'w') return Type{type.kind, static_cast<uint8_t>(type.bits * 2)};
    if (letter == 't') return type;
    return letter == 'u' ? kWord : kPredicate;
  };
  made_.type = type;
  made_.result = type_for(row->operands[0]);
  made_.formula = row->formula;
  made_.out[0] = symbols_.destination(made_.result);
  for (size_t i = 1; i < row->operands.size(); ++i) {
    made_.in[i - 1] = next_source(type_for(row->operands[i]));
  }
}

void Decoder::add_with_carry() {
  made_.op = Op::AddWithCarry;
  made_.type = opcode_.take_type();
  if (made_.type.is_float() || (made_.type.bits != 32 && made_.type.bits != 64)) opcode_.reject();
  made_.out[0] = symbols_.destination(made_.type);
  made_.in[0] = next_source(made_.type);
  made_.in[1] = next_source(made_.type);
  if (opcode_.name().starts_with("mad")) {
    const std::string_view half = opcode_.require_one_of(".lo .hi") == 0 ? ".lo" : ".hi";
    made_.formula = std::ranges::find_if(operations(), [half](const Operation& row) {
                      return row.name == "mul" && row.modifiers == half;
                    })->formula;
    made_.in[2] = next_source(made_.type);
  }
  const uint32_t carry = symbols_.preload(scratch, 0);
  if (opcode_.name().ends_with('c')) made_.in[3] = {carry};
  if (opcode_.take(".cc")) made_.out[1] = {carry, 1};
  made_.mode = opcode_.name().starts_with("sub") ? 1 : 0;
}

// out[0] is the comparison, combined with in[2] by `formula`; out[1] is the same for its
// negation. "True" is written as in[3].
void Decoder::comparison() {
  const bool to_predicate = opcode_.name() == "setp";
  made_.op = Op::Compare;
  made_.result = to_predicate ? kPredicate : opcode_.take_type();
  made_.type = opcode_.take_type();
  if (made_.type.bits < 16 || made_.type.bits > 64 || made_.result.bits > 32) opcode_.reject();
  // Each name's position, plus one, is its set of Relations.
  if (made_.type.is_float()) {
    made_.mode = 1 + opcode_.require_one_of(
                         ".lt .eq .le .gt .ne .ge .num .nan .ltu .equ .leu .gtu .neu .geu");
    made_.flush = opcode_.take(".ftz");
  } else {
    made_.mode = 1 + opcode_.require_one_of(".lt .eq .le .gt .ne .ge .lo .eq .ls .hi .ne .hs") % 6;
    const bool equality = made_.mode == kEqual || made_.mode == (kLess | kGreater);
    if (made_.type.kind == Type::Bits && !equality) opcode_.reject();
  }
  made_.out[0] = symbols_.destination(made_.result);
  if (to_predicate && tokens_.accept("|")) made_.out[1] = symbols_.destination(kPredicate);
  made_.in[0] = next_source(made_.type);
  made_.in[1] = next_source(made_.type);
  made_.in[3].constant = made_.result.is_float() ? from_real(made_.result.element(), 1) : ~0ULL;
  for (const Operation& row : atomic_operations()) {
    if (made_.formula == nullptr && listed(".and .or .xor", row.name) && opcode_.take(row.name)) {
      made_.formula = row.formula;
      made_.in[2] = next_source(kPredicate);
    }
  }
}

void Decoder::select_by_sign() {
  made_.op = Op::Compute;
  made_.result = opcode_.take_type();
  made_.type = opcode_.take_type();
  if (made_.type.bits != 32) opcode_.reject();
  made_.flush = made_.type.is_float() && opcode_.take(".ftz");
  made_.mode = kEqual | kGreater;
  made_.formula = [](const Instruction& instruction, const Inputs& in) {
    return compare(instruction, in.c, 0) ? in.a : in.b;
  };
  made_.out[0] = symbols_.destination(made_.result);
  made_.in = {next_source(made_.result), next_source(made_.result), next_source(made_.type)};
}

void Decoder::dot() {
  const bool halves = opcode_.name() == "dp2a";
  made_.op = Op::Compute;
  made_.formula = dot_product;
  if (halves) made_.mode = 2 * opcode_.require_one_of(".lo .hi");
  made_.type = {opcode_.take_type().kind, static_cast<uint8_t>(halves ? 16 : 8)};
  made_.result = {opcode_.take_type().kind, 8};
  made_.out[0] = symbols_.destination(kWord);
  made_.in = {next_source(kWord), next_source(kWord), next_source(kWord)};
}

void Decoder::packing_conversion() {
  opcode_.require_one_of(".sat");
  const uint8_t field = opcode_.require_one_of(".u2 .s2 .u4 .s4 .u8 .s8 .u16 .s16");
  made_.result = {field % 2 == 0 ? Type::Unsigned : Type::Signed,
                  static_cast<uint8_t>(2 << field / 2)};
  made_.type = opcode_.take_type();
  made_.formula = pack_saturating;
  made_.out[0] = symbols_.destination(kWord);
  made_.in = {next_source(kWord), next_source(kWord)};
  if (made_.result.bits < 16) made_.in[2] = next_source(opcode_.take_type());
}

void Decoder::conversion() {
  made_.op = Op::Compute;
  if (opcode_.take(".pack")) return packing_conversion();
  made_.formula = convert;
  made_.result = opcode_.take_type();
  made_.type = opcode_.take_type();
  for (const Type type : {made_.result, made_.type}) {
    if (type.kind == Type::Bits || type.kind == Type::Predicate) opcode_.reject();
  }
  float_modifiers();
  made_.finite = opcode_.take(".satfinite");
  if (made_.finite || made_.result.packed) made_.op = Op::ComputeModified;
  opcode_.finish();
  if (made_.type.packed && !made_.result.packed) opcode_.reject();
  if (made_.type.is_float() && !made_.result.is_float() && !made_.to_integral) opcode_.reject();
  made_.out[0] = symbols_.destination(made_.result, Fit::OrWider);
  made_.in[0] = next_source(made_.type, Fit::OrWider);
  if (made_.result.packed && !made_.type.packed) made_.in[1] = next_source(made_.type);
}

// How many operands stand in the braces that come next, or that come after the next operand.
unsigned Decoder::count_listed() const {
  Tokens ahead = tokens_;
  unsigned count = 0;
  while (!ahead.at("}") && !ahead.at(";") && ahead.peek().kind != Token::End) {
    const std::string_view text = ahead.take().text;
    if (text == "{" || (count > 0 && text == ",")) ++count;
  }
  return count;
}

void Decoder::move() {
  const unsigned lanes = opcode_.take_lanes();
  made_.type = opcode_.take_type();
  opcode_.finish();
  if (made_.type.bits == 8 || (made_.type.bits == 128 && lanes > 1)) opcode_.reject();
  if (lanes == 1 && count_listed() > 1) {
    move_packed();
    return;
  }
  made_.op = Op::Move;
  const auto to = symbols_.destinations(made_.type, lanes, Fit::Exact);
  tokens_.expect(",");
  std::ranges::copy(to, made_.out.begin());
  std::ranges::copy(symbols_.sources(made_.type, lanes, Fit::Exact), made_.in.begin());
  made_.count = static_cast<uint8_t>(to.size());
}

void Decoder::move_packed() {
  const Type whole = made_.type;
  const unsigned count = count_listed();
  if (whole.kind != Type::Bits || (count != 2 && count != 4) || whole.bits / count < 8) {
    opcode_.reject();
  }
  made_.count = static_cast<uint8_t>(count);
  made_.type.bits = static_cast<uint8_t>(whole.bits / count);
  const bool unpacks = tokens_.at("{");
  made_.op = unpacks ? Op::Unpack : Op::Pack;
  std::ranges::copy(
      symbols_.destinations(unpacks ? made_.type : whole, unpacks ? count : 1, Fit::Exact),
      made_.out.begin());
  tokens_.expect(",");
  std::ranges::copy(symbols_.sources(unpacks ? whole : made_.type, unpacks ? 1 : count, Fit::Exact),
                    made_.in.begin());
}

void Decoder::address_conversion() {
  const bool to_space = opcode_.take(".to");
  Space space = opcode_.take_space();
  made_.op = Op::Move;
  made_.type = opcode_.take_type();
  if (space == Space::Generic || made_.type.bits != 64) opcode_.reject();
  made_.out[0] = symbols_.destination(made_.type);
  tokens_.expect(",");
  made_.in[0] = symbols_.at_variable() ? symbols_.address(space) : symbols_.source(made_.type);
  made_.in[0].constant += to_space ? -window_of(space) : window_of(space);
}

void Decoder::space_test() {
  if (opcode_.has_all(".const")) opcode_.lacking();
  made_.op = Op::Compute;
  made_.space = opcode_.take_space();
  if (made_.space == Space::Generic) opcode_.reject();
  made_.formula = [](const Instruction& instruction, const Inputs& in) -> uint64_t {
    return space_of(in.a) == instruction.space ? 1 : 0;
  };
  made_.out[0] = symbols_.destination(kPredicate);
  made_.in[0] = next_source(kDoubleWord);
}

void Decoder::map_to_rank() {
  opcode_.drop(".shared::cluster");
  made_.op = Op::Compute;
  made_.type = opcode_.take_type();
  made_.formula = [](const Instruction&, const Inputs& in) -> uint64_t {
    return (in.a & ~(0xffULL << kRankShift)) | ((in.b + 1) & 0xff) << kRankShift;
  };
  made_.out[0] = symbols_.destination(made_.type);
  made_.in[0] = next_source(made_.type);
  made_.in[1] = next_source(kWord);
}

// Threads are scheduled one by one, so each is the only active one in its warp.
void Decoder::active_mask() {
  opcode_.require_one_of(".b32");
  made_.op = Op::Move;
  made_.out[0] = symbols_.destination(kWord);
  made_.in[0] = {symbols_.preload(lane_mask, kEqual)};
}

}  // namespace reference::ptx
