"""What is known of each shipped case: the faults that it catches, its cost, and its rank.

`cuconform choose` writes the file. Runs use whatever in it still fits, and need none of it.
Variants are named by their axis values, which stay when other variants come and go.
"""

from __future__ import annotations

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path

from cuconform.cases import known
from cuconform.cases.loader import Case
from cuconform.record.axes import format_axes
from cuconform.record.schema import Misshapen, from_json, to_json
from cuconform.support import layout

PATH = layout.CASES / "choice.json"
_UNTIMED = 0.015, 0.002
_OWN_PROCESS_SECONDS = 0.6
_CHECKING = 0.001, 0.0001  # for a case and for a variant, which their own times leave out


@dataclass
class Entry:
    start: float = 0.0  # seconds on a GPU, however few variants run
    each: float = 0.0  # and for each variant
    catches: dict[str, list[str]] = field(default_factory=dict)  # that each fault needs


@dataclass
class Step:
    case: str
    variants: list[str]


@dataclass
class Choice:
    uncaught: list[str] = field(default_factory=list)  # faults that were tried in vain
    health: int = 0  # the first steps
    quick: int = 0  # and some more
    ranked: list[Step] = field(default_factory=list)
    cases: dict[str, Entry] = field(default_factory=dict)

    def entry(self, path: Path, name: str) -> Entry | None:
        return self.cases.get(name) if path == layout.CASES / name else None

    def seconds(self, case: Case, variants: int) -> float:
        """What so many variants add to a run on a GPU with NVIDIA's driver."""
        entry = self.entry(case.path, case.name)
        start, each = (entry.start, entry.each) if entry and entry.start else _UNTIMED
        least = _OWN_PROCESS_SECONDS * variants * case.starts_process
        checking = _CHECKING[0] + _CHECKING[1] * variants
        return max(start + each * variants, least) + checking if variants else 0.0

    def dumps(self) -> str:
        """One step or case on each line."""
        encode = json.JSONEncoder(separators=(",", ":")).encode
        steps = ",\n".join(encode(to_json(step)) for step in self.ranked)
        rows = ",\n".join(
            f"{encode(n)}:{encode(to_json(e))}" for n, e in sorted(self.cases.items())
        )
        head = f'"uncaught":{encode(sorted(self.uncaught))},\n"health":{self.health}'
        return (
            f'{{{head},"quick":{self.quick},\n"ranked":[\n{steps}\n],\n"cases":{{\n{rows}\n}}}}\n'
        )


def names(case: Case, variants: Iterable[int]) -> list[str]:
    described = case.description
    return [format_axes(described.axes(n)) if described else "" for n in sorted(variants)]


def number(case: Case, name: str) -> int | None:
    """The first variant with those values, on the axes that the case still has."""
    if not (described := case.description):
        return 0
    values = re.findall(r"(\S+)=(.*?)(?= \S+=|$)", name)
    axes = described.axes(0)
    return next(iter(described.matching({a: [v] for a, v in values if a in axes})), None)


def numbers(case: Case, variants: Iterable[str]) -> set[int]:
    return {found for name in variants if (found := number(case, name)) is not None}


def read(path: Path) -> Choice:
    """Empty if the file is missing or damaged."""
    try:
        return from_json(Choice, json.loads(path.read_bytes()))
    except (OSError, ValueError, Misshapen):
        return Choice()


@functools.cache
def shipped() -> Choice:
    return read(PATH)


def known_failures(path: Path, name: str) -> list[known.KnownFailure]:
    """The shipped entries that name this case."""
    entries = known.shipped() if path == layout.CASES / name else []
    return [entry for entry in entries if fnmatchcase(name, entry.case)]


def known_variants(case: Case) -> list[list[int]]:
    """For each known failure of the case, the variants that it covers."""
    matching = case.description.matching if case.description else lambda _: [0]
    return [
        sorted({index for clause in entry.when or [{}] for index in matching(clause)})
        for entry in known_failures(case.path, case.name)
    ]
