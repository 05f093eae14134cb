"""Weakens a test, to make the control that shows whether its forbidden outcome could be seen."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from cuconform.litmus.instructions import ARITHMETIC
from cuconform.litmus.model import Instruction, Litmus

_SPARE = "spare"  # no file can name this register


def _unordered(step: Instruction) -> list[Instruction]:
    if step.name in ("fence", "membar"):
        return []
    ordered = step.order in ("acquire", "release", "acq_rel")
    return [replace(step, order="relaxed") if ordered else step]


def _weak(step: Instruction) -> list[Instruction]:
    if step.name in ("ld", "st"):
        return [replace(step, order="weak", scope="")]
    if step.operation not in ARITHMETIC:
        return _unordered(step)
    keep = [Instruction("mov", target=step.target, sources=(_SPARE,))] if step.target else []
    return [
        Instruction("ld", "relaxed", step.scope, target=_SPARE, location=step.location),
        Instruction(step.operation, target=_SPARE + "2", sources=(_SPARE, *step.sources)),
        Instruction("st", "relaxed", step.scope, location=step.location, sources=(_SPARE + "2",)),
        *keep,
    ]


def _rewritten(test: Litmus, change: Callable[[Instruction], list[Instruction]]) -> Litmus:
    threads = (
        replace(thread, code=tuple(new for old in thread.code for new in change(old)))
        for thread in test.threads
    )
    return replace(test, threads=tuple(threads))


def weaken(test: Litmus) -> Litmus | None:
    """None if the test is as weak as it can be. Order is no help to a test of one location."""
    changes = (_unordered, _weak) if len(test.memory) > 1 else (_weak,)
    return next((twin for c in changes if (twin := _rewritten(test, c)) != test), None)
