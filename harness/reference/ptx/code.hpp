// Decoded PTX: what the parser makes and the interpreter runs.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

namespace reference::ptx {

constexpr uint64_t low_mask(unsigned bits) { return bits >= 64 ? ~0ULL : (1ULL << bits) - 1; }

constexpr uint64_t round_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

struct Type {
  // The letters are the ones that the instruction tables use.
  enum Kind : char {
    Bits = 'b',
    Unsigned = 'u',
    Signed = 's',
    Float = 'f',
    BrainFloat = 'h',
    E4M3 = 'e',
    E5M2 = 'm',
    Predicate = 'p'
  };
  Kind kind = Bits;
  uint8_t bits = 0;
  bool packed = false;  // the bits are two elements

  constexpr bool is_float() const {
    return kind == Float || kind == BrainFloat || kind == E4M3 || kind == E5M2;
  }
  constexpr Type element() const { return {kind, static_cast<uint8_t>(packed ? bits / 2 : bits)}; }
  constexpr bool is_signed() const { return kind == Signed; }
  constexpr unsigned bytes() const { return bits / 8U; }
  // Drops what lies above the type's width, and extends the sign if it has one.
  constexpr uint64_t extend(uint64_t value) const {
    const unsigned spare = (64U - bits) & 63U;
    return is_signed() ? static_cast<uint64_t>(static_cast<int64_t>(value << spare) >> spare)
                       : value << spare >> spare;
  }
};

inline constexpr Type kPredicate{Type::Predicate, 1};
inline constexpr Type kWord{Type::Unsigned, 32};
inline constexpr Type kDoubleWord{Type::Unsigned, 64};

// Constant memory is global memory here, so a constant's address is also its generic address.
enum class Space : uint8_t { Generic, Global, Shared, Local, Param };

// A generic address names the other spaces by its top 16 bits.
constexpr uint64_t window_of(Space space) {
  return space <= Space::Global ? 0 : (0xfff0ULL + static_cast<uint64_t>(space)) << 48;
}

constexpr Space space_of(uint64_t generic) {
  const uint64_t window = (generic >> 48) - 0xfff0;
  const bool inside = window >= static_cast<uint64_t>(Space::Shared) &&
                      window <= static_cast<uint64_t>(Space::Param);
  return inside ? static_cast<Space>(window) : Space::Global;
}

// A shared address in another block of the cluster holds that block's rank + 1 from this bit up.
inline constexpr unsigned kRankShift = 24;
inline constexpr unsigned kWarpSize = 32;
inline constexpr uint64_t kMaxLocalBytes = 512ULL * 1024;

enum class Scope : uint8_t { Block, Cluster, Device, System };

struct Semantics {
  bool strong = false;
  bool acquire = false;
  bool release = false;
  bool sequential = false;  // fence.sc and membar
  Scope scope = Scope::Block;
};

enum class Rounding : uint8_t { Nearest, Zero, Down, Up };

// Registers are 64-bit slots in a frame.
inline constexpr uint32_t kZeroSlot = 0;
inline constexpr uint32_t kSinkSlot = 1;
inline constexpr uint32_t kFirstFreeSlot = 2;

// Reads as slot + constant. That one form covers registers, immediates (on the zero slot),
// addresses with offsets, and negated predicates, of which only the lowest bit counts.
struct Source {
  uint32_t slot = kZeroSlot;
  uint64_t constant = 0;
};

struct Destination {
  uint32_t slot = kSinkSlot;
  uint64_t mask = 0;
};

enum class Op : uint8_t {
  Compute,          // out[0] = formula(in...)
  ComputeModified,  // the same on packed types, or with a rounding mode, .ftz or a clamp
  Compare,
  AddWithCarry,
  Move,
  Pack,
  Unpack,
  Load,
  Store,
  Atomic,
  Fence,
  Branch,
  Call,
  Return,
  Exit,
  Trap,
  Clock,
  Sleep,
  Barrier,
  BarrierArrive,
  ClusterArrive,
  ClusterWait,
  WarpSync,
  Shuffle,
  Vote,
  Match,
  Reduce,
  Matrix,
  Copy,
  CommitCopies,
  AwaitCopies,
};

// What Instruction::mode holds, by kind of instruction.
enum Relation : uint8_t { kLess = 1, kEqual = 2, kGreater = 4, kUnordered = 8 };
enum Reduction : uint8_t { kCount, kAll, kAny, kUniform, kBallot };
enum CopyMode : uint8_t { kSmallCopy, kBulkCopy, kImmediateCopy };
enum ShuffleMode : uint8_t { kUp, kDown, kButterfly, kIndex };

struct Instruction;
struct Seat;

struct Inputs {
  uint64_t a = 0, b = 0, c = 0, d = 0;
};

using Formula = uint64_t (*)(const Instruction&, const Inputs&);

struct Instruction {
  Op op = Op::Trap;
  Type type;    // of the sources, or of one element in memory
  Type result;  // differs from `type` in cvt, set and .wide
  Space space = Space::Generic;
  Semantics semantics;
  Rounding rounding = Rounding::Nearest;
  bool to_integral = false;  // .rni and its kin
  bool flush = false;        // .ftz
  bool saturate = false;
  bool rectify = false;  // .relu
  bool finite = false;   // .satfinite
  uint8_t count = 1;     // elements
  uint8_t mode = 0;
  uint32_t target = 0;  // of a branch, or an index into Function::calls or Function::matrices
  uint32_t line = 0;
  Formula formula = nullptr;
  Source guard{kZeroSlot, 1};
  std::array<Source, 5> in{};  // an address comes first
  std::array<Destination, 4> out{};
};

// Gives a value that is fixed for a frame, and so is put in a slot when that starts.
using Special = uint64_t (*)(const Seat&, uint32_t index);

struct Preload {
  uint32_t slot = 0;
  Special special = nullptr;
  uint32_t index = 0;  // an axis, a Relation, a value or a shared variable's number
};

// An argument or result of a call: bytes in the local frame, or else a value.
struct Passed {
  bool in_frame = false;
  uint32_t offset = 0;
  uint32_t size = 0;
  Source from;
  Destination to;
};

struct Call {
  uint32_t function = 0;
  uint32_t line = 0;
  std::vector<Passed> arguments;
  std::vector<Passed> results;
};

// One thread's share of a matrix.
struct Fragment {
  enum Layout : uint8_t { Groups, QuadPairs, Opaque };
  char role = 'c';  // a, b or c in a product; m for a stack of 8 x 8, or t if each is transposed
  Layout layout = Groups;
  bool by_rows = true;
  Type type;
  unsigned rows = 0;
  unsigned columns = 0;
  unsigned elements = 0;
  std::vector<Source> registers = {};
};

struct MatrixOperation {
  enum Kind : uint8_t { Multiply, Load, Store, Transpose };
  Kind kind = Multiply;
  std::array<Fragment, 4> fragments;  // as the operands come
  Source address;
  Source stride;
  bool saturates = false;
  bool exclusive = false;  // .xor in place of a product
};

struct Function {
  std::string name;
  bool defined = false;
  std::vector<Instruction> instructions;
  std::vector<Preload> preloads;
  std::vector<Call> calls;
  std::vector<MatrixOperation> matrices;
  std::vector<Passed> parameters;
  std::vector<Passed> results;
  uint32_t slots = kFirstFreeSlot;
  uint32_t frame_bytes = 0;
  uint32_t frame_alignment = 16;
};

struct Code {
  std::shared_ptr<const std::vector<Function>> functions;
  uint32_t entry = 0;
  std::unordered_map<uint32_t, uint32_t> shared_offsets;  // by shared variable's number
  uint32_t dynamic_shared_offset = 0;
};

}  // namespace reference::ptx
