"""What every kind of report opens with: the verdict, and the facts of each run."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Callable

from cuconform.console import display
from cuconform.console.screen import Part, Screen
from cuconform.record import Record, api_version
from cuconform.record.exits import GRAVEST_FIRST
from cuconform.runner import drivers
from cuconform.support.errors import one_line
from cuconform.upgrade import summary, wording
from cuconform.upgrade.diff import Diff, settings_of
from cuconform.upgrade.terms import Terms

_FACTS: dict[str, Callable[[Record], str]] = {
    "Result": lambda run: display.totals(run).text,
    "Library": lambda run: run.driver.path,
    "SHA-256": lambda run: run.driver.sha256[:16],
    "JIT library": lambda run: ", ".join(path.name for path in drivers.loaded_jit(run.driver)),
    "CUDA API": lambda run: api_version(v) if (v := run.driver.api_version) else "",
    "Kernel module": lambda run: run.driver.kernel_version,
    "Device": lambda run: run.gpu.name and f"{run.gpu.name}, sm_{run.gpu.sm}",
    "UUID": lambda run: run.gpu.uuid,
    "Host": lambda run: ", ".join(filter(None, (run.host.name, run.host.system))),
    "Settings": lambda run: ", ".join(f"{k}={v}" for k, v in settings_of(run).items() if v),
    "Started": lambda run: run.started,
    "cuconform": lambda run: run.suite_version,
}


@dataclass
class Overview:
    runs: list[Record]
    diffs: list[Diff]  # of the first run with each of the others
    terms: Terms
    measured: list[Part] = field(default_factory=list)  # for each diff, if `compare` ran a program

    @classmethod
    def of(cls, runs: list[Record], terms: Terms | None = None) -> Overview:
        terms = terms or Terms()
        return cls(runs, [terms.diff(runs[0], run) for run in runs[1:]], terms)

    @property
    def labels(self) -> list[str]:
        names = [wording.driver_name(run) for run in self.runs]
        uses = Counter(names)
        return [f"{name} (run {n})" if uses[name] > 1 else name for n, name in enumerate(names, 1)]

    def facts(self) -> list[tuple[str, list[str]]]:
        rows = ((name, [one_line(fact(run)) for run in self.runs]) for name, fact in _FACTS.items())
        return [(name, values) for name, values in rows if any(values)]

    @property
    def titles(self) -> list[str]:
        baseline, *others = self.labels
        return [f"{baseline} → {label}" for label in others]

    @cached_property
    def screens(self) -> list[Screen]:
        """One for each diff, or else for the lone run."""
        first, *others = self.runs
        return [
            summary.of_diff(first, run, diff, self.terms, *self.measured[n : n + 1])
            for n, (run, diff) in enumerate(zip(others, self.diffs))
        ] or [summary.of_run(first, self.terms, *summary.notice(first))]

    def verdict(self) -> Screen:
        return min(self.screens, key=lambda each: GRAVEST_FIRST.index(each.code))
