"""Makes a failing program as small as it can be while it fails in the same way."""

from __future__ import annotations

import itertools
import math
import time
from typing import Callable

from cuconform.fuzz.program import SHORT_CASE, Program
from cuconform.record import Axes, CaseResult, Finding

# Runs a case's text under the variants that agree with the axes. None if it has no such variant.
Trial = Callable[[str, Axes], "CaseResult | None"]

_STEADY_TRIES = 3
_RACY_TRIES = 8


def failures(result: CaseResult | None) -> list[Finding]:
    """Those that were seen, and not just inferred from an earlier crash."""
    return [each for each in result.failures if each.count > each.not_run] if result else []


class Shrinker:
    """`text` and `result` are always those of a run that failed, so it can stop at any time."""

    def __init__(self, program: Program, result: CaseResult, trial: Trial) -> None:
        self.program, self._trial = program, trial
        self._first = failures(result)[0]
        self.text, self.result = program.text(), result
        self._variant = self._first.example
        self.steady = False
        self._deadline = math.inf
        self.caveat = "shrinking was cut short"

    def _is_late(self) -> bool:
        return time.monotonic() > self._deadline

    def _fails(self, text: str) -> CaseResult | None:
        result = self._trial(text, self._variant)
        wanted = (self._first.status, self._first.call)
        return result if any((f.status, f.call) == wanted for f in failures(result)) else None

    def _fails_steadily(self, text: str) -> CaseResult | None:
        # A crash or a hang costs a new process, and is seldom a matter of luck.
        result = None
        for _ in range(_STEADY_TRIES if self._first.status == "fail" else 1):
            if not (result := self._fails(text)):
                break
        return result

    def _accepts(self, text: str) -> CaseResult | None:
        """A steady failure is never traded for one that needs luck, as one without its gate may."""
        if self.steady:
            return self._fails_steadily(text)
        tries = (self._fails(text) for _ in range(_RACY_TRIES) if not self._is_late())
        result = next(filter(None, tries), None)
        self.steady = bool(result and all(self._fails_steadily(text) for _ in range(2)))
        return result

    def run(self, seconds: float) -> None:
        self._deadline = time.monotonic() + seconds
        if not self._accepts(self.text):
            self._variant = {}
            if not self._accepts(self.text):
                if not self._is_late():
                    self.caveat = "it did not fail again, so it is not shrunk"
                return
        finished = self._descend()
        # Values differ between variants, so a shorter program may only fail in another.
        if finished and self._variant and self.text.count("\n") > SHORT_CASE:
            self._variant = {}
            finished = self._descend()
        if finished:
            self.caveat = "" if self.steady else "it does not fail every time"

    def _descend(self) -> bool:
        """False if time ran out before every simpler program had passed."""
        tried, position = {self.text}, 0
        while True:
            # After a success, the edits that have just failed wait for the next round.
            candidates = enumerate(self.program.simpler(self._first.example))
            for index, candidate in itertools.islice(candidates, position, None):
                if self._is_late():
                    return False
                if (text := candidate.text()) not in tried:
                    tried.add(text)
                    if result := self._accepts(text):
                        self.program, self.text, self.result = candidate, text, result
                        position = index
                        break
            else:
                if position == 0:
                    return True
                position = 0
