"""Changes that keep a kernel's meaning and make a compiler get it right.

A defect is known by its cure. A kernel that is wrong with every known cure applied has a new one.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from cuconform.compiler import kernel as k
from cuconform.compiler.table import all_forms

# A hidden value passes through an xor with a zero from memory, so the optimizer cannot know it.
GUARDS, RESULTS, OPERANDS = "branches for guards of", "hidden results of", "hidden operands of"
WITHOUT = "no"
_SPELLING = re.compile(rf"({GUARDS}|{RESULTS}|{OPERANDS}|{WITHOUT}) (\S+)(?: beside (.+))?")
# An optimizer has the same patterns for these, so a defect of one shows in the others.
_ALIKE = (
    *("add/sub", "mul/mad/fma", "mul24/mad24", "div/rem", "dp2a/dp4a", "min/max", "neg/cnot"),
    *("and/or/xor/not", "shl/shr", "clz/bfind", "selp/slct", "atom/red"),
)
# Hiding every use of one of these would leave the optimizer little to get wrong.
_COMMON = re.compile(r"(add|mul|and|shl|min|setp|selp)[a-z/]*\.int|(cvt|mov)(\.i\d+)+")
_FIRST_SPARE = 20  # above the registers of the generator and the shrinker


class Cure(NamedTuple):
    """`of` and `beside` name instructions by some of their words, as sub.sat or min/max do."""

    how: str
    of: str
    beside: tuple[str, ...] = ()  # it is only for kernels that hold these too

    def __str__(self) -> str:
        return f"{self.how} {self.of}" + f" beside {' '.join(self.beside)}" * bool(self.beside)


def parsed(text: str) -> Cure | None:
    found = _SPELLING.fullmatch(text)
    return Cure(found[1], found[2], tuple((found[3] or "").split())) if found else None


def leaving_out(cause: Iterable[str]) -> Cure:
    """For a kernel that nothing else cures."""
    first, *others = sorted(cause) or [""]
    return Cure(WITHOUT, first, tuple(others))


def _described(statement: k.Statement) -> str:
    if not isinstance(statement, k.Op):
        return k.ingredient(statement)
    form = statement.form
    return f"{form.family}.{'float' if form.is_real else 'int'}.{form.group} {form.name}"


@cache
def _names(name: str, described: str) -> bool:
    words = iter(re.split("[ .-]", described))
    return all(any(w in part.split("/") for w in words) for part in re.findall(r"[\w/]+", name))


def _kin(step: k.Op | k.Access) -> str:
    """Forms that are alike to an optimizer."""
    if isinstance(step, k.Access):
        return "st" if step.stores else "ld"
    first, *words, number, group = _described(step).split()[0].split(".")
    if group == "carry":
        return group
    if first in ("cvt", "mov"):
        return ".".join([first, *(word for word in words if re.search(r"\d", word))])
    first = next((each for each in _ALIKE if first in each.split("/")), first)
    return ".".join([first, *(word for word in words if word in ("sat", "xorsign")), number])


class _Treatment:
    def __init__(self, cures: Iterable[Cure], threads: int) -> None:
        self._cures, self._zeros = list(cures), (0,) * threads
        self._numbers = itertools.count(_FIRST_SPARE)
        self.fetches: list[k.Fetch] = []

    def _hiding(self, target: str, value: k.Operand, guard: str = "") -> k.Op:
        width = k.width_of(target)
        self.fetches.append(k.Fetch(zero := k.register(width, next(self._numbers)), self._zeros))
        return k.Op(all_forms()[f"xor.b{width}"], (target,), (zero, value), guard)

    def _hows(self, step: k.Statement) -> set[str]:
        return {cure.how for cure in self._cures if _names(cure.of, _described(step))}

    def _access(self, step: k.Access) -> Iterator[k.Statement]:
        if step.stores and OPERANDS in self._hows(step):
            yield self._hiding(step.value, step.value)
        yield step
        if not step.stores and RESULTS in self._hows(step):
            yield self._hiding(step.value, step.value)

    def _op(self, op: k.Op) -> Iterator[k.Statement]:
        hows, ins = self._hows(op), list(op.ins)
        for place, kind in enumerate(op.form.inputs if OPERANDS in hows else ()):
            if kind.width > 1:
                ins[place] = spare = k.register(kind.width, next(self._numbers))
                yield self._hiding(spare, op.ins[place], op.guard)
        op = replace(op, ins=tuple(ins)) if hows else op
        branches = op.guard and GUARDS in hows
        yield k.Branch(op.guard, (replace(op, guard=""),)) if branches else op
        for name in op.outs if RESULTS in hows else ():
            if k.width_of(name) > 1:
                yield self._hiding(name, name, op.guard)

    def block(self, block: k.Block) -> k.Block:
        done: list[k.Statement] = []
        for each in block:
            before = len(self.fetches)
            if isinstance(each, k.Nesting):
                each = replace(each, body=self.block(each.body))
            if isinstance(each, k.Branch):
                each = replace(each, otherwise=self.block(each.otherwise))
            zeros = [fetch.target for fetch in self.fetches[before:]]
            if isinstance(each, k.Call):
                each = replace(each, arguments=(*each.arguments, *zeros))
            if isinstance(each, k.Loop):  # or each round would be seen to have the same zeros
                doubled = (k.Op(all_forms()[f"add.u{k.width_of(z)}"], (z,), (z, z)) for z in zeros)
                each = replace(each, body=(*doubled, *each.body))
            if isinstance(each, k.Op):
                done += self._op(each)
            else:
                done += self._access(each) if isinstance(each, k.Access) else [each]
        return tuple(done)


def cured(kernel: k.Block, cures: Iterable[Cure]) -> k.Block | None:
    """A kernel with the same results, or None if a cure leaves it out."""
    held = set(map(_described, k.walk(kernel)))
    due = [
        cure
        for cure in cures
        if all(any(_names(name, each) for each in held) for name in (cure.of, *cure.beside))
    ]
    if any(cure.how == WITHOUT for cure in due):
        return None
    treatment = _Treatment(due, k.threads_of(kernel))
    body = treatment.block(kernel) if due else kernel
    return (*treatment.fetches, *body)


def all_that_work(kernel: k.Block, works: Callable[[Cure], bool]) -> list[Cure]:
    """For a shrunk kernel, whose defect may come back with another partner on either side."""
    steps = [each for each in k.walk(kernel) if isinstance(each, (k.Op, k.Access))]
    kins = sorted(set(map(_kin, steps)), key=lambda kin: (bool(_COMMON.fullmatch(kin)), kin))
    guarded = {each.form.instruction for each in steps if isinstance(each, k.Op) and each.guard}
    found = [*filter(works, (Cure(how, kin) for kin in kins for how in (OPERANDS, RESULTS)))]
    for at, cure in enumerate(found):
        if _COMMON.fullmatch(cure.of):
            found[at] = cure._replace(beside=tuple(c.of for c in found if c.of != cure.of)[:1])
    found += filter(works, (Cure(GUARDS, name) for name in sorted(guarded)))
    return found or [leaving_out(k.ingredients(kernel))]


def repeated(working: Sequence[Cure], defects: Mapping[str, Sequence[Cure]]) -> str:
    """The defect that has half of these cures, whatever they are beside, if there is one."""

    def remedies(cures: Sequence[Cure]) -> set[tuple[str, str]]:
        return {(cure.how, "" if cure.how == GUARDS else cure.of) for cure in cures}

    own = remedies(working)
    return next((name for name, c in defects.items() if 2 * len(own & remedies(c)) >= len(own)), "")
