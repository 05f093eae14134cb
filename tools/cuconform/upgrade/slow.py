"""Finds the GPUs of a fleet that cost more than their like."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from statistics import median

from cuconform.costs import records, verdict
from cuconform.record import ALONE, BUSY, Figure
from cuconform.upgrade import costs, survey
from cuconform.upgrade.folders import Member
from cuconform.upgrade.survey import Note

_MOST_PEERS = 16  # that make the norm


def _norms(members: list[Member]) -> dict[tuple[str, ...], Figure]:
    """For each figure, the samples of the middle half of the GPUs that have it."""
    found, norms = defaultdict(list), dict[tuple[str, ...], Figure]()
    for member in members[:: len(members) // _MOST_PEERS + 1]:
        for figure in member.run.figures:
            if figure.samples and BUSY not in figure.taken:
                found[figure.identity].append(figure)
    for identity, each in found.items():
        quarter = max(len(each) // 4, 1)
        for figure in sorted(each, key=lambda f: median(f.samples))[quarter:-quarter]:
            norms.setdefault(identity, Figure("")).add(figure)
    return norms


def notes(members: list[Member]) -> Iterator[Note]:
    """GPUs whose worst figure is the same share a note, with the first one's numbers."""
    alike, costly = defaultdict(list), defaultdict(list)
    for each in members:
        driver = each.run.driver.version, each.run.driver.kernel_version, each.run.suite_version
        alike[(*records.kind_of_machine(each.run).values(), *driver)].append(each)
    for group in alike.values():
        norms, margins = _norms(group), records.margins_for(group[0].run, in_turn=False)
        for member in group:
            found = (
                verdict.judge(each, norm.readings(ALONE), own, margins)
                for each in member.run.figures
                if (norm := norms.get(each.identity))
                and records.may_be_worse(norm, each)
                and (own := each.readings(ALONE))
            )
            for worst in costs.largest_first([each for each in found if each.felt])[:1]:
                costly[worst.figure.identity].append((member, worst))
    for (first, worst), *others in costly.values():
        text = f"costs more than its like, most of all in {costs.line(worst)}"
        yield Note(text, survey.gpu_names([first, *(member for member, _ in others)]), 1, "red")


def busy_notes(members: list[Member]) -> list[Note]:
    names = survey.gpu_names([each for each in members if each.run.busy])
    return [Note("warning: busy, so some costs may not be judged", names)] if names else []
