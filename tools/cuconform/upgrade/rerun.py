"""Runs differing cases again on both drivers, to tell steady differences from intermittent ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from cuconform import suite
from cuconform.options import RunOptions
from cuconform.profiles.marks import OWN_CASE
from cuconform.record import Clause, Record
from cuconform.upgrade.changes import Kind
from cuconform.upgrade.diff import Diff, diff_records


def _run(options: RunOptions, names: dict[str, list[Clause]]) -> Record:
    run = suite.run_suite(replace(options, names=names, rules=[]))  # or it would read every case
    if run.incomplete:
        raise KeyboardInterrupt
    return run


def count_recurrences(
    baseline: RunOptions, candidates: Sequence[tuple[RunOptions, Diff]], times: int
) -> None:
    """Fills in `reruns` and `recurred`. The first run's verdict stands whatever these show."""
    # The user's program has been run again already, and the costs measured again.
    differing = [
        (options, changes)
        for options, diff in candidates
        if (changes := [c for c in diff.changes if c.case != OWN_CASE and c.kind is not Kind.COST])
    ]
    everywhere: dict[str, list[Clause]] = defaultdict(list)
    for change in (each for _, changes in differing for each in changes):
        everywhere[change.case] += change.when or [{}]
    for _ in range(times if differing else 0):
        old = _run(baseline, everywhere)
        for options, changes in differing:
            new = _run(options, {each.case: everywhere[each.case] for each in changes})
            again = {change.identity for change in diff_records(old, new).changes}
            for change in changes:
                change.reruns += 1
                change.recurred += change.identity in again
