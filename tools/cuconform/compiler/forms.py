"""A form is one spelling of an instruction, such as add.rz.sat.f32, with what it computes.

The table's rows speak of numbers. This file turns a row into its forms, which take and give bits.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Callable, Optional

from cuconform.compiler.floats import Real
from cuconform.compiler.operands import TYPES, Type

WARP = 32
INPUTS, OUTPUTS = "abcd", "wxyz"  # the names of operands in a form's lines
Column = Sequence[int]  # one operand, in each thread
Results = Sequence[Optional[int]]  # None where the ISA leaves the result open
Meaning = Callable[..., Any]


class Spelling:
    """An opcode, as a row's meaning sees it. `bits` and `mask` are of its last type."""

    def __init__(self, opcode: str) -> None:
        self.opcode, self.words = opcode, opcode.split(".")
        self.types = [TYPES[word] for word in self.words if word in TYPES]
        self.type = self.types[-1]
        self.bits, self.mask = self.type.bits, self.type.mask
        self.rounding = (self.choice("rn rz rm rp rni rzi rmi rpi") or "rn")[:2]

    def __contains__(self, word: str) -> bool:
        return word in self.words

    def flushes(self, kind: Type) -> bool:
        return "ftz" in self and (kind.format == "f32" or self.words[0] != "cvt")

    def choice(self, words: str) -> str:
        return next((word for word in self.words[1:] if word in words.split()), "")


@dataclass(frozen=True, eq=False)
class Form:
    name: str
    group: str
    inputs: tuple[Type, ...]
    outputs: tuple[Type, ...]
    lines: tuple[str, ...]  # with {a}… for inputs, {w}… for outputs, and the keys of `fields`
    fields: Mapping[str, str]
    apply: Callable[..., Sequence[Results]] = field(repr=False)  # columns to columns
    target: int = 75
    collective: bool = False  # every thread of the warp must reach it

    def code(self, outputs: Sequence[str], inputs: Sequence[str]) -> list[str]:
        names = {**self.fields, **dict(zip(OUTPUTS, outputs)), **dict(zip(INPUTS, inputs))}
        return [line.format_map(names) for line in self.lines]

    @cached_property
    def family(self) -> str:
        """The name without signs, roundings and relations, which seldom matter to a defect."""
        name = re.sub(r"\.(r[nzmp]i?|eq|ne|[lg][te]u?|equ|neu|num|nan)\b", "", self.name)
        return re.sub(r"^(setp?)\.(lo|ls|hi|hs)", r"\1", re.sub(r"\.[bus](?=\d)", ".i", name))

    @cached_property
    def is_real(self) -> bool:
        return any(kind.format for kind in (*self.inputs, *self.outputs))

    @cached_property
    def instruction(self) -> str:
        return self.name.partition(".")[0]


def spellings(pattern: str) -> Iterator[str]:
    """`{.a.b}` is one of .a and .b, and `[.a.b]` may also be neither. `+` joins two as one."""
    choices = [
        [part]
        if part[0] not in "{["
        else [""] * (part[0] == "[") + [f".{w}".replace("+", ".") for w in part[2:-1].split(".")]
        for part in re.findall(r"\{.*?\}|\[.*?\]|[^{\[]+", pattern)
    ]
    return ("".join(parts).lstrip(".") for parts in itertools.product(*choices))


def _type(word: str, spelling: Spelling) -> Type:
    last = spelling.type
    derived = {
        "T": last.name,
        "D": spelling.types[0].name,
        "wide": f"{last.name[0]}{2 * last.bits}",
        "divisor": f"{last.name}-divisor",
    }
    return TYPES[derived.get(word, word)]


def _reader(spelling: Spelling, kind: Type) -> Callable[[int], Real]:
    if not kind.format:
        return lambda bits: (bits & kind.mask ^ kind.sign) - kind.sign
    real = kind.real
    return (lambda bits: real.value(real.flush(bits))) if spelling.flushes(kind) else real.value


def _writer(spelling: Spelling, kind: Type) -> Callable[[Any], int | None]:
    if not kind.format:
        # An 8-bit result fills its register as its sign says.
        mask = kind.mask if kind.elements > 1 else (1 << kind.width) - 1
        return lambda v: None if v is None else (v & kind.mask ^ kind.sign) - kind.sign & mask
    real, flushes = kind.real, spelling.flushes(kind)
    saturates, rectifies, finite = ("sat" in spelling, "relu" in spelling, "satfinite" in spelling)
    least_normal = real.value(real.least_normal)

    def write(value: Real | None) -> int | None:
        if value is None:
            return None
        if value != value:
            return 0 if saturates else real.nan
        if saturates or rectifies:
            if value == 0 and math.copysign(1, value) < 0:
                return None  # the ISA does not say whether this zero counts as negative
            value = 0.0 if value <= 0 else min(value, 1 if saturates else math.inf)
        bits = real.round(value, spelling.rounding)
        if finite:
            bits = bits & real.sign | min(bits & real.nan, real.largest)
        borderline = flushes and bits & real.nan == real.least_normal
        if borderline and -least_normal < value < least_normal:
            return None  # the ISA does not say whether flushing or rounding comes first
        return real.flush(bits) if flushes else bits

    return write


def _on_integers(meaning: Meaning, inputs: Sequence[Type], output: Type) -> Meaning:
    """The commonest kind of row, without a call for each operand."""
    signs, mask = [kind.sign for kind in inputs], output.mask

    def apply(*columns: Column) -> Sequence[Results]:
        numbers = [[(v ^ s) - s for v in each] if s else each for s, each in zip(signs, columns)]
        return [[None if v is None else v & mask for v in map(meaning, *numbers)]]

    return apply


def _on_bits(
    spelling: Spelling, row: Row, inputs: Sequence[Type], outputs: Sequence[Type]
) -> Meaning:
    """The row's meaning, between readers and writers of bits. Packed types go half by half."""
    meaning = partial(row.meaning, spelling)
    plain = all(not t.format and t.elements == 1 and t.bits != 8 for t in (*inputs, *outputs))
    if plain and len(outputs) == 1 and not row.collective:
        return _on_integers(meaning, inputs, outputs[0])
    readers = [_reader(spelling, kind) for kind in inputs]
    writers = [_writer(spelling, kind) for kind in outputs]

    def once(columns: Sequence[Column]) -> list[Results]:
        numbers = [list(map(read, column)) for read, column in zip(readers, columns)]
        if row.collective:
            warps = ([n[at : at + WARP] for n in numbers] for at in range(0, len(columns[0]), WARP))
            values = [value for warp in warps for value in meaning(*warp)]
        else:
            values = list(map(meaning, *numbers))
        parts = zip(*values) if len(outputs) > 1 else [values]
        return [list(map(write, part)) for write, part in zip(writers, parts)]

    def half(columns: Sequence[Column], index: int) -> list[Results]:
        if all(kind.elements == 1 for kind in inputs):  # the first of two gives the upper half
            return once([columns[1 - index]] * 2)
        return once(
            [
                [v >> index * t.bits & t.mask for v in each] if t.elements > 1 else each
                for t, each in zip(inputs, columns)
            ]
        )

    def apply(*columns: Column) -> Sequence[Results]:
        if all(kind.elements == 1 for kind in (*inputs, *outputs)):
            return once(columns)
        low, high = half(columns, 0), half(columns, 1)
        if outputs[0].bits == 1:  # a predicate for each half
            return [low[0], high[0]]
        return [
            [None if v is None or u is None else v | u << t.bits for v, u in zip(lows, highs)]
            for t, lows, highs in zip(outputs, low, high)
        ]

    return apply


@dataclass
class Row:
    """One instruction.

    `operands` lists the types of the results, then `=`, then those of the sources. T is the
    opcode's last type and D its first. `meaning` takes the Spelling and a number for each source.
    """

    pattern: str
    operands: str
    meaning: Meaning
    target: int = 75
    lines: str = ""  # separated by semicolons; by default the one instruction
    fields: Callable[[Spelling], Mapping[str, str]] = lambda _: {}
    valid: Callable[[Spelling], bool] = lambda _: True
    collective: bool = False  # the meaning takes and gives lists, for a whole warp
    suffix: str = ""  # tells apart the names of two rows with one opcode

    def forms(self, group: str) -> Iterator[Form]:
        for spelling in filter(self.valid, map(Spelling, spellings(self.pattern))):
            outputs, inputs = (
                tuple(_type(word, spelling) for word in side.split())
                for side in self.operands.split("=")
            )
            names = OUTPUTS[: len(outputs)] + INPUTS[: len(inputs)]
            lines = self.lines or "{op} " + ", ".join(f"{{{name}}}" for name in names)
            yield Form(
                spelling.opcode + self.suffix,
                group,
                inputs,
                outputs,
                tuple(f"{line.strip()};" for line in lines.split(";")),
                {"op": spelling.opcode, **self.fields(spelling)},
                _on_bits(spelling, self, inputs, outputs),
                self.target,
                self.collective or "bar.warp" in lines,
            )
