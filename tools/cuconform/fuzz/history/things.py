"""What a history knows of each object, beside its place in the order."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Callable, NamedTuple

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

    @property
    def is_sheet(self) -> bool:
        """For the nodes of a large graph. Every word of it is modelled, and it is never freed."""
        return len(self.words) > WHOLE

    def span(self, at: int = 0, count: int = WHOLE) -> Span:
        if count == WHOLE:
            return Span(self, 0, self.words)
        part, at = len(self.words) if self.is_sheet else HALF, at % len(self.words)
        first = at // part * part + max(min(at % part, part - count), 0)
        return Span(self, first, self.words[first : first + min(count, part)])


class Span(NamedTuple):
    """Words at one end of an allocation, or else all of it."""

    memory: Memory
    first: int
    words: list[Word]

    @property
    def offset(self) -> int:
        return self.first + (self.memory.size - len(self.memory.words)) * (self.first >= HALF)

    @property
    def size(self) -> int:
        """In words, with those that are not modelled."""
        return self.memory.size if self.words is self.memory.words else len(self.words)

    def ends(self) -> list[Span]:
        is_split = len(self.words) == len(self.memory.words) == WHOLE
        return [self.memory.span(first, HALF) for first in (0, HALF)] if is_split else [self]

    def overlaps(self, other: Span) -> bool:
        return not set(self.words).isdisjoint(other.words)

    def address(self, *, mapped: bool = False) -> str:
        name = (mapped and self.memory.mapped) or self.memory.name
        return f"{name} + {4 * self.offset}" if self.offset else name

    def place(self) -> str:
        first = self.memory.base + self.offset
        return f"{self.memory.view}[{first}" + f":{first + self.size}" * (self.size > 1) + "]"


class Effect(NamedTuple):
    target: Span
    reads: Sequence[Span] = ()
    # From the turn of a loop and the values of `reads`, the target's new values, if any.
    compute: Callable[..., Sequence[int]] = lambda *_: ()
    uploads: bool = False  # from page-locked memory

    @property
    def words(self) -> list[Word]:
        return [word for span in (self.target, *self.reads) for word in span.words]


class Work(NamedTuple):
    """What a stream or a node can do. `%(stream)s` and the like are filled in later."""

    kind: str  # of node, as the names of functions spell it
    effects: Sequence[Effect]
    call: str  # queues it; empty if only a node can do it
    node: str  # its parameters; empty if only a stream can do it
    form: object = ""  # what an update cannot change, beside the kind
    load: int = 1  # on a driver's queue
    before: Sequence[str] = ()  # lines that either text needs
    inner: frozenset[str] = frozenset()  # the kinds of the nodes that are nested in it

    def queued(self, handle: str) -> list[str]:
        return [*self.before, *(self.call % {"stream": handle}).splitlines()]


@dataclass(eq=False)
class Instance:
    """A module, or a library in one context."""

    edition: int
    variable: Memory
    limits: dict[bool, int] = field(default_factory=dict)  # of shared memory, by `wide`


class Code(NamedTuple):
    """Two kernels under the names NAME_narrow and NAME_wide."""

    name: str
    instance: Instance
    library: str = ""
    by_kernel: bool = False  # the handles are CUkernels


class Node(NamedTuple):
    work: Work
    choices: dict[str, Any]  # that made the work
    after: list[int]  # places in the graph
    past: int  # a bit for its own place, and for that of each node that it follows


@dataclass(eq=False)
class Graph:
    """Nodes that use one word are ordered, so they do what they would do one after another."""

    name: str
    nodes: list[Node] = field(default_factory=list)
    places: dict[int, int] = field(default_factory=dict)  # by label. A node is NAME_PLACE
    writers: Counter[Word] = field(default_factory=Counter)  # a bit for each place
    users: Counter[Word] = field(default_factory=Counter)
    memories: frozenset[Memory] = frozenset()  # that its nodes have used
    kinds: frozenset[str] = frozenset()  # with those of nested nodes
    built: str = ""  # how, if not node by node
    alive: bool = True
    instantiated: bool = False  # or cloned
    # Those of an executable graph.
    origin: Graph | None = None  # whose nodes stand for its own
    disabled: frozenset[int] = frozenset()
    once_disabled: frozenset[int] = frozenset()
    changed: frozenset[int] = frozenset()  # since its last launch
    launches: order.Items = 0  # the past of its last one

    def copy(self, name: str) -> Graph:
        parts = {n: getattr(self, n).copy() for n in ("nodes", "places", "writers", "users")}
        return replace(self, name=name, **parts)

    @property
    def shape(self) -> object:
        """An update pairs nodes by the order of their edges, which is known only if built alike."""
        nodes = [(node.after, node.work.kind, node.work.form) for node in self.nodes]
        return nodes, self.built * (len(nodes) > 1 or self.kinds != {"Kernel"})

    def place(self, label: int) -> int:
        return self.places.get(label, label % len(self.nodes))

    def conflicts(self, work: Work) -> int:
        places = 0
        for effect in work.effects:
            for word in effect.words:
                places |= (self.users if word in effect.target.words else self.writers)[word]
        return places

    def put(self, place: int, node: Node) -> None:
        self.nodes[place : place + 1] = [node]
        self.kinds |= {node.work.kind, *node.work.inner}
        for effect in node.work.effects:
            self.memories |= {span.memory for span in (effect.target, *effect.reads)}
            for word in effect.words:
                self.users[word] |= 1 << place
                self.writers[word] |= (word in effect.target.words) << place


class Context(order.Context):
    """Each has a whole pool of objects, under the same slots."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name
        self.preference = ""  # its cache configuration, once that is set
        self.stack_asked = False  # NAME_stack then holds its limit
        self.asked_ids: dict[str, Memory] = {}
        self.made: set[str] = set()  # the names of what is made once, when it is first needed
        self.streams: dict[str, order.Stream] = {}
        self.ranks: dict[str, str] = {}  # the streams' priorities
        self.events: dict[str, Event] = {}
        self.memories: dict[str, Memory] = {}
        self.codes: dict[str, Code] = {}
        self.graphs: dict[str, Graph] = {}
        self.executables: dict[str, Graph] = {}

    def named(self, slot: str) -> str:
        return slot if self.name == "own" else f"{slot}_{self.name}"
