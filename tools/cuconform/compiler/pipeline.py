"""Random kernels like those that multiply large matrices.

Tiles pass through stages of shared memory while several warps multiply them. Meanwhile each thread
works on values of its own, shares them with other threads, and may have too many for its registers.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from typing import Any

from cuconform.compiler import tiles, warpgroup
from cuconform.compiler.forms import WARP
from cuconform.compiler.listing import Listing, listed
from cuconform.compiler.matrix import opcode_of, registers_for
from cuconform.compiler.tiles import ELEMENTS
from cuconform.support.dice import Dice

_MOST_POLLS = 1 << 22  # of a barrier, after which the kernel goes on and is wrong
_ATOMICS: dict[str, Any] = {"add.u32": operator.add, "xor.b32": operator.xor, "max.u32": max}
_CELLS = 8  # that atomics meet in
_MASK = 0xFFFFFFFF
_Meaning = Callable[[list[int]], list[int]]


@dataclass(frozen=True)
class Shape:
    """All that a kernel is made from."""

    seed: str
    multiply: str
    copy: str
    live: int  # values that a thread carries
    element: str
    warps: int
    columns: int
    width: int  # the bytes of a tile's line
    rounds: int  # of the loop
    unroll: int  # tiles in a round
    ahead: int  # tiles that are copied before they are needed
    overlaps: bool  # one wgmma goes on while the next is started
    spills: bool

    @property
    def by_group(self) -> bool:
        return self.multiply != "mma"

    @property
    def is_specific(self) -> bool:
        """Whether it needs a real GPU of sm_90, and no later one."""
        return self.by_group or self.copy == "tensor"

    @property
    def target(self) -> int:
        return 90 if self.by_group or self.copy in ("bulk", "tensor") else 80

    @property
    def is_valid(self) -> bool:
        # Registers that a wgmma still reads must not be written, so two sets take turns.
        fits = self.warps % 4 == 0 if self.by_group else not self.overlaps
        return fits and (self.unroll > 1 or not self.overlaps) and self.shared_bytes <= 40 << 10

    @property
    def stages(self) -> int:
        return self.ahead + 1 + self.overlaps

    @property
    def lines(self) -> int:
        """Of a tile: those of A, and then those of B."""
        return 16 * self.warps + self.columns

    @property
    def shared_bytes(self) -> int:
        return self.stages * self.lines * self.width

    @property
    def features(self) -> frozenset[str]:
        """What it has that the plainest lacks, whatever the sizes."""
        own = {n: getattr(self, n) for n in ("multiply", "copy", "element", "overlaps", "spills")}
        return frozenset(f"{n}={value}" for n, value in own.items() if value != _CHOICES[n][0])

    def simpler(self) -> Iterator[Shape]:
        for name, choices in _CHOICES.items():
            plainer = choices[: choices.index(getattr(self, name))]
            shapes = (replace(self, **{name: value}) for value in dict.fromkeys(plainer))
            yield from (each for each in shapes if each.is_valid)


# The plainest come first.
_CHOICES: dict[str, tuple[Any, ...]] = {
    "multiply": ("mma", "wgmma-shared", "wgmma-registers"),
    "copy": ("plain", "async", "bulk", "tensor"),
    "live": (0, 4, 12, 24, 48),
    "element": ("f16", "bf16", "tf32", "s8"),
    "warps": (1, 2, 4, 4, 8),
    "columns": (8, 16, 24, 32),
    "width": (32, 64, 128),
    "rounds": (1, 2, 3, 4),
    "unroll": (1, 2),
    "ahead": (1, 2, 3),
    "overlaps": (False, True),
    "spills": (False, True),
}


def draw(seed: str, target: int, specific: bool) -> Shape:
    dice = Dice(seed)
    while True:
        shape = Shape(seed, **{name: dice.pick(choices) for name, choices in _CHOICES.items()})
        if shape.is_valid and shape.target <= target and (specific or not shape.is_specific):
            return shape


def _passed(code: Listing, dice: Dice, source: str, base: str) -> tuple[str, _Meaning]:
    """A register that has the value, or those of other threads. Each has a word at `base`."""
    way = dice.weighted({"own": 7, "shuffle": 1, "exchange": 1, "atomic": 1})
    other = 0 if way == "own" else dice.between(1, (WARP if way == "shuffle" else code.threads) - 1)

    def crossed(a: list[int]) -> list[int]:
        return [a[thread ^ other] for thread in range(len(a))]

    def gathered(a: list[int]) -> list[int]:
        cells = [reduce(_ATOMICS[atomic], a[at::_CELLS]) & _MASK for at in range(_CELLS)]
        return cells * (len(a) // _CELLS)

    if way in ("own", "shuffle"):
        return code.value("shfl.sync.bfly.b32", source, other, 31, -1) if other else source, crossed
    atomic = dice.pick(list(_ATOMICS)) if way == "atomic" else ""
    index = ("and.b32", "%thread", _CELLS - 1) if atomic else ("xor.b32", "%thread", other)
    own, cell = (code.value("mad.lo.u32", at, 4, base) for at in ("%thread", code.value(*index)))
    code.add(f"st.shared.b32 [{own}], {0 if atomic else source}", "bar.sync 0")
    code.add(*[f"red.shared.{atomic} [{cell}], {source}", "bar.sync 0"] * bool(atomic))
    result = code.value("ld.shared.b32", f"[{cell}]")
    code.add("bar.sync 0")
    return result, gathered if atomic else crossed


def _mix(code: Listing, shape: Shape, values: dict[str, list[int]]) -> None:
    """Writes one round's work on the threads' own values, and does that of all rounds."""
    dice, base, steps = Dice(f"{shape.seed} steps"), code.shared(4 * code.threads), []
    for name in values:
        source = dice.pick([other for other in values if other != name])
        register, meaning = _passed(code, dice, source, base)
        code.add(f"mad.lo.u32 {name}, {name}, 33, {register}")  # it forgets no wrong step
        steps.append((name, source, meaning))
    for name, source, meaning in steps * shape.rounds:
        values[name] = [33 * v + w & _MASK for v, w in zip(values[name], meaning(values[source]))]


class _Writer:
    """Tile n is the lines of one tall matrix from 8n on, so that all differ and few are needed."""

    def __init__(self, name: str, shape: Shape) -> None:
        self._shape, self._code = shape, Listing(name, shape.warps * WARP)
        self._kind = ELEMENTS[shape.element]
        self._sums = ELEMENTS["f32" if self._kind.digits else "s32"]
        self._tiles, self._bytes = shape.rounds * shape.unroll, shape.lines * shape.width
        self._by_barrier = shape.copy in ("bulk", "tensor")
        code, depth = self._code, shape.width * 8 // self._kind.bits
        ends = tiles.range_of(self._kind, tiles.exact_digits(self._kind, self._sums, 512) // 2)
        self._numbers = tiles.drawn(Dice(shape.seed), shape.lines + 8 * self._tiles, depth, *ends)
        self._source = self._give_matrix()
        self._stages = code.shared(shape.shared_bytes)
        self._first = code.value("setp.eq.u32", "%thread", 0, letter="p")
        self._barriers = code.shared(8 * shape.stages) if self._by_barrier else ""
        self._held = registers_for(code, self._sums, 16 * shape.warps * shape.columns)

    def _give_matrix(self) -> str:
        code, shape = self._code, self._shape
        swizzle = shape.width if shape.copy == "bulk" else 16  # the others swizzle as they copy
        words = tiles.in_memory(
            self._kind.encoded(self._numbers),
            self._kind.bits,
            lambda line, at: tiles.swizzled(line * shape.width + at, swizzle),
            0,
        )
        if shape.copy != "tensor":
            return code.value("add.u64", "%in", code.given(words), letter="d")
        code.given([0] * 32)
        code.notes += [
            f"//: map {code.given(words)} {shape.width} {len(self._numbers)} {shape.lines}"
        ]
        code.add("fence.proxy.tensormap::generic.acquire.sys [%in], 128")
        return "%in"

    def _swizzled(self, offset: str) -> str:
        value = self._code.value
        flips = value("and.b32", value("shr.u32", offset, 3), self._shape.width - 16)
        return value("xor.b32", offset, flips)

    def _stage(self, tile: str) -> tuple[str, str]:
        """The addresses of its memory and of its barrier."""
        value = self._code.value
        stage = value("rem.u32", tile, self._shape.stages)
        barrier = self._barriers and value("mad.lo.u32", stage, 8, self._barriers)
        return value("mad.lo.u32", stage, self._bytes, self._stages), barrier

    def _start_copy(self, tile: str) -> None:
        code, shape, value = self._code, self._shape, self._code.value
        memory, barrier = self._stage(tile)
        exists = value("setp.lt.u32", tile, self._tiles, letter="p")
        source = value("mad.wide.u32", tile, 8 * shape.width, self._source, letter="d")
        if self._by_barrier:
            on = "@" + value("and.pred", exists, self._first, letter="p")
            code.add(f"{on} mbarrier.arrive.expect_tx.shared.b64 _, [{barrier}], {self._bytes}")
            kind, what = "", f"[{source}], {self._bytes}"
            if shape.copy == "tensor":
                corner = listed([value("mov.u32", 0), value("shl.b32", tile, 3)])
                kind, what = ".tensor.2d", f"[%in, {corner}]"
            opcode = f"cp.async.bulk{kind}.shared::cluster.global.mbarrier::complete_tx::bytes"
            return code.add(f"{on} {opcode} [{memory}], {what}, [{barrier}]")
        for start in range(0, self._bytes, 16 * code.threads):
            offset = value("mad.lo.u32", "%thread", 16, start)
            on = "@" + value("setp.lt.and.u32", offset, self._bytes, exists, letter="p")
            to = value("add.u32", memory, self._swizzled(offset))
            origin = value("mad.wide.u32", offset, 1, source, letter="d")
            if shape.copy == "async":
                code.add(f"{on} cp.async.cg.shared.global [{to}], [{origin}], 16")
            else:
                words = listed(value("mov.u32", 0) for _ in range(4))
                code.add(f"{on} ld.global.v4.b32 {words}, [{origin}]")
                code.add(f"{on} st.shared.v4.b32 [{to}], {words}")
        return code.add(*["cp.async.commit_group"] * (shape.copy == "async"))

    def _await_copy(self, tile: str, barrier: str) -> None:
        code, shape, value = self._code, self._shape, self._code.value
        if shape.copy == "async":
            code.add(f"cp.async.wait_group {shape.ahead - 1}")
        if self._by_barrier:
            parity = value("and.b32", value("div.u32", tile, shape.stages), 1)
            polls = value("mov.u32", 0)
            code.add(f"WAIT{polls[2:]}:", f"add.u32 {polls}, {polls}, 1")
            over = value("mbarrier.test_wait.parity.shared.b64", f"[{barrier}]", parity, letter="p")
            again = value("setp.lt.and.u32", polls, _MOST_POLLS, f"!{over}", letter="p")
            code.add(f"@{again} bra WAIT{polls[2:]}")
        code.add(*["fence.proxy.async"] * (shape.target == 90), "bar.sync 0")

    def _load(self, memory: str, line: str, piece: str, count: int) -> str:
        """Each thread names a line of the tile, and 16 bytes of it."""
        code, value = self._code, self._code.value
        offset = value("mad.lo.u32", line, self._shape.width, value("shl.b32", piece, 4))
        address = value("add.u32", memory, self._swizzled(offset))
        held = listed(code.fresh() for _ in range(count))
        code.add(f"ldmatrix.sync.aligned.m8n8.x{count}.shared.b16 {held}, [{address}]")
        return held

    def _load_a(self, memory: str, step: int) -> str:
        value = self._code.value
        warp = value("shr.u32", "%thread", 5)
        line = value("mad.lo.u32", warp, 16, value("and.b32", "%thread", 15))
        piece = value("add.u32", value("bfe.u32", "%thread", 4, 1), 2 * step)
        return self._load(memory, line, piece, 4)

    def _by_warps(self, memory: str) -> None:
        code, shape, value = self._code, self._shape, self._code.value
        types = f"{self._sums}.{self._kind}.{self._kind}.{self._sums}"
        opcode = opcode_of(f"mma.m16n8k{256 // self._kind.bits}.row.col.{types}")
        for step in range(shape.width // 32):
            a = self._load_a(memory, step)
            piece = value("add.u32", value("bfe.u32", "%thread", 3, 1), 2 * step)
            for column in range(0, shape.columns, 8):
                line = value("add.u32", value("and.b32", "%thread", 7), 16 * shape.warps + column)
                b, sums = self._load(memory, line, piece, 2), listed(self._held[column // 2 :][:4])
                code.add(f"{opcode} {sums}, {a}, {b}, {sums}")

    def _by_groups(self, memory: str) -> None:
        code, shape, value = self._code, self._shape, self._code.value
        types = f"{self._sums}.{self._kind}.{self._kind}"
        form = f"wgmma.mma_async.m64n{shape.columns}k{256 // self._kind.bits}.{types}"
        own = value("mad.lo.u32", value("shr.u32", "%thread", 7), 64 * shape.width, memory)

        def described(base: str, offset: int) -> str:
            address = value("add.u32", base, offset)
            return warpgroup.descriptor(code, address, shape.width, 16, 8 * shape.width)

        adds, statements = value("setp.eq.u32", 0, 0, letter="p"), []
        for step in range(shape.width // 32):
            in_registers = shape.multiply == "wgmma-registers"
            a = self._load_a(memory, step) if in_registers else described(own, 32 * step)
            b = described(memory, 16 * shape.warps * shape.width + 32 * step)
            statements.append(warpgroup.statement(form, self._held, a, b, adds))
        code.add("wgmma.fence.sync.aligned", *statements, "wgmma.commit_group.sync.aligned")
        code.add(f"wgmma.wait_group.sync.aligned {int(shape.overlaps)}")

    def _product(self) -> tiles.Matrix:
        shape, rows = self._shape, 16 * self._shape.warps
        lines = [list(chain(*self._numbers[at::8][: self._tiles])) for at in range(shape.lines)]
        # For speed, a whole row is summed at once, in a long number with 32 bits for each column.
        shifts, half = range(0, 32 * shape.columns, 32), 1 << 31
        b = [sum(map(operator.lshift, each, shifts)) for each in zip(*lines[rows:])]
        long = (sum(map(operator.mul, a, b), sum(half << n for n in shifts)) for a in lines[:rows])
        sums = [[(row >> n & _MASK) - half for n in shifts] for row in long]
        whole = tiles.settled(self._sums, sums)
        return tiles.fragments(whole, 32, tiles.sum_layout(16), self._code.threads)

    def entry(self) -> str:
        code, shape, value = self._code, self._shape, self._code.value
        if shape.spills:
            code.tuning = f".maxnreg {80 if shape.by_group else 32} "
        first = tiles.drawn(Dice(f"{shape.seed} values"), shape.live, code.threads, 0, _MASK)
        own = dict(zip(code.fetch(first), first))
        code.add(*(f"mov.b32 {each}, 0" for each in self._held))
        for at in range(0, 8 * shape.stages * self._by_barrier, 8):
            code.add(f"@{self._first} mbarrier.init.shared.b64 [{self._barriers}+{at}], 1")
        code.add(*["fence.proxy.async", "bar.sync 0"] * self._by_barrier)
        for number in range(shape.ahead):
            self._start_copy(value("mov.u32", number))
        # A count that the compiler cannot see keeps the loop a loop.
        count = value("ld.global.b32", f"[%in+{code.given([self._tiles])}]")
        count, tile = value("min.u32", count, 64), value("mov.u32", 0)
        code.add("ROUND:")
        for _ in range(shape.unroll):
            memory, barrier = self._stage(tile)
            self._await_copy(tile, barrier)
            self._start_copy(value("add.u32", tile, shape.ahead))
            (self._by_groups if shape.by_group else self._by_warps)(memory)
            code.add(f"add.u32 {tile}, {tile}, 1")
        _mix(code, shape, own)
        code.add(f"@{value('setp.lt.u32', tile, count, letter='p')} bra ROUND")
        code.add(*["wgmma.wait_group.sync.aligned 0"] * shape.by_group)
        code.emit(code.name, self._held, self._product())
        code.emit(code.name, own, list(own.values()))
        return code.entry()


def entry(name: str, shape: Shape) -> str:
    return _Writer(name, shape).entry()
