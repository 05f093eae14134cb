"""The instructions, one to a row, with what the PTX ISA says that they compute.

Nothing here is shared with the reference driver's interpreter, so each checks the other.
"""

from __future__ import annotations

import math
from functools import cache, partial

from cuconform.compiler import floats
from cuconform.compiler import meanings as do
from cuconform.compiler.forms import Form, Meaning, Row, Spelling

INTS = "{.u16.s16.u32.s32.u64.s64}"
SIGNED = "{.s16.s32.s64}"
BITS = "{.b16.b32.b64}"
WORDS = "{.u32.s32}"
LONG = "{.u32.s32.u64.s64}"
ALL_INTS = "{.u8.s8.u16.s16.u32.s32.u64.s64}"
ROUND = "{.rn.rz.rm.rp}"
WHOLE = "{.rni.rzi.rmi.rpi}"
F16, BF16 = "{.f16.f16x2}", "{.bf16.bf16x2}"
CONSTANT = (0x0123456789ABCDEF, 0xF1E2D3C4B5A69788)
UNARY, BINARY, TERNARY = "T = T", "T = T T", "T = T T T"

# fmt: off
INTEGER = [
    Row(f"add{INTS}", BINARY, lambda m, a, b: a + b),
    Row("add{.u16x2.s16x2}", BINARY, lambda m, a, b: a + b, 90),
    Row("add.sat.s32", BINARY, lambda m, a, b: m.type.clamp(a + b)),
    Row(f"sub{INTS}", BINARY, lambda m, a, b: a - b),
    Row("sub.sat.s32", BINARY, lambda m, a, b: m.type.clamp(a - b)),
    Row(f"mul.lo{INTS}", BINARY, lambda m, a, b: a * b),
    Row(f"mul.hi{INTS}", BINARY, lambda m, a, b: a * b >> m.bits),
    Row("mul.wide{.u16.s16.u32.s32}", "wide = T T", lambda m, a, b: a * b),
    Row(f"mad.lo{INTS}", TERNARY, lambda m, a, b, c: a * b + c),
    Row(f"mad.hi{INTS}", TERNARY, lambda m, a, b, c: (a * b >> m.bits) + c),
    Row("mad.hi.sat.s32", TERNARY, lambda m, a, b, c: m.type.clamp((a * b >> 32) + c)),
    Row("mad.wide{.u16.s16.u32.s32}", "wide = T T wide", lambda m, a, b, c: a * b + c),
    Row(f"mul24{{.lo.hi}}{WORDS}", BINARY, do.product24),
    Row(f"mad24{{.lo.hi}}{WORDS}", TERNARY, lambda m, a, b, c: do.product24(m, a, b) + c),
    Row("mad24.hi.sat.s32", TERNARY, lambda m, a, b, c: m.type.clamp(do.product24(m, a, b) + c)),
    Row(f"sad{INTS}", TERNARY, lambda m, a, b, c: abs(a - b) + c),
    Row(f"div{INTS}", "T = T divisor", do.quotient),
    Row(f"rem{INTS}", "T = T divisor", do.remainder),
    Row(f"abs{SIGNED}", UNARY, lambda m, a: abs(a)),
    Row(f"neg{SIGNED}", UNARY, lambda m, a: -a),
    Row(f"min{INTS}", BINARY, lambda m, a, b: min(a, b)),
    Row(f"max{INTS}", BINARY, lambda m, a, b: max(a, b)),
    Row("min{.u16x2.s16x2}", BINARY, lambda m, a, b: min(a, b), 90),
    Row("max{.u16x2.s16x2}", BINARY, lambda m, a, b: max(a, b), 90),
    Row("min.relu{.s32.s16x2}", BINARY, lambda m, a, b: max(min(a, b), 0), 90),
    Row("max.relu{.s32.s16x2}", BINARY, lambda m, a, b: max(a, b, 0), 90),
    Row(f"dp4a{WORDS}{WORDS}", "b32 = b32 b32 b32", do.dot),
    Row(f"dp2a{{.lo.hi}}{WORDS}{WORDS}", "b32 = b32 b32 b32", do.dot),
]

BIT = [
    Row(f"mov{BITS}", UNARY, lambda m, a: a),
    Row("and{.pred.b16.b32.b64}", BINARY, lambda m, a, b: a & b),
    Row("or{.pred.b16.b32.b64}", BINARY, lambda m, a, b: a | b),
    Row("xor{.pred.b16.b32.b64}", BINARY, lambda m, a, b: a ^ b),
    Row("not{.pred.b16.b32.b64}", UNARY, lambda m, a: ~a),
    Row(f"cnot{BITS}", UNARY, lambda m, a: a == 0),
    Row(f"shl{BITS}", "T = T count", lambda m, a, n: a << min(n, 64)),
    Row("shr{.b16.b32.b64.u16.s16.u32.s32.u64.s64}", "T = T count", lambda m, a, n: a >> n),
    Row("shf.l{.wrap.clamp}.b32", "T = T T count",
        lambda m, a, b, n: (b << 32 | a) << do.amount(m, n) >> 32),
    Row("shf.r{.wrap.clamp}.b32", "T = T T count",
        lambda m, a, b, n: (b << 32 | a) >> do.amount(m, n)),
    Row("popc{.b32.b64}", "u32 = T", lambda m, a: bin(a).count("1")),
    Row("clz{.b32.b64}", "u32 = T", lambda m, a: m.bits - a.bit_length()),
    Row(f"bfind[.shiftamt]{LONG}", "u32 = T", do.top_bit),
    Row("brev{.b32.b64}", UNARY, lambda m, a: int(f"{a:0{m.bits}b}"[::-1], 2)),
    Row("fns.b32", "T = T place step", do.nth_set_bit),
    Row(f"bfe{LONG}", "T = T field field", do.extract),
    Row("bfi{.b32.b64}", "T = T T field field", do.insert),
    Row(f"szext{{.wrap.clamp}}{WORDS}", "T = T count",
        lambda m, a, n: do.extend(a, do.amount(m, n), m.type.signed)),
    Row("bmsk{.wrap.clamp}.b32", "T = count count",
        lambda m, at, n: (1 << do.amount(m, n)) - 1 << do.amount(m, at)),
    Row("prmt.b32[.f4e.b4e.rc8.ecl.ecr.rc16]", TERNARY, do.permute),
    *(
        Row("lop3.b32", TERNARY, partial(lambda n, m, *abc: do.look_up(n, *abc), table),
            lines="{op} {w}, {a}, {b}, {c}, {table}", suffix=f"-{table:02x}",
            fields=partial(lambda n, m: {"table": hex(n)}, table))
        for table in bytes.fromhex("01 02 04 08 10 20 40 80 00 1b 3c 96 ca e8 fe ff")
    ),
    *(
        row for whole, half in (("b32", "b16"), ("b64", "b32")) for row in (
            Row(f"mov.{whole}", f"T = {half} {half}", lambda m, a, b: b << m.bits // 2 | a,
                lines="{op} {w}, {{{a}, {b}}}", suffix="-pack"),
            Row(f"mov.{whole}", f"{half} {half} = T", lambda m, a: (a, a >> m.bits // 2),
                lines="{op} {{{w}, {x}}}, {a}", suffix="-unpack"),
        )
    ),
]


def _carry(pattern: str, sources: str) -> Row:
    """Sets the carry from the last operand, and reads it back, by instructions of the same kind."""
    *given, flag = (f"{{{name}}}" for name in "abcd"[: len(sources.split()) + 1])
    subtracts = pattern.startswith("sub")
    before = f"sub.cc.u32 {{x}}, 0, {flag}" if subtracts else f"add.cc.u32 {{x}}, {flag}, -1"
    after = "subc.u32 {x}, 0, 0; neg.s32 {x}, {x}" if subtracts else "addc.u32 {x}, 0, 0"
    return Row(pattern, f"T u32 = {sources} u32", do.with_carry,
               lines=f"{before}; {{op}} {{w}}, {', '.join(given)}; {after}")


CARRY = [
    _carry(f"add.cc{LONG}", "T T"),
    _carry(f"addc[.cc]{LONG}", "T T"),
    _carry(f"sub.cc{LONG}", "T T"),
    _carry(f"subc[.cc]{LONG}", "T T"),
    _carry(f"mad{{.lo.hi}}.cc{LONG}", "T T T"),
    _carry(f"madc{{.lo.hi}}[.cc]{LONG}", "T T T"),
]

_Rows = list[tuple[str, str, Meaning]]
_ARITHMETIC: _Rows = [
    ("add", BINARY, lambda m, a, b: floats.add(a, b, m.rounding)),
    ("sub", BINARY, lambda m, a, b: floats.add(a, -b, m.rounding)),
    ("mul", BINARY, lambda m, a, b: floats.multiply(a, b)),
]
_SIGNS: _Rows = [("abs", UNARY, lambda m, a: abs(a)), ("neg", UNARY, lambda m, a: -a)]
_ROUNDED: _Rows = [
    ("div", BINARY, lambda m, a, b: floats.divide(a, b)),
    ("rcp", UNARY, lambda m, a: floats.divide(1.0, a)),
    ("sqrt", UNARY, lambda m, a: floats.square_root(a)),
]


def _fused(m: Spelling, a: float, b: float, c: float) -> floats.Real:
    return floats.fma(a, b, c, m.rounding)


FLOAT = [
    *(Row(f"{name}[.rn.rz.rm.rp][.ftz][.sat].f32", o, f) for name, o, f in _ARITHMETIC),
    *(Row(f"{name}[.rn.rz.rm.rp].f64", o, f) for name, o, f in _ARITHMETIC),
    *(Row(f"{name}{ROUND}[.ftz][.sat].f32", TERNARY, _fused) for name in ("fma", "mad")),
    *(Row(f"{name}{ROUND}.f64", TERNARY, _fused) for name in ("fma", "mad")),
    *(Row(f"{name}{ROUND}{{.f32.ftz+f32.f64}}", o, f) for name, o, f in _ROUNDED),
    *(Row(f"{name}{{.f32.ftz+f32.f64}}", o, f) for name, o, f in _SIGNS),
    Row("{.min.max}{.f32.ftz+f32.f64}", BINARY, do.extreme),
    Row("{.min.max}[.ftz].NaN.f32", BINARY, do.extreme, 80),
    Row("{.min.max}[.ftz][.NaN].xorsign.abs.f32", BINARY, do.extreme, 86),
    Row("copysign{.f32.f64}", BINARY, lambda m, a, b: math.copysign(b, a)),
    Row("testp{.finite.infinite.number.notanumber.normal.subnormal}{.f32.f64}", "pred = T",
        do.has_property),
]

HALF = [
    *(Row(f"{name}[.rn][.ftz][.sat]{F16}", o, f) for name, o, f in _ARITHMETIC),
    *(Row(f"{name}[.rn]{BF16}", operands, meaning, 90) for name, operands, meaning in _ARITHMETIC),
    Row(f"fma.rn[.ftz][.sat]{F16}", TERNARY, _fused),
    Row(f"fma.rn[.ftz].relu{F16}", TERNARY, _fused, 80),
    Row(f"fma.rn[.relu]{BF16}", TERNARY, _fused, 80),
    *(Row(f"{name}[.ftz]{F16}", o, f) for name, o, f in _SIGNS),
    *(Row(f"{name}{BF16}", operands, meaning, 80) for name, operands, meaning in _SIGNS),
    *(
        Row(f"{name}{flush}[.NaN]{signs}{types}", BINARY, do.extreme, target)
        for name in ("min", "max")
        for flush, types in (("[.ftz]", F16), ("", BF16))
        for signs, target in (("", 80), (".xorsign.abs", 86))
    ),
]

_ORDER = "{.eq.ne.lt.le.gt.ge}"
_REAL_ORDER = "{.eq.ne.lt.le.gt.ge.equ.neu.ltu.leu.gtu.geu.num.nan}"
_LOGIC = "{.and.or.xor}"
# The relations, the one that stands for them beside other modifiers, .ftz, and the types.
_COMPARED = [
    ("{.eq.ne}", ".ne", "", BITS),
    (_ORDER, ".lt", "", SIGNED),
    ("{.eq.ne.lt.le.gt.ge.lo.ls.hi.hs}", ".ge", "", "{.u16.u32.u64}"),
    (_REAL_ORDER, ".gtu", "[.ftz]", ".f32"),
    (_REAL_ORDER, ".le", "", ".f64"),
]
_SELECTED = "{.b16.b32.b64.u16.s16.u32.s32.u64.s64.f32.f64}"
_HALVES = [("[.ftz]", "f16", 75), ("", "bf16", 90)]


def _set(m: Spelling, a: float, b: float) -> floats.Real:
    return do.as_set(m, do.holds(m, a, b))


def _set_combined(m: Spelling, a: float, b: float, c: int) -> floats.Real:
    return do.as_set(m, do.combined(m, a, b, c)[0])


def _both(m: Spelling, a: float, b: float) -> tuple[bool, bool]:
    return do.holds(m, a, b), not do.holds(m, a, b)


COMPARE = [
    *(
        row for every, one, ftz, types in _COMPARED for row in (
            Row(f"setp{every}{ftz}{types}", "pred = T T", do.holds),
            Row(f"setp{one}{_LOGIC}{ftz}{types}", "pred pred = T T pred", do.combined,
                lines="{op} {w}|{x}, {a}, {b}, {c}"),
            Row(f"setp{one}{_LOGIC}{ftz}{types}", "pred = T T pred",
                lambda m, a, b, c: do.combined(m, a, b, 1 - c)[0],
                lines="{op} {w}, {a}, {b}, !{c}", suffix="-not"),
            Row(f"set{every}{ftz}.u32{types}", "D = T T", _set),
            Row(f"set{one}{ftz}{{.s32.f32}}{types}", "D = T T", _set),
            Row(f"set{one}.f16{types}", "D = T T", _set),
            Row(f"set{one}.bf16{types}", "D = T T", _set, 90),
            Row(f"set{one}{_LOGIC}.u32{types}", "D = T T pred", _set_combined),
        )
    ),
    *(
        row for ftz, half, target in _HALVES for row in (
            Row(f"setp{_REAL_ORDER}{ftz}.{half}", "pred = T T", do.holds, target),
            Row(f"setp{_REAL_ORDER}{ftz}.{half}x2", "pred pred = T T", _both, target,
                lines="{op} {w}|{x}, {a}, {b}"),
            Row(f"setp.lt{_LOGIC}.{half}", "pred = T T pred",
                lambda m, a, b, c: do.combined(m, a, b, c)[0], target),
            Row(f"set.leu{ftz}{{.u16.s16.u32.s32}}.{half}", "D = T T", _set, target),
            Row(f"set{_REAL_ORDER}.{half}x2.{half}x2", "D = T T", _set, target),
            Row(f"set.gt{ftz}{WORDS}.{half}x2", "u16x2 = T T", _set, target),
        )
    ),
    Row(f"selp{_SELECTED}", "T = T T pred", lambda m, a, b, c: a if c else b),
    Row(f"slct{_SELECTED}.s32", "D = D D T", lambda m, a, b, c: a if c >= 0 else b),
    Row(f"slct[.ftz]{_SELECTED}.f32", "D = D D T", lambda m, a, b, c: a if c >= 0 else b,
        valid=lambda m: "ftz" not in m or not m.types[0].format),
]


def _may_saturate(m: Spelling) -> bool:
    to, source = m.types
    return any(to.clamp(value) != value for value in (-source.sign, source.mask - source.sign))


def _same(m: Spelling, a: floats.Real, *other: floats.Real) -> floats.Real:
    return a


def _integral(m: Spelling, a: float) -> float:
    return floats.to_integral(a, m.rounding)


CONVERT = [
    Row(f"cvt{ALL_INTS}{ALL_INTS}", "D = T", _same),
    Row(f"cvt.sat{ALL_INTS}{ALL_INTS}", "D = T", lambda m, a: m.types[0].clamp(a),
        valid=_may_saturate),
    Row("cvt.pack.sat{.u16.s16}.s32", "b32 = s32 s32", do.pack_saturated),
    Row("cvt.pack.sat{.u2.s2.u4.s4.u8.s8}.s32.b32", "b32 = s32 s32 b32", do.pack_saturated),
    Row(f"cvt{WHOLE}{ALL_INTS}{{.f16.f32.f64}}", "D = T", do.to_integer),
    Row(f"cvt{WHOLE}.ftz{ALL_INTS}.f32", "D = T", do.to_integer),
    Row(f"cvt.rzi.sat{ALL_INTS}{{.f32.f64}}", "D = T", do.to_integer),
    Row(f"cvt{WHOLE}{INTS}.bf16", "D = T", do.to_integer, 90),
    Row(f"cvt{ROUND}{{.f16.f32.f64}}{ALL_INTS}", "D = T", _same),
    Row(f"cvt.rn{{.sat+f16.sat+f32.ftz+f32.sat+f64}}{LONG}", "D = T", _same),
    Row(f"cvt{ROUND}.bf16{INTS}", "D = T", _same, 90),
    Row(f"cvt{WHOLE}[.sat]{{.f16+f16.f32+f32.ftz+f32+f32.f64+f64}}", "D = T", _integral),
    Row(f"cvt{WHOLE}.bf16.bf16", "D = T", _integral, 90),
    Row("cvt[.ftz][.sat]{.f32+f16.f32+f32.f64+f32}", "D = T", _same),
    Row("cvt[.sat]{.f16+f16.f64+f16.f64+f64}", "D = T", _same),
    Row(f"cvt{ROUND}[.ftz][.sat]{{.f16+f32.f32+f64}}", "D = T", _same),
    Row(f"cvt{ROUND}[.sat].f16.f64", "D = T", _same),
    Row("cvt{.f32.ftz+f32.f64}.bf16", "D = T", _same, 90),
    Row(f"cvt{ROUND}{{.bf16+f32.ftz+bf16+f32.bf16+f64.bf16+f16.f16+bf16}}", "D = T", _same, 90),
    Row("cvt{.rn.rz}{.relu.satfinite.relu+satfinite}{.f16.bf16}.f32", "D = T", _same, 80),
    Row("cvt{.rn.rz}[.relu][.satfinite]{.f16x2.bf16x2}.f32", "D = T T", _same, 80),
    Row("cvt.rn.satfinite[.relu]{.e4m3x2.e5m2x2}.f32", "D = T T", _same, 89),
    Row("cvt.rn.satfinite[.relu]{.e4m3x2.e5m2x2}.f16x2", "D = T", _same, 89),
    Row("cvt.rn[.relu].f16x2{.e4m3x2.e5m2x2}", "D = T", _same, 89),
]


def _in_memory(pattern: str, operands: str, meaning: Meaning, lines: str, target: int = 75) -> Row:
    """Each thread has a cell of 16 bytes in each space, at a register of the space's name.

    Memory that kernels only read has one cell, which holds CONSTANT.
    """

    def fields(m: Spelling) -> dict[str, str]:
        space, size = m.choice("global shared local const"), m.type.bits * m.type.elements // 8
        return {
            "space": f".{space}" if space else "",
            "cell": f"%{space or 'generic'}",
            "fixed": f"fixed_{space}",
            "last": str(16 - size * int(m.choice("v2 v4")[1:] or 1)),
            "size": str(size * 8),
        }

    return Row(pattern, operands, meaning, target, lines, fields)


_SPACES = "[.global.shared.local]"
_NARROW = "{.b8.u8.s8.b16.u16.s16.b32.u32.s32}"
_ANY = "{.b8.u8.s8.b16.u16.s16.b32.u32.s32.b64.u64.s64}"
_AT = "[{cell}+{last}]"
_FILL = "st{space}.v2.b64 [{cell}], {{{a}, {b}}}; bar.warp.sync -1; {op} "
_ONES = "st{space}.v2.b64 [{cell}], {{-1, -1}}; {op} " + _AT
_READ = "; bar.warp.sync -1; ld{space}.v2.b64 {{{w}, {x}}}, [{cell}]"
_BEFORE, _AFTER = "st{space}.b{size} [{cell}], {a}; ", "; ld{space}.b{size} {w}, [{cell}]"
_UPDATES = (
    "{.add+u32.add+s32.add+u64.inc+u32.dec+u32.and+b32.and+b64.or+b32.or+b64.xor+b32.xor+b64"
    ".min+u32.min+s32.min+u64.min+s64.max+u32.max+s32.max+u64.max+s64}"
)
_ATOMICS = [
    (_UPDATES, do.atomic, 75),
    (".add{.f32.f64.noftz+f16.noftz+f16x2}", do.atomic_float, 75),
    (f".add.noftz{BF16}", do.atomic_float, 90),
]
_ATOM = _BEFORE + "{op} {x}, [{cell}], {b}"

MEMORY = [
    _in_memory(f"ld{_SPACES}{_ANY}", "b64 = b64 b64", do.loaded, _FILL + "{w}, " + _AT),
    _in_memory(f"ld{_SPACES}.v2{_ANY}", "b64 b64 = b64 b64", do.loaded,
               _FILL + "{{{w}, {x}}}, " + _AT),
    _in_memory(f"ld{_SPACES}.v4{_NARROW}", "b32 b32 b32 b32 = b64 b64", do.loaded,
               _FILL + "{{{w}, {x}, {y}, {z}}}, " + _AT),
    _in_memory("ld{.volatile+global.global+ca.global+cg.global+cs.global+lu.global+cv}"
               "{.s8.u16.s32.b64}", "b64 = b64 b64", do.loaded, _FILL + "{w}, " + _AT),
    _in_memory("{.ld+const.ld+global+nc.ldu+global}" + _ANY, "b64 = b64",
               lambda m, a: do.loaded(m, *CONSTANT) ^ a,
               "{op} {w}, [{fixed}+{last}]; xor.b64 {w}, {w}, {a}"),
    _in_memory(f"st{_SPACES}{_ANY}", "b64 b64 = b64", do.stored, _ONES + ", {a}" + _READ),
    _in_memory(f"st{_SPACES}.v2{{.b8.b16.b32.b64}}", "b64 b64 = b64 b64", do.stored,
               _ONES + ", {{{a}, {b}}}" + _READ),
    _in_memory(f"st{_SPACES}.v4{{.b8.b16.b32}}", "b64 b64 = b32 b32 b32 b32", do.stored,
               _ONES + ", {{{a}, {b}, {c}, {d}}}" + _READ),
    *(
        row for updates, meaning, target in _ATOMICS for row in (
            _in_memory(f"atom[.global.shared]{updates}", "T T = T T",
                       partial(lambda f, m, a, b: (f(m, a, b), a), meaning), _ATOM + _AFTER,
                       target),
            _in_memory(f"red[.global.shared]{updates}", BINARY, meaning,
                       _BEFORE + "{op} [{cell}], {b}" + _AFTER, target),
        )
    ),
    _in_memory("atom[.global.shared].exch{.b32.b64}", "T T = T T", lambda m, a, b: (b, a),
               _ATOM + _AFTER),
    _in_memory(f"atom[.global.shared].cas{BITS}", "T T = T T T",
               lambda m, a, b, c: (do.atomic(m, a, b, c), a), _ATOM + ", {c}" + _AFTER),
]

_in_warp = partial(Row, collective=True, lines="{op} {w}, {a}, -1")

WARP = [
    _in_warp("shfl.sync{.up.down.bfly.idx}.b32", "T pred = T count T", do.shuffle,
             lines="{op} {w}|{x}, {a}, {b}, {c}, -1"),
    _in_warp("vote.sync{.all.any.uni}.pred", UNARY, do.vote),
    _in_warp("vote.sync.ballot.b32", "T = pred", do.vote),
    _in_warp("match.any.sync{.b32.b64}", "b32 = T",
             lambda m, values: [do.ballot([v == mine for v in values]) for mine in values]),
    _in_warp("match.all.sync{.b32.b64}", "b32 = T",
             lambda m, values: [-(len(set(values)) == 1)] * len(values)),
    _in_warp(f"redux.sync{{.add.min.max}}{WORDS}", UNARY, do.reduction, 80),
    _in_warp("redux.sync{.and.or.xor}.b32", UNARY, do.reduction, 80),
]
# fmt: on

GROUPS = {
    "integer": INTEGER,
    "bits": BIT,
    "carry": CARRY,
    "float": FLOAT,
    "half": HALF,
    "compare": COMPARE,
    "convert": CONVERT,
    "memory": MEMORY,
    "warp": WARP,
}

# What compilers emit most, and so what the optimizer has most patterns for.
_COMMON = """
    add.s32 add.u32 sub.s32 add.sat.s32 sub.sat.s32 mul.lo.s32 mul.hi.u32 mul.hi.s32 mad.lo.s32
    mul24.lo.s32 sad.u32 div.u32 div.s32 rem.u32 rem.s32 abs.s32 neg.s32 min.u32 min.s32 max.u32
    max.s32 and.b32 or.b32 xor.b32 not.b32 cnot.b32 shl.b32 shr.u32 shr.s32 shf.l.wrap.b32 popc.b32
    clz.b32 brev.b32 bfind.u32 bfe.u32 bfe.s32 bfi.b32 prmt.b32 selp.b32 setp.lt.s32 setp.lo.u32
    setp.eq.b32
"""
_AT_ANY_WIDTH = """
    add.s# sub.s# mul.lo.s# mul.hi.u# mad.lo.s# abs.s# neg.s# min.u# max.s# and.b# or.b# xor.b#
    not.b# shl.b# shr.u# shr.s# selp.b# setp.lt.s# setp.lo.u# setp.eq.b#
"""
_BRIDGES = "cvt.u#.u32 cvt.s#.s32 cvt.u32.u# cvt.s32.s# "
_MORE_BRIDGES = {
    16: "mul.wide.s16 mul.wide.u16 mov.b32-pack cvt.s64.s16 cvt.u16.u64",
    64: "mul.wide.s32 mad.wide.u32 mov.b64-pack clz.b64 popc.b64",
}


@cache
def all_forms() -> dict[str, Form]:
    return {f.name: f for name, rows in GROUPS.items() for row in rows for f in row.forms(name)}


def common_forms() -> list[Form]:
    return [all_forms()[name] for name in _COMMON.split()]


def forms_around(width: int) -> list[list[Form]]:
    """The common ones of 16 or 64 bits, and those that lead to that width or from it."""
    texts = _AT_ANY_WIDTH, _BRIDGES + _MORE_BRIDGES[width]
    return [[all_forms()[n] for n in each.replace("#", str(width)).split()] for each in texts]
