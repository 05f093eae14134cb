"""A history as a case, and its simpler forms."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Union

from cuconform.fuzz.history import code, contexts, graphs, memory, streams
from cuconform.fuzz.history.steps import ACTIONS, Rounds, Step, hint
from cuconform.fuzz.history.world import Setup, World, trait_of
from cuconform.fuzz.program import (
    SWITCHED_OFF_TWICE,
    TRAITS,
    case_text,
    earlier,
    replaced,
    smaller,
    without_runs,
)
from cuconform.record import Axes

AREAS = (code, contexts, graphs, memory, streams)  # importing one adds its actions
Steps = tuple[Union[Step, Rounds], ...]

_PURPOSE = "Each call works as it would have with no history behind it."
_MOST_SUSPECTS = 40  # in more steps than this, the one at fault cannot be guessed


def _plainer(step: Step | Rounds) -> Iterator[Steps]:
    if isinstance(step, Rounds):
        yield step.steps
        yield from ((step._replace(times=times),) for times in smaller(step.times, 2))
        yield from ((step._replace(steps=fewer),) for fewer in without_runs(step.steps) if fewer)
        return
    for name, pool in ACTIONS[step.action].pools.items():
        chosen = step.choices[name]
        plainer = smaller(chosen) if name == "times" else pool[: chosen != pool[0]]
        yield from ((step.but(**{name: choice}),) for choice in plainer)


def _single(steps: Steps) -> list[Step]:
    return [one for step in steps for one in (step.steps if isinstance(step, Rounds) else [step])]


def _renamed(steps: Steps, names: tuple[str, ...], old: object, new: object) -> Steps:
    def one(step: Step) -> Step:
        return step.but(**{name: new for name in names if step.choices.get(name) == old})

    return tuple(
        step._replace(steps=tuple(map(one, step.steps))) if isinstance(step, Rounds) else one(step)
        for step in steps
    )


@dataclass(frozen=True)
class History:
    setup: Setup
    steps: Steps

    def text(self, purpose: str = _PURPOSE) -> str:
        setup, world = self.setup, World(self.setup)
        world.play(self.steps)
        world.play([hint("end_capture", thread=0, graph="g1")])
        if not world.checks:  # it can still crash, or be refused a call
            world.play([hint("ask_current", thread=0)])
        world.close_block()
        head = [
            f'only {axis} in {getattr(setup, axis)} because "a history is written for one variant"'
            for axis in ("args", "stream", "lookup")
        ]
        head[:0] = ["# REQUIRES: reference"] * world.needs_reference
        head += ["vary context in created"] * (setup.passing == "primary")
        head += sorted(world.declarations, key=lambda line: not line.startswith("require"))
        head += code.ptx_of(world.editions, setup.pad)
        checks = [(check, len(list(like))) for check, like in itertools.groupby(world.checks)]
        tail = (f"# CHECK{f'-COUNT-{times}' * (times > 1)}: {check}\n" for check, times in checks)
        return (
            case_text(purpose, world.rules, head + world.body, []).rstrip() + "\n\n" + "".join(tail)
        )

    def simpler(self, variant: Axes) -> Iterator[History]:
        del variant  # it has only one
        steps = tuple(World(self.setup).play(self.steps))
        yield from (replace(self, steps=fewer) for fewer in without_runs(steps))
        for name in ("size", "pad"):
            if getattr(self.setup, name) != (plainest := getattr(Setup(), name)):
                yield History(self.setup._replace(**{name: plainest}), steps)
        for names in (("thread",), ("stream",), ("target", "source"), ("context",), ("event",)):
            pool = next(a.pools[names[0]] for a in ACTIONS.values() if names[0] in a.pools)
            used = dict.fromkeys(
                s.choices[n] for s in _single(steps) for n in names if n in s.choices
            )
            for old in used:
                for new in earlier(old, pool):
                    yield replace(self, steps=_renamed(steps, names, old, new))
        for index, step in enumerate(steps):
            yield from (replace(self, steps=replaced(steps, index, *new)) for new in _plainer(step))
        # Two steps may only be spare together, as a gate and its release are.
        for first, second in itertools.combinations(range(len(steps)), 2):
            yield replace(self, steps=replaced(replaced(steps, second), first))

    def without(self, traits: frozenset[str]) -> History:
        return replace(self, setup=self.setup._replace(avoid=self.setup.avoid | traits))

    def suspect(self) -> str:
        """Shrinking leaves few steps that are unusual, and the fault is likely to be in one."""
        text = self.text()
        for trait in (*TRAITS.values(), SWITCHED_OFF_TWICE):
            if self.without(frozenset([trait])).text() != text:
                return trait
        steps = _single(self.steps)
        unusual = [
            step
            for step in steps
            if not ACTIONS[step.action].essential
            or step.choices.get("how") != ACTIONS[step.action].pools.get("how", [None])[0]
        ]
        if not unusual or len(steps) > _MOST_SUSPECTS:
            return ""
        return trait_of(min(unusual, key=lambda step: ACTIONS[step.action].weight))
