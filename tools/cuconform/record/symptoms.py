"""Whether two failures of a variant are the same one."""

from __future__ import annotations

import glob
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from cuconform.record.axes import cells_mask
from cuconform.record.model import FAILING, Axes, CaseResult, Finding

# Addresses, stray memory and the counts of a race differ from run to run.
_NOISE = re.compile(r"\b0x[0-9a-fA-F]{5,}|[0-9]{4,}")


def _pattern(text: str) -> str:
    return _NOISE.sub("*", glob.escape(text))


def _worded_anew(finding: Finding) -> bool:
    """A promise that the runner checks itself has a cause of its own in each variant."""
    return bool(finding.line and not (finding.call or finding.expected or finding.actual))


def _actual(finding: Finding) -> str:
    return finding.cause if _worded_anew(finding) else finding.actual


@dataclass
class Symptom:
    """`cause` and `actual` are globs. Whatever is empty matches anything."""

    cause: str = ""
    line: int = 0
    actual: str = ""
    example: Axes = field(default_factory=dict)  # where `actual` was seen, if not in every variant

    @classmethod
    def of(cls, finding: Finding) -> Symptom:
        cause = "" if _worded_anew(finding) else _pattern(finding.cause)
        actual = _pattern(_actual(finding))
        return cls(
            cause, finding.line, actual, finding.example if actual and finding.texts != 1 else {}
        )

    def matches(self, finding: Finding) -> bool:
        # A finding keeps the text of its first variant alone.
        comparable = self.actual and self.example in ({}, finding.example)
        is_literal = not re.search(r"(?<!\[)[*?]", self.actual)
        if self.actual and not self.example and is_literal and finding.texts > 1:
            return False
        return (
            (not self.cause or fnmatchcase(finding.cause, self.cause))
            and self.line in (0, finding.line)
            and (not comparable or fnmatchcase(_actual(finding), self.actual))
        )


def findings_by_cell(case: CaseResult) -> dict[int, Finding]:
    """Why each variant failed."""
    return {
        cell: finding
        for finding in case.findings
        if finding.status in FAILING
        for cell, bit in enumerate(f"{cells_mask(finding.cells, len(case.verdicts)):b}"[::-1])
        if bit == "1"
    }
