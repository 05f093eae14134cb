"""The fault library as Python sees it: its list of faults, its settings and its counters."""

from __future__ import annotations

import random
import re
import threading
from array import array
from collections.abc import Iterator, Sequence
from collections.abc import Set as AbstractSet
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from cuconform.options import EXPECT_NONE, RunOptions
from cuconform.runner import drivers
from cuconform.runner.process import Runner
from cuconform.support import layout
from cuconform.support.errors import CannotJudge, suggest

PICKED, SYSTEMATIC = "picked", "systematic"


@dataclass(frozen=True)
class Fault:
    name: str
    summary: str
    rules: tuple[str, ...]  # globs, the most direct first
    calls: frozenset[str]  # functions, or kinds of call; a case with none of them cannot meet it
    effect: str  # violation, fatal, legal, costly or unknown
    personality: str  # which the reference needs in order to show it
    lasts: bool  # its effect outlives a case

    @property
    def group(self) -> str:
        return SYSTEMATIC if ":" in self.name else PICKED

    @property
    def function(self) -> str:
        """The one that a fault such as does-nothing:cuMemFree_v2 is in; otherwise empty."""
        where = self.name.rpartition(":")[2]
        return where if re.fullmatch(r"cu[A-Z]\w*", where) else ""

    def rank(self, rule: str) -> int:
        """How directly it breaks `rule`: 0 is most, and len(rules) is not at all."""
        matching = (i for i, pattern in enumerate(self.rules) if fnmatchcase(rule, pattern))
        return next(matching, len(self.rules))

    def breaks(self, rule: str) -> bool:
        return self.rank(rule) < len(self.rules)


def _fault(
    name: str, summary: str, rules: str, calls: str, effect: str, needs: str, lasts: str
) -> Fault:
    return Fault(
        name, summary, tuple(rules.split()), frozenset(calls.split()), effect, needs, bool(lasts)
    )


class Counts(NamedTuple):
    strikes: int
    lasting_strikes: int  # whose effect outlives the call, such as a wrong function pointer
    calls: dict[str, int]


class FaultLibrary:
    def __init__(self, scratch: Path) -> None:
        self._path = layout.built("faults/libcuda-faults.so")
        self._scratch, self._counts = scratch, scratch / "fault-counts"
        head, *rows = self._ask_for_list().splitlines()
        self._functions = head.split()
        self.faults = [_fault(*row.split("\t")) for row in rows]
        self.count_in(scratch)

    def count_in(self, scratch: Path) -> None:
        self._scratch, self._counts = scratch, scratch / "fault-counts"
        self._counts.write_bytes(bytes(8 * (3 + len(self._functions))))

    def _ask_for_list(self) -> str:
        # The runner loads it, since a sanitized build would not load into Python.
        listed = self._scratch / "fault-list"
        options = self.wrap(RunOptions(driver="reference"), "")
        options.environment["CUCONFORM_FAULT_LIST"] = str(listed)
        launch = drivers.launch_for(options, self._scratch)
        with Runner(launch, self._scratch, threading.Event()) as runner:
            runner.ask({"op": "identify"}, "cannot list the faults")
        if not listed.exists():
            raise CannotJudge(f"{self._path} does not load; build it again")
        return listed.read_text()

    def wrap(self, options: RunOptions, fault: str) -> RunOptions:
        """The same run through the library, which only counts calls if `fault` is empty."""
        settings = {
            "CUCONFORM_FAULT": fault,
            "CUCONFORM_FAULT_DRIVER": str(drivers.library_of(options.driver) or ""),
            "CUCONFORM_FAULT_COUNTS": str(self._counts),
        }
        # The wrapped driver may need its own folder on the library path.
        launch = drivers.launch_for(options, self._scratch)
        settings.update((name, launch.full_environment()[name]) for name in launch.prepend)
        environment = {**options.environment, **settings}
        return replace(
            options,
            driver=str(self._path),
            environment=environment,
            trace_failures=False,
            expect=[EXPECT_NONE],
        )

    def _store(self, *words: int) -> None:
        with self._counts.open("r+b") as file:
            file.write(array("Q", words))

    def reset_strikes(self) -> None:
        self._store(0, 0, 0)

    @contextmanager
    def switched_on(self, fault: Fault) -> Iterator[None]:
        """Gives the fault to runners that were started with none."""
        self._store(self.faults.index(fault) + 1)
        try:
            yield
        finally:
            self._store(0)

    def counts(self) -> Counts:
        _, strikes, lasting, *calls = array("Q", self._counts.read_bytes())
        return Counts(strikes, lasting, dict(zip(self._functions, calls)))


class FaultSelection:
    """The faults that the patterns name, or all; `sample` thins out the systematic ones."""

    def __init__(
        self, faults: list[Fault], patterns: Sequence[str], sample: int | None, seed: int
    ) -> None:
        self._matches = [_matching(faults, pattern) for pattern in patterns] or [faults]
        self._faults, self._sample, self._seed = faults, sample, seed

    def out_of_reach(self, called: AbstractSet[str]) -> list[Fault]:
        """Faults in one function that need a call not in `called`. No pattern loses them all."""

        def idle(fault: Fault) -> bool:
            return bool(fault.function) and fault.calls.isdisjoint(called)

        named = {fault for match in self._matches for fault in match}
        kept = {fault for match in self._matches if all(map(idle, match)) for fault in match}
        return [f for f in self._faults if f in named and f not in kept and idle(f)]

    def faults(self, without: Sequence[Fault] = ()) -> list[Fault]:
        named = {fault for match in self._matches for fault in match}.difference(without)
        chosen = [fault for fault in self._faults if fault in named]
        systematic = [fault for fault in chosen if fault.group == SYSTEMATIC]
        if self._sample is not None:
            count = min(self._sample, len(systematic))
            systematic = random.Random(self._seed).sample(systematic, count)
        return [fault for fault in chosen if fault.group == PICKED] + systematic


def _matching(faults: list[Fault], pattern: str) -> list[Fault]:
    found = [f for f in faults if pattern == f.name]
    found = found or [f for f in faults if pattern == f.group or fnmatchcase(f.name, pattern)]
    if not found:
        hint = suggest(pattern, (fault.name for fault in faults))
        raise CannotJudge(f"no fault is named {pattern}{hint or '; see --list'}")
    return found
