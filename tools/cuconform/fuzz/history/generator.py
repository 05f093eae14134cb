"""Writes a history at random, as its policy says."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cuconform.fuzz.history.phrases import ANOTHER, WEARS
from cuconform.fuzz.history.policy import Policy
from cuconform.fuzz.history.program import History
from cuconform.fuzz.history.steps import ACTIONS, MODULES, POOLS, Rounds, Step, Unsettled, hint
from cuconform.fuzz.history.things import WHOLE
from cuconform.fuzz.history.world import RELEASE, Race, Setup, World
from cuconform.support.dice import Dice


class _Generator:
    def __init__(self, dice: Dice, setup: Setup) -> None:
        self._dice, self._policy, self._world = dice, setup.policy, World(setup)
        self.steps: list[Step | Rounds] = []
        self._last: dict[str, Any] = {}
        self._recent: list[Step] = []
        self.new_phase()

    def new_phase(self) -> None:
        """With everything in play at once, few steps would meet the same objects again."""
        dice, policy = self._dice, self._policy
        weights = {name: each * dice.pick(policy.favour) for name, each in policy.weights.items()}
        self._bag = [*Counter(weights).elements(), *Counter(policy.staples).elements()]
        self._pools = {
            name: [
                *(dice.pick(pool) for _ in range(dice.between(*policy.favoured_choices))),
                *policy.always.get(name, ()),
            ]
            for name, pool in {**POOLS, **policy.pools}.items()
        }
        self._stickiness = dice.pick(policy.stickiness)

    def _fresh(self, action: str, name: str) -> Any:
        return self._dice.pick(self._pools.get(name) or self._policy.pool(action, name))

    def _complete(self, step: Step, stickiness: float, like: Step | None = None) -> Step:
        choices = {}
        for name in ACTIONS[step.action].pools:
            key = f"{step.action} how" if name == "how" else name
            if name in step.choices:
                choice = step.choices[name]
            elif like and name in like.choices and name not in ("how", "times"):
                choice = like.choices[name]
            elif key in self._last and name != "times" and self._dice.chance(stickiness):
                choice = self._last[key]
            else:
                choice = self._fresh(step.action, name)
            if choice == ANOTHER:
                pool = self._policy.pool(step.action, name)
                choice = self._dice.pick([each for each in pool if each != self._last.get(key)])
            choices[name] = choice
            if not like:
                self._last[key] = choice
        return Step(step.action, choices)

    def _cure(self, race: Race, step: Step) -> Sequence[Step]:
        other, waiter, dice = race.other, race.waiter, self._dice
        if not other.alive or other.context is not self._world.context:
            return [hint("await_all")]
        there = {"stream": other.name, "thread": step.choices["thread"]}
        there["thread"] = there["thread"] if other.thread is None else other.thread
        event = {"event": self._fresh("record", "event"), "foreign": ""}
        if waiter and (self._world.gates or dice.chance(self._policy.cured_by_event)):
            return [hint("record", **there, **event), hint("wait", stream=waiter.name, **event)]
        how = dice.pick(self._policy.cures)
        return dice.pick(
            [
                [hint("await_stream", **there, how=how)],
                [hint("record", **there, **event), hint("await_event", **event, how=how)],
                [hint("await_context", how="synchronize")],
            ]
        )

    def offer(self, step: Step, *, insist: bool = False, depth: int = 0) -> bool:
        """Takes a step after what it needs first. Only `insist` is sure to open gates for it."""
        policy = self._policy
        for _ in range(8 if depth < 4 else 1):
            try:
                self._world.take(step)
            except Unsettled as why:
                remedies = self._cure(why, step) if isinstance(why, Race) else why.remedies
                unwelcome = RELEASE in remedies and not insist
                if not remedies or (unwelcome and self._dice.chance(policy.kept_shut)):
                    return False
                for remedy in remedies if depth < 4 else ():
                    whole = self._complete(remedy, policy.remedy_stickiness, like=step)
                    if not self.offer(whole, insist=insist, depth=depth + 1) and not insist:
                        return False
            else:
                self.steps.append(step)
                self._recent = [*self._recent, step][-policy.echo_memory :]
                return True
        return False

    def say(self, phrase: Sequence[Step]) -> list[Step]:
        whole = [self._complete(step, 1) for step in phrase]
        return [step for step in whole if self.offer(step, insist=True)]

    def _rounds(self, steps: Sequence[Step], times: int) -> None:
        self.steps += self._world.play([Rounds(tuple(steps), times)])

    def _echo(self) -> None:
        """A recent step again: as it was, with one choice changed, or on the next words."""
        dice, policy = self._dice, self._policy
        step = self._recent[-1] if dice.chance(policy.echo_last) else dice.pick(self._recent)
        step, given = step.but(**{"times": 1} if "times" in step.choices else {}), step.choices
        if step.action == "new_context":
            return
        if "at" in given and "count" in given and dice.chance(policy.echo_moved):
            moved = [
                name for name in ("at", "start") if name in given and dice.chance(policy.each_moved)
            ]
            step = step.but(**{name: (given[name] + given["count"]) % WHOLE for name in moved})
        if dice.chance(policy.echo_changed):
            name = dice.pick(list(given))
            step = step.but(**{name: dice.pick(policy.pool(step.action, name))})
        self.offer(step)

    def _one(self) -> None:
        dice, policy = self._dice, self._policy
        step = self._complete(hint(dice.pick(self._bag)), self._stickiness)
        if "times" in step.choices and dice.chance(policy.repeated):
            step = step.but(times=dice.pick(policy.repeats))
        if step.action in ("allocate", "free") and dice.chance(policy.checked_before_it_goes):
            self._check(step.choices["target"])
        if self.offer(step) and self._world.gates and dice.chance(policy.looked_at):
            self.offer(self._complete(hint(dice.pick(policy.looks)), policy.look_stickiness))

    def _check(self, slot: str) -> None:
        context = self._world.stacks[0][-1]
        code = context.codes.get(slot)
        memory = code.instance.variable if code else context.memories.get(slot)
        if memory and memory.unchecked:
            known = [word.value is not None for word in memory.words]
            spans = [(0, WHOLE)] if all(known) else [(at, 1) for at in range(WHOLE) if known[at]]
            for start, count in spans:
                step = hint("check", source=slot, start=start, count=count, thread=0)
                self.offer(self._complete(step, self._policy.check_stickiness), insist=True)
            memory.unchecked = False

    def audit(self) -> None:
        for slot in dict.fromkeys(POOLS["target"] + MODULES):
            self._check(slot)

    def advance(self) -> None:
        dice = self._dice
        move = dice.weighted(self._policy.moves)
        if move == "phrase":
            self.say(dice.pick(self._policy.phrases))
        elif move == "audit" and not self._world.gates:
            self.audit()
        elif move == "echo" and self._recent:
            self._echo()
        elif move == "rounds":
            window = self._recent[-dice.between(*self._policy.round_steps) :]
            if all(s.action != "new_context" and s.choices.get("times", 1) == 1 for s in window):
                self._rounds(window, dice.between(*self._policy.rounds))
        else:
            self._one()

    def wear(self, power: int) -> None:
        """Brings some count to just below 2**power, and then checks every turn until it is past."""
        start, _, check = self._dice.pick([wear for wear in WEARS if wear.highest >= power])
        turns = 2**power
        many = turns > self._policy.most_rounds
        for _ in range(12):  # for choices that suit it
            self._last.clear()
            self.say([RELEASE])
            if len(taken := self.say(start)) == len(start):
                break
        else:
            return
        if many:
            self.offer(taken[-1].but(times=turns - 12), insist=True)
        self.say(check)
        first = len(self.steps)  # by now it needs only what each round does
        self.say(check)
        again = [step for step in self.steps[first:] if isinstance(step, Step)]
        self._rounds(again, 16 if many else turns + 4)
        self.audit()

    def renew_context(self) -> None:
        self.audit()
        self.say([hint("new_context"), hint("use_library", thread=0), hint("launch")])

    def finish(self) -> None:
        self.say([hint("end_capture"), RELEASE])
        for name, context in self._world.contexts.items():
            if context is not self._world.stacks[0][-1] and (context.memories or context.codes):
                self.say([hint("enter", context=name, how="set", thread=0)])
            self.audit()


def write(
    dice: Dice, setup: Setup, length: int, powers: Sequence[int] = (), contexts: int = 0
) -> History:
    """Somewhere in it, a count passes 2**power for each of `powers`, and `contexts` are made."""
    generator, phase = _Generator(dice, setup), 0
    generator.say(setup.policy.opening)
    events = sorted((dice.between(0, length), power) for power in [*powers, *[0] * contexts])
    while (taken := len(generator.steps)) < length or events:
        if taken // setup.policy.phase > phase:
            phase = taken // setup.policy.phase
            generator.new_phase()
        if events and events[0][0] <= taken:
            power = events.pop(0)[1]
            generator.wear(power) if power else generator.renew_context()
        generator.advance()
    generator.finish()
    return History(setup, tuple(generator.steps))


def generate(policy: Policy, dice: Dice) -> History:
    setup = Setup(policy, **{name: dice.pick(pool) for name, pool in policy.setups.items()})
    powers = [dice.pick(pool) for pool in policy.powers]
    contexts = max(policy.contexts) if setup.passing == "primary" else dice.pick(policy.contexts)
    return write(dice, setup, dice.pick(policy.lengths), powers, contexts)
