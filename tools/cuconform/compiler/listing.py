"""A kernel that is written line by line, for what the tree of statements cannot hold."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cuconform.compiler import batch
from cuconform.compiler.assembly import braced
from cuconform.compiler.tiles import Element, Words


def listed(registers: Iterable[str]) -> str:
    return "{" + ", ".join(registers) + "}"


class Listing:
    """Its cells have 4 bytes. %in and %out are the same in all threads."""

    def __init__(self, name: str, threads: int) -> None:
        self.name, self.threads = name, threads
        self.tuning, self.notes = "", list[str]()
        self._inputs: list[Words] = []
        self._outputs: list[tuple[str, Words]] = []
        self._registers = 0
        self._lines = [f"ld.param.u64 %{each}, [{each}];" for each in ("out", "in")]
        self.add("mov.u32 %thread, %tid.x", "mad.wide.u32 %own, %thread, 4, %in")
        self.mine = self.value("mad.wide.u32", "%thread", 4, "%out", letter="d")

    def add(self, *statements: str) -> None:
        self._lines += [each if each[-1] in ":;" else f"{each};" for each in statements]

    def fresh(self, letter: str = "r") -> str:
        self._registers += 1
        return f"%{letter}{self._registers}"

    def value(self, opcode: str, *operands: object, letter: str = "r") -> str:
        name = self.fresh(letter)
        self.add(f"{opcode} {', '.join(map(str, (name, *operands)))}")
        return name

    def _columns(self, words: Words, gap: int | None) -> list[Words]:
        whole = [*words, *[gap] * (-len(words) % self.threads)]
        return [whole[at : at + self.threads] for at in range(0, len(whole), self.threads)]

    def given(self, words: Words) -> int:
        """Puts them among the inputs, and returns their offset."""
        offset = 4 * self.threads * len(self._inputs)
        self._inputs += self._columns(words, 0)
        return offset

    def expect(self, label: str, words: Words) -> int:
        """Returns the offset among the results at which the kernel must store them."""
        offset = 4 * self.threads * len(self._outputs)
        self._outputs += [(label, column) for column in self._columns(words, None)]
        return offset

    def fetch(self, columns: Sequence[Words], kind: Element | None = None) -> list[str]:
        names = [self.value("ld.global.b32", f"[%own+{self.given(each)}]") for each in columns]
        if not kind or kind.bits != 64:
            return names
        return [self.value("mov.b64", listed(two), letter="d") for two in zip(*[iter(names)] * 2)]

    def emit(self, label: str, registers: Iterable[str], columns: Sequence[Words]) -> None:
        words: list[str] = []
        for name in registers:
            words += [name] if name[1] == "r" else [self.fresh(), self.fresh()]
            if name[1] == "d":
                self.add(f"mov.b64 {listed(words[-2:])}, {name}")
        assert len(words) == len(columns)
        for word, column in zip(words, columns):
            self.add(f"st.global.b32 [{self.mine}+{self.expect(label, column)}], {word}")

    def shared(self, size: int) -> str:
        """The address of that many bytes, aligned for any swizzle."""
        name = f"shared{self._registers}"
        self.add(f".shared .align 1024 .b8 {name}[{size}]")
        return self.value("mov.u32", name)

    def share(self, words: Words) -> str:
        """The address of a copy in shared memory. A barrier must follow."""
        columns = self._columns(words, 0)
        base = self.shared(4 * self.threads * len(columns))
        own = self.value("mad.lo.u32", "%thread", 4, base)
        for number, name in enumerate(self.fetch(columns)):
            self.add(f"st.shared.b32 [{own}+{4 * self.threads * number}], {name}")
        return base

    def entry(self) -> str:
        head = f".visible .entry {self.name}(.param .u64 out, .param .u64 in) {self.tuning}{{"
        return "\n".join(
            [
                f"//: kernel {self.name} {self.threads} 4",
                *self.notes,
                *(f"//: in {batch.spelt(column)}" for column in self._inputs),
                *(f"//: out {label} 32 0 0 {batch.spelt(each)}" for label, each in self._outputs),
                *braced(head, [*self._lines, "ret;"]),
                "",
            ]
        )
