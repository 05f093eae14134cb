"""Kernels for wgmma, by which four warps multiply matrices from registers or shared memory."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence

from cuconform.compiler import tiles
from cuconform.compiler.forms import WARP, spellings
from cuconform.compiler.listing import Listing, listed
from cuconform.compiler.matrix import opcode_of, product_of
from cuconform.compiler.tiles import Element, Matrix
from cuconform.support.dice import Dice

THREADS = 4 * WARP
_MODES = {16: 0, 128: 1, 64: 2, 32: 3}  # by the bytes that are swizzled together
_TYPES = [
    "k16{.f16+f16+f16.f32+f16+f16.f32+bf16+bf16}",
    "k8.f32.tf32.tf32",
    "k32{.f16.f32}{.e4m3.e5m2}{.e4m3.e5m2}",
    "k32[.satfinite].s32{.s8.u8}{.s8.u8}",
    "k256.s32.b1.b1.and.popc",
]


def descriptor(code: Listing, address: str, width: int, leading: int, stride: int) -> str:
    start = code.value("bfe.u32", address, 4, 14)
    fields = leading >> 4 << 16 | stride >> 4 << 32 | _MODES[width] << 62
    wide = code.value("cvt.u64.u32", start, letter="d")
    return code.value("or.b64", wide, hex(fields), letter="d")


def statement(
    form: str, sums: Sequence[str], a: str, b: str, adds: str, options: Sequence[int] = (1, 1, 0, 0)
) -> str:
    """`options` are the signs of A and B, and whether each is transposed, as types allow."""
    kind = product_of(form).a
    turns = options[3 if a.startswith("{") else 2 :] if kind.bits == 16 else ()
    rest = [a, b, adds, *map(str, [*options[:2], *turns] if kind.digits else [])]
    return f"{opcode_of(form)} {listed(sums)}, {', '.join(rest)}"


def _shared(code: Listing, dice: Dice, matrix: Matrix, kind: Element, width: int, turn: int) -> str:
    """The descriptor of a copy in shared memory. It is cut into blocks of 8 lines of `width`."""
    lines = tiles.transposed(matrix) if turn else matrix
    down, along = len(lines) // 8, -(-len(lines[0]) * kind.bits // 8 // width)
    steps = dice.pick(((8 * width * along, 8 * width), (8 * width, 8 * width * down)))

    def place(line: int, at: int) -> int:
        block = line // 8 * steps[0] + at // width * steps[1]
        return tiles.swizzled(block + line % 8 * width + at % width, width)

    address = code.share(tiles.in_memory(lines, kind.bits, place, 0))
    return descriptor(code, address, width, *(steps if turn and width == 16 else steps[::-1]))


def _kernel(name: str, types: str, width: int, source: str, turns: tuple[int, int]) -> str:
    dice, code = Dice(f"{types} {width} {source} {turns}"), Listing(name, THREADS)
    n = dice.pick((64, 128) if turns[1] else (8, 8, 16, 16, 24, 32, 48))
    if width == 32 and source == "registers" and types.endswith("16") and not any(turns):
        n = 256
    product = product_of(form := f"wgmma.mma_async.m64n{n}{types}")
    signs = [dice.pick((1, 1, -1)) if product.a.digits else 1 for _ in "ab"]
    saturates = product.modifier == ".satfinite"
    adds = int(saturates or dice.chance(0.8))
    a, b, c, d = product.example(dice, saturates or dice.chance(0.5), (signs[0] * signs[1], adds))
    if source == "registers":
        layout = tiles.operand_layout(product.a, 16)
        first = listed(code.fetch(tiles.fragments(a, product.a.bits, layout, THREADS)))
    else:
        first = _shared(code, dice, a, product.a, width, turns[0])
    second = _shared(code, dice, b, product.b, width, turns[1])
    before, after = (
        tiles.fragments(m, product.d.bits, tiles.sum_layout(16), THREADS) for m in (c, d)
    )
    sums = code.fetch(before)
    test = code.value("setp.ne.u32", adds, 0, letter="p")
    code.add("fence.proxy.async", "bar.sync 0", "wgmma.fence.sync.aligned")
    code.add(statement(form, sums, first, second, test, (*signs, *turns)))
    code.add("wgmma.commit_group.sync.aligned", "wgmma.wait_group.sync.aligned 0")
    turned = "".join(f",trans-{each}" for each, turn in zip("ab", turns) if turn)
    code.emit(f"{form}({source},swizzle-{width if width > 16 else 'none'}{turned})", sums, after)
    return code.entry()


def kernels() -> Iterator[str]:
    """Each size of element meets each swizzle and source. Its types take turns."""
    names = (f"g{number}" for number in itertools.count())
    ways = [*itertools.product(_MODES, ("registers", "shared"))]
    for pattern in _TYPES:
        every = list(spellings(pattern))
        for number, way in enumerate(ways * (1 + (len(every) > 1))):
            yield _kernel(next(names), every[(number + number // 8) % len(every)], *way, (0, 0))
    halves = itertools.cycle(spellings(_TYPES[0]))
    for width in _MODES:
        for source, turns in (("registers", (0, 1)), ("shared", (1, 0)), ("shared", (1, 1))):
            yield _kernel(next(names), next(halves), width, source, turns)
