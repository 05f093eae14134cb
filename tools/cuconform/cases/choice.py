"""What is known of each shipped case: the faults that it catches, its cost, its part in --quick.

`cuconform choose` writes the file. Runs use whatever in it still fits, and need none of it.
"""

from __future__ import annotations

import functools
import hashlib
import json
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from cuconform.cases.catalogue import read_toml
from cuconform.cases.loader import Case
from cuconform.record.axes import parse_cells
from cuconform.record.schema import Misshapen, from_json, to_json
from cuconform.support import layout
from cuconform.support.errors import CannotJudge

PATH = layout.CASES / "choice.json"


@dataclass
class Entry:
    """Variants are given by their numbers, such as `0-5,12`, which hold while `shape` does."""

    shape: str = ""
    start: float = 0.0  # seconds on a GPU, however few variants run
    each: float = 0.0  # and for each variant
    quick: str = ""
    fails: str = ""  # on a released driver
    catches: dict[str, str] = field(default_factory=dict)  # by fault

    def seconds(self, variants: int) -> float:
        return self.start + self.each * variants

    def fits(self, case: Case) -> bool:
        return self.shape == shape_of(case)

    def telling(self) -> set[int]:
        """The variants that have shown a fault."""
        return set(parse_cells(",".join([self.fails, *self.catches.values()])))


@dataclass
class Choice:
    uncaught: list[str] = field(default_factory=list)  # faults that were tried in vain
    cases: dict[str, Entry] = field(default_factory=dict)

    def entry(self, path: Path, name: str) -> Entry | None:
        return self.cases.get(name) if path == layout.CASES / name else None

    def dumps(self) -> str:
        """One case on each line."""
        encode = json.JSONEncoder(separators=(",", ":")).encode
        rows = [f"{encode(name)}:{encode(to_json(e))}" for name, e in sorted(self.cases.items())]
        body = ",\n".join(rows)
        return f'{{"uncaught":{encode(sorted(self.uncaught))},\n"cases":{{\n{body}\n}}}}\n'


def shape_of(case: Case) -> str:
    """Changes when the numbers of the variants come to mean something else."""
    described = case.description
    tables = [described.matrix, described.programs, described.variants] if described else []
    return hashlib.sha256(json.dumps(tables).encode()).hexdigest()[:8]


def read(path: Path) -> Choice:
    """Empty if the file is missing or damaged."""
    try:
        return from_json(Choice, json.loads(path.read_bytes()))
    except (OSError, ValueError, Misshapen):
        return Choice()


@functools.cache
def shipped() -> Choice:
    return read(PATH)


@functools.cache
def _violations() -> list[dict[str, Any]]:
    try:
        defects = read_toml(layout.KNOWN_FAILURES, "the known failures").get("defect", [])
        return [failure for defect in defects for failure in defect.get("failure", [])]
    except CannotJudge:  # --expect says what is wrong with it
        return []


def known_failures(path: Path, name: str) -> list[dict[str, Any]]:
    """The shipped entries that name this case."""
    if path != layout.CASES / name:
        return []
    return [each for each in _violations() if fnmatchcase(name, each.get("case", ""))]


def known_variants(case: Case) -> list[list[int]]:
    """For each known failure of the case, the variants that it covers."""

    def listed(value: Any) -> list[Any]:
        return value if isinstance(value, list) else [value]

    def covered(clause: dict[str, Any]) -> list[int]:
        only = {axis: list(map(str, listed(values))) for axis, values in clause.items()}
        return case.description.matching(only) if case.description else [0]

    return [
        sorted({index for clause in listed(each.get("when", {})) for index in covered(clause)})
        for each in known_failures(case.path, case.name)
    ]
