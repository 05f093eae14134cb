"""What released drivers get wrong in the shipped batches, and which is therefore left out of them.

Each has a case of its own in cases/compiler/found. A batch then passes until something new breaks.
"""

from __future__ import annotations

import fnmatch
import re

_SIGNED = ("cvt.s??", "mul.wide", "setp.lt", "shr")  # what sees a 16-bit value's spare bits
# Labels of results, by the case that stands for them. They are patterns, as a shell has.
LEFT_OUT = {
    "saturate-after-add": [
        "add.sat.s32(add.s32(a,-3),-0x5ef0448f)",
        "add.sat.s32(-0x1d47abda,add.s32(a,-0x559590))",
        "sub.sat.s32(add.s32(a,b),b)",
        "sub.sat.s32(add.s32(a,-0xd47767),-0x578f0e3e)",
        "sub.sat.s32(a,add.s32(a,b))",
        "add.sat.s32(add.u32(a,0xbafc8deb),-0x11f7f5fb)",
        "add.sat.s32(-0x409b585b,add.u32(a,0xfffffffe))",
        "sub.sat.s32(add.u32(a,b),b)",
        "sub.sat.s32(add.u32(a,0xffffeffa),-0x2c8d51)",
        "sub.sat.s32(a,add.u32(a,b))",
        "add.sat.s32(sub.s32(a,b),b)",
        "add.sat.s32(sub.s32(a,-0x71f2c52b),-0x4d641d6)",
        "sub.sat.s32(sub.s32(a,-0x65b58d1),-0x65326034)",
        "sub.sat.s32(a,sub.s32(a,b))",
    ],
    "saturate-after-clz": ["add.sat.s32(clz.b32(a),0x7fffffff)"],
    "rem-after-abs": ["rem.s32(abs.s32(a),b)", "rem.s32(abs.s32(a),0x101)"],
    "shift-16-constant": [
        "shl.b16(0xc9d,0x80000000)",
        "*(*shr.?16(*,0x80000000))",
        "shr.s16(*(*),0x80000000)",
    ],
    "convert-unflushed": ["cvt.rm.ftz.f16.f32", "cvt.rp.ftz.f16.f32", "cvt.rp.ftz.sat.f16.f32"],
    "subtract-tie": ["sub.ftz.f32(0f7f7fffff,0f7e994eff)"],
    "bfe-beyond": ["k278", "k337"],
    "negate-16": ["k370", *(f"{to}.s16(*{of}.s16(a)*" for to in _SIGNED for of in ("abs", "neg"))],
}
_LABELS = re.compile("|".join(fnmatch.translate(s) for each in LEFT_OUT.values() for s in each))


def is_known(label: str) -> bool:
    return bool(_LABELS.match(label))
