"""Writes a kernel as PTX.

It takes `out` and `in`. Each is a row of columns, with a cell in a column for each thread.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from cuconform.compiler import kernel as k
from cuconform.compiler.table import CONSTANT

_REGISTER = re.compile(r"%([phrdc])(\d+)")
_KINDS = {"p": "pred", "h": "b16", "r": "b32", "d": "b64", "c": "b32"}
_NAMED = {
    "b64": ("out", "in", "own", "global", "generic"),
    "b32": ("thread", "word", "shared", "local", "shared_array", "local_array"),
    "pred": ("jump",),
}
BLOCK = 512  # threads, at most


def header(target: int, code: str = "") -> str:
    """Some instructions in `code` need a later version, or exist on one architecture alone."""
    version, suffix = "7.6" if target < 80 else "8.1", ""
    if "wgmma." in code or "cp.async.bulk.tensor" in code:
        version, suffix = "8.4", "a"
    elif ".row.col.f16.e4m3" in code:
        version = "8.7"
    elif "movmatrix." in code:
        version = "7.8"
    return f".version {version} .target sm_{target}{suffix} .address_size 64"


def _negated(test: str) -> str:
    return test[1:] if test.startswith("!") else f"!{test}"


def _declarations(lines: Sequence[str]) -> list[str]:
    text = " ".join(lines)
    counts: dict[str, int] = {}
    for letter, number in set(_REGISTER.findall(text)):
        counts[letter] = max(counts.get(letter, 0), int(number) + 1)
    names = {kind: [f"%{n}" for n in each if f"%{n}" in text] for kind, each in _NAMED.items()}
    for letter in sorted(counts):
        names.setdefault(_KINDS[letter], []).append(f"%{letter}<{counts[letter]}>")
    return [f".reg .{kind} {', '.join(each)};" for kind, each in names.items() if each]


class Assembly:
    """`setup` and `body` are the statements of the entry, and `lines` is all of the PTX."""

    def __init__(self, name: str, kernel: k.Block, threads: int = 0) -> None:
        self.name, self.threads = name, threads or k.threads_of(kernel)
        moved = [each.target for each in kernel if isinstance(each, k.Fetch)]
        moved += [each.source for each in kernel if isinstance(each, k.Emit)]
        self.cell = 8 if any(k.width_of(each) == 64 for each in moved) else 4  # bytes
        self.inputs: list[tuple[int, ...]] = []
        self.emits: list[k.Emit] = []
        self._functions: list[str] = []
        self._labels = 0
        self.body = self._block(kernel)
        self.setup = self._setup(" ".join(self.body))

    def lines(self) -> list[str]:
        statements = [*self.setup, *self.body, "ret;"]
        head = f".visible .entry {self.name}(.param .u64 out, .param .u64 in) {{"
        return [*self._functions, *braced(head, statements)]

    def _setup(self, body: str) -> list[str]:
        lines = [f"ld.param.u64 %{name}, [{name}];" for name in ("out", "in")]
        if self.threads == 1:
            lines += ["mov.u32 %thread, 0;"] * bool(re.search("%(shared|global|generic)", body))
        else:
            lines += ["mov.u32 %thread, %tid.x;"]
            if self.threads > BLOCK:
                lines += [
                    "mov.u32 %word, %ctaid.x;",
                    f"mad.lo.u32 %thread, %word, {BLOCK}, %thread;",
                ]
            lines += [f"mad.wide.u32 %out, %thread, {self.cell}, %out;"]
            lines += [f"mad.wide.u32 %own, %thread, {self.cell}, %in;"]
        for space in ("shared", "local"):
            for name, size in ((space, 16), (f"{space}_array", k.ARRAY_BYTES)):
                if re.search(rf"%{name}\b", body):
                    lines += self._storage(space, name, size)
        if "%global" in body or "%generic" in body:
            lines += [
                f".global .align 16 .b8 cells[{16 * self.threads}];",
                "mov.u64 %global, cells;",
            ]
            lines += ["mad.wide.u32 %global, %thread, 16, %global;"]
            lines += ["cvta.global.u64 %generic, %global;"] * ("%generic" in body)
        for space in ("const", "global"):
            if f"fixed_{space}" in body:
                words = ", ".join(map(hex, CONSTANT))
                lines += [f".{space} .align 16 .b64 fixed_{space}[2] = {{{words}}};"]
        return lines

    def _storage(self, space: str, name: str, size: int) -> list[str]:
        owners = self.threads if space == "shared" else 1
        lines = [f".{space} .align 16 .b8 {name}_bytes[{size * owners}];"]
        lines += [f"mov.u32 %{name}, {name}_bytes;"]
        lines += [f"mad.lo.u32 %{name}, %thread, {size}, %{name};"] * (owners > 1)
        if name != space:
            lines += [f"st.{space}.v2.b64 [%{name}+{at}], {{0, 0}};" for at in range(0, size, 16)]
        return lines

    def _label(self) -> str:
        self._labels += 1
        return f"L{self._labels}"

    def _block(self, block: k.Block) -> list[str]:
        lines: list[str] = []
        for each in block:
            lines += getattr(self, f"_{type(each).__name__.lower()}")(each)
        return lines

    def _fetch(self, fetch: k.Fetch) -> list[str]:
        # A second load must not look like the first, or the two uses would be compiled as one.
        again = fetch.values in self.inputs
        if not again:
            self.inputs.append(fetch.values)
        # The compiler has other instructions for values that it knows all threads to share.
        base = "%in" if len(set(fetch.values)) == 1 else "%own"
        place = f"[{base}+{self.inputs.index(fetch.values) * self.threads * self.cell}]"
        load, width = "ld.volatile.global" if again else "ld.global", k.width_of(fetch.target)
        if width == 1:
            return [f"{load}.b32 %word, {place};", f"setp.ne.b32 {fetch.target}, %word, 0;"]
        return [f"{load}.b{width} {fetch.target}, {place};"]

    def _emit(self, emit: k.Emit) -> list[str]:
        place = f"[%out+{len(self.emits) * self.threads * self.cell}]"
        self.emits.append(emit)
        if (width := k.width_of(emit.source)) == 1:
            return [f"selp.b32 %word, 1, 0, {emit.source};", f"st.global.b32 {place}, %word;"]
        return [f"st.global.b{width} {place}, {emit.source};"]

    def _op(self, op: k.Op) -> list[str]:
        kinds = op.form.inputs
        ins = [v if isinstance(v, str) else kind.literal(v) for v, kind in zip(op.ins, kinds)]
        lines = op.form.code(op.outs, ins)
        return [f"@{op.guard} {line}" for line in lines] if op.guard else lines

    def _access(self, access: k.Access) -> list[str]:
        base, mask = f"%{access.space}_array", k.ARRAY_BYTES - access.kind.bits // 8
        if isinstance(access.place, int):
            lines, place = [], f"[{base}+{access.place & mask}]"
        else:
            lines = [f"and.b32 %word, {access.place}, {mask};", f"add.u32 %word, %word, {base};"]
            place = "[%word]"
        ending = f"{access.space}.{access.kind.name}"
        if access.stores:
            return [*lines, f"st.{ending} {place}, {access.value};"]
        return [*lines, f"ld.{ending} {access.value}, {place};"]

    def _branch(self, branch: k.Branch) -> list[str]:
        skip = self._label()
        lines = [f"@{_negated(branch.test)} bra {skip};", *self._block(branch.body)]
        if not branch.otherwise:
            return [*lines, f"{skip}:"]
        end = self._label()
        return [*lines, f"bra {end};", f"{skip}:", *self._block(branch.otherwise), f"{end}:"]

    def _loop(self, loop: k.Loop) -> list[str]:
        top, end = self._label(), self._label()
        counter, limit = f"%c{self._labels - 2}", str(loop.rounds)
        lines = [f"mov.u32 {counter}, 0;"]
        if isinstance(loop.rounds, str):
            limit = f"%c{self._labels - 1}"
            lines += [f"and.b32 {limit}, {loop.rounds}, {k.MOST_ROUNDS};"]
            lines += [f"setp.eq.u32 %jump, {limit}, 0;", f"@%jump bra {end};"]
        lines += [f"{top}:", *[f"mov.u32 {loop.index}, {counter};"] * bool(loop.index)]
        lines += [*self._block(loop.body), *[f"@{loop.leave} bra {end};"] * bool(loop.leave)]
        # NVIDIA's compiler unrolls a loop that ends in the first way, and keeps one in the second.
        relation, guard = ("lt", "@") if isinstance(loop.rounds, int) else ("ge", "@!")
        lines += [f"add.u32 {counter}, {counter}, 1;"]
        lines += [f"setp.{relation}.u32 %jump, {counter}, {limit};", f"{guard}%jump bra {top};"]
        return [*lines, f"{end}:"] if loop.leave or isinstance(loop.rounds, str) else lines

    def _call(self, call: k.Call) -> list[str]:
        name, width = f"{self.name}_{self._label()}", k.width_of(call.result)
        given = [(f"%a{i}", k.width_of(each), each) for i, each in enumerate(call.arguments)]
        statements = [f"mov.b{bits} {each}, {parameter};" for parameter, bits, each in given]
        statements += [*self._block(call.body), f"mov.b{width} %result, {call.result};", "ret;"]
        parameters = ", ".join(f".reg .b{bits} {parameter}" for parameter, bits, _ in given)
        head = f".func (.reg .b{width} %result) {name}({parameters}) {{"
        self._functions += braced(head, statements)
        return [f"call ({call.result}), {name}, ({', '.join(call.arguments)});"]


def braced(head: str, statements: Sequence[str]) -> list[str]:
    return [head, *(f"  {line}" for line in [*_declarations(statements), *statements]), "}"]
