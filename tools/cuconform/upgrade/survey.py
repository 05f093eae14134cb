"""A verdict on many GPUs, in the one form that the terminal and every report are drawn from."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from cuconform.console import display
from cuconform.console.display import Line
from cuconform.profiles.marks import Programs
from cuconform.record import CaseResult
from cuconform.support.errors import plural
from cuconform.upgrade import nodelist, relevance, wording
from cuconform.upgrade.changes import Kind, background_of
from cuconform.upgrade.diff import Diff
from cuconform.upgrade.folders import Folder, Member
from cuconform.upgrade.terms import Terms, other_module

MOST_NAMED = 64  # more names than this are folded into ranges
_MOST_DETAILED = 10
_MOST_UNREADABLE = 20


@dataclass
class Group:
    """GPUs that behave alike."""

    members: list[Member]
    code: int
    title: str
    summary: str
    diff: Diff = field(default_factory=Diff)
    failed: list[CaseResult] = field(default_factory=list)
    failed_in_norm: set[str] = field(default_factory=set)  # for an odd group

    @property
    def unexplained(self) -> list[CaseResult]:
        """The failed cases that neither the diff nor the norm shows."""
        shown = {
            change.case for change in self.diff.changes if change.findings or change.background
        }
        shown |= self.failed_in_norm
        return [case for case in self.failed if case.name not in shown]

    @property
    def to_report(self) -> list[CaseResult]:
        """The cases that failed or regressed."""
        names = {case.name for case in self.failed}
        names |= {change.case for change in self.diff.of_kind(Kind.REGRESSION)}
        return [case for case in self.members[0].run.cases if case.name in names]

    def background(self, case: CaseResult) -> list[str]:
        return background_of(case, self.members[0].run.rules)

    def lines(self, *, verbose: bool, in_full: bool = True) -> list[Line]:
        body = [Line(self.summary), *wording.caveat_lines(self.diff)]
        if self.failed:
            names = wording.some([case.name for case in self.failed], verbose=verbose)
            body.append(Line(f"failing: {names}", "red"))
        if in_full:
            for case in self.unexplained[: None if verbose else _MOST_DETAILED]:
                about = wording.background_lines(self.background(case))
                findings = wording.finding_lines(case.failures, verbose=verbose)
                body += [Line(f"  {case.name}"), *wording.indented(about + findings, 4)]
            body += wording.change_lines(self.diff, verbose=verbose)
        names = wording.some([member.name for member in self.members], verbose=verbose)
        title = Line(f"{self.title}: {names}", wording.VERDICT_STYLES[self.code])
        return [title, *wording.indented(body, 2)]


@dataclass
class Section:
    title: str
    groups: list[Group]


@dataclass
class Note:
    text: str
    names: list[str] = field(default_factory=list)
    code: int = 0  # the exit code that it calls for
    style: str = "yellow"
    whole: bool = False  # its names are never cut short
    nodes: set[str] = field(default_factory=set)  # those that it leaves with no verdict

    def line(self, *, verbose: bool) -> Line:
        names = wording.some(self.names, verbose=verbose or self.whole)
        return Line(f"{self.text}: {names}" if names else self.text, self.style)


@dataclass
class Survey:
    code: int
    headline: str
    detail: str
    sides: dict[str, list[Member]]  # a fleet has one side, with no name
    sections: list[Section]
    notes: list[Note]
    unreadable: list[str]  # each names the file and the cause
    off_driver: list[Member]
    programs: Programs

    @property
    def groups(self) -> list[Group]:
        return [group for section in self.sections for group in section.groups]

    def relevance(self, *, verbose: bool = False) -> list[Line]:
        runs = [group.members[0].run for group in self.groups]
        diffs = [group.diff for group in self.groups]
        return relevance.lines(self.programs, runs, diffs, verbose=verbose)

    @property
    def on_reference(self) -> bool:
        return any(member.run.driver.reference for side in self.sides.values() for member in side)


def gpu_names(members: list[Member]) -> list[str]:
    """Every GPU, one by one if they are few, and otherwise as in `gpu[001-512]:[0-7]`."""
    if len(members) <= MOST_NAMED:
        return [member.name for member in members]
    ordinals: dict[str, set[int]] = defaultdict(set)
    for member in members:
        ordinals[member.run.host.name].add(member.run.gpu.ordinal)
    nodes: dict[str, list[str]] = defaultdict(list)
    for node in sorted(filter(None, ordinals), key=lambda name: (len(name), name)):
        spans = nodelist.fold([str(ordinal) for ordinal in sorted(ordinals[node])])
        joined = ",".join(span.strip("[]") for span in spans)
        nodes[joined if joined.isdigit() else f"[{joined}]"].append(node)
    folded = [f"{span}:{gpus}" for gpus, names in nodes.items() for span in nodelist.fold(names)]
    return folded + [member.name for member in members if not member.run.host.name]


def drivers_of(members: list[Member]) -> str:
    counts = Counter(wording.driver_name(member.run) for member in members)
    return ", ".join(f"{plural(count, 'GPU')} on {name}" for name, count in counts.most_common())


def driver_notes(members: list[Member], terms: Terms) -> list[Note]:
    """Names the GPUs of each driver, the commonest first."""
    releases: dict[str, list[Member]] = defaultdict(list)
    for member in members:
        releases[wording.driver_name(member.run) + other_module(member.run)].append(member)
    notes: list[Note] = []
    for release, alike in sorted(releases.items(), key=lambda each: -len(each[1])):
        text, names = f"{plural(len(alike), 'GPU')} on {release}", gpu_names(alike)
        if not terms.wants(alike[0].run.driver):
            unknown = "" if alike[0].run.driver.version else ", of no known version"
            text = f"wrong driver: {text}{unknown}, not {terms.want_driver}"
            notes.append(Note(text, names, 1, "red", whole=True))
        else:
            few = bool(notes) and len(names) <= MOST_NAMED
            notes.append(Note(text, names, style="yellow" if notes else "", whole=few))
    return notes


def off_driver(members: list[Member], terms: Terms) -> list[Member]:
    return [member for member in members if not terms.wants(member.run.driver)]


def skipped_notes(*folders: Folder) -> list[Note]:
    skipped = [path for folder in folders for path in folder.skipped]
    return [Note("warning: skipped, as backups or no records", skipped)] if skipped else []


def lines(survey: Survey, *, verbose: bool) -> list[Line]:
    """For a terminal. The verdict comes last."""
    shown = [Line(f"{side}  {drivers_of(each)}") for side, each in survey.sides.items() if side]
    shown += [Line(display.REFERENCE_NOTICE, "yellow")] if survey.on_reference else []
    shown += [Line("")] if shown else []
    for section in survey.sections:
        shown += [Line(section.title, "bold")] if section.title else []
        for number, group in enumerate(section.groups):
            own = group.lines(verbose=verbose, in_full=verbose or number <= _MOST_DETAILED)
            shown += wording.indented(own, 2 if section.title else 0)
        shown.append(Line(""))
    shown += [*marked[1:], Line("")] if (marked := survey.relevance(verbose=verbose)) else []
    shown += [note.line(verbose=verbose) for note in survey.notes]
    unreadable = survey.unreadable[: None if verbose else _MOST_UNREADABLE]
    shown += [Line(f"unreadable: {problem}", "yellow") for problem in unreadable]
    if more := len(survey.unreadable) - len(unreadable):
        shown.append(Line(f"and {plural(more, 'more unreadable file')}; use -v", "yellow"))
    return [*shown, wording.Verdict(survey.code, survey.headline, survey.detail).line()]
