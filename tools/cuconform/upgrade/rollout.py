"""The diff of a fleet, GPU by GPU, from its earlier records or from one approved record."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from cuconform.judging import accepted
from cuconform.record import exits
from cuconform.record.exits import GRAVEST_FIRST, worst_exit_code
from cuconform.support.errors import CannotJudge, plural
from cuconform.upgrade import absences, pairing, relevance, slow, survey, wording
from cuconform.upgrade.diff import ChangeCache, Diff
from cuconform.upgrade.folders import Folder, Member, read_folder
from cuconform.upgrade.pairing import Pairing
from cuconform.upgrade.survey import Group, Note, Survey
from cuconform.upgrade.terms import Terms


def _likeness(diff: Diff) -> object:
    changes = tuple(
        (c.kind, c.identity, c.count, repr(c.when), *map(wording.reason, c.findings))
        for c in diff.changes
    )
    said = (*diff.warnings, *diff.unjudged, *diff.failing_in_both)
    return changes, diff.compared, said, repr(diff.surface)


def _groups(pairs: Pairing, terms: Terms) -> list[Group]:
    """Each distinct diff with the GPUs that have it, those with regressions first."""
    groups: dict[object, Group] = {}
    cache: ChangeCache = {}
    for old, new in pairs.same + pairs.by_model:
        # With its UUID, each pair of two GPUs would have a warning, and so a group, of its own.
        diff = terms.changes(replace(old.run, gpu=replace(old.run.gpu, uuid="")), new.run, cache)
        if (key := (_likeness(diff), old.run.driver.release, new.run.driver.release)) not in groups:
            relevance.explain(diff, old.run, new.run, terms.programs)
            code = diff.exit_code(strict=terms.strict)
            groups[key] = Group([], code, "", wording.summary(diff, strict=terms.strict), diff)
        one_of_its_node = not new.run.gpu.uuid and old.run.host.name == new.run.host.name
        groups[key].members.append(
            Member(new.path, replace(new.run, gpu=old.run.gpu)) if one_of_its_node else new
        )
    for group in groups.values():
        group.title = plural(len(group.members), "GPU")
        group.members.sort(key=lambda member: (member.run.host.name, member.run.gpu.ordinal))
    return sorted(groups.values(), key=lambda g: (GRAVEST_FIRST.index(g.code), -len(g.members)))


def _unpaired(pairs: Pairing, *, approved: bool, readable: bool, terms: Terms) -> Iterator[Note]:
    if pairs.by_model and not approved:
        newcomers = survey.gpu_names([new for _, new in pairs.by_model])
        yield Note("New GPUs, paired by model", newcomers, style="")
    for members, lost in pairs.vanished:
        which = f" for {lost:,} of these" if lost < len(members) else ""
        # A GPU whose new record is merely unreadable has not been shown to have lost anything.
        code = int(readable and bool(pairs.same or pairs.by_model))
        yield Note(f"Lost coverage, no new record{which}", survey.gpu_names(members), code)
    for model in sorted({member.model for member in pairs.strangers}):
        members = [member for member in pairs.strangers if member.model == model]
        lenient = terms.allow_inconclusive
        unwell = any(exits.exit_code(each.run, allow_inconclusive=lenient) for each in members)
        text = f"Not compared, no old record of {model}" + (", and not all passed" * unwell)
        yield Note(text, survey.gpu_names(members), 2 if approved or unwell else 0)


def survey_rollout(old: Path, new: Path, terms: Terms) -> Survey:
    if not new.is_dir():
        problem = "is a file" if new.exists() else "does not exist"
        raise CannotJudge(f"{old} is a folder and {new} {problem}; the new side needs a folder too")
    approved = [] if old.is_dir() else [Member(old, terms.read(old))]
    before = Folder(members=approved) if approved else read_folder(old, terms.expected)
    after = read_folder(new, terms.expected)
    pairs = (pairing.with_approved if approved else pairing.of_folders)(before, after)
    groups = _groups(pairs, terms)
    earlier = () if approved else {member.node for member in before.members}
    absent, missing = absences.find(after, earlier=earlier)
    notes = [
        *survey.driver_notes(after.members, terms),
        *map(Note, accepted.left_out(member.run for member in after.members)),
        *_unpaired(pairs, approved=bool(approved), readable=not after.unreadable, terms=terms),
        *slow.busy_notes(after.members),
        *absent,
        *survey.file_notes(before, after),
    ]

    codes = Counter({0: 0})
    for group in groups:
        codes[group.code] += len(group.members)
    code = worst_exit_code([*codes, *(note.code for note in notes), 0 if groups else 2])
    stragglers = not all(terms.wants(member.run.driver) for member in after.members)
    failure = "Regression" if codes[1] else "Wrong driver" if stragglers else "Coverage was lost"
    counts = f"{codes[0]:,} clean, {codes[1]:,} regressed, {codes[2]:,} not judged"
    counts += f"; {sum(lost for _, lost in pairs.vanished):,} vanished"
    counts += f"; {len(pairs.strangers):,} not compared" if pairs.strangers else ""
    counts += survey.off_driver(after.members, terms) + missing
    foretold = {defect.title for group in groups for defect in group.diff.foretold}
    counts += f"; known to be new, and not run: {plural(len(foretold), 'defect')}" * bool(foretold)
    headline = ("No regression", failure, "No verdict")[code]
    detail = f"{plural(sum(codes.values()), 'GPU')} paired: {counts}"
    sides = {"old": before.members, "new": after.members}
    return Survey(code, headline, detail, sides, {"": groups}, notes, terms)
