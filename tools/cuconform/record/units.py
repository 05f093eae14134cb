"""The units of figures that mean something here. A program may use any other."""

import math

SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1.0}
BYTES = {"B": 1.0, "KiB": 2.0**10, "MiB": 2.0**20, "GiB": 2.0**30, "kB": 1e3, "MB": 1e6, "GB": 1e9}


def is_timing(unit: str) -> bool:
    """A time or a rate."""
    return unit in SECONDS or unit.endswith("/s")


def better_by_unit(unit: str) -> str:
    return "lower" if unit in SECONDS or unit in BYTES else "higher" if is_timing(unit) else "equal"


def show(value: float, unit: str) -> str:
    """In the largest like unit that leaves at least 1."""
    for table, names in ((SECONDS, "s ms µs ns"), (BYTES, "GiB MiB KiB B")):
        if unit in table:
            amount = value * table[unit]
            fitting = (name for name in names.split() if abs(amount) >= table[name])
            unit = next(fitting, names.split()[-1])
            value = amount / table[unit]
            decimals = max(2 - int(math.log10(max(abs(value), 1))), 0) * (unit != "B")
            return f"{value:,.{decimals}f} {unit}"
    return f"{value:,.6g} {unit}".strip()
