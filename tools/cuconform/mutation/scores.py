"""The result of a mutation run, as it is written with --out, and in words."""

from __future__ import annotations

import textwrap
from collections import Counter
from dataclasses import dataclass, field

from cuconform.console.screen import Line
from cuconform.mutation.library import PICKED, SYSTEMATIC
from cuconform.record import Axes, Driver, Gpu
from cuconform.support.errors import plural

CAUGHT, SURVIVED, UNTRIGGERED, UNOBSERVABLE = "caught", "survived", "untriggered", "unobservable"
_STYLES = {CAUGHT: "green", SURVIVED: "bold red", UNTRIGGERED: "bold red", UNOBSERVABLE: "dim"}
_WIDTH = 100


@dataclass
class Catch:
    case: str
    how: str
    variants: list[Axes] = field(default_factory=list)  # that are enough to show it


@dataclass
class Score:
    fault: str
    group: str
    summary: str
    status: str
    catches: list[Catch] = field(default_factory=list)
    note: str = ""  # why it is unobservable, or what came short of a catch
    cases_run: int = 0
    seconds: float = 0.0


@dataclass
class Scores:
    format: int
    driver: Driver
    gpu: Gpu
    faults: list[Score]
    seconds: float = 0.0
    not_reached: list[str] = field(default_factory=list)  # faults, after an interruption
    unusable_cases: list[str] = field(default_factory=list)  # no variant passes without a fault
    untripped_rules: list[str] = field(default_factory=list)
    untripped_cases: list[str] = field(default_factory=list)
    left_out: int = 0  # faults in a function that no case calls, or that none sees fail
    uncalled_functions: list[str] = field(default_factory=list)

    def exit_code(self) -> int:
        if any(score.status in (SURVIVED, UNTRIGGERED) for score in self.faults):
            return 1
        return 2 if self.not_reached else 0


def score_lines(score: Score, *, verbose: bool) -> list[Line]:
    cases = ", ".join(catch.case for catch in score.catches)
    text = f"{score.status:<12} {score.fault}" + (f" by {cases}" if cases else "")
    lines = [Line(text, _STYLES[score.status])]
    details = [f"{catch.case}: {catch.how}" for catch in score.catches if verbose]
    if not score.catches:
        details = [score.summary, score.note]
    return lines + [Line(f"{'':<14} {detail[:200]}", "dim") for detail in details if detail]


def _listing(title: str, names: list[str]) -> list[Line]:
    if not names:
        return []
    body = textwrap.wrap(" ".join(names), _WIDTH, break_on_hyphens=False, break_long_words=False)
    return [
        Line(""),
        Line(f"{title} ({len(names)})", "bold"),
        *(Line(f"  {part}") for part in body),
    ]


def summary_lines(scores: Scores, *, with_untripped: bool) -> list[Line]:
    lines = _listing(
        "Cases left out, as they make no driver call or do not pass without a fault",
        scores.unusable_cases,
    )
    if with_untripped:
        lines += _listing("'must' rules that no fault tripped", scores.untripped_rules)
        lines += _listing("Cases that no fault tripped", scores.untripped_cases)
        lines += _listing("Functions that no case calls", scores.uncalled_functions)
    for status, title in ((SURVIVED, "Survived"), (UNTRIGGERED, "Never triggered")):
        lines += _listing(title, [each.fault for each in scores.faults if each.status == status])
    lines.append(Line(""))
    for group in (PICKED, SYSTEMATIC):
        if counts := Counter(each.status for each in scores.faults if each.group == group):
            rest = "".join(f", {n} {status}" for status, n in counts.items() if status != CAUGHT)
            lines.append(Line(f"{group}: {counts[CAUGHT]} of {sum(counts.values())} caught{rest}"))
    if scores.left_out:
        faults = plural(scores.left_out, "fault")
        lines.append(Line(f"left out: {faults} in functions that no case calls, or sees fail"))
    total = f"{plural(len(scores.faults), 'fault')} in {scores.seconds:.1f} s"
    if scores.not_reached:
        total += f"; interrupted with {len(scores.not_reached)} not reached"
    return [*lines, Line(total, "bold red" if scores.exit_code() else "bold")]
