"""Costs as part of a diff, and words for them."""

import math
from collections import Counter

from cuconform.costs.verdict import BETTER, FELT_RATIO, SAME, UNDECIDED, WORSE, Verdict
from cuconform.profiles.marks import SEEN, Mark
from cuconform.record.units import show
from cuconform.upgrade.changes import Change, Kind

ALARMING = "costs seem much higher, but the machine was busy; retry, or use --allow-inconclusive"
_GROSS, _TORN = 3, "most samples are over three times as high, but not all; -v lists them"
WORDS = (WORSE, BETTER, UNDECIDED, SAME)


def ratio(found: Verdict) -> str:
    """With its interval. Nothing is a multiple of zero."""
    middle, low, high = (
        f"{float(f'{each:.3g}'):,g}" for each in (found.ratio, found.low, found.high)
    )
    return (f"x{middle}" + f" ({low} to {high})" * (low != high)) * (0 < found.ratio < math.inf)


def amounts(found: Verdict) -> tuple[str, str]:
    return show(found.old, found.figure.unit), show(found.new, found.figure.unit)


def line(found: Verdict) -> str:
    subject = found.figure.case.removeprefix("cost/").removesuffix(".test")
    text = f"{subject}: {found.figure.label}: {' -> '.join(amounts(found))}"
    return text + f" [{found.why}]" * bool(found.why and found.word != UNDECIDED)


def largest_first(verdicts: list[Verdict]) -> list[Verdict]:
    """A change from nothing has no ratio, and is mostly small."""
    return sorted(verdicts, key=lambda each: -(each.size if each.size < math.inf else FELT_RATIO))


def changes(verdicts: list[Verdict]) -> list[Change]:
    """Those that a user would feel. One that has a `why` is made by the user's programs."""
    return [
        Change(Kind.COST, v.figure.case, *amounts(v), v.figure.label, shift=ratio(v), mark=mark)
        for v in largest_first([each for each in verdicts if each.felt])
        for mark in [Mark(SEEN, 0, v.why) if v.why else None]
    ]


def tally(verdicts: list[Verdict]) -> str:
    counts = Counter(each.word for each in verdicts)
    return "costs: " + ", ".join(f"{counts[word]:,} {word}" for word in WORDS if counts[word])


def caveats(verdicts: list[Verdict]) -> list[str]:
    whys = (v.why or _TORN * (v.ratio > _GROSS) for v in verdicts if v.word == UNDECIDED)
    counts = Counter(filter(None, whys))
    return [f"{count:,} of the costs cannot be judged: {why}" for why, count in counts.items()]
