"""Whether the user's programs do what a trigger describes, in words."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cuconform.profiles import model, triggers
from cuconform.support.errors import plural

OWN_CASE = "your program"  # its name in the records of `compare`
SEEN, UNKNOWN, UNSEEN = range(3)


class Mark(NamedTuple):
    """Sorts with what concerns the programs most first."""

    rank: int
    fewness: int
    text: str


@dataclass
class Programs:
    profiles: dict[str, model.Profile] = field(default_factory=dict)  # by the user's name for each

    @classmethod
    def read(cls, names: Sequence[str]) -> Programs:
        return cls({name: model.read(name) for name in names})

    def mark(self, trigger: Sequence[str]) -> Mark:
        unknown = Mark(UNKNOWN, 0, "a profile cannot tell whether your program does this")
        if not trigger:
            return unknown
        counts = {name: triggers.count(each, trigger) for name, each in self.profiles.items()}
        what = "of " + trigger[0].replace("|", " or ")
        what = "with PTX to compile" if trigger[0] == triggers.COMPILES else what
        if not (total := sum(counts.values())):
            names = trigger[0].split()[0].split("|")
            hidden = any(each.may_hide(names) for each in self.profiles.values())
            return unknown if hidden else Mark(UNSEEN, 0, "not seen in your program")
        where = ", ".join(f"{count:,} in {name}" for name, count in counts.items() if count)
        how_often = f"{plural(total, 'call')} {what}" + f": {where}" * (len(counts) > 1)
        return Mark(SEEN, -total, f"your program does this ({how_often})")
