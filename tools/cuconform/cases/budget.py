"""The order in which `run --seconds` tries variants, so that it may stop anywhere."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterator

from cuconform.cases import sampling
from cuconform.cases.loader import Chosen
from cuconform.record import area_of

_GROWTH = 4  # from one round of a case's variants to the next
_UNTIMED_SECONDS = 0.02
_OWN_PROCESS_SECONDS = 0.6


def expected_seconds(each: Chosen) -> float:
    """On a GPU with NVIDIA's driver."""
    count = max(len(each.variants), 1)
    seconds = sampling.entry_of(each.case).seconds(count) or _UNTIMED_SECONDS
    return max(seconds, _OWN_PROCESS_SECONDS * count * each.case.needs_own_process)


def _in_turns(chosen: list[Chosen]) -> list[Chosen]:
    """The areas take turns, each with the case that has caught most for its time."""

    def promise(each: Chosen) -> float:
        catches = sampling.entry_of(each.case).catches
        return (1 + sum(1 if ":" in name else 10 for name in catches)) / expected_seconds(each)

    areas = defaultdict(list)
    for each in sorted(chosen, key=promise, reverse=True):
        areas[area_of(each.case.name)].append(each)
    turns = [each for turn in itertools.zip_longest(*areas.values()) for each in turn if each]
    # Each of those ends the long-lived runner.
    return sorted(turns, key=lambda each: (not each.case.named, each.case.needs_own_process))


def _rounds(chosen: list[Chosen]) -> Iterator[list[Chosen]]:
    yield sampling.quick(chosen)
    yield sampling.thin(chosen)
    count = 1
    while count < _GROWTH * max(len(each.variants) or 1 for each in chosen):
        count *= _GROWTH
        yield [Chosen(case, sampling.spread(all_, 0)[:count]) for case, all_ in chosen]


def batches(chosen: list[Chosen]) -> Iterator[Chosen]:
    """Every variant once: those of --quick, those of --thin, and then ever more of each case."""
    given: dict[str, set[int]] = {}
    for wanted in _rounds(chosen):
        fresh = []
        for case, variants in wanted:
            new = sorted(set(variants).difference(given.get(case.name, ())))
            # RUN lines of a case's own cannot be taken in parts.
            if case.name not in given or (new and case.directives.stock):
                fresh.append(Chosen(case, new))
            given.setdefault(case.name, set()).update(new)
        yield from _in_turns(fresh)
