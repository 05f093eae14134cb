"""Reads a folder of thousands of records, keeping one copy of each distinct case result."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from cuconform import record
from cuconform.errors import CannotJudge, plural
from cuconform.record import Axes, CaseResult, Record, Rule
from cuconform.upgrade.wording import driver_name

GpuKey = tuple[str, str]
_REMEMBERED = 4


class Member(NamedTuple):
    path: Path
    run: Record

    @property
    def name(self) -> str:
        host, gpu = self.run.host, self.run.gpu
        return f"{host.name}:{gpu.ordinal}" if host.name else self.path.name

    @property
    def behaviour(self) -> tuple[int, ...]:
        """Equal for members of one folder that behaved alike, since those share case results."""
        return tuple(sorted(map(id, self.run.cases)))


@dataclass
class Folder:
    members: list[Member] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)  # each names the file and the cause


class _SharedCases:
    """Checking every field of every record would take minutes, and most are repeats."""

    def __init__(self) -> None:
        self._recent: dict[str, list[tuple[Any, list[Axes], CaseResult]]] = {}
        self._distinct: dict[object, CaseResult] = {}
        self._grids: dict[str, tuple[list[Axes], list[Axes]]] = {}

    def decode(self, entry: dict[str, Any], matrix: list[Axes]) -> CaseResult:
        entry.pop("seconds", None)
        recent = self._recent.setdefault(str(entry.get("name")), [])
        for earlier, earlier_matrix, case in recent:
            if earlier == entry and earlier_matrix == matrix:
                return case
        case = self._share(record.decode_case(entry, matrix))
        recent[:] = [*recent[:1], (entry, matrix, case), *recent[1 : _REMEMBERED - 1]]
        return case

    def _share(self, case: CaseResult) -> CaseResult:
        grid = self._grids.setdefault(
            repr((case.programs, case.matrix)), (case.programs, case.matrix)
        )
        observed = sorted(
            (each.name, seen.value, seen.cells)
            for each in case.observations
            for seen in each.values
            if not each.racy
        )
        outcome = (case.status, case.variants, case.verdicts, case.failed, tuple(observed))
        key = (case.name, case.hash, id(grid), outcome)
        if key not in self._distinct:
            case.programs, case.matrix = grid
            case.purpose, case.answers, case.samples = "", [], []
            case.findings = [
                replace(finding, checks=[], transcript=[], trace=[], arguments=[], command="")
                for finding in case.findings
            ]
            self._distinct[key] = case
        return self._distinct[key]


def read_folder(top: Path) -> Folder:
    """Every *.json below `top`, stripped to what a diff needs."""
    if not top.is_dir():
        raise CannotJudge(f"{top}: it is not a folder of records")
    folder, shared = Folder(), _SharedCases()
    rules: dict[str, Rule] = {}

    def unlisted(error: OSError) -> None:
        folder.unreadable.append(f"{error.filename}: cannot read it: {error.strerror}")

    paths = [
        Path(parent, name)
        for parent, _, names in os.walk(top, onerror=unlisted)
        for name in names
        if name.endswith(".json")
    ]
    if not paths and not folder.unreadable:
        raise CannotJudge(f"{top}: the folder holds no record (*.json)")
    for path in sorted(paths):
        try:
            run = record.read(path, shared.decode)
        except CannotJudge as error:
            folder.unreadable.append(str(error))
            continue
        run.rules = rules = rules if run.rules == rules else run.rules
        run.driver.served_by, run.driver.libraries = {}, []
        folder.members.append(Member(path, run))
    folder.members.sort(key=lambda member: (member.run.host.name, member.run.gpu.ordinal))
    return folder


def identities(*folders: Folder) -> list[dict[GpuKey, list[Member]]]:
    """Each folder's records by GPU: by UUID, and by host too where the UUID does not tell.

    A dead driver gives no UUID, and a simulator may give the same one everywhere.
    """
    ambiguous = {""}
    for folder in folders:
        places = {(member.run.gpu.uuid, member.run.host.name) for member in folder.members}
        ambiguous |= {uuid for uuid, hosts in Counter(u for u, _ in places).items() if hosts > 1}
    found: list[dict[GpuKey, list[Member]]] = [{} for _ in folders]
    for by_gpu, folder in zip(found, folders):
        for member in folder.members:
            uuid, host = member.run.gpu.uuid, member.run.host.name or member.path.name
            by_gpu.setdefault((uuid, host if uuid in ambiguous else ""), []).append(member)
    return found


def drivers_of(members: list[Member]) -> str:
    counts = Counter(driver_name(member.run) for member in members)
    return ", ".join(f"{plural(count, 'GPU')} on {name}" for name, count in counts.most_common())
