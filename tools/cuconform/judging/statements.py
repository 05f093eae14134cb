"""Judges a case that has the usual RUN line, and learns more of its failures."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass, field

from cuconform.cases.loader import Case
from cuconform.checking.filecheck import FileCheck
from cuconform.judging import calls, results
from cuconform.judging.devices import Devices
from cuconform.judging.judge import Checker, run_variants
from cuconform.judging.verdict import Judged
from cuconform.record import CaseResult, Finding
from cuconform.record.axes import parse_cells
from cuconform.runner.description import Description
from cuconform.runner.events import Variant
from cuconform.support.errors import Stopped

ASKING_SECONDS = 10.0  # in all, for running variants again to learn their calls


@dataclass
class Statements:
    devices: Devices
    filecheck: FileCheck
    trace: bool
    _asking: float = 0.0
    _traced: set[tuple[str, str]] = field(default_factory=set)

    def _trace_death(self, description: Description, index: int, death: Finding) -> None:
        """Once for each cause, and again as long as there is time, since it takes a process."""
        supervisor, began = self.devices.supervisor, time.monotonic()
        fresh = (death.cause, death.frame) not in self._traced
        if not supervisor.gave_up and (fresh or self._asking < ASKING_SECONDS / 2):
            self._traced.add((death.cause, death.frame))
            death.trace = results.excerpt(supervisor.fatal_trace(description, index, death.call))
            self._asking += 0 if fresh else time.monotonic() - began

    def judge(
        self,
        case: Case,
        variants: list[int],
        result: CaseResult,
        earlier: dict[int, Judged],
        explain: bool,
    ) -> dict[int, Judged]:
        description, supervisor = case.description, self.devices.supervisor
        assert description
        if case.needs_two_devices:
            with supervisor.alone():
                description, variants = description.paired(self.devices.take_peers(), variants)
        checker = Checker(self.filecheck, case.path, case.directives.checks)
        # To run an isolated variant again for its trace would take another process.
        trace = self.trace or (explain and description.isolated and not supervisor.measuring)
        earlier.update(run_variants(supervisor, checker, description, variants, trace))
        width, places = len(description.matrix), description.variants
        index_of = {places[index][0] * width + places[index][1]: index for index in sorted(earlier)}
        cells = {cell: earlier[index] for cell, index in index_of.items()}
        result.programs, result.matrix = description.programs, description.matrix
        results.fill_in(result, cells)
        first = next((finding for finding in result.findings if finding.status == "fail"), None)
        by_itself: dict[int, list[str]] = {}  # the calls of a cell

        def again(cell: int, *, trace: bool = False) -> Variant:
            """Only for its calls and bytes: the verdict stands whatever happens this time."""
            [outcome] = supervisor.run(description, [index_of[cell]], 0, trace).values()
            by_itself[cell] = outcome.event.first_calls
            return outcome.event

        def alone(cell: int) -> list[str] | None:
            if description.isolated:
                return cells[cell].event.first_calls
            if not explain or case.needs_own_process or self._asking > ASKING_SECONDS:
                return None
            if cell not in by_itself:
                before = supervisor.seconds[case.path]
                again(cell)
                self._asking += supervisor.seconds[case.path] - before
                supervisor.seconds[case.path] = before
            return by_itself[cell]

        with suppress(Stopped):
            if first and explain and not first.trace:
                results.attach_trace(first, again(next(parse_cells(first.cells)), trace=True))
            fatal = (f for f in result.failures if f.kind == "death" and f.not_run < f.count)
            if (death := next(fatal, None)) and explain and not death.trace:
                ran = (cell for cell in parse_cells(death.cells) if not cells[cell].outcome.skipped)
                self._trace_death(description, index_of[next(ran)], death)
            calls.note_calls(result, cells, case.directives.text, alone)
        return cells
