"""Whole matrices: their products, and where the ISA puts their elements.

The ISA leaves the order and the rounding of a matrix product's sums open. So the matrices here
hold whole numbers, times a power of two, that are small enough for any sum of them to be exact.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Optional

from cuconform.compiler.floats import FORMATS
from cuconform.compiler.forms import WARP
from cuconform.support.dice import Dice

Matrix = list[list[Optional[int]]]  # rows of bits, or None where the ISA leaves them open
Numbers = list[list[int]]
Words = Sequence[Optional[int]]
# From a thread and the number of one of its elements, to a row and a column.
Layout = Callable[[int, int], tuple[int, int]]

_LEAST, _MOST = -(1 << 31), (1 << 31) - 1


@dataclass(frozen=True)
class Element:
    name: str
    bits: int
    digits: int = 0  # of a float

    def __str__(self) -> str:
        return self.name

    @property
    def per_register(self) -> int:
        return max(32 // self.bits, 1)

    def encoded(self, rows: Iterable[Iterable[int]], exponent: int = 0) -> Matrix:
        if not self.digits:
            mask = (1 << self.bits) - 1
            return [[value & mask for value in row] for row in rows]
        name, scale = self.name.removeprefix("t"), 2.0**exponent
        return [[_rounded(name, value * scale) for value in row] for row in rows]


@lru_cache(1 << 14)
def _rounded(name: str, value: float) -> int:
    return FORMATS[name].round(value)


ELEMENTS = {
    each.name: each
    for each in [
        *(Element(n, f.sign.bit_length(), f.fraction_bits + 1) for n, f in FORMATS.items()),
        Element("tf32", 32, 11),
        *(Element(name, int(name[1:])) for name in ("b1", "s4", "u4", "s8", "u8", "s32")),
    ]
}


def drawn(dice: Dice, rows: int, columns: int, low: int, high: int) -> Numbers:
    return [[dice.between(low, high) for _ in range(columns)] for _ in range(rows)]


def transposed(matrix: Iterable[Words]) -> Matrix:
    return [list(column) for column in zip(*matrix)]


def range_of(kind: Element, digits: int) -> tuple[int, int]:
    """Of the numbers to draw. An integer takes any value."""
    if kind.digits:
        most = (1 << min(digits, kind.digits)) - 1
        return -most, most
    least = -(1 << kind.bits - 1) * kind.name.startswith("s")
    return least, least + (1 << kind.bits) - 1


def exact_digits(source: Element, sums: Element, terms: int) -> int:
    """How many a product may have, if that many are summed with one that is as large as all."""
    # Sums of 8-bit floats are promised no more than half precision.
    digits = min(sums.digits, ELEMENTS["f16"].digits) if source.bits == 8 else sums.digits
    return min(digits, 32) - (terms - 1).bit_length() - 1


def settled(kind: Element, sums: Numbers, exponent: int = 0) -> Matrix:
    """The sign of a sum that cancels depends on the rounding."""
    rows = zip(sums, kind.encoded(sums, exponent))
    return [[bits if v or not kind.digits else None for v, bits in zip(*row)] for row in rows]


@dataclass(frozen=True)
class Product:
    """D = A x B + C. Here B is held as N rows of K, as A is M rows of K."""

    m: int
    n: int
    k: int
    a: Element
    b: Element
    c: Element
    d: Element
    modifier: str = ""  # .satfinite, .xor.popc, .and.popc or a rounding

    @property
    def shape(self) -> str:
        return f"m{self.m}n{self.n}k{self.k}"

    def example(self, dice: Dice, second: bool, scales: tuple[int, int] = (1, 1)) -> list[Matrix]:
        """A, B, C and D. The product and C are multiplied by `scales` before they are added.

        The first example gives A all the digits that it can take, and the second B. Of integers,
        the second has no negative term, and passes the largest sum.
        """
        digits = exact_digits(self.a, min(self.c, self.d, key=lambda kind: kind.bits), self.k)
        wide = min((self.b if second else self.a).digits, digits - 1)
        ranges = [
            range_of(kind, wide if second == is_b else digits - wide)
            for kind, is_b in ((self.a, False), (self.b, True))
        ]
        room = ranges[0][1] * ranges[1][1] * self.k
        ranges.append((-room, room))
        if second and not self.d.digits:
            ranges = [(0, ranges[0][1]), (0, ranges[1][1]), (_MOST - room // 2, _MOST)]
        sizes = ((self.m, self.k), (self.n, self.k), (self.m, self.n))
        a, b, c = (drawn(dice, *size, *ends) for size, ends in zip(sizes, ranges))
        term = operator.xor if "xor" in self.modifier else operator.mul
        d = [
            [scales[0] * sum(map(term, row, other)) + scales[1] * v for other, v in zip(b, addends)]
            for row, addends in zip(a, c)
        ]
        if self.modifier == ".satfinite":
            d = [[min(max(value, _LEAST), _MOST) for value in row] for row in d]
        x, y = dice.between(-2, 2), dice.between(-2, 2)
        given = self.a.encoded(a, x), self.b.encoded(b, y), self.c.encoded(c, x + y)
        return [*given, settled(self.d, d, x + y)]


def operand_layout(kind: Element, rows: int) -> Layout:
    """Of A or B. A warp has 8 or 16 rows, and four threads share each 16 bytes of one."""
    each, halves = kind.per_register, min(rows // 8, 2)

    def place(thread: int, index: int) -> tuple[int, int]:
        piece, half = divmod(index // each, halves)
        row = thread // WARP * 16 + half * 8 + thread % WARP // 4
        return row, (piece * 4 + thread % 4) * each + index % each

    return place


def sum_layout(rows: int) -> Layout:
    """Of C or D: as for elements of 16 bits, whatever their size."""
    return operand_layout(ELEMENTS["f16"], rows)


def packed(elements: Sequence[int | None], bits: int) -> Words:
    """As words of 32 bits, the lowest element first."""
    if bits == 64:
        return [v and v >> at & 0xFFFFFFFF for v in elements for at in (0, 32)]
    groups = zip(*[iter(elements)] * (32 // bits))
    shifts = range(0, 32, bits)
    return [None if None in each else sum(map(operator.lshift, each, shifts)) for each in groups]


def fragments(matrix: Matrix, bits: int, layout: Layout, threads: int = WARP) -> Matrix:
    """A column for each word that a thread holds."""
    count = len(matrix) * len(matrix[0]) // threads
    places = ((layout(thread, index) for index in range(count)) for thread in range(threads))
    return transposed([packed([matrix[row][at] for row, at in own], bits) for own in places])


def swizzled(offset: int, width: int) -> int:
    """Where a byte goes among lines of 16, 32, 64 or 128 bytes. The first does not swizzle."""
    return offset ^ offset >> 3 & width - 16


def in_memory(
    matrix: Matrix, bits: int, place: Callable[[int, int], int], gap: int | None
) -> Words:
    """`place` takes a row and the offset of a word in it, and gives its offset in the whole."""
    found = {
        place(number, 4 * at) // 4: word
        for number, row in enumerate(matrix)
        for at, word in enumerate(packed(row, bits))
    }
    return [found.get(at, gap) for at in range(max(found) + 1)]
