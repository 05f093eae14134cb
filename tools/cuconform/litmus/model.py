"""A litmus test, as read from its file."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Union

MOST_THREADS = 8
MOST_LOCATIONS = 16
MOST_COLUMNS = 16

FORBIDDEN, ALLOWED, ALWAYS = VERDICTS = ("forbidden", "allowed", "always")

LOAD_CACHING, STORE_CACHING = ("ca", "cg", "cs", "lu", "cv", "nc"), ("wb", "cg", "cs", "wt")

Operand = Union[int, str]  # a constant, or a register such as r0


@dataclass(frozen=True)
class Instruction:
    name: str  # ld, st, atom, red, fence, membar, mov, or arithmetic such as add
    order: str = ""  # or the cache operator of a weak access
    scope: str = ""
    operation: str = ""  # of atom and red
    target: str = ""  # the register that it writes
    location: str = ""
    sources: tuple[Operand, ...] = ()


@dataclass(frozen=True)
class Thread:
    name: str
    block: int | None  # None for the host
    registers: dict[str, int]  # every one that it uses, with its initial value
    code: tuple[Instruction, ...]


@dataclass(frozen=True)
class Litmus:
    path: Path
    memory: dict[str, int]
    threads: tuple[Thread, ...]
    verdict: str  # what the file claims of its formula
    formula: str  # as the `race` statement takes it
    columns: tuple[str, ...]  # what an outcome consists of, such as P1:r0 and x

    @property
    def blocks(self) -> list[list[Thread]]:
        numbers = sorted({thread.block for thread in self.threads if thread.block is not None})
        return [[thread for thread in self.threads if thread.block == n] for n in numbers]

    @property
    def host(self) -> Thread | None:
        return next((thread for thread in self.threads if thread.block is None), None)
