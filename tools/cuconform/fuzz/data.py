"""Random kernel arguments and their layout.

The runner lays out the same arguments from their text, and refuses a launch whose sizes and
alignments differ from the PTX's. As the PTX is written from this module, each checks the other.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Union

from cuconform.fuzz.program import replaced, smaller, without_runs
from cuconform.support.dice import Dice

SCALARS = ("u8", "u16", "u32", "u64", "s8", "s16", "s32", "s64", "f16", "f32", "f64")
_VECTOR_ELEMENTS = tuple(name for name in SCALARS if name != "f16")
_ALIGNMENTS = (2, 4, 8, 8, 16, 16, 16, 32, 64, 128, 256)
_DEEPEST = 3


def align_up(offset: int, alignment: int) -> int:
    return -(-offset // alignment) * alignment


def end_of(members: Iterable[Datum]) -> int:
    """Where the last of these ends when each is put at its next aligned offset."""
    end = 0
    for member in members:
        end = align_up(end, member.alignment) + member.size
    return end


@dataclass(frozen=True)
class Numbers:
    """A scalar, a vector such as float4, or an array."""

    element: str
    count: int = 1
    shape: str = "scalar"
    values: str = "pattern"
    forced_alignment: int = 0

    @property
    def width(self) -> int:
        return int(self.element[1:]) // 8

    @property
    def size(self) -> int:
        return self.width * self.count

    @property
    def alignment(self) -> int:
        whole = self.shape == "vector" and self.count in (2, 4)
        return self.forced_alignment or (min(self.size, 16) if whole else self.width)

    def text(self, buffer: str) -> str:
        suffix = {"scalar": "", "vector": f"x{self.count}", "array": f"[{self.count}]"}[self.shape]
        return f"{self.element}{suffix} {self.values}{_align(self.forced_alignment)}"

    def declaration(self, name: str) -> str:
        if self.shape == "vector" or self.forced_alignment or self.element == "f16":
            return _as_bytes(self, name)
        if self.shape == "array":
            return f".param .align {self.alignment} .{self.element} {name}[{self.count}]"
        return f".param .{self.element} {name}"

    def simpler(self) -> Iterator[Datum]:
        for element in SCALARS[:4]:
            scalar = Numbers(element)
            if scalar.size < self.size or (scalar.size == self.size and scalar != self):
                yield scalar
        yield replace(self, values="pattern")
        if self.shape != "scalar" and (self.shape, self.element) != ("array", "u8"):
            yield _blob(self)
        for alignment in _lower_alignments(self.forced_alignment, self.width):
            yield replace(self, forced_alignment=alignment)
        if self.shape == "array":
            yield from (replace(self, count=count) for count in smaller(self.count))


@dataclass(frozen=True)
class Pointer:
    """The address of the launch's own buffer, or null. The kernel only echoes it."""

    null: bool = False
    pointee_alignment: int = 0  # with `.ptr`, which must not move the parameter
    size = 8
    alignment = 8

    def text(self, buffer: str) -> str:
        return "null" if self.null else buffer

    def declaration(self, name: str) -> str:
        pointee = f" .ptr .global .align {self.pointee_alignment}" * bool(self.pointee_alignment)
        return f".param .u64{pointee} {name}"

    def simpler(self) -> Iterator[Datum]:
        yield from (Numbers("u8"), Numbers("u64"), replace(self, pointee_alignment=0))


@dataclass(frozen=True)
class Struct:
    fields: tuple[Datum, ...]
    forced_alignment: int = 0

    @property
    def natural_alignment(self) -> int:
        return max(field.alignment for field in self.fields)

    @property
    def alignment(self) -> int:
        return self.forced_alignment or self.natural_alignment

    @property
    def size(self) -> int:
        return align_up(end_of(self.fields), max(self.alignment, self.natural_alignment))

    def text(self, buffer: str) -> str:
        fields = ", ".join(field.text(buffer) for field in self.fields)
        return f"{{{fields}}}{_align(self.forced_alignment)}"

    def declaration(self, name: str) -> str:
        return _as_bytes(self, name)

    def simpler(self) -> Iterator[Datum]:
        yield from (Numbers("u8"), _blob(self), *self.fields)
        yield from (replace(self, fields=fewer) for fewer in without_runs(self.fields) if fewer)
        for alignment in _lower_alignments(self.forced_alignment, self.natural_alignment):
            yield replace(self, forced_alignment=alignment)
        for index, field in enumerate(self.fields):
            for other in field.simpler():
                yield replace(self, fields=replaced(self.fields, index, other))


Datum = Union[Numbers, Pointer, Struct]


def _align(alignment: int) -> str:
    return f" align {alignment}" if alignment else ""


def _as_bytes(datum: Datum, name: str) -> str:
    """As compilers declare an aggregate."""
    return f".param .align {datum.alignment} .b8 {name}[{datum.size}]"


def _blob(datum: Datum) -> Numbers:
    alignment = datum.alignment if datum.alignment > 1 else 0
    return Numbers("u8", datum.size, "array", forced_alignment=alignment)


def _lower_alignments(forced: int, natural: int) -> list[int]:
    return [0, *(a for a in sorted(set(_ALIGNMENTS)) if natural < a < forced)] if forced else []


def _random_values(dice: Dice, element: str) -> str:
    """Mostly distinct bytes; sometimes bits that a conversion on the way would alter."""
    if dice.chance(0.8):
        return "pattern"
    bits = int(element[1:])
    top = 1 << bits - 1
    signalling_nan = {16: 0x7C01, 32: 0x7F800001, 64: 0x7FF0000000000001}.get(bits, top - 1)
    return hex(dice.pick([0, 1, top, top - 1, 2 * top - 1, signalling_nan]))


def random_datum(dice: Dice, depth: int = 0) -> Datum:
    structs = 3 if depth < _DEEPEST else 0
    shape = dice.weighted({"scalar": 8, "vector": 3, "array": 3, "pointer": 1, "struct": structs})
    if shape == "pointer":
        # No more than an allocation is sure to have.
        return Pointer(dice.chance(0.2), dice.pick([0, 0, 1, 4, 16, 64]))
    datum: Numbers | Struct
    if shape == "struct":
        datum = Struct(tuple(random_datum(dice, depth + 1) for _ in range(dice.between(1, 4))))
    else:
        element = dice.pick(_VECTOR_ELEMENTS if shape == "vector" else SCALARS)
        if shape == "array" and dice.chance(0.5):
            element = "u8"
        most = {"scalar": 1, "vector": 4, "array": 40 if element == "u8" else 7}[shape]
        datum = Numbers(element, dice.between(1, most), shape, _random_values(dice, element))
    alignment = dice.pick(_ALIGNMENTS)
    if dice.chance(0.04 if shape == "scalar" else 0.25) and alignment > datum.alignment:
        return replace(datum, forced_alignment=alignment)
    return datum
