"""The driver's functions that a run never called, and so says nothing about."""

from __future__ import annotations

from collections import defaultdict
from contextlib import suppress
from typing import NamedTuple

from cuconform.cases import functions
from cuconform.record import Record, function_of
from cuconform.support.errors import CannotJudge


class Area(NamedTuple):
    name: str
    functions: int
    uncalled: list[str]


def by_area(run: Record) -> list[Area]:
    """Those with the most uncalled functions first. Empty if the record does not tell."""
    servers = (symbols for each in run.driver.served_by.values() for symbols in each.values())
    offered = {function_of(symbol, revised=False) for symbols in servers for symbol in symbols}
    if not (offered and run.functions):
        return []
    area_of: dict[str, str] = {}
    with suppress(CannotJudge, OSError):  # a report needs no runner
        area_of = {name: area for area, names in functions.by_area().items() for name in names}
    members = defaultdict(list)
    for name in sorted(offered):
        members[area_of.get(name, "Other functions")].append(name)
    left = functions.uncalled(members, run.functions)
    areas = [Area(area, len(names), left.get(area, [])) for area, names in members.items()]
    return sorted(areas, key=lambda area: (-len(area.uncalled), area.name))
