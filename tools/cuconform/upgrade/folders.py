"""Reads a folder of thousands of records, keeping one copy of each distinct case result."""

from __future__ import annotations

import functools
import json
import pickle
import re
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, cast

from cuconform import record
from cuconform.judging.accepted import Expected
from cuconform.record import FAILING, Axes, CaseResult, Driver, Figure, Record, Rule
from cuconform.support.errors import CannotJudge
from cuconform.upgrade.changes import failures_of
from cuconform.upgrade.listing import Listing, list_folder
from cuconform.upgrade.variants import comparable_programs

GpuKey = tuple[str, str]
_SECONDS = re.compile(r'"seconds": ?[0-9]+(?:\.[0-9]+)?')
_CASE_START = re.compile(r'\{"name":(?= ?"[^"]*", ?"status")')
_REMEMBERED = 4  # results of each case


class Member(NamedTuple):
    path: Path
    run: Record

    @property
    def name(self) -> str:
        host, gpu = self.run.host, self.run.gpu
        return f"{host.name}:{gpu.ordinal}" if host.name else self.path.name

    @property
    def node(self) -> str:
        return self.run.host.name or self.path.name

    @property
    def model(self) -> str:
        return self.run.gpu.name or "Unidentified GPU"

    @property
    def behaviour(self) -> tuple[int, ...]:
        """Equal for members of one folder that behaved alike, since those share case results."""
        return tuple(sorted(map(id, self.run.cases)))


@dataclass
class Folder(Listing):
    members: list[Member] = field(default_factory=list)


def _without_racy_values(observation: Any) -> Any:
    racy = isinstance(observation, dict) and observation.get("racy")
    return {**observation, "values": []} if racy else observation


class _Packed:
    """Figures differ in each record. This stands in for their list, in a tenth of the memory."""

    def __init__(self, figures: list[Figure]) -> None:
        self._packed = zlib.compress(pickle.dumps(figures), 1)

    def __iter__(self) -> Iterator[Figure]:
        yield from pickle.loads(zlib.decompress(self._packed))


class _SharingDecoder(record.Decoder):
    """Parsing and checking all of every record would take minutes, and nearly all of it repeats."""

    def __init__(self, expected: Expected) -> None:
        self._expected, self._driver = expected, Driver("")
        self._loads = functools.lru_cache(maxsize=8192)(json.loads)
        self._common: dict[str, Any] = {}
        self._rules: dict[str, Rule] = {}
        self._matrices: list[list[Axes]] = []
        self._recent: dict[object, list[tuple[Any, list[Axes], CaseResult]]] = {}
        self._distinct: dict[object, CaseResult] = {}
        self._parts: list[Any] = []

    def _first_like(self, part: Any) -> Any:
        if part not in self._parts:
            self._parts.append(part)
        return self._parts[self._parts.index(part)]

    def parse(self, text: str) -> Any:
        """Parses the text of a case once for all records, which more than halves the time."""
        text = _SECONDS.sub('"seconds":0', text)
        head, *cases = _CASE_START.split(text)
        with suppress(ValueError):  # the whole text then gets the right error
            if head.rstrip().endswith(('"cases":[', '"cases": [')) and cases:
                data = json.loads(head + "]}") | json.loads('{"cases":[{"name":' + cases.pop())
                data["cases"][:0] = (c for t in cases for c in self._loads(f'[{{"name":{t}0]')[:-1])
                return data
        return json.loads(text)

    def head(self, data: dict[str, Any]) -> tuple[Record, list[list[Axes]]]:
        common: dict[str, Any] = {k: data.pop(k) for k in ("rules", "matrices") if k in data}
        if common == self._common:
            run, _ = super().head(data)
        else:
            run, self._matrices = super().head({**data, **common})
            self._common, self._rules = common, run.rules
        run.rules, run.figures = self._rules, cast(Any, _Packed(run.figures))
        driver = run.driver
        driver.served_by = {}
        driver.libraries = [path for path in driver.libraries if "/libcuda.so." in path]
        surface = driver.exports, driver.nvml_exports, driver.revisions
        driver.exports, driver.nvml_exports, driver.revisions = self._first_like(surface)
        self._driver = run.driver
        return run, self._matrices

    def case(self, entry: dict[str, Any], matrix: list[Axes]) -> CaseResult:
        if isinstance(observations := entry.get("observations"), list):
            entry = {**entry, "observations": list(map(_without_racy_values, observations))}
        driver = self._driver
        # These decide what is expected.
        release = driver.version, driver.release, driver.api_version, driver.ptxas
        recent = self._recent.setdefault((str(entry.get("name")), release), [])
        for earlier, earlier_matrix, case in recent:
            if earlier == entry and (earlier_matrix is matrix or earlier_matrix == matrix):
                return case
        case = super().case(entry, matrix)
        self._expected.mark(self._driver, [case])
        case = self._share(case)
        recent.insert(1, (entry, matrix, case))  # the first is most likely the usual one
        del recent[_REMEMBERED:]
        return case

    def _share(self, case: CaseResult) -> CaseResult:
        # A failure is shown with its own peers.
        programs = case.programs if case.status in FAILING else comparable_programs(case)
        grid = self._first_like((programs, case.matrix))
        observed = sorted(
            (each.name, seen.value, seen.cells)
            for each in case.observations
            for seen in each.values
        )
        outcome = (case.status, case.variants, case.verdicts, case.failed, tuple(observed))
        key = (case.name, case.hash, id(grid), outcome, failures_of(case), case.contradiction)
        if key not in self._distinct:
            case.matrix = grid[1]
            case.answers, case.samples = [], []
            for each in case.findings:
                each.trace, each.arguments, each.command, each.repeat = [], [], "", None
            self._distinct[key] = case
        return self._distinct[key]


def read_folder(top: Path, expected: Expected | None = None) -> Folder:
    """Every record below `top`, stripped to what a diff needs."""
    if not top.is_dir():
        raise CannotJudge(f"{top}: it is not a folder of records")
    folder, decoder = Folder(**vars(list_folder(top))), _SharingDecoder(expected or Expected())
    if not folder.records and not folder.unreadable:
        raise CannotJudge(f"{top}: the folder holds no record (*.json)")
    for path in folder.records:
        try:
            folder.members.append(Member(path, record.read(path, decoder)))
        except CannotJudge as error:
            folder.unreadable.append(str(error))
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
            uuid, host = member.run.gpu.uuid, member.node
            by_gpu.setdefault((uuid, host if uuid in ambiguous else ""), []).append(member)
    return found
