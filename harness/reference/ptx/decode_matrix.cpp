// Decodes mma, wmma, ldmatrix, stmatrix and movmatrix.
#include <algorithm>

#include "reference/ptx/decoder.hpp"

namespace reference::ptx {
namespace {

struct MatrixShape {
  std::string_view name;
  unsigned m, n, k;
};

constexpr MatrixShape kShapes[] = {
    {".m8n8k4", 8, 8, 4},       {".m8n8k16", 8, 8, 16},     {".m8n8k32", 8, 8, 32},
    {".m8n8k128", 8, 8, 128},   {".m16n8k4", 16, 8, 4},     {".m16n8k8", 16, 8, 8},
    {".m16n8k16", 16, 8, 16},   {".m16n8k32", 16, 8, 32},   {".m16n8k64", 16, 8, 64},
    {".m16n8k128", 16, 8, 128}, {".m16n8k256", 16, 8, 256}, {".m16n16k8", 16, 16, 8},
    {".m16n16k16", 16, 16, 16}, {".m8n32k16", 8, 32, 16},   {".m32n8k16", 32, 8, 16}};

constexpr Type kHalf{Type::Float, 16};
// Those that only a matrix has.
constexpr std::pair<std::string_view, Type> kElementTypes[] = {
    {".tf32", {Type::Float, 32}}, {".e4m3", {Type::E4M3, 8}},   {".e5m2", {Type::E5M2, 8}},
    {".b1", {Type::Unsigned, 1}}, {".u4", {Type::Unsigned, 4}}, {".s4", {Type::Signed, 4}}};

MatrixShape take_shape(Opcode& opcode) {
  for (const MatrixShape& shape : kShapes) {
    if (opcode.take(shape.name)) return shape;
  }
  opcode.lacking();
}

// Those that are left must be types, and their order matters.
std::vector<Type> take_element_types(Opcode& opcode) {
  std::vector<Type> types;
  while (!opcode.first().empty()) {
    const auto* row =
        std::ranges::find(kElementTypes, opcode.first(), &std::pair<std::string_view, Type>::first);
    const auto type = row == std::end(kElementTypes) ? type_named(opcode.first()) : row->second;
    if (!type || type->bits > 64 || type->packed || type->kind == Type::Predicate) opcode.lacking();
    opcode.take(opcode.first());
    types.push_back(*type);
  }
  return types;
}

bool take_order(Opcode& opcode) {
  if (!listed(".row .col", opcode.first())) opcode.reject();
  const bool by_rows = opcode.first() == ".row";
  opcode.take(opcode.first());
  return by_rows;
}

Fragment fragment_of(char role, const MatrixShape& shape, Type type, Fragment::Layout layout,
                     bool by_rows) {
  Fragment made{role, layout, by_rows, type};
  made.rows = role == 'b' ? shape.k : shape.m;
  made.columns = role == 'a' ? shape.k : shape.n;
  made.elements = made.rows * made.columns * (layout == Fragment::QuadPairs ? 4 : 1) / kWarpSize;
  // wmma has eight registers for halves, whatever the shape.
  const bool repeats = role != 'c' && type.kind == Type::Float && type.bits == 16;
  if (layout == Fragment::Opaque && repeats) made.elements = 16;
  return made;
}

}  // namespace

void Decoder::fragment_registers(Fragment& fragment, bool written) {
  const Type held{Type::Bits, std::max<uint8_t>(fragment.type.bits, 32)};
  const unsigned bits = fragment.elements * fragment.type.bits;
  if (bits == 0 || bits % held.bits != 0) opcode_.reject();
  if (!written) {
    fragment.registers = symbols_.sources(held, bits / held.bits, Fit::Exact);
    return;
  }
  for (const Destination& each : symbols_.destinations(held, bits / held.bits, Fit::Exact)) {
    fragment.registers.push_back({each.slot});
  }
}

void Decoder::matrix() {
  opcode_.require_one_of(".sync");
  opcode_.require_one_of(".aligned");
  MatrixOperation operation;
  if (opcode_.name() == "mma" || opcode_.take(".mma")) {
    matrix_product(operation);
  } else {
    matrix_move(operation);
  }
  made_.op = Op::Matrix;
  made_.in[0] = {kZeroSlot, low_mask(kWarpSize)};
  made_.target = static_cast<uint32_t>(symbols_.function().matrices.size());
  symbols_.function().matrices.push_back(std::move(operation));
}

void Decoder::matrix_product(MatrixOperation& operation) {
  const bool opaque = opcode_.name() == "wmma";
  const MatrixShape shape = take_shape(opcode_);
  made_.rounding = static_cast<Rounding>(opcode_.take_one_of(".rn .rz .rm .rp").value_or(0));
  operation.saturates = opcode_.take(".satfinite");
  if (opcode_.take(".popc")) operation.exclusive = opcode_.require_one_of(".and .xor") == 1;
  const std::array by_rows{true, take_order(opcode_), take_order(opcode_), true};
  std::vector<Type> types = take_element_types(opcode_);
  if (opaque && types.size() == 2) types.insert(types.begin() + 1, 2, kHalf);
  if (types.size() != 4 || types[1].bits != types[2].bits) opcode_.reject();
  const bool quartered = shape.name == ".m8n8k4" && types[1].bits == 16;
  const auto layout = opaque      ? Fragment::Opaque
                      : quartered ? Fragment::QuadPairs
                                  : Fragment::Groups;
  const bool one_register = shape.k * types[1].bits == (types[1].bits == 64 ? 256 : 128);
  const bool is_mma_shape = shape.n == 8 && (shape.m == 16 || (shape.m == 8 && one_register));
  if (layout == Fragment::Groups && (!by_rows[1] || by_rows[2] || !is_mma_shape)) opcode_.reject();
  for (size_t i = 0; i < types.size(); ++i) {
    if (i != 0) tokens_.expect(",");
    operation.fragments[i] = fragment_of("cabc"[i], shape, types[i], layout, by_rows[i]);
    fragment_registers(operation.fragments[i], i == 0);
  }
}

void Decoder::matrix_move(MatrixOperation& operation) {
  Fragment& fragment = operation.fragments[0];
  made_.space = opcode_.take_space();
  bool stores = opcode_.name() == "stmatrix";
  if (opcode_.name() == "wmma") {
    stores = opcode_.require_one_of(".load .store") == 1;
    const char role =
        stores ? "c"[opcode_.require_one_of(".d")] : "abc"[opcode_.require_one_of(".a .b .c")];
    const MatrixShape shape = take_shape(opcode_);
    const bool by_rows = take_order(opcode_);
    const std::vector<Type> types = take_element_types(opcode_);
    if (types.size() != 1 || (stores && types[0].bits < 16)) opcode_.reject();
    fragment = fragment_of(role, shape, types[0], Fragment::Opaque, by_rows);
    operation.stride.constant = by_rows ? fragment.columns : fragment.rows;
  } else {
    if (!opcode_.take(".m8n8") || !opcode_.take(".b16")) opcode_.lacking();
    const bool moves = opcode_.name() == "movmatrix";
    const unsigned count = moves ? 1U : 1U << opcode_.require_one_of(".x1 .x2 .x4");
    const bool turns = opcode_.take(".trans");
    fragment = {
        turns && !moves ? 't' : 'm', Fragment::Groups, true, kHalf, 8 * count, 8, 2 * count};
    if (moves) {
      operation.kind = MatrixOperation::Transpose;
      operation.fragments[1] = fragment;
      fragment_registers(fragment, true);
      tokens_.expect(",");
      return fragment_registers(operation.fragments[1], false);
    }
  }
  operation.kind = stores ? MatrixOperation::Store : MatrixOperation::Load;
  stores ? bracketed_address() : fragment_registers(fragment, true);
  tokens_.expect(",");
  stores ? fragment_registers(fragment, false) : bracketed_address();
  operation.address = made_.in[0];
  if (fragment.layout == Fragment::Opaque && tokens_.at(",")) operation.stride = next_source(kWord);
}

}  // namespace reference::ptx
