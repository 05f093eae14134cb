"""A profile, and its file. docs/profile-format.md describes both."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cuconform.record import function_of
from cuconform.record.schema import Misshapen, from_json, to_json
from cuconform.support import layout, reading
from cuconform.support.children import how_it_ended
from cuconform.support.errors import CannotJudge

FORMAT = 1
SHIPPED = layout.CASES / "profiles"


@dataclass
class Function:
    calls: int
    seconds: float = 0.0
    kinds: dict[str, int] = field(default_factory=dict)  # of the calls that succeeded
    errors: dict[str, int] = field(default_factory=dict)


@dataclass
class Profile:
    program: str
    functions: dict[str, Function]  # by symbol
    release: str = ""  # if the driver was NVIDIA's
    ended: str = ""  # empty if the program was still running
    seconds: float = 0.0
    processes: int = 0
    threads: int = 0
    peak_bytes: dict[str, int] = field(default_factory=dict)
    compiler_loaded: bool = False
    unfinished: list[str] = field(default_factory=list)  # calls that never returned
    unseen: list[str] = field(default_factory=list)  # functions that the watcher could not wrap
    gaps: list[str] = field(default_factory=list)  # why it may lack some of the program's calls

    @property
    def succeeded(self) -> bool:
        return self.ended == how_it_ended(0)

    @property
    def driver_seconds(self) -> float:
        """Summed over all threads."""
        return sum(function.seconds for function in self.functions.values())

    def calls_of(self, name: str) -> int:
        return sum(
            each.calls for symbol, each in self.functions.items() if name in names_of(symbol)
        )

    def may_hide(self, names: Iterable[str]) -> bool:
        """Whether the program may have called one of these out of the watcher's sight."""
        unseen = {name for symbol in self.unseen for name in names_of(symbol)}
        return bool(self.gaps) or not unseen.isdisjoint(names)


def names_of(symbol: str) -> set[str]:
    """A name stands for its per-thread twin too, and for its revisions."""
    return {symbol, function_of(symbol), function_of(symbol, revised=False)}


def dumps(profile: Profile) -> str:
    """With a line for each function, so that two profiles can be compared as text."""
    data = {"format": FORMAT, **to_json(profile)}
    rows = (
        f"{json.dumps(name)}: {json.dumps(each)}" for name, each in data.pop("functions").items()
    )
    return json.dumps(data)[:-1] + ', "functions": {\n' + ",\n".join(rows) + "\n}}\n"


def shipped() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.json"))


def read(name: str) -> Profile:
    """A file, or else the shipped profile of that name."""
    path = Path(name)
    if not path.exists():
        if name not in shipped():
            raise CannotJudge(
                f"there is no profile {name}; those shipped are {', '.join(shipped())}"
            )
        path = SHIPPED / f"{name}.json"
    try:
        data = json.loads(reading.read_text(path, most=16 * reading.MIB))
        profile = from_json(Profile, data)
    except (ValueError, RecursionError, Misshapen) as error:
        raise CannotJudge(f"{path}: not a profile that 'watch' wrote: {error}") from error
    if data.get("format") != FORMAT:
        raise CannotJudge(
            f"{path}: this release reads profiles of format {FORMAT}, not {data.get('format')}"
        )
    if not any(function.calls > 0 for function in profile.functions.values()):
        raise CannotJudge(f"{path}: the profile holds no call; watch the program again")
    return profile
