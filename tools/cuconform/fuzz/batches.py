"""What the searches of the compiler share: a way to run a batch."""

from __future__ import annotations

import itertools
import time
from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from cuconform.compiler import batch
from cuconform.fuzz.program import case_text
from cuconform.fuzz.search import Search, Tally
from cuconform.record import FAILING, CaseResult, Finding
from cuconform.runner.description import Description
from cuconform.support.pool import CORES, in_parallel


class Entry(NamedTuple):
    label: str  # of all its results
    target: int
    text: str


class Unjudged(Exception):
    """The driver cannot run a batch, for a cause that the tally now has."""


def failed(cause: str, result: str = "") -> CaseResult:
    """For a case that has not been run by itself."""
    return CaseResult("", "fail", [], 1, findings=[Finding("fail", cause, result=result)])


def compute_case(file: str, options: str = "") -> str:
    body = [*batch.ONE_VARIANT, f"compute {file} {options}".strip()]
    purpose = "The kernels compute what their PTX says."
    return case_text(purpose, ["compiler.program"], body, ["wrong: none"])


class Batches:
    def __init__(self, search: Search, tally: Tally, options: str = "") -> None:
        self._search, self._tally, self._options = search, tally, options
        self._case: Description | None = None
        self.checked = 0  # kernels

    def rounds(
        self, write: Callable[..., list[Entry]], size: int, arguments: Callable[[], tuple[Any, ...]]
    ) -> Generator[dict[str, str], None, None]:
        """Tries and counts the plan's kernels, and yields what is wrong in each batch.

        Workers call `write` with `size` numbers at a time, and the `arguments` of that moment.
        """
        tally, last = self._tally, self._search.plan.programs or 1 << 62
        tasks = ((range(at, min(at + size, last)), *arguments()) for at in range(0, last, size))
        with closing(in_parallel(write, tasks, CORES)) as written:
            parts = list(itertools.islice(written, CORES))
            while parts:
                before, began = self.checked, time.monotonic()
                wrong = self.wrong([entry for part in parts for entry in part])
                tally.seconds += time.monotonic() - began
                tally.programs += (count := self.checked - before)
                tally.variants += Counter({"pass": count - len(wrong), "fail": len(wrong)})
                self._search.listener.counted(tally.programs)
                # This gives the workers more to do while the caller keeps few cores busy.
                parts = list(itertools.islice(written, CORES))
                yield wrong

    def wrong(self, entries: Sequence[Entry]) -> dict[str, str]:
        """What is wrong, by label. After a crash, the search goes only as far as its cause."""
        if not entries:
            return {}
        search = self._search
        text = batch.module(max(each.target for each in entries), (each.text for each in entries))
        (search.scratch / "batch.ptx").write_text(text, encoding="utf-8")
        if not self._case:
            case = compute_case("batch.ptx", self._options)
            self._case = search.load(case, "batch.test").description
        assert self._case
        search.session.supervisor.forgive()
        outcome = search.session.supervisor.run(self._case, [0])[0]
        if not (reason := outcome.reason):
            self.checked += len(entries)
            return dict(line.partition(": ")[::2] for line in outcome.event.lines[1:])
        if reason.mistake:
            raise search.own_bug(text, reason.cause)
        if search.gpu_faulted:
            case = compute_case(search.save("batch", text, ".ptx").name)
            result = failed(reason.cause, reason.result)
            search.keep("gpu-fault", case, result, "a batch that is not shrunk")
        if reason.status in FAILING and not search.session.supervisor.gave_up:
            if len(entries) == 1:
                self.checked += 1
                return {entries[0].label: reason.cause}
            half = len(entries) // 2
            if found := self.wrong(entries[:half]) or self.wrong(entries[half:]):
                return found
        self._tally.variants[reason.status] += 1
        self._tally.causes[reason.status, reason.cause] += 1
        if reason.status in FAILING and not search.session.supervisor.gave_up:
            return {}  # it did not happen again, but the tally has failed
        raise Unjudged
