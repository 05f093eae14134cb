"""Groups the GPUs of a fleet that behave alike, and finds the odd ones out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from cuconform.console import display
from cuconform.judging import accepted
from cuconform.record import FAILING, exits
from cuconform.record.exits import worst_exit_code
from cuconform.support.errors import plural
from cuconform.upgrade import absences, relevance, slow, survey
from cuconform.upgrade.diff import ChangeCache, Diff, diff_records
from cuconform.upgrade.folders import Folder, Member, identities, read_folder
from cuconform.upgrade.nodelist import NodeList
from cuconform.upgrade.survey import Group, Note, Survey
from cuconform.upgrade.terms import Terms


def _rank(members: list[Member]) -> tuple[bool, int, int]:
    """The norm is the largest group that finished. In a tie, it is the one that passed most."""
    run = members[0].run
    passed = sum(case.status == "pass" for case in run.cases)
    return bool(run.incomplete or run.gave_up or run.contradiction), -len(members), -passed


def alike_by_model(members: list[Member]) -> dict[str, list[list[Member]]]:
    """For each model, the lists of GPUs that behave alike, with the norm first."""
    alike: dict[str, dict[object, list[Member]]] = defaultdict(lambda: defaultdict(list))
    for member in members:
        run = member.run
        ending = (run.incomplete, bool(run.not_reached), bool(run.gave_up), run.contradiction)
        alike[member.model][member.behaviour, ending].append(member)
    return {model: sorted(alike[model].values(), key=_rank) for model in sorted(alike)}


def _group(members: list[Member], norm: Member, terms: Terms, cache: ChangeCache) -> Group:
    run, odd, diff = members[0].run, members[0] is not norm, Diff()
    if odd:
        found = diff_records(norm.run, run, cache, excuse=lambda _, case: case.expected_failure)
        diff = Diff(found.changes, [text for text in found.warnings if "settings" in text])
        relevance.explain(diff, norm.run, run, terms.programs)
    if why := exits.why_unjudged(run, allow_inconclusive=terms.allow_inconclusive):
        diff.unjudged.append(why)
    # The run's own exit code weighs its failures and its inconclusive cases.
    waived = ("inconclusive", *FAILING)
    others = Diff([c for c in diff.changes if c.observation or c.after not in waived])
    code = exits.exit_code(run, allow_inconclusive=terms.allow_inconclusive)
    return Group(
        members,
        code or others.exit_code(strict=terms.strict),
        f"{'odd' if odd else 'norm'}: {survey.drivers_of(members)}",
        ", ".join(display.status_counts(run)),
        diff,
        [case for case in run.cases if case.failed],
        {case.name for case in norm.run.cases if odd and case.failed},
    )


def _notes(folder: Folder, terms: Terms) -> Iterator[Note]:
    yield from survey.driver_notes(folder.members, terms)
    yield from slow.notes(folder.members)
    yield from slow.busy_notes(folder.members)
    yield from map(Note, accepted.left_out(member.run for member in folder.members))
    if twice := [same[0].name for same in identities(folder)[0].values() if same[1:]]:
        yield Note("warning: more than one record", twice)
    yield from survey.file_notes(folder)


def survey_fleet(top: Path, terms: Terms, nodes: NodeList | None) -> Survey:
    """`nodes` are those that must have a record."""
    folder = read_folder(top, terms.expected)
    models = alike_by_model(folder.members)
    cache: ChangeCache = {}
    sections = {
        f"{model}: {plural(sum(map(len, alike)), 'GPU')} in {plural(len(alike), 'group')}": [
            _group(members, alike[0][0], terms, cache) for members in alike
        ]
        for model, alike in models.items()
    }
    absent, missing = absences.find(folder, nodes)
    notes = [*_notes(folder, terms), *absent]
    hosts = {member.run.host.name for member in folder.members}

    groups = [group for section in sections.values() for group in section]
    code = worst_exit_code([group.code for group in groups] + [note.code for note in notes])
    failing = sum(len(group.members) for group in groups if group.failed)
    odd = sum(len(group.members) for section in sections.values() for group in section[1:])
    counts = f"{failing:,} failing, {odd:,} odd, {len(folder.unreadable):,} unreadable"
    counts += survey.off_driver(folder.members, terms)
    counts += "; some cost more than their like" * any(n.text.startswith("costs") for n in notes)
    counts += missing
    headline = ("All is well", "Not all is well", "No verdict")[code]
    detail = f"{plural(len(folder.members), 'GPU')} on {plural(len(hosts), 'node')}: {counts}"
    return Survey(code, headline, detail, {"": folder.members}, sections, notes, terms)
