#include "ptx_support.hpp"

namespace ptx_test {
namespace {

// The code leaves its result in one of %p0, %h0, %r0 and %d0.
struct Example {
  const char* code;
  uint64_t expected;
};

void check_examples(std::initializer_list<Example> examples) {
  for (const Example& example : examples) {
    const std::string code = example.code;
    CAPTURE(code);
    Device device("mov.pred %p0, 0; mov.b16 %h0, 0; mov.b32 %r0, 0; mov.b64 %d0, 0;" + code + R"(;
      @%p0 mov.b64 %d0, 1;
      cvt.u64.u16 %d9, %h0; or.b64 %d0, %d0, %d9;
      cvt.u64.u32 %d9, %r0; or.b64 %d0, %d0, %d9;
      st.u64 [%out], %d0;)");
    device.run();
    CHECK((uint64_t{device.words[1]} << 32 | device.words[0]) == example.expected);
  }
}

TEST_CASE("integer arithmetic") {
  check_examples({
      {"add.u16 %h0, 0xffff, 3", 2},
      {"add.sat.s32 %r0, 0x7fffffff, 1", 0x7fffffff},
      {"sub.s32 %r0, 1, 3", 0xfffffffe},
      {"mul.hi.s32 %r0, -2, 3", 0xffffffff},
      {"mul.hi.u64 %d0, -1, -1", 0xfffffffffffffffe},
      {"mul.wide.s32 %d0, -2, 3", 0xfffffffffffffffa},
      {"mad.wide.u32 %d0, 0xffffffff, 2, 3", 0x200000001},
      {"mad.lo.s32 %r0, 6, 7, -2", 40},
      {"mul24.lo.s32 %r0, 0xffffff, 2", 0xfffffffe},
      {"div.s32 %r0, -7, 2", 0xfffffffd},
      {"rem.s32 %r0, -7, 2", 0xffffffff},
      {"mov.b32 %r1, 0; div.u32 %r0, 7, %r1", 0xffffffff},
      {"div.s64 %d0, 0x8000000000000000, -1", 0x8000000000000000},
      {"min.s32 %r0, -1, 1", 0xffffffff},
      {"min.u32 %r0, -1, 1", 1},
      {"abs.s16 %h0, -5", 5},
      {"add.cc.u32 %r1, -1, 1; addc.u32 %r0, 4, 0", 5},
      {"sub.cc.u64 %d1, 0, 1; subc.u64 %d0, 4, 0", 3},
      {"mov.u32 %r0, (1 << 4) + 2 * 010 - 0b11", 29},
  });
}

TEST_CASE("bits") {
  check_examples({
      {"shl.b32 %r0, 1, 32", 0},
      {"shr.s32 %r0, -8, 100", 0xffffffff},
      {"shr.u32 %r0, -8, 28", 15},
      {"shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3},
      {"shf.r.clamp.b32 %r0, 5, 9, 40", 9},
      {"popc.b64 %r0, -2", 63},
      {"clz.b32 %r0, 0x100", 23},
      {"bfind.s32 %r0, -5", 2},
      {"brev.b32 %r0, 6", 0x60000000},
      {"bfe.s32 %r0, 0xf80, 4, 4", 0xfffffff8},
      {"bfe.u32 %r0, 0x80000000, 28, 8", 8},
      {"bfi.b32 %r0, 0xab, 0xffffffff, 8, 4", 0xfffffbff},
      {"prmt.b32 %r0, 0x33221180, 0x77665544, 0x8714", 0xff771144},
      {"lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x1a", 0x1a},
      {"mov.b16 %h1, 1; mov.b16 %h2, 2; mov.b32 %r0, {%h1, %h2}", 0x20001},
      {"mov.b64 %d1, 0x500000007; mov.b64 {_, %r0}, %d1", 5},
      {"mov.b64 %d1, 1; mov.b64 %d2, 2; mov.b128 %q0, {%d1, %d2}; mov.b128 {%d3, %d0}, %q0", 2},
      {".reg .v2 .u32 v; mov.v2.u32 v, {3, 4}; mov.u32 %r0, v.y", 4},
  });
}

TEST_CASE("comparisons") {
  check_examples({
      {"setp.lt.s32 %p0, -1, 0", 1},
      {"setp.lt.u32 %p0, -1, 0", 0},
      {"setp.hs.u32 %p0, 4, 4", 1},
      {"setp.ne.f32 %p0, 0f7FC00000, 1.0", 0},
      {"setp.neu.f32 %p0, 0f7FC00000, 1.0", 1},
      {"setp.eq.u32 %p1|%p0, 1, 2", 1},
      {"mov.pred %p1, 1; setp.eq.and.u32 %p0, 1, 1, !%p1", 0},
      {"set.gt.f32.s32 %r0, 2, 1", 0x3f800000},
      {"mov.pred %p1, 0; not.pred %p1, %p1; selp.u32 %r0, 8, 9, %p1", 8},
      {"mov.pred %p1, 1; @!%p1 mov.u32 %r0, 1", 0},
  });
}

TEST_CASE("floating point") {
  check_examples({
      {"add.f32 %r0, 1.5, 2.5e-1", 0x3fe00000},
      {"add.rp.f32 %r0, 1.0, 0f00800000", 0x3f800001},
      {"div.rz.f32 %r0, 1.0, 3.0", 0x3eaaaaaa},
      {"div.rn.f64 %d0, 1.0, 3.0", 0x3fd5555555555555},
      {"fma.rn.f32 %r0, 0f3F800001, 0f3F800001, 0fBF800002", 0x28800000},
      {"mul.ftz.f32 %r0, 0f00400000, 4.0", 0},
      {"add.sat.f32 %r0, 1.0, 1.0", 0x3f800000},
      {"min.f32 %r0, 0f7FC00000, 2.0", 0x40000000},
      {"min.f32 %r0, 0f00000000, 0f80000000", 0x80000000},
      {"sqrt.rn.f32 %r0, 4.0", 0x40000000},
      {"mov.f32 %r0, 0f7FA00001", 0x7fa00001},
      {"mov.b16 %h1, 0x3c00; add.f16 %h0, %h1, %h1", 0x4000},
  });
}

TEST_CASE("conversions") {
  check_examples({
      {"mov.b32 %r1, 0x180; cvt.s32.s8 %r0, %r1", 0xffffff80},
      {"cvt.u64.s32 %d0, -1", 0xffffffffffffffff},
      {"cvt.sat.u8.s32 %r0, 300", 255},
      {"cvt.rni.s32.f32 %r0, 2.5", 2},
      {"cvt.rmi.s32.f32 %r0, -2.5", 0xfffffffd},
      {"cvt.rzi.u32.f32 %r0, -3.0", 0},
      {"cvt.rzi.s32.f64 %r0, 1e30", 0x7fffffff},
      {"cvt.rn.f32.u64 %r0, -1", 0x5f800000},
      {"cvt.rz.f32.u64 %r0, -1", 0x5f7fffff},
      {"cvt.f64.f32 %d0, 1.5", 0x3ff8000000000000},
      {"cvt.rn.f16.f32 %h0, -1.5", 0xbe00},
      {"cvt.rn.f16.f32 %h0, 1e6", 0x7c00},
      {"cvt.rz.f16.f32 %h0, 1e6", 0x7bff},
      {"cvt.rn.bf16.f32 %h0, 0f3F818000", 0x3f82},
      {"mov.b16 %h1, 1; cvt.f32.f16 %r0, %h1", 0x33800000},
  });
}

TEST_CASE("atomics") {
  check_examples({
      {"st.u32 [%out], 5; atom.add.u32 %r0, [%out], 2", 5},
      {"st.u32 [%out], 5; red.global.min.s32 [%out], -2; ld.u32 %r0, [%out]", 0xfffffffe},
      {"st.u32 [%out], 5; atom.inc.u32 %r1, [%out], 5; ld.u32 %r0, [%out]", 0},
      {"atom.dec.u32 %r1, [%out], 9; ld.u32 %r0, [%out]", 9},
      {"atom.cas.b64 %d1, [%out], 0, 7; atom.cas.b64 %d1, [%out], 0, 8; ld.u64 %d0, [%out]", 7},
      {"st.f32 [%out], 1.0; red.add.f32 [%out], 0.5; ld.u32 %r0, [%out]", 0x3fc00000},
      {"mov.b64 %d1, 0; mov.b64 %d2, 6; mov.b128 %q0, {%d1, %d1}; mov.b128 %q1, {%d1, %d2};"
       "atom.cas.b128 %q2, [%out], %q0, %q1; ld.u64 %d0, [%out+8]",
       6},
  });
}

}  // namespace
}  // namespace ptx_test
