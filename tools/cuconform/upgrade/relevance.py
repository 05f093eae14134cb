"""Which failures and changes concern the user's programs. It ranks them, and judges nothing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from cuconform.console import usage
from cuconform.console.display import Line
from cuconform.diagnosis import leads
from cuconform.judging import accepted
from cuconform.profiles import triggers
from cuconform.profiles.marks import OWN_CASE, SEEN, Mark, Programs
from cuconform.record import FAILING, CaseResult, Record, function_of
from cuconform.support.errors import plural
from cuconform.upgrade.changes import Kind
from cuconform.upgrade.diff import Diff

_MOST_CASES = 20
_BY_AXIS = {"args": ("extra", "* arguments=packed"), "stream": ("-ptsz", "*_pt??")}


class Marker:
    """For the cases of one record."""

    def __init__(self, programs: Programs, run: Record) -> None:
        self._programs, self._run = programs, run
        self._leads: dict[str, set[str]] = {}
        for item in leads.items(run):
            for name in item.cases:
                self._leads.setdefault(name, set()).update(item.functions)

    def _suspects(self, case: CaseResult) -> set[str]:
        """The functions that the failure points to, or else those that the case is about."""
        findings = [each for each in case.findings if each.status != "pass"]
        blamed = {
            name for each in findings for name in (each.call, each.missing) if name[:2] == "cu"
        }
        if found := blamed | self._leads.get(case.name, set()):
            return found
        about = [self._run.rules[name].source for name in case.rules if name in self._run.rules]
        about += [case.purpose, *(each.name for each in case.observations)]
        written = {name for each in findings for name in each.writers}
        return written | set(re.findall(r"\bcu[A-Z][A-Za-z0-9]*", " ".join(about)))

    def mark(self, case: CaseResult) -> Mark:
        if case.name == OWN_CASE:
            return Mark(SEEN, -(2**63), "")
        case = replace(case)  # a defect explains it even if the user accepts none
        accepted.Expected().mark(self._run.driver, [case])
        defects = accepted.defects_in(self._run.driver, [case])
        if explaining := [each for each in defects if each.title in case.defects]:
            return min(self._programs.mark(defect.trigger) for defect in explaining)
        if case.area == "compiler":
            return self._programs.mark([triggers.COMPILES])
        names = sorted({function_of(name, revised=False) for name in self._suspects(case)})
        used = [n for n in names if any(p.calls_of(n) for p in self._programs.profiles.values())]
        trigger = ["|".join(used or names)] if names else []
        # Among a few variants, those that fail may share a value by chance.
        settings, failures = self._run.settings, case.failures
        if trigger and failures and not (settings.quick or settings.thin or settings.seconds):
            clauses = [clause for each in failures for clause in each.when or [{}]]
            for axis, (ending, condition) in _BY_AXIS.items():
                if all(v.endswith(ending) for each in clauses for v in each.get(axis, [""])):
                    trigger.append(condition)
        return self._programs.mark(trigger)


def rank(diff: Diff, old: Record, new: Record, programs: Programs) -> None:
    """Marks each change. Within its kind, what the programs do most comes first."""
    if not programs.profiles:
        return
    names, marks = {change.case for change in diff.changes}, {}
    for run in (old, new):
        marker = Marker(programs, run)
        for case in run.cases:
            # What was fixed is told by how it failed.
            if case.name in names and (case.name not in marks or case.status != "pass"):
                marks[case.name] = marker.mark(case)
    diff.changes = [
        replace(c, mark=marks[c.case].text) if c.kind is not Kind.COST else c for c in diff.changes
    ]
    diff.changes.sort(key=lambda change: (list(Kind).index(change.kind), marks[change.case][:2]))


def lines(
    programs: Programs, runs: Sequence[Record], diffs: Iterable[Diff] = (), *, verbose: bool = False
) -> list[Line]:
    """The failures that no diff has marked, the known defects, and what no case checked."""
    if not programs.profiles:
        return []
    changed = {change.case for diff in diffs for change in diff.changes} | {OWN_CASE}
    marks: dict[str, Mark] = {}
    for run in runs:
        marker = Marker(programs, run)
        for case in run.cases:
            if case.status in FAILING and not case.defects and case.name not in changed:
                mark = marker.mark(case)
                marks[case.name] = min(mark, marks.get(case.name, mark))
    ranked = sorted(marks, key=lambda name: (marks[name], name))
    shown = [Line(""), Line(f"Your program ({', '.join(programs.profiles)})", "bold")]
    shown += [
        usage.marked(name, marks[name]) for name in ranked[: None if verbose else _MOST_CASES]
    ]
    if not verbose and ranked[_MOST_CASES:]:
        shown.append(
            Line(f"  and {plural(len(ranked) - _MOST_CASES, 'more failure')}; see them with -v")
        )
    releases = sorted({run.driver.release for run in runs})
    defects = {each.title: each for release in releases for each in accepted.defects_of(release)}
    shown += usage.defect_lines(programs, defects.values(), verbose)
    checked = {function_of(symbol, revised=False) for run in runs for symbol in run.functions}
    symbols = (symbol for profile in programs.profiles.values() for symbol in profile.functions)
    if checked and (left := sorted({function_of(s, revised=False) for s in symbols} - checked)):
        shown.append(
            Line(f"  it uses these, which no case here checks: {', '.join(left)}", "yellow")
        )
    return shown + usage.gap_lines(programs)
