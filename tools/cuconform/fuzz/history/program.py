"""A history as a case, and its simpler forms."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Union

from cuconform.fuzz.history import code, contexts, graphs, memory, streams
from cuconform.fuzz.history.steps import ACTIONS, POOLS, SPELLINGS, Rounds, Step, hint, plainest
from cuconform.fuzz.history.world import Setup, World, trait_of
from cuconform.fuzz.program import TRAITS, case_text, earlier, replaced, smaller, without_runs
from cuconform.record import Axes

AREAS = (code, contexts, graphs, memory, streams)  # importing one adds its actions
Steps = tuple[Union[Step, Rounds], ...]

_TWINS = {"legacy": "null", "per-thread-ptsz": "null-ptsz"}  # spellings that mean the same
_MOST_SUSPECTS = 40  # in more steps than this, the one at fault cannot be guessed


def _plainer(step: Step | Rounds) -> Iterator[Steps]:
    if isinstance(step, Rounds):
        yield step.steps
        yield from ((step._replace(times=times),) for times in smaller(step.times, 2))
        yield from ((step._replace(steps=fewer),) for fewer in without_runs(step.steps) if fewer)
        return
    shared = {name: choice for name, choice in step.choices.items() if name != "how"}
    yield from ((plainest(other, **shared),) for other in ACTIONS[step.action].plainer)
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

    def _played(self, spelling: str) -> World:
        world = World(self.setup._replace(stream=spelling))
        world.play([*self.steps, hint("end_capture", thread=0, graph="g1")])
        if not world.checks:  # it can still crash, or be refused a call
            world.play([hint("ask_current", thread=0)])
        world.close_block()
        return world

    def _narrowing(self, world: World) -> list[str]:
        setup = self.setup
        if setup.args:
            reason = "a history takes too long to run in every variant"
            axes = ("args", "stream", "lookup")
            return [f'only {axis} in {getattr(setup, axis)} because "{reason}"' for axis in axes]
        worlds = {
            each: world if each == setup.stream else self._played(each)
            for each in SPELLINGS
            if each not in _TWINS
        }
        same = [
            each for each, w in worlds.items() if (w.body, w.checks) == (world.body, world.checks)
        ]
        alike = [each for each in SPELLINGS if _TWINS.get(each, each) in same]
        reason = "under the other spellings, the rules do not give this order"
        return [f'only stream in {" ".join(alike)} because "{reason}"'] * (alike != list(SPELLINGS))

    def text(self) -> str:
        setup, world = self.setup, self._played(self.setup.stream)
        head = ["# REQUIRES: reference"] * world.needs_reference + self._narrowing(world)
        head += ["vary context in created"] * (setup.passing == "primary")
        declared = sorted(world.declarations, key=lambda line: not line.startswith("require"))
        head += [line for each in declared for line in each.splitlines()]
        head += code.ptx_of(world.editions, setup.pad)
        rules = world.rules | world.order.rules or ["order.stream.fifo"]
        return case_text(setup.policy.purpose, rules, head + world.body, world.checks)

    def simpler(self, variant: Axes) -> Iterator[History]:
        if (spelling := variant.get("stream", self.setup.stream)) != self.setup.stream:
            yield from History(self.setup._replace(stream=spelling), self.steps).simpler(variant)
            return
        steps = tuple(World(self.setup).play(self.steps))
        yield from (replace(self, steps=fewer) for fewer in without_runs(steps))
        for name in ("size", "pad", "passing"):
            if getattr(self.setup, name) != (plain := getattr(Setup(), name)):
                yield History(self.setup._replace(**{name: plain}), steps)
        for names in (("thread",), ("stream",), ("target", "source"), ("context",), ("event",)):
            used = dict.fromkeys(
                s.choices[n] for s in _single(steps) for n in names if n in s.choices
            )
            for old in used:
                for new in earlier(old, POOLS[names[0]]):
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
        for trait in TRAITS.values():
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
        weights = self.setup.policy.weights
        return trait_of(min(unusual, key=lambda step: weights.get(step.action, 0)))
