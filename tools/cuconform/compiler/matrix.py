"""A kernel for each form of a warp's matrix instructions: mma, wmma, and those that move tiles."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator

from cuconform.compiler import tiles
from cuconform.compiler.forms import WARP, spellings
from cuconform.compiler.listing import Listing, listed
from cuconform.compiler.tiles import ELEMENTS, Element, Layout, Matrix, Product
from cuconform.support.dice import Dice

_HALF, _SINGLE = "{.f16+f16+f16+f16.f32+f16+f16+f32}", ".f32{0}{0}.f32"
_BYTES = "[.satfinite].s32{.s8.u8}{.s8.u8}.s32"
_NIBBLES = "[.satfinite].s32{.s4.u4}{.s4.u4}.s32"
_BITS, _DOUBLE = ".s32.b1.b1.s32", ".f64.f64.f64.f64"
_ORDERS, _SQUARE = "{.row.col}{.row.col}", "{.m16n16k16.m8n32k16.m32n8k16}"

# By the first architecture that has them. The types are those of D, A, B and C.
MMA = {
    75: [
        f".m8n8k4{_ORDERS}{_HALF}",
        f".m8n8k4{_ORDERS}.f32.f16.f16.f16",
        f".m16n8k8.row.col{_HALF}",
        f".m8n8k16.row.col{_BYTES}",
        f".m8n8k32.row.col{_NIBBLES}",
        f".m8n8k128.row.col{_BITS}.xor.popc",
    ],
    80: [
        f".m16n8k16.row.col{_HALF}",
        "{.m16n8k8.m16n8k16}.row.col" + _SINGLE.format(".bf16"),
        "{.m16n8k4.m16n8k8}.row.col" + _SINGLE.format(".tf32"),
        f".m8n8k4.row.col{_DOUBLE}[.rn.rz.rm.rp]",
        "{.m16n8k16.m16n8k32}.row.col" + _BYTES,
        "{.m16n8k32.m16n8k64}.row.col" + _NIBBLES,
        f".m8n8k128.row.col{_BITS}.and.popc",
        "{.m16n8k128.m16n8k256}.row.col" + _BITS + "{.xor.and}.popc",
    ],
    89: [
        "{.m16n8k16.m16n8k32}.row.col" + f"{sums}{{.e4m3.e5m2}}{{.e4m3.e5m2}}{sums}"
        for sums in (".f16", ".f32")
    ],
    90: ["{.m16n8k4.m16n8k8.m16n8k16}.row.col" + _DOUBLE + "[.rn.rz.rm.rp]"],
}
WMMA = {
    75: [
        f"{_ORDERS}{_SQUARE}{_HALF}",
        f".row.col{_SQUARE}{{.f32+f16+f16+f16.f16+f16+f16+f32}}",
        f"{_ORDERS}{_SQUARE}.s32.s8.s8.s32",
        f".row.col{_SQUARE}.s32{{.u8+u8+s32.u8+u8+s32+satfinite.s8+s8+s32+satfinite}}",
        ".row.col.m8n8k32.s32{.s4+s4.u4+u4}.s32[.satfinite]",
        f".xor.popc.row.col.m8n8k128{_BITS}",
    ],
    80: [
        _ORDERS + _SQUARE + _SINGLE.format(".bf16"),
        _ORDERS + ".m16n16k8" + _SINGLE.format(".tf32"),
        f"{_ORDERS}.m8n8k4{_DOUBLE}",
        f".and.popc.row.col.m8n8k128{_BITS}",
    ],
}
MOVES = {
    75: ["ldmatrix.m8n8{.x1.x2.x4}[.trans][.shared].b16", "movmatrix.m8n8.trans.b16"],
    90: ["stmatrix.m8n8{.x1.x2.x4}[.trans][.shared].b16"],
}


def product_of(form: str) -> Product:
    m, n, k = map(int, re.findall(r"m(\d+)n(\d+)k(\d+)", form)[0])
    d, a, b, *c = (ELEMENTS[word] for word in form.split(".") if word in ELEMENTS)
    modifier = re.search(r"\.satfinite|\.(xor|and)\.popc|$", form)
    return Product(m, n, k, a, b, c[0] if c else d, d, modifier[0] if modifier else "")


def opcode_of(form: str) -> str:
    """Labels leave out the words that every form has."""
    return re.sub(r"^(wmma\.mma(\.\w+\.popc)?|\w+(\.mma_async)?)", r"\1.sync.aligned", form)


def registers_for(code: Listing, kind: Element, elements: int) -> list[str]:
    letter = "d" if kind.bits == 64 else "r"
    return [code.fresh(letter) for _ in range(elements // code.threads // kind.per_register)]


def _quartered(kind: Element, role: str) -> Layout:
    """Of m8n8k4 with halves, which is four products at once. Their matrices are stacked here."""

    def place(thread: int, index: int) -> tuple[int, int]:
        own, top = thread % 4, thread // 4 % 4 * 8 + thread // 16 * 4
        if role == "across":
            return top + index, own
        if kind.bits == 16:
            return top + own, index
        return top + (own & 1) + (index & 2), (own & 2) + (index & 5)

    return place


def _mma(code: Listing, form: str) -> None:
    product, dice = product_of(form), Dice(form)
    kinds = product.a, product.b, product.c, product.d
    layouts = [tiles.operand_layout(product.a, product.m), tiles.operand_layout(product.b, 8)]
    layouts += [tiles.sum_layout(product.m)] * 2
    copies = 4 if product.shape == "m8n8k4" and product.a.bits == 16 else 1
    if copies > 1:
        roles = ["across" * (each not in form) for each in ("k4.row", "col.f")] + ["", ""]
        layouts = list(map(_quartered, kinds, roles))
    for second in (False, True):
        examples = [product.example(dice, second) for _ in range(copies)]
        stacked = [list(itertools.chain(*each)) for each in zip(*examples)]
        columns = [tiles.fragments(m, t.bits, at) for m, t, at in zip(stacked, kinds, layouts)]
        given = list(map(code.fetch, columns[:3], kinds))
        result = registers_for(code, product.d, copies * product.m * product.n)
        code.add(f"{opcode_of(form)} {', '.join(map(listed, [result, *given]))}")
        code.emit(form, result, columns[3])


def _wmma_place(
    code: Listing, dice: Dice, form: str, matrix: Matrix, kind: Element, stores: bool
) -> tuple[str, str, str]:
    """Puts the matrix in memory or expects it there. Gives its space, address and stride."""
    line = len(matrix[0]) * kind.bits // 8
    pitch = -(-line // 32) * 32 + dice.pick((0, 0, 32))
    words = tiles.in_memory(matrix, kind.bits, lambda r, at: r * pitch + at, None if stores else 0)
    stride = "" if pitch == line and dice.chance(0.5) else f", {pitch * 8 // kind.bits}"
    if stores:
        return ".global", f"[%out+{code.expect(form, words)}]", stride
    if dice.chance(0.5):
        return dice.pick((".global", "")), f"[%in+{code.given(words)}]", stride
    address = code.share(words)
    code.add("bar.sync 0")
    return ".shared", f"[{address}]", stride


def _wmma(code: Listing, form: str) -> None:
    """The ISA does not say which thread holds what, so the matrices come from memory."""
    product, dice = product_of(form), Dice(form)
    a, b, c, d = product.example(dice, product.modifier == ".satfinite" or dice.chance(0.5))
    orders = [*re.findall(r"\.(row|col)", form), *(dice.pick(("row", "col")) for _ in "cd")]
    kinds, held = (product.a, product.b, product.c, product.d), list[str]()
    for role, matrix, kind, order in zip("abcd", (a, tiles.transposed(b), c, d), kinds, orders):
        count = 16 * WARP if role in "ab" and kind.name == "f16" else len(matrix) * len(matrix[0])
        held.append(listed(registers_for(code, kind, count)))
        stored = matrix if order == "row" else tiles.transposed(matrix)
        space, address, stride = _wmma_place(code, dice, form, stored, kind, role == "d")
        rest = f"{role}.sync.aligned.{order}.{product.shape}{space}.{kind}"
        if role != "d":
            code.add(f"wmma.load.{rest} {held[-1]}, {address}{stride}")
    opcode = opcode_of(form).replace(".f16.f16", "", product.a.name == "f16")
    code.add(f"{opcode} {', '.join([held[3], *held[:3]])}")
    code.add(f"wmma.store.{rest} {address}, {held[3]}{stride}")


def _move(code: Listing, form: str) -> None:
    """Each of the first threads gives the address of a row. The rows lie in a shuffled order."""
    dice, count = Dice(form), int((re.findall(r"\.x(\d)", form) or [1])[0])
    rows = ELEMENTS["s32"].encoded(tiles.drawn(dice, WARP, 8, 0, 0xFFFF))
    squares = [rows[8 * each : 8 * each + 8] for each in range(count)]
    held = [tiles.transposed(each) if ".trans" in form else each for each in squares]
    columns = [tiles.fragments(each, 16, tiles.sum_layout(8))[0] for each in held]
    if form.startswith("mov"):
        given = code.fetch(tiles.fragments(squares[0], 16, tiles.sum_layout(8)))
        return code.emit(form, [code.value(opcode_of(form), *given)], columns)
    order = sorted(range(WARP), key=lambda _: dice.between(0, 1 << 30))
    loads, blank = form.startswith("ld"), ELEMENTS["s32"].encoded([[0xEEEE] * 8] * WARP)
    before, after = (
        tiles.in_memory(each, 16, lambda row, at: 16 * order[row] + at, 0)
        for each in (rows if loads else blank, rows[: 8 * count] + blank[8 * count :])
    )
    base = code.share(before)
    address = code.value("add.u32", base, *code.fetch([[16 * each for each in order]]))
    if ".shared" not in form:
        address = code.value("cvt.u64.u32", address, letter="d")
        address = code.value("cvta.shared.u64", address, letter="d")
    code.add("bar.sync 0")
    if loads:
        result = [code.fresh() for _ in columns]
        code.add(f"{opcode_of(form)} {listed(result)}, [{address}]")
        return code.emit(form, result, columns)
    code.add(f"{opcode_of(form)} [{address}], {listed(code.fetch(columns))}", "bar.sync 0")
    own = code.value("mad.lo.u32", "%thread", 16, base)
    words = [code.value("ld.shared.b32", f"[{own}+{4 * each}]") for each in range(4)]
    return code.emit(form, words, [after[each::4] for each in range(4)])


def kernels(target: int) -> Iterator[str]:
    numbers = itertools.count()
    for prefix, table, write in (("mma", MMA, _mma), ("wmma.mma", WMMA, _wmma), ("", MOVES, _move)):
        for pattern in table.get(target, ()):
            for form in spellings(prefix + pattern):
                write(code := Listing(f"m{next(numbers)}", WARP), form)
                yield code.entry()
