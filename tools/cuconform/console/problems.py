"""Failures and changes as the items of a verdict: each defect once, the most harmful first."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from cuconform.cases import known
from cuconform.cases.known import HARMS, Defect
from cuconform.console.screen import VERBOSE, Line, below
from cuconform.profiles import triggers
from cuconform.profiles.marks import SEEN, UNKNOWN, Mark, Programs
from cuconform.record import Finding
from cuconform.support.errors import plural

NOT_RUN = Line("known of this release, though its case was not run here")
# Nobody has said whether the wrong result of a new failure is data, so it is taken to be.
_GRAVITY = ["wrong result", *HARMS.values(), "lost coverage", "higher cost", "changed"]


class Problem(NamedTuple):
    harm: str
    lines: list[Line]  # the first says what it is, and the others are indented
    mark: Mark | None = None  # whether the user's programs do this
    defects: Sequence[Defect] = ()  # the known ones that account for it


def harm_of(failures: Iterable[Finding]) -> str:
    def of(finding: Finding) -> str:
        if finding.status != "fail" or finding.kind == "xid":
            return HARMS["crash"]
        if finding.kind in ("result", "missing", "revision"):
            return HARMS["refusal"]
        is_answer = re.fullmatch(r"cu\w+: \w+", finding.actual)
        return HARMS["wrong-answer"] if is_answer else _GRAVITY[0]

    return min(map(of, failures), key=_GRAVITY.index, default=_GRAVITY[0])


def of_defects(defects: Iterable[Defect], programs: Programs, *said: Line) -> list[Problem]:
    """For those that no case has shown here."""
    marks = ((programs.mark(each.trigger) if programs.profiles else None, each) for each in defects)
    return [Problem("", list(said), mark, [defect]) for mark, defect in marks]


def _described(defect: Defect, alike: list[Problem], style: str, detail: float) -> Problem:
    harm, mark = HARMS[defect.harm], alike[0].mark
    calls = "".join(defect.trigger[:1]).partition(" ")[0].replace("|", " or ")
    whom = "have PTX compiled" if calls == "*" else f"call {calls}"
    lines = [Line(f"it can touch only programs that {whom}", rank=detail)] * bool(
        calls and not mark
    )
    for number, each in enumerate(alike):
        lines += below(each.lines, 0, detail + 2 * number)
    is_met = mark and mark.rank == SEEN
    lines.append(Line(f"to avoid it: {defect.avoid}", "dim", 1.5 if is_met else 1 + detail))
    return Problem(harm, [Line(f"{harm}: {defect.title}", style), *below(lines)], mark)


def ranked(problems: Sequence[Problem], style: str = "", detail: float = VERBOSE) -> list[Problem]:
    """Failures first, and of those what the programs do. `detail` ranks what is under a defect."""
    found, by_title = [each for each in problems if not each.defects], defaultdict(list)
    for problem in problems:
        for defect in problem.defects:
            by_title[defect.title].append(problem)
    miscompiles: list[Problem] = []
    for defect in (each for title, each in known.defects().items() if title in by_title):
        into = miscompiles if defect.trigger == [triggers.COMPILES] else found
        into.append(_described(defect, by_title[defect.title], style, detail))
    if miscompiles[1:]:  # they concern the same programs, and would fill the screen
        head = Line(f"{miscompiles[0].harm}: {plural(len(miscompiles), 'miscompile')}", style)
        rest = (x for n, one in enumerate(miscompiles, 1) for x in below(one.lines, 2, detail + n))
        miscompiles = [miscompiles[0]._replace(lines=[head, *rest])]

    def importance(problem: Problem) -> tuple[int, ...]:
        mark = problem.mark or Mark(UNKNOWN, 0, "")
        gravity = _GRAVITY.index(problem.harm)
        return gravity > len(HARMS), mark.rank, gravity, mark.fewness

    return sorted(found + miscompiles, key=importance)


def told(problems: Iterable[Problem], opening: str = "") -> list[Line]:
    lines = []
    for _, (head, *rest), mark, _ in problems:
        marked = f" [{mark.text}]" if mark and mark.text else ""
        # A head that is cut short must not take its mark with it.
        apart = [Line(f" {marked}")] * bool(marked and head.text[160:])
        lines += [head._replace(text=opening + head.text + marked * (not apart)), *apart, *rest]
    return lines


def touching(problems: Sequence[Problem]) -> str:
    """Ends a sentence that has counted them. It is empty without a profile."""
    ranks = [each.mark.rank for each in problems if each.mark]
    count, open_ = ranks.count(SEEN), len(problems) - len(ranks) + ranks.count(UNKNOWN)
    said = f"; {count or 'none'} {'touch' if count > 1 else 'touches'} your program"
    return (said + f", and {open_} may" * bool(open_)) * bool(ranks)


def folded(head: str, texts: Iterable[str], rank: float = VERBOSE, style: str = "") -> list[Line]:
    """One item for many small things, if there are any."""
    body = [Line(f"  {text}", "", rank * n, rows=2) for n, text in enumerate(texts, 1)]
    return [Line(f"{head}: {len(body):,}", style), *body] * bool(body)
