"""Which nodes and GPUs a folder of records should have, and lacks."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from cuconform.support.errors import CannotJudge, plural
from cuconform.upgrade import nodelist
from cuconform.upgrade.folders import Folder
from cuconform.upgrade.survey import MOST_NAMED, Note

NODES_FILE = "nodes.txt"  # the scripts for Slurm and Kubernetes leave it beside the records


class Roll(NamedTuple):
    notes: list[Note]
    tally: str  # for the end of the summary


def call(top: Path, folder: Folder, given: list[str]) -> Roll:
    """Nodes that are given take the place of those that the folder lists."""
    nodes, notes = list(given), []
    for path in [] if given else sorted(top.rglob(NODES_FILE)):
        try:
            nodes += nodelist.read(str(path))
        except CannotJudge:
            notes.append(Note("warning: not read, as no list of nodes", [str(path)]))
    hosts = {member.run.host.name for member in folder.members}
    if missing := nodelist.missing(list(dict.fromkeys(nodes)), hosts):
        few = len(missing) <= MOST_NAMED
        notes.append(Note("missing", missing if few else nodelist.fold(missing), 2, whole=few))
    return Roll(notes, f"; {plural(len(missing), 'node')} missing" if nodes else "")


def short_of_gpus(folder: Folder) -> Iterator[Note]:
    """Nodes with fewer records than most of their model have, as when a GPU has dropped out."""
    by_model: dict[str, Counter[str]] = defaultdict(Counter)
    for member in folder.members:
        if member.run.host.name:
            by_model[member.model][member.run.host.name] += 1
    for _, counts in sorted(by_model.items()):
        sizes = Counter(counts.values())
        usual = max((often, size) for size, often in sizes.items())[1]
        if short := [f"{node} ({n} of {usual})" for node, n in counts.items() if n < usual]:
            yield Note("warning: fewer GPUs than most nodes have", short)
