"""The numbers that a program reports, as in `measured loss: 2.31 within 1%`."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from cuconform.record import Axes, Figure
from cuconform.record.units import better_by_unit

_LINE = re.compile(
    r"\s*measured (?P<name>[^:]+): +(?P<value>[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)"
    r"(?: +(?!(?:lower|higher|equal|within)\b)(?P<unit>\S+))?"
    r"(?: +(?P<better>lower|higher|equal))?(?: +within +(?P<percent>\d+(?:\.\d+)?) ?%)?\s*",
    re.ASCII,
)
_LARGEST = 2**63  # that a record holds


def parse(line: str) -> Figure | None:
    if not (found := _LINE.fullmatch(line)) or abs(value := float(found["value"])) > _LARGEST:
        return None
    unit, tolerance = found["unit"] or "", min(float(found["percent"] or 0) / 100, _LARGEST)
    better = found["better"] or better_by_unit(unit)
    return Figure(found["name"], unit, "", better, tolerance, samples=[value], paces=[0])


def take_from(lines: Iterable[str]) -> tuple[list[str], list[Figure]]:
    """One line `measured NAME` then stands for all that give that number."""
    rest, figures, names = [], [], set()
    for line in lines:
        if figure := parse(line):
            rest += [f"measured {figure.name}"] * (figure.name not in names)
            figures.append(figure)
            names.add(figure.name)
        else:
            rest.append(line)
    return rest, figures


def variant_name(axes: Axes, usual: Axes) -> str:
    return " ".join(f"{axis}={value}" for axis, value in axes.items() if usual.get(axis) != value)


def as_samples(reported: Iterable[Figure], case: str, variant: str = "") -> list[Figure]:
    """A process is one sample, so a name that comes several times gets its median."""
    alike = defaultdict(list)
    for figure in reported:
        alike[figure.identity].append(figure)
    middles = (sorted(each, key=lambda f: f.samples)[len(each) // 2] for each in alike.values())
    return [replace(each, case=case, variant=variant) for each in middles]
