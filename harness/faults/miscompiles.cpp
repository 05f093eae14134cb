// A compiler that gets one form of an instruction wrong, or one pair, however PTX reaches it.
#include <cstdlib>

#include "faults/fault.hpp"
#include "faults/rewriting.hpp"

namespace faults {
namespace {

// Without spaces. The result is the first.
std::vector<std::string> operands_of(const Instruction& it) {
  std::string list = it.operands;
  std::erase_if(list, [](char letter) { return letter == ' ' || letter == '\t'; });
  return Instruction::split(list);
}

// The last operand, or 0 if that is a register.
long long last_immediate(const Instruction& it) {
  return std::strtoll(operands_of(it).back().c_str(), nullptr, 0);
}

// Whether the instruction before it is one of these, and gives it its first source.
bool is_fed_by(const Instruction& it, const char* patterns) {
  return it.previous->is(patterns) && operands_of(*it.previous).at(0) == operands_of(it).at(1);
}

void shift_for_division(Instruction& it) {
  if (!it.is("div.s32.") || last_immediate(it) != 16) return;
  const auto operands = operands_of(it);
  it = {"shr.s32.", " " + operands[0] + ", " + operands[1] + ", 4", it.predicated};
}

void round_twice(Instruction& it) {
  const auto operands = operands_of(it);
  if (!it.is("fma.rn.f32.") || it.predicated || operands[0] == operands[3]) return;
  const std::string result = " " + operands[0] + ", ";
  it.opcode = "mul.rn.f32.";
  it.operands = result + operands[1] + ", " + operands[2] + "; add.rn.f32" + result + operands[0] +
                ", " + operands[3];
}

// Appends an instruction that works on the result.
Rewrite followed_by(const char* patterns, const std::string& opcode, const std::string& operand) {
  return [=](Instruction& it) {
    if (!it.is(patterns) || it.predicated) return;
    const std::string result = operands_of(it).at(0);
    it.operands += "; " + opcode + " " + result + ", " + result + ", " + operand;
  };
}

// Of an instruction with one source and a 32-bit result.
Rewrite wrong_for(const char* patterns, const std::string& type, const std::string& input) {
  return [=](Instruction& it) {
    if (!it.is(patterns) || it.predicated) return;
    const auto operands = operands_of(it);
    if (!operands.at(1).starts_with('%')) return;
    it.operands += "; { .reg .pred %odd; setp.eq." + type + " %odd, " + operands[1] + ", " + input +
                   "; @%odd not.b32 " + operands[0] + ", " + operands[0] + "; } mov.b32 " +
                   operands[0] + ", " + operands[0];
  };
}

void never_wait(Instruction& it) {
  if (!it.is("mbarrier.t*_wait.*")) return;
  it = {"setp.eq.u32.", " " + operands_of(it).at(0) + ", 0, 0", it.predicated};
}

enum class When { Always, Optimizing, Level0, Loading };

struct Miscompile {
  const char* name;
  const char* summary;
  const char* rules;
  When when;
  Rewrite rewrite;
  Effect effect = Effect::Violation;
};

// The linker's input is taken to state its own level, as the runner's does.
Act miscompiling(const Miscompile& row) {
  return [row](Call& call) {
    const bool links = call.id == Id::LinkAddData_v2;
    const std::size_t image = links ? 2 : 1;
    const int level = call.id == Id::ModuleLoadData ? 4 : optimization_level(call, links ? 5 : 2);
    const bool spared = (row.when == When::Optimizing && level == 0) ||
                        (row.when == When::Level0 && level != 0) ||
                        (row.when == When::Loading && links);
    const char* text = call.get<const char*>(image);
    if (spared || !is_ptx(text)) return call.forward();
    const std::string_view given(text, links ? strnlen(text, call.words[3]) : std::strlen(text));
    const std::string ptx = rewrite_module(given, row.rewrite);
    if (ptx == given || !strike()) return call.forward();
    call.set(image, ptx.c_str());
    if (links) call.set(3, ptx.size() + 1);
    return call.forward();
  };
}

FAULTS(add_miscompiling_faults) {
  using enum When;
  using It = const Instruction&;
  const char* integer = "compiler.integer compiler.program";
  const char* real = "compiler.float compiler.program";
  const char* convert = "compiler.convert compiler.program";
  const char* matrix = "compiler.matrix";
  const char* program = "compiler.program";
  const Miscompile rows[] = {
      {"mul-hi-unsigned", "mul.hi.s64 is unsigned", integer, Always,
       becomes("mul.hi.s64.", "mul.hi.u64")},
      {"div-as-shift", "signed division by 16 becomes a shift",
       "compiler.signed compiler.integer compiler.program", Optimizing, shift_for_division},
      {"funnel-wraps", "shf.l.clamp by the immediate 32 wraps", integer, Optimizing,
       becomes("shf.l.clamp.*", "shf.l.wrap.b32", [](It it) { return last_immediate(it) == 32; })},
      {"bfe-unsigned", "at level 0, bfe.s32 does not extend the sign", integer, Level0,
       becomes("bfe.s32.", "bfe.u32")},
      {"permute-mode", "prmt.ecl is prmt.ecr", integer, Always,
       becomes("prmt.b32.ecl.", "prmt.b32.ecr")},
      {"carry-lost", "madc.hi.cc.u32 takes no carry", integer, Always,
       becomes("madc.hi.cc.u32.", "mad.hi.cc.u32")},
      {"packed-as-word", "add.u16x2 carries between its halves", integer, Always,
       becomes("add.u16x2.", "add.u32")},
      {"rounding-lost", "add.rm.f64 rounds towards zero", real, Always,
       becomes("add.rm.f64.", "add.rz.f64")},
      {"flush-added", "mul.rn.f16x2 flushes subnormals", real, Always,
       becomes("mul.rn.f16x2.", "mul.rn.ftz.f16x2")},
      {"fma-split", "fma.rn.f32 rounds twice", real, Always, round_twice},
      {"nan-loses", "min.NaN.f32 prefers a number", real, Always,
       becomes("min.NaN.f32.", "min.f32")},
      {"sine-coarse", "sin.approx is off by 2^-19", "compiler.approximate", Always,
       followed_by("sin.approx.f32.", "add.rn.f32", "0f36000000")},
      {"compare-ordered", "setp.geu.f64 is false for a NaN", "compiler.compare compiler.program",
       Always, becomes("setp.geu.f64.", "setp.ge.f64")},
      {"convert-rounding", "cvt.rni.s32.f64 rounds down", convert, Always,
       becomes("cvt.rni.s32.f64.", "cvt.rmi.s32.f64")},
      {"one-input", "cvt.f32.f16 is wrong for one input", convert, Always,
       wrong_for("cvt.f32.f16.", "b16", "0x5a17")},
      {"one-word", "clz.b32 is wrong for one input", integer, Always,
       wrong_for("clz.b32.", "b32", "0x1000001")},
      {"crash", "the compiler aborts on sad.u32", integer, Always,
       [](Instruction& it) {
         if (it.is("sad.u32.") && strike()) std::abort();
       },
       Effect::Fatal},
      {"load-unsigned", "ld.shared.s8 does not extend the sign", "compiler.memory compiler.program",
       Always, becomes("ld.shared.s8.", "ld.shared.u8")},
      {"atomic-unsigned", "atom.max.s64 on shared memory is unsigned",
       "compiler.memory compiler.program", Always,
       becomes("atom.shared.max.s64.", "atom.shared.max.u64")},
      {"vote-uniform", "vote.uni is vote.all", "compiler.warp compiler.program", Always,
       becomes("vote.sync.uni.*", "vote.sync.all.pred")},
      {"only-loading", "outside the linker, mul24.lo.s32 multiplies all 32 bits", program, Loading,
       becomes("mul24.lo.s32.", "mul.lo.s32")},
      {"pair-abs", "abs of a product is the product", program, Optimizing,
       becomes("abs.s32.", "mov.s32", [](It it) { return is_fed_by(it, "mul.lo.s32."); })},
      {"pair-shifts", "shr.s32 of shl does not extend the sign", program, Optimizing,
       becomes("shr.s32.", "shr.u32", [](It it) { return is_fed_by(it, "shl.b32."); })},
      {"pair-saturation", "add.sat of a negation does not saturate", program, Optimizing,
       becomes("add.sat.s32.", "add.s32", [](It it) { return is_fed_by(it, "neg.s32."); })},
      {"pair-inverted-64", "and.b64 of an inverted operand is an xor", program, Optimizing,
       becomes("and.b64.", "xor.b64", [](It it) { return is_fed_by(it, "not.b64."); })},
      {"pair-widened", "cvt.s64.s32 of a difference does not extend the sign", program, Optimizing,
       becomes("cvt.s64.s32.", "cvt.u64.u32", [](It it) { return is_fed_by(it, "sub.s32."); })},
      {"pair-shift-16", "shr.s16 of a product is unsigned", "compiler.narrow", Optimizing,
       becomes("shr.s16.", "shr.u16", [](It it) { return is_fed_by(it, "mul.lo.s16."); })},
      {"mma-signed", "mma.m16n8k32 takes an unsigned B for signed", matrix, Always,
       replacing("mma.*.m16n8k32.*.s8.u8.*", {"u8"}, "s8")},
      {"mma-wraps", "mma of 4-bit integers does not saturate", matrix, Always,
       replacing("mma.*.s4.*", {"satfinite"}, "")},
      {"mma-format", "mma.m16n8k16 takes an A of e5m2 for e4m3", matrix, Optimizing,
       replacing("mma.*.m16n8k16.*.e5m2.e4m3.*", {"e5m2"}, "e4m3")},
      {"ldmatrix-unturned", "ldmatrix.x2 does not transpose", matrix, Always,
       replacing("ldmatrix.*.x2.*", {"trans"}, "")},
      {"stmatrix-unturned", "at level 0, stmatrix.x4 does not transpose", matrix, Level0,
       replacing("stmatrix.*.x4.*", {"trans"}, "")},
      {"wmma-by-rows", "wmma stores a square by rows when asked for columns", matrix, Always,
       replacing("wmma.store.*.m16n16k8.*", {"col"}, "row")},
      {"copies-one-short", "cp.async.wait_group 2 leaves three groups pending", "vis.async.copy",
       Optimizing,
       [](Instruction& it) {
         if (it.is("cp.async.wait_group.") && last_immediate(it) == 2) it.operands = " 3";
       }},
      {"branch-signed", "min.u32 right behind a branch is signed", program, Optimizing,
       becomes("min.u32.", "min.s32", [](It it) { return it.previous->is("bra."); })},
      {"copies-not-awaited", "cp.async.wait_group is left out", "vis.async.copy", Always,
       becomes("cp.async.wait_group.", "")},
      {"bulk-not-awaited", "cp.async.bulk.wait_group is left out", "vis.async.bulk", Always,
       becomes("cp.async.bulk.wait_group.*", "")},
      {"mbarrier-open", "a wait on an mbarrier is over at once", "vis.mbarrier vis.async.*", Always,
       never_wait},
      {"cluster-not-awaited", "barrier.cluster.wait is left out",
       "vis.cluster.shared model.barrier", Always, becomes("barrier.cluster.wait.*", "")},
  };
  const Ids calls{Id::ModuleLoadData, Id::ModuleLoadDataEx, Id::LibraryLoadData,
                  Id::LinkAddData_v2};
  for (const Miscompile& row : rows) {
    faults.push_back(lasting_fault({std::string("miscompile-") + row.name, row.summary, row.rules,
                                    calls, miscompiling(row), row.effect}));
  }
}

}  // namespace
}  // namespace faults
