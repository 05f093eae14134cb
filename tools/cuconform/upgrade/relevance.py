"""What failures and changes mean to the user's programs. It judges nothing."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

from cuconform.console import display, usage
from cuconform.console.screen import Line, below
from cuconform.diagnosis import leads
from cuconform.judging import accepted
from cuconform.profiles import triggers
from cuconform.profiles.marks import OWN_CASE, SEEN, Mark, Programs
from cuconform.record import FAILING, CaseResult, Record, function_of
from cuconform.upgrade.changes import Kind
from cuconform.upgrade.diff import Diff

_BY_AXIS = {"args": ("extra", "* arguments=packed"), "stream": ("-ptsz", "*_pt??")}


class Marker:
    """For the cases of one record."""

    def __init__(self, programs: Programs, run: Record) -> None:
        self._programs, self._run = programs, run
        self._leads: dict[str, set[str]] = {}
        for item in leads.items(run) if programs.profiles else []:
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
        return written | set(leads.FUNCTION.findall(" ".join(about)))

    def mark(self, case: CaseResult, calls: Sequence[str] = ()) -> Mark | None:
        if case.name == OWN_CASE:
            return Mark(SEEN, -(2**63), "")
        if not self._programs.profiles:
            return None
        if explaining := accepted.explaining(self._run.driver, case):
            return min(self._programs.mark(defect.trigger) for defect in explaining)
        if case.area == "compiler":
            return self._programs.mark([triggers.COMPILES])
        names = sorted({function_of(name, revised=False) for name in calls or self._suspects(case)})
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


def remarks(run: Record, case: CaseResult) -> list[Line]:
    text = accepted.remark(run.driver, case)
    return [Line(text, "yellow", 4)] * bool(text)


def explain(diff: Diff, old: Record, new: Record, programs: Programs) -> None:
    """Gives each change what a reader needs to weigh it. A fix is told by how the case failed."""
    sides = [(r, Marker(programs, r), {case.name: case for case in r.cases}) for r in (old, new)]
    if release := old.driver.release:
        diff.foretold = [each for each in accepted.not_run(new) if not each.may_be_in(release)]
    for number, change in enumerate(diff.changes):
        if change.kind not in (Kind.COST, Kind.ADDED, Kind.EDITED):
            run, marker, cases = sides[change.kind is not Kind.FIX and change.case in sides[1][2]]
            case = cases[change.case]
            answered = f"{change.after} {change.when}" * bool(change.observation)
            mark = marker.mark(case, leads.FUNCTION.findall(answered))
            told = replace(change, mark=mark, background=[Line(case.purpose, rank=1)])
            if not change.observation and (change.after in FAILING or change.kind is Kind.FIX):
                told.defects = accepted.explaining(run.driver, case)
            if change.kind is Kind.FIX:  # a defect that comes and goes has not been fixed
                told.defects = [x for x in told.defects if new.driver.release not in x.seen]
            if change.after in FAILING:
                told.background = remarks(run, case) * (not change.known)
                told.background += display.background(case, run.rules)
            diff.changes[number] = told


def unchecked(programs: Programs, runs: Sequence[Record]) -> Iterator[Line]:
    """What the programs do that these runs say nothing about."""
    checked = {function_of(symbol, revised=False) for run in runs for symbol in run.functions}
    symbols = (symbol for profile in programs.profiles.values() for symbol in profile.functions)
    if checked and (left := sorted({function_of(s, revised=False) for s in symbols} - checked)):
        yield Line(f"your program uses these, which no case here checks: {', '.join(left)}")
    yield from below(usage.gap_lines(programs), -2)
