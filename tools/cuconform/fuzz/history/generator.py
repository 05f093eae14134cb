"""Writes a program at random, as its policy says."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from cuconform.fuzz.history.phrases import ANOTHER, WEARS, Phrase
from cuconform.fuzz.history.policy import Policy
from cuconform.fuzz.history.program import History
from cuconform.fuzz.history.steps import ACTIONS, POOLS, Step, Unsettled, hint
from cuconform.fuzz.history.things import WHOLE
from cuconform.fuzz.history.world import RELEASE, Race, Setup, World
from cuconform.support.dice import Dice


class _Generator:
    def __init__(self, dice: Dice, setup: Setup, features: Sequence[Phrase]) -> None:
        self._dice, self._policy, self._world = dice, setup.policy, World(setup)
        self._features, self.steps = features, self._world.taken
        self._last: dict[str, Any] = {}
        self.new_phase()

    def new_phase(self) -> None:
        """With everything in play at once, few steps would meet the same objects again."""
        dice, policy = self._dice, self._policy
        weights = {name: each * dice.pick(policy.favour) for name, each in policy.weights.items()}
        self._bag = [*Counter(weights).elements(), *Counter(policy.staples).elements()]
        self._pools = {}
        for name, pool in {**POOLS, **policy.pools}.items():
            favoured = [dice.pick(pool) for _ in range(dice.between(*policy.favoured_choices))]
            self._pools[name] = [*favoured, *policy.always.get(name, ())]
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
        thread = step.choices["thread"] if other.thread is None else other.thread
        there, event = {"stream": other.name, "thread": thread}, self._fresh("record", "event")
        record, how = hint("record", **there, event=event), dice.pick(self._policy.cures)
        if waiter and (self._world.gates or dice.chance(self._policy.cured_by_event)):
            return [record, hint("wait", stream=waiter.name, event=event, foreign="")]
        by_event = [record, hint("await_event", event=event, foreign="", how=how)]
        by_context = [hint("await_context", how="synchronize")]
        return dice.pick([[hint("await_stream", **there, how=how)], by_event, by_context])

    def _offer(self, step: Step, *, insist: bool = False, depth: int = 0) -> bool:
        """Takes a step after what it needs first. Only `insist` is sure to open gates for it."""
        for _ in range(8 if depth < 4 else 1):
            try:
                self._world.take(step)
                return True
            except Unsettled as why:
                remedies = self._cure(why, step) if isinstance(why, Race) else why.remedies
            unwelcome = RELEASE in remedies and not insist
            if not remedies or (unwelcome and self._dice.chance(self._policy.kept_shut)):
                return False
            for remedy in remedies if depth < 4 else ():
                whole = self._complete(remedy, self._policy.remedy_stickiness, like=step)
                if not self._offer(whole, insist=insist, depth=depth + 1) and not insist:
                    return False
        return False

    def say(self, phrase: Sequence[Step], stickiness: float = 1) -> bool:
        """Whether its last step was taken."""
        taken = False
        for step in phrase:
            if step.action == "grow":
                self._grow(step.choices["graph"], step.choices.get("size", 0))
            else:
                taken = self._offer(self._complete(step, stickiness), insist=True)
        return taken

    def _grow(self, graph: str, size: int) -> None:
        """Adds layers of nodes. Each writes a word of its own, and reads one that it follows."""
        dice, policy, end = self._dice, self._policy, self._world.setup.words
        kinds = [one for one, *more in self._features if one.action == "add_node" and not more]
        plain = hint("add_node", how="add", graph=graph, thread=0, target="a", source="a")
        reads: dict[int, int] = {}  # by node, so that order is checked through those that only wait
        layer = range(first := end - size if size else WHOLE, first)
        while layer.stop < end:
            join, before = dice.pick(policy.joins), tuple(layer) or (first,)
            width = 1 if join == "all" else dice.pick(policy.widths)
            for node in (layer := range(layer.stop, min(layer.stop + width, end))):
                some = tuple(dice.between(first, node) for _ in range(dice.between(1, 3)))
                lane = (before[node % len(before)],)
                after = {"all": before, "lanes": lane, "chain": (node - 1,), "any": some}[join]
                reads[node] = dice.pick([after[0], reads.get(after[0], after[0])])
                wide = {"start": before[0], "count": len(before)}
                kind = wide if join == "all" else dice.pick([plain, *kinds]).choices
                step = plain.but(node=node, at=node, after=after, start=reads[node])
                self.say([step.but(**kind)], 0)
        # Steps that share a few nodes meet each other.
        self._pools["node"] = [dice.between(first, end - 1) for _ in range(policy.watched)]

    def _echo(self) -> None:
        """A recent step again: as it was, with one choice changed, or on the next words."""
        dice, policy = self._dice, self._policy
        step = dice.mostly_first(self.steps[: -policy.echo_memory : -1], policy.echo_last)
        given = {**step.choices, **({"times": 1} if "times" in step.choices else {})}
        for name in ("at", "start") if "count" in given and dice.chance(policy.echo_moved) else ():
            given |= {name: (given[name] + given["count"]) % WHOLE} if name in given else {}
        if dice.chance(policy.echo_changed):
            name = dice.pick(list(given))
            given[name] = dice.pick(policy.pool(step.action, name))
        if step.action in policy.weights:
            self._offer(Step(step.action, given))

    def _one(self) -> None:
        dice, policy = self._dice, self._policy
        step = self._complete(hint(dice.pick(self._bag)), self._stickiness)
        if "times" in step.choices and dice.chance(policy.repeated):
            step = step.but(times=dice.pick(policy.repeats))
        if step.action in ("allocate", "free", "new_context"):
            self._audit([step.choices["target"]] if "target" in step.choices else POOLS["target"])
        if self._offer(step) and self._world.gates and dice.chance(policy.looked_at):
            self._offer(self._complete(hint(dice.pick(policy.looks)), policy.look_stickiness))

    def _audit(self, slots: Sequence[str] = (*POOLS["target"], "m2")) -> None:
        context = self._world.stacks[0][-1]
        for slot in slots:
            code = context.codes.get(slot)
            memory = code.instance.variable if code else context.memories.get(slot)
            if memory and memory.unchecked:
                self.say([hint("check", source=slot, count=WHOLE, thread=0)], 0.5)

    def advance(self) -> None:
        dice, policy = self._dice, self._policy
        move = dice.weighted(policy.moves)
        if phrases := {"phrase": policy.phrases, "feature": self._features}.get(move):
            self.say(dice.pick(phrases))
        elif move == "audit" and not self._world.gates:
            self._audit()
        elif move == "echo" and self.steps:
            self._echo()
        elif dice.chance(policy.worn):
            self._wear(dice.pick(policy.powers))
        else:
            self._one()

    def _wear(self, power: int) -> None:
        """Brings some count to just below 2**power, and then checks every turn until it is past."""
        wears = [wear for (highest,), *wear in WEARS if int(highest.action) >= power]
        start, check = self._dice.pick(wears)
        self._last.clear()
        if self.say([RELEASE, *start]):
            if many := 2**power > self._policy.most_rounds:
                self._offer(self.steps[-1].but(times=2**power - 12), insist=True)
            # By the second check, it needs only what each round does.
            rounds = hint("again", times=16 if many else 2**power + 4)
            self.say([*check, hint("mark"), *check, rounds])
            self._audit()

    def finish(self) -> None:
        self.say([RELEASE, *self._policy.closing])
        for name, context in list(self._world.contexts.items()):
            if context is not self._world.stacks[0][-1] and (context.memories or context.codes):
                self.say([hint("enter", context=name, how="set", thread=0)])
            self._audit()


def write(dice: Dice, setup: Setup, length: int) -> History:
    policy = setup.policy
    few = {dice.between(0, len(policy.features)) for _ in range(dice.between(*policy.few))}
    features = [each for number, each in enumerate(policy.features) if number in few]
    generator = _Generator(dice, setup, [phrase for each in features for phrase in each[1:]])
    generator.say([*(step for each in features for step in each[0]), *policy.opening])
    length += (phase := len(generator.steps))
    while len(generator.steps) < length:
        if len(generator.steps) > phase + policy.phase:
            phase = len(generator.steps)
            generator.new_phase()
        generator.advance()
    generator.finish()
    return History(setup, tuple(generator.steps))


def generate(policy: Policy, dice: Dice) -> History:
    setup = Setup(policy, **{name: dice.pick(pool) for name, pool in policy.setups.items()})
    return write(dice, setup, min(dice.pick(policy.lengths), policy.effort // setup.words))
