"""A verdict on many GPUs, in the one form that the terminal and every report are drawn from."""

from __future__ import annotations

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from cuconform.console import display, problems, usage
from cuconform.console.screen import STYLES, Line, Part, Screen, below, flat
from cuconform.record import FAILING, CaseResult
from cuconform.record.exits import GRAVEST_FIRST
from cuconform.support.errors import plural
from cuconform.upgrade import differences, nodelist, relevance, summary, wording
from cuconform.upgrade.diff import Diff
from cuconform.upgrade.folders import Folder, Member
from cuconform.upgrade.terms import Terms, other_module

_MOST_DETAILED = 40  # groups in a section, without -v
MOST_NAMED = 64  # more names than this are folded into ranges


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

    def _details(self, terms: Terms) -> list[Line]:
        """Its failures are left to the diff and to the norm, if those show them."""
        shown = {c.case for c in self.diff.changes if c.after in FAILING} | self.failed_in_norm
        cases = [case for case in self.failed if case.name not in shown]
        found = summary.failures(self.members[0].run, cases, terms.programs)
        worse = differences.worse(self.diff, terms)
        fails = Part("", problems.told(problems.ranked(found, "red", 1)), 5)
        caveats = Part("", wording.caveat_lines(self.diff), 9)
        return flat([caveats, *differences.parts(self.diff, worse, strict=terms.strict), fails])

    def lines(self, terms: Terms, *, in_full: bool = True) -> list[Line]:
        title = f"{self.title}: {', '.join(gpu_names(self.members))}"
        lines = [Line(title, STYLES[self.code], about=f"group-{self.members[0].name}")]
        lines.append(Line(f"  {self.summary}"))
        if failing := ", ".join(case.name for case in self.failed):
            lines.append(Line(f"  failing: {failing}", "red", 0.01, rows=2))
        return lines + below(self._details(terms) if in_full else [], 2, 0.1)


@dataclass
class Note:
    text: str
    names: list[str] = field(default_factory=list)
    code: int = 0  # the exit code that it calls for
    style: str = "yellow"
    nodes: set[str] = field(default_factory=set)  # those that it marks

    def line(self) -> Line:
        text = f"{self.text}: {', '.join(self.names)}" if self.names else self.text
        return Line(text, self.style, rows=8 if self.code else 2)


@dataclass
class Survey:
    code: int
    headline: str
    detail: str
    sides: dict[str, list[Member]]  # a fleet has one side, with no name
    sections: dict[str, list[Group]]  # by their titles
    notes: list[Note]
    terms: Terms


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
            notes.append(Note(text, names, 1, "red", {member.node for member in alike}))
        else:
            notes.append(Note(text, names, style="yellow" if notes else ""))
    return notes


def off_driver(members: list[Member], terms: Terms) -> str:
    """For the last line."""
    count = sum(not terms.wants(member.run.driver) for member in members)
    return f"; {count:,} not on {terms.want_driver}" * bool(terms.want_driver)


def file_notes(*folders: Folder) -> list[Note]:
    skipped = [path for folder in folders for path in folder.skipped]
    notes = [Note("unreadable", [why], 2) for folder in folders for why in folder.unreadable]
    return notes + [Note("warning: skipped, as backups or no records", skipped)] * bool(skipped)


def screen_of(survey: Survey, *, verbose: bool = False) -> Screen:
    """What calls for an exit code comes first, and the other notes last."""
    grave = sorted((note for note in survey.notes if note.code), key=lambda note: note.code)
    simulated = any(each.run.driver.reference for side in survey.sides.values() for each in side)
    first = [Line(display.REFERENCE_NOTICE, "yellow")] * simulated
    first += [note.line() for note in grave]
    sections, programs = [], survey.terms.programs
    for title, section in (each for each in survey.sections.items() if each[1]):
        groups, lines = sorted(section, key=lambda g: GRAVEST_FIRST.index(g.code)), []
        for number, group in enumerate(groups):
            lines += group.lines(survey.terms, in_full=verbose or number < _MOST_DETAILED)
        tone = ("good", "bad", "open")[groups[0].code]
        sections.append(Part(title, lines, 4 if groups[0].code else 2, tone))
    every = [group for section in survey.sections.values() for group in section]
    runs = [group.members[0].run for group in every]
    own = usage.defect_lines(programs, {run.driver.release for run in runs})
    parts = [
        Part("", first, 6, "open"),
        *sorted(sections, key=lambda part: -part.weight),
        Part("Your program", [*own, *relevance.unchecked(programs, runs)], 2),
        Part("", [note.line() for note in survey.notes if not note.code], 5),
    ]
    sides = " to ".join(drivers_of(each) for side, each in survey.sides.items() if side)
    style = STYLES[survey.code or 2 * any(group.diff.foretold for group in every)]
    answer = Line(survey.headline + f" from {sides}" * bool(sides) + ".", style)
    tally = Line(f"{survey.headline}. {survey.detail}.", style)
    return Screen(survey.code, survey.headline, answer, parts, tally)
