"""What a history knows of each object, beside its place in the order."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Callable, NamedTuple

from cuconform import order

HALF = 8  # an allocation is modelled by this many words at each of its ends
WHOLE = 2 * HALF
ON_DEVICE = ("device", "pool", "virtual", "variable")
PAGE_LOCKED = ("pinned", "mapped", "registered")


@dataclass(eq=False)
class Event(order.Event):
    name: str = ""
    timed: bool = True


@dataclass(eq=False)
class Word(order.Place):
    value: int | None = None


@dataclass(eq=False)
class Memory:
    slot: str
    name: str  # of the variable that holds its address
    kind: str
    size: int  # in words
    mapped: str = ""  # its address for kernels, if that is another variable
    view: str = ""  # the buffer through which the host reaches it
    base: int = 0  # where it starts in that buffer
    alive: bool = True
    unchecked: bool = False
    words: list[Word] = field(default_factory=lambda: [Word() for _ in range(WHOLE)])


class Span(NamedTuple):
    """Words at one end of an allocation, or else all of it."""

    memory: Memory
    first: int
    length: int

    @classmethod
    def within(cls, memory: Memory, at: int, count: int) -> Span:
        if count == WHOLE:
            return cls(memory, 0, WHOLE)
        return cls(memory, at // HALF * HALF + min(at % HALF, HALF - count), count)

    @property
    def words(self) -> list[Word]:
        return self.memory.words[self.first : self.first + self.length]

    @property
    def offset(self) -> int:
        return self.first if self.first < HALF else self.memory.size - WHOLE + self.first

    @property
    def size(self) -> int:
        """In words, with those that are not modelled."""
        return self.memory.size if self.length == WHOLE else self.length

    def ends(self) -> list[Span]:
        if self.length < WHOLE:
            return [self]
        return [Span(self.memory, first, HALF) for first in (0, HALF)]

    def overlaps(self, other: Span) -> bool:
        return not set(self.words).isdisjoint(other.words)

    def address(self, *, mapped: bool = False) -> str:
        name = (mapped and self.memory.mapped) or self.memory.name
        return f"{name} + {4 * self.offset}" if self.offset else name

    def place(self) -> str:
        first = self.memory.base + self.offset
        return f"{self.memory.view}[{first}" + f":{first + self.size}" * (self.size > 1) + "]"


class Work(NamedTuple):
    """A kernel, a copy, a fill or a host function, in a stream or in a graph."""

    form: str  # only work of one form can take another's place in an executable graph
    target: Span
    reads: Sequence[Span]
    # From the turn of a loop and the values of `reads`, the target's new values.
    compute: Callable[..., Sequence[int]]
    load: int = 1  # on a driver's queue

    @property
    def alive(self) -> bool:
        return all(span.memory.alive for span in (self.target, *self.reads))


@dataclass(eq=False)
class Instance:
    """A module, or a library in one context."""

    edition: int
    variable: Memory
    limits: dict[bool, int] = field(default_factory=dict)  # of shared memory, by `wide`


@dataclass(eq=False)
class Library:
    edition: int
    instances: dict[Context, Instance] = field(default_factory=dict)


class Code(NamedTuple):
    """Two kernels under the names NAME_narrow and NAME_wide."""

    name: str
    instance: Instance
    library: str = ""
    by_kernel: bool = False  # the handles are CUkernels


@dataclass(eq=False)
class Graph:
    """A chain."""

    name: str
    nodes: list[Work]
    named: bool = True  # its nodes are NAME_0 and so on
    alive: bool = True


@dataclass(eq=False)
class Executable:
    name: str
    nodes: list[Work]
    origin: Graph | None  # whose nodes stand for its own
    disabled: set[int] = field(default_factory=set)
    once_disabled: set[int] = field(default_factory=set)
    launches: order.Items = 0  # the past of its last one


class Context(order.Context):
    """Each has a whole pool of objects, under the same slots."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.preference = ""  # its cache configuration, once that is set
        self.stack_asked = False  # NAME_stack then holds its limit
        self.asked_ids: dict[str, Memory] = {}
        self.reserved: set[str] = set()  # the slots that have a range of addresses
        self.streams: dict[str, order.Stream] = {}
        self.priorities: dict[str, str] = {}
        self.events: dict[str, Event] = {}
        self.memories: dict[str, Memory] = {}
        self.codes: dict[str, Code] = {}
        self.graphs: dict[str, Graph] = {}
        self.executables: dict[str, Executable] = {}

    def named(self, slot: str) -> str:
        return slot if self.name == "own" else f"{slot}_{self.name}"
