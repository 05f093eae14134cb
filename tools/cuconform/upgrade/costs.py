"""Costs as part of a diff, and words for them."""

from __future__ import annotations

import math
from collections import Counter

from cuconform.console.display import Line
from cuconform.costs.verdict import BETTER, FELT_RATIO, SAME, UNDECIDED, WORSE, Verdict
from cuconform.record.units import show
from cuconform.upgrade.changes import Change, Kind

_MOST_LISTED = 8
ALARMING = "costs seem much higher, but the machine was busy; retry, or use --allow-inconclusive"
STYLES = {WORSE: "yellow", BETTER: "green", UNDECIDED: "dim", SAME: "dim"}


def ratio(found: Verdict) -> str:
    """With its interval. Nothing is a multiple of zero."""
    middle, low, high = (
        f"{float(f'{each:.3g}'):,g}" for each in (found.ratio, found.low, found.high)
    )
    return (f"x{middle}" + f" ({low} to {high})" * (low != high)) * (0 < found.ratio < math.inf)


def amounts(found: Verdict) -> tuple[str, str]:
    return show(found.old, found.figure.unit), show(found.new, found.figure.unit)


def line(found: Verdict) -> str:
    remarks = "; ".join(filter(None, [found.why * (found.word != UNDECIDED), ratio(found)]))
    text = f"{found.figure.case} {found.figure.label}: {' -> '.join(amounts(found))}"
    return text + f" [{remarks}]" * bool(remarks)


def largest_first(verdicts: list[Verdict]) -> list[Verdict]:
    """A change from nothing has no ratio, and is mostly small."""
    return sorted(verdicts, key=lambda each: -(each.size if each.size < math.inf else FELT_RATIO))


def changes(verdicts: list[Verdict]) -> list[Change]:
    """Those that a user would feel, case by case."""
    felt = largest_first([each for each in verdicts if each.felt])
    order = [each.figure.case for each in felt]
    return [
        Change(Kind.COST, v.figure.case, *amounts(v), v.figure.label, shift=ratio(v), mark=v.why)
        for v in sorted(felt, key=lambda each: order.index(each.figure.case))
    ]


def tally(verdicts: list[Verdict]) -> str:
    counts = Counter(each.word for each in verdicts)
    return "costs: " + ", ".join(f"{counts[word]:,} {word}" for word in STYLES if counts[word])


def caveats(verdicts: list[Verdict]) -> list[str]:
    counts = Counter(each.why for each in verdicts if each.word == UNDECIDED and each.why)
    return [f"{count:,} of the costs cannot be judged: {why}" for why, count in counts.items()]


def lines(verdicts: list[Verdict], *, verbose: bool) -> list[Line]:
    """All but those that are felt. Of the undecided, those that would matter if they were true."""
    shown, most = [], None if verbose else _MOST_LISTED
    for word, style in STYLES.items():
        least = 1 if verbose or word in (WORSE, BETTER) else 2 if word == UNDECIDED else math.nan
        rest = largest_first(
            [v for v in verdicts if v.word == word and not v.felt and v.size >= least]
        )
        shown += [Line(""), Line(f"Other costs: {word}", "bold")] if rest else []
        shown += [Line(f"  {line(each)}", style) for each in rest[:most]]
        if more := len(rest) - len(rest[:most]):
            shown.append(Line(f"  and {more:,} more; see them with -v"))
    return shown
