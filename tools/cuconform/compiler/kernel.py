"""A kernel as a tree of statements. `oracle` runs one, and `assembly` writes it as PTX."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Union

from cuconform.compiler.forms import Form
from cuconform.compiler.operands import Type

# A register is a name such as %r3, whose letter gives its width. A number is an immediate's bits.
Operand = Union[str, int]
LETTERS = {1: "p", 16: "h", 32: "r", 64: "d"}
WIDTHS = {letter: width for width, letter in LETTERS.items()}
ARRAY_BYTES = 32
MOST_ROUNDS = 3  # of a loop whose count is a register, which is masked with this


def register(width: int, number: int) -> str:
    return f"%{LETTERS[width]}{number}"


def width_of(name: str) -> int:
    return WIDTHS[name[1]]


@dataclass(frozen=True)
class Fetch:
    """Gives each thread its own input. It is never inside another statement, nor is Emit."""

    target: str
    values: tuple[int, ...]


@dataclass(frozen=True)
class Emit:
    source: str
    label: str = ""
    kind: Type | None = None  # if it is a float, any NaN may stand for another


@dataclass(frozen=True)
class Op:
    form: Form
    outs: tuple[str, ...]
    ins: tuple[Operand, ...]
    guard: str = ""  # %p1 or !%p1


@dataclass(frozen=True)
class Access:
    """To an array that each thread has in each space, and that starts as zeros."""

    stores: bool
    space: str
    kind: Type
    value: str
    place: Operand  # in bytes, less the bits that would leave the array or misalign it


@dataclass(frozen=True)
class Branch:
    test: str  # like a guard
    body: Block
    otherwise: Block = ()


@dataclass(frozen=True)
class Loop:
    rounds: Operand
    body: Block
    index: str = ""  # is given the number of each round
    leave: str = ""  # a test after the body


@dataclass(frozen=True)
class Call:
    """The body is a function, which gets copies of the registers and gives one back."""

    result: str
    arguments: tuple[str, ...]
    body: Block


Statement = Union[Fetch, Emit, Op, Access, Branch, Loop, Call]
Block = tuple[Statement, ...]
Nesting = (Branch, Loop, Call)


def walk(block: Block) -> Iterator[Statement]:
    for statement in block:
        yield statement
        if isinstance(statement, Nesting):
            yield from walk(statement.body)
        if isinstance(statement, Branch):
            yield from walk(statement.otherwise)


def threads_of(kernel: Block) -> int:
    return next((len(each.values) for each in kernel if isinstance(each, Fetch)), 1)


def target_of(kernel: Block) -> int:
    return max((each.form.target for each in walk(kernel) if isinstance(each, Op)), default=75)


def ingredient(statement: Statement) -> str:
    if isinstance(statement, Op):
        return statement.form.family
    if isinstance(statement, Access):
        return f"{'st' if statement.stores else 'ld'}.{statement.space}"
    return type(statement).__name__.lower() if isinstance(statement, Nesting) else ""


def ingredients(kernel: Block) -> frozenset[str]:
    """Its families of instructions and kinds of control flow. Of a shrunk kernel, the cause."""
    return frozenset(map(ingredient, walk(kernel))) - {"", "mov.i16", "mov.i32", "mov.i64"}
