"""Steps, the choices that they draw from, and the table of actions."""

from __future__ import annotations

from collections.abc import Mapping
from inspect import getfullargspec
from types import SimpleNamespace
from typing import Any, Callable, NamedTuple

MEMORIES = ("a", "b", "c", "d")
MODULES = ("m1", "m2")  # as a source or a target, a module stands for its variable
STREAMS = ("s1", "s2", "s3")  # that are created
SPELLINGS = ("null", "legacy", "per-thread", "null-ptsz", "legacy-ptsz", "per-thread-ptsz")
# Spelt out rather than asked of the runner, so that a new row there changes no seed's programs.
_TRANSFERS = (
    *(f"cuMemcpy{form}" for form in ("DtoH", "HtoD", "DtoD", "", "2D", "3D")),
    *(f"cuMemset{shape}D{bits}" for shape in ("", "D2") for bits in (8, 16, 32)),
)
IMPLIED_WORK = (*_TRANSFERS, "cuMemcpy2DUnaligned")  # which takes no stream
QUEUED_WORK = (
    *("kernel", "cuLaunchKernelEx", "graph", "host-function", "callback", "event"),
    *("cuEventRecordWithFlags", "value-write", "cuStreamWriteValue64"),
    *(f"{function}Async" for function in _TRANSFERS),
)

Pool = tuple[Any, ...]
# An action's parameter draws from the pool of its name. The plainest choice comes first.
POOLS: dict[str, Pool] = {
    "thread": (0, 1, 2),
    "context": ("own", "other", "passing", "peer"),
    "foreign": ("", "own", "other", "passing", "peer"),  # whose event or source is meant
    "stream": ("null", "legacy", "per-thread", "default", *STREAMS),
    "event": ("e1", "e2"),
    "earlier": ("e1", "e2"),
    "target": MEMORIES + MODULES[:1],
    "source": MEMORIES + MODULES[:1],
    "at": (0, 1, 2, 4, 7, 8, 15),
    "start": (0, 1, 2, 4, 7, 8, 15),
    "count": (1, 2, 4, 8, 16),
    "large": (False, True),
    "queued": (True, False),
    "value": (7, 1, 0x01000007, 0x07070707, 0),
    "late": (7, 1, 0x01000007),  # a kernel's last argument
    "sharing": (False, True),
    "module": MODULES,
    "library": ("l1", "l2"),
    "edition": (0, 1, 2),
    "wide": (False, True),
    "blocks": (False, True),  # a block for each word, rather than a thread
    "tall": (False, True),  # along y, rather than x
    "shared": (0, 16, 1024),
    "graph": ("g1", "g2"),
    "executable": ("x1", "x2"),
    "node": (0, 1, 2),  # a label, which stays when other nodes are taken away
    "after": ((), (0,), (1,), (0, 1)),  # edges beyond those that memory needs
    "nap": (0, 0, 0, 300),  # microseconds for which a kernel keeps work pending
    "priority": ("", "low", "high"),
    "times": (1,),  # the generator raises it
}


class Step(NamedTuple):
    action: str
    choices: Mapping[str, Any]

    def but(self, **changes: Any) -> Step:
        return Step(self.action, {**self.choices, **changes})


def hint(action: str, **choices: Any) -> Step:
    """A step with some of its choices left to the generator."""
    return Step(action, choices)


def plainest(action: str, **choices: Any) -> Step:
    """A step with those of the choices that it takes, and the plainest of the others."""
    pools = ACTIONS[action].pools
    return Step(action, {name: choices.get(name, pool[0]) for name, pool in pools.items()})


class Unsettled(Exception):
    """The rules do not say what this step does here. After the `remedies`, they may."""

    def __init__(self, *remedies: Step) -> None:
        super().__init__()
        self.remedies = remedies


def need(condition: object, *remedies: Step) -> None:
    if not condition:
        raise Unsettled(*remedies)


class Action(NamedTuple):
    """`take` raises Unsettled before it changes anything, or else changes the world."""

    take: Callable[..., None]
    rules: list[str]
    pools: dict[str, Pool]
    essential: bool  # other actions depend on it, so it is never steered round
    plainer: list[str]  # actions that the shrinker tries in its place


ACTIONS: dict[str, Action] = {}
Take = Callable[..., Any]
Choices = SimpleNamespace


def action(
    rules: str = "", c: str = "", how: Pool = (), *, essential: bool = False, plainer: str = ""
) -> Callable[[Take], Take]:
    """Adds a function of a world and some choices to ACTIONS. `how` is a pool of its own.

    One with many choices names them in `c`, and gets them all in a parameter of that name.
    """

    def add(function: Take) -> Take:
        names = c.split() + ["how"] * bool(how) if c else getfullargspec(function).args[1:]
        pools = {name: how if name == "how" else POOLS[name] for name in ["thread", *names]}
        take = (lambda w, **choices: function(w, Choices(**choices))) if c else function
        ACTIONS[function.__name__] = Action(take, rules.split(), pools, essential, plainer.split())
        return function

    return add
