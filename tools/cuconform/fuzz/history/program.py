"""A generated program as a case, and its simpler forms."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple
from zlib import crc32

from cuconform.fuzz.history import code, contexts, elsewhere, streams
from cuconform.fuzz.history.steps import ACTIONS, POOLS, SPELLINGS, Step, hint, plainest
from cuconform.fuzz.history.things import WHOLE
from cuconform.fuzz.history.world import Setup, World, trait_of
from cuconform.fuzz.program import TRAITS, case_text, replaced, smaller, without_runs
from cuconform.record import Axes
from cuconform.support import layout

AREAS = (code, contexts, elsewhere, streams)  # importing these, and what they do, adds the actions
_TWINS = {"legacy": "null", "per-thread-ptsz": "null-ptsz"}  # spellings that mean the same
_MOST_SUSPECTS = 40  # in more steps than this, the one at fault cannot be guessed


def _plainer(step: Step) -> Iterator[Step]:
    shared = {name: choice for name, choice in step.choices.items() if name != "how"}
    yield from (plainest(other, **shared) for other in ACTIONS[step.action].plainer)
    for name, pool in ACTIONS[step.action].pools.items():
        chosen = step.choices[name]
        plainer = smaller(chosen) if name == "times" else pool[: chosen != pool[0]]
        yield from (step.but(**{name: choice}) for choice in plainer)


def _with_own_key(text: str) -> str:
    """Arguments that an earlier program has left behind point at memory that is gone."""
    inline = f"ptx\n{(layout.PTX / 'fuzz/add.ptx').read_text(encoding='utf-8')}end"
    return text.replace("module fuzz/add.ptx", inline).replace("0xC0DE", hex(crc32(text.encode())))


class History(NamedTuple):
    setup: Setup
    steps: tuple[Step, ...]

    def but(self, **changes: Any) -> History:
        return History(self.setup._replace(**changes), self.steps)

    def without(self, traits: frozenset[str]) -> History:
        return self.but(avoid=self.setup.avoid | traits)

    def _played(self) -> World:
        world = World(self.setup)
        world.play(self.steps)
        if not world.checks:  # it can still crash, or be refused a call
            world.play([hint("ask_current", thread=0)])
        world.close_block()
        return world

    def _narrowing(self, world: World) -> list[str]:
        if self.setup.args:
            reason = "a history takes too long to run in every variant"
            chosen = ((axis, getattr(self.setup, axis)) for axis in ("args", "stream", "lookup"))
            return [f'only {axis} in {value} because "{reason}"' for axis, value in chosen]
        worlds = {each: self.but(stream=each)._played() for each in SPELLINGS if each not in _TWINS}
        same = [s for s, w in worlds.items() if (w.body, w.checks) == (world.body, world.checks)]
        alike = [each for each in SPELLINGS if _TWINS.get(each, each) in same]
        reason = "under the other spellings, the rules do not give this order"
        return [f'only stream in {" ".join(alike)} because "{reason}"'] * (alike != list(SPELLINGS))

    def text(self) -> str:
        setup, world = self.setup, self._played()
        head = ["# REQUIRES: reference"] * world.needs_reference + self._narrowing(world)
        head += ["vary context in created"] * (setup.passing == "primary")
        head += sorted(world.declarations, key=lambda line: not line.startswith("require"))
        head += ["module fuzz/add.ptx"] * any(" add(" in line for line in world.body)
        head += code.ptx_of(world.editions, setup.pad)
        rules = world.rules | world.order.rules or ["order.stream.fifo"]
        text = case_text(setup.policy.purpose, rules, head + world.body, world.checks)
        return _with_own_key(text) if world.may_lose_arguments else text

    def simpler(self, variant: Axes) -> Iterator[History]:
        setup = self.setup._replace(stream=variant.get("stream", self.setup.stream))
        now = History(setup, steps := tuple(World(setup).play(self.steps)))
        yield from (History(setup, fewer) for fewer in without_runs(steps))
        yield from (now.but(**{n: getattr(Setup(), n)}) for n in ("size", "pad", "passing"))
        yield from (now.but(words=words) for words in smaller(setup.words, WHOLE + 1))
        for names in (("thread",), ("stream",), ("target", "source"), ("context",), ("event",)):
            used = dict.fromkeys(s.choices[n] for s in steps for n in names if n in s.choices)
            pool = POOLS[names[0]]  # the plainest comes first
            for old, new in ((a, b) for a in used for b in pool[: pool.index(a)]):
                changes = ({n: new for n in names if s.choices.get(n) == old} for s in steps)
                yield History(setup, tuple(s.but(**each) for s, each in zip(steps, changes)))
        for index, step in enumerate(steps):
            yield from (History(setup, replaced(steps, index, new)) for new in _plainer(step))
        # Two steps may only be spare together, as a gate and its release are.
        for first, second in itertools.combinations(range(len(steps)), 2):
            yield History(setup, replaced(replaced(steps, second), first))

    def suspect(self) -> str:
        """Shrinking leaves few steps that are unusual, and the fault is likely to be in one."""
        text, weights = self.text(), self.setup.policy.weights
        known = [each for each in TRAITS if self.without(frozenset([each])).text() != text]
        unusual = [
            trait_of(step)
            for step in sorted(self._played().taken, key=lambda step: weights.get(step.action, 0))
            if not ACTIONS[step.action].essential
            or trait_of(step) != trait_of(plainest(step.action))
        ]
        return [*known, *unusual * (len(self.steps) <= _MOST_SUSPECTS), ""][0]
