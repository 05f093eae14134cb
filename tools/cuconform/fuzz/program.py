"""What every kind of generated program has in common."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator
from typing import Protocol, TypeVar

from cuconform.cases.directives import STOCK_RUN
from cuconform.record import Axes

T = TypeVar("T")

SHORT_CASE = 20  # lines
CALLS = ("order", "history", "graphs")  # the kinds that the one generator writes
ROUTES = ("kernel", "ex", "graph", "capture", "cooperative")
# Traits of programs. This upload is one that only the legacy stream's barrier may hold back.
EARLY_UPLOAD = "uploads of what another stream has just written"
RESIZED_STACK = "new stack limits for graphs that are instantiated"
SWITCHED_OFF_TWICE = "switching a node of an executable graph off twice"
CHANGED_WHILE_OFF = "updating a node that is off at the next launch"
RISKY_SWITCH = "switching off a copy or a memset, or a kernel that cannot survive wrong arguments"
DESTROYED_IN_FLIGHT = "destroying an executable graph whose host nodes may be running"
EVENTS_BEHIND_LEGACY = "waiting for a stream in which no device work follows the legacy stream's"
SECOND_DEVICE = "a second device"
COMPUTED_ADDRESSES = "kernels that compute an address from their data"
# What faults a GPU under NVIDIA's drivers, or may if miscompiled, with the kinds that have it.
FAULTING = {RESIZED_STACK: "history", RISKY_SWITCH: "history graphs", COMPUTED_ADDRESSES: "kernels"}
# What to leave out of programs when a known failure names this shipped case.
TRAITS = {
    EARLY_UPLOAD: "copy/async-reads-behind-legacy.test",
    RESIZED_STACK: "graph/stack-limit.test",
    SWITCHED_OFF_TWICE: "graph/enable-twice.test",
    CHANGED_WHILE_OFF: "graph/enable-updated.test",
    RISKY_SWITCH: "graph/enable-memset.test",
    DESTROYED_IN_FLIGHT: "graph/destroy-in-flight.test",
    EVENTS_BEHIND_LEGACY: "sync/event-behind-legacy.test",
}


class Program(Protocol):
    def text(self) -> str:
        """A whole case, which no correct driver fails."""

    def simpler(self, variant: Axes) -> Iterator[Program]:
        """Programs that still have this variant, boldest first. One may have this one's text."""


def case_text(purpose: str, rules: Iterable[str], body: list[str], checks: list[str]) -> str:
    head = [f"# {purpose}", f"# RULES: {' '.join(sorted(set(rules)))}", f"# RUN: {STOCK_RUN}"]
    runs = ((check, len(list(like))) for check, like in itertools.groupby(checks))
    tail = [f"# CHECK{f'-COUNT-{times}' * (times > 1)}: {check}" for check, times in runs]
    gap = [] if SHORT_CASE - 2 < len(head + body + tail) <= SHORT_CASE else [""]
    return "\n".join([*head, *gap, *body, *gap, *tail, ""])


def inline_ptx(lines: Iterable[str], version: str = "4.0", target: int = 50) -> list[str]:
    header = f".version {version} .target sm_{target} .address_size 64"
    return ["ptx", *(f"  {line}" for line in [header, *lines]), "end"]


def via(route: str) -> str:
    """The options of a `launch` that takes this route."""
    return {"kernel": "", "cooperative": " via cooperative with params"}.get(route, f" via {route}")


def without_runs(items: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    """`items` less a half, then less a quarter, and so on down to single items."""
    length = max(len(items) // 2, 1)
    while length:
        for start in reversed(range(0, len(items), length)):
            yield items[:start] + items[start + length :]
        length //= 2


def replaced(items: tuple[T, ...], index: int, *new: T) -> tuple[T, ...]:
    return (*items[:index], *new, *items[index + 1 :])


def smaller(number: int, least: int = 1) -> Iterator[int]:
    """The least first, then ever closer, so that a threshold is found by bisection."""
    step = number - least
    while step > 0:
        yield number - step
        step //= 2
