"""Triggers, which say in terms of a profile what a program must do to meet a defect or a cost.

A trigger is a list of conditions that must all hold. docs/profile-format.md has their syntax.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from cuconform.profiles.model import Profile, names_of
from cuconform.record.schema import Misshapen

COMPILES = "* code=ptx"
_BOUND = re.compile(r"bytes([<>])=([0-9]{1,19})")
_CALLS = re.compile(rf"(cu|\*)[\w*?|]*( ({_BOUND.pattern}|!?CU\w+\*?|\w+=[\w*-]+))*")


def check(trigger: Sequence[str]) -> None:
    for condition in trigger:
        if not all(map(_CALLS.fullmatch, condition.split(" or "))):
            raise Misshapen(
                f"has the trigger '{condition}'; write one such as 'cuMemcpy* bytes<=64'"
            )


def _has(kind: list[str], word: str) -> bool:
    if word.startswith("!"):
        return not _has(kind, word[1:])
    if not (bound := _BOUND.fullmatch(word)):
        return any(fnmatchcase(each, word) for each in kind)
    # A kind holds the sizes above half of its own.
    sizes = [int(each[6:]) for each in kind if re.fullmatch("bytes=[0-9]{1,20}", each)]
    limit = int(bound[2])
    return any(size // 2 < limit if bound[1] == "<" else size >= limit for size in sizes)


def _calls(profile: Profile, calls: str) -> int:
    names, *words = calls.split()
    count = 0
    for symbol, function in profile.functions.items():
        if any(fnmatchcase(own, name) for own in names_of(symbol) for name in names.split("|")):
            kinds = function.kinds if words else {"": function.calls}
            count += sum(
                n for kind, n in kinds.items() if all(_has(kind.split(), w) for w in words)
            )
    return max(count, calls == COMPILES and profile.compiler_loaded)


def count(profile: Profile, trigger: Sequence[str]) -> int:
    """How many calls meet the first condition, if each of the others is met too; otherwise 0."""
    counts = [sum(_calls(profile, calls) for calls in each.split(" or ")) for each in trigger]
    return counts[0] if all(counts) else 0
