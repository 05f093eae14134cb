"""What gets worse, what gets better and what only differs, as parts of a verdict."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import chain, zip_longest

from cuconform.console import problems
from cuconform.console.problems import Problem, folded, ranked, told
from cuconform.console.screen import VERBOSE, Line, Part, below
from cuconform.costs.verdict import BETTER, WORSE
from cuconform.upgrade import costs, wording
from cuconform.upgrade.changes import Change, Kind
from cuconform.upgrade.diff import Diff
from cuconform.upgrade.terms import Terms

_LABELS = {Kind.LOST: "lost coverage", Kind.COST: "higher cost", Kind.CHANGED: "changed"}


def _observed(changes: list[Change]) -> Problem:
    """What the user's programs call matters most, and then a call that no longer succeeds."""
    changes.sort(key=lambda c: (c.mark or (), "SUCCESS" not in c.before, "SUCCESS" not in c.after))
    first = changes[0]
    subject = re.sub(r"^Records |\.$", "", "".join(each.text for each in first.background))
    lines = [Line(f"{first.case}: {subject}".removesuffix(": "), about=first.case)]
    for number, change in enumerate(changes):
        lines.append(Line(f"  {wording.meaning(change)}", rank=number, rows=2))
        lines += below(wording.change_lines([change]), 4, VERBOSE)
    return Problem("changed", lines, first.mark)


def _problem(changes: list[Change], style: str) -> Problem:
    first = changes[0]
    if first.kind is Kind.OBSERVATION:
        return _observed(changes)
    harm = _LABELS.get(first.kind) or problems.harm_of(f for c in changes for f in c.findings)
    label = f"{harm}: " * (not first.defects and first.kind not in (Kind.FIX, Kind.OTHER))
    opening, *lines = wording.change_lines(changes)
    # A defect's title says what the purpose would.
    lines += [x._replace(rank=20) if first.defects and x.rank == 1 else x for x in first.background]
    head = Line(f"{label}{first.case}: {opening.text}", style, about=first.case)
    return Problem(harm, [head, *below(lines)], first.mark, first.defects)


def _problems(changes: Iterable[Change], style: str = "") -> list[Problem]:
    """One for each case and kind, and for each cost."""
    alike: dict[object, list[Change]] = defaultdict(list)
    for change in changes:
        alike[change.kind, change.subject].append(change)
    return [_problem(each, style) for each in alike.values()]


def worse(diff: Diff, terms: Terms) -> list[Problem]:
    """All that makes the exit code 1 or would if it ran, and then what --expect accepts."""
    found = _problems((each for each in diff.changes if each.counts(terms.strict)), "red")
    found += problems.of_defects(diff.foretold, terms.programs, problems.NOT_RUN)
    return ranked(found, "red", 0) + ranked(_problems(diff.of_kind(Kind.KNOWN)), "yellow", 1)


def _costs(diff: Diff, word: str) -> list[str]:
    found = costs.largest_first([v for v in diff.costs if v.word == word and not v.felt])
    return list(map(costs.line, found))


def _listed(changes: Iterable[Change]) -> list[str]:
    return [f"{each.case} {wording.change_lines([each])[0].text}" for each in changes]


def parts(diff: Diff, worsened: list[Problem], *, strict: bool) -> list[Part]:
    slower = folded("costs that rise by too little to count", _costs(diff, WORSE), 0.7, "yellow")
    # Fixes and savings take turns, so that a short screen has the best of both.
    fixed = ranked(_problems(diff.of_kind(Kind.FIX)))
    fixes = ([x[0], *below(x[1:], 0, VERBOSE)] for x in (told([one], "fixed, ") for one in fixed))
    savings = ([Line(f"lower cost: {text}")] for text in _costs(diff, BETTER))
    better = [x for pair in zip_longest(fixes, savings, fillvalue=()) for x in chain(*pair)]
    gained = [change for change in diff.of_kind(Kind.OTHER) if change.after == "pass"]
    better += folded("cases that pass, and had no verdict before", _listed(gained))
    minor = (Kind.CHANGED, Kind.OBSERVATION) * (not strict) + (Kind.OTHER,)
    rest = [c for c in diff.changes if c.kind in minor and (c.observation or c.after != "pass")]
    # Which error a call gives matters least, and so does what a bad argument earns.
    rest.sort(key=lambda c: c.case.startswith("answers/") or "was with" in wording.meaning(c))
    other = told(ranked(_problems(rest)))
    for heading, names in diff.surface.items():
        is_loss = "vanished" in heading or "no longer" in heading
        other = folded(heading, names, 1) + other if is_loss else other + folded(heading, names, 9)
    for kind in (Kind.ADDED, Kind.EDITED):
        other += folded(kind.heading, _listed(diff.of_kind(kind)), 9)
    return [
        Part("Gets worse", told(worsened) + slower, 4, "bad"),
        Part("Gets better", better, 2.6, "good"),
        Part("Other changes, which do not count", other, 0.9, "open"),
    ]
