"""Makes random kernels whose every result the ISA settles."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache, partial

from cuconform.compiler import kernel as k
from cuconform.compiler import values
from cuconform.compiler.forms import WARP, Form, Results
from cuconform.compiler.operands import TYPES, Type
from cuconform.compiler.oracle import Oracle, defined_results
from cuconform.compiler.table import all_forms, common_forms
from cuconform.support.dice import Dice

# Without a rounding modifier, the compiler may fuse these with their neighbours.
_FUSABLE = re.compile(r"(add|sub|mul)(\.ftz|\.sat)*\.b?f\d")
_MASKS = {"field": (31, 63, 255), "place": (31,), "step": (7, 31)}
_REGISTERS = {1: 3, 16: 4, 32: 6, 64: 4}
_DEEPEST = 2


def _widths(form: Form) -> set[int]:
    return {kind.width for kind in (*form.inputs, *form.outputs)}


def _whole_numbers(*widths: int) -> Callable[[Form], bool]:
    return lambda form: _widths(form) <= {1, *widths} and not form.is_real


# Each kernel draws a few forms from one theme, so that they meet each other often.
_THEMES: dict[str, tuple[int, Callable[[Form], bool]]] = {
    "common": (9, lambda form: form in common_forms()),
    "words": (4, _whole_numbers(32)),
    "wide": (3, _whole_numbers(32, 64)),
    "narrow": (1, _whole_numbers(16, 32)),
    "single": (1, lambda form: form.is_real and _widths(form) <= {1, 32}),
    "real": (1, lambda form: form.is_real),
    "any": (1, lambda form: True),
}


def can_chain(form: Form) -> bool:
    return not _FUSABLE.match(form.name) and form.instruction not in ("ld", "ldu", "st")


@cache
def _instructions(theme: str) -> list[list[Form]]:
    """The forms of each instruction together, or those with hundreds would crowd out the rest."""
    found: dict[str, list[Form]] = {}
    for form in filter(can_chain, filter(_THEMES[theme][1], all_forms().values())):
        found.setdefault(form.instruction, []).append(form)
    return list(found.values())


@cache
def _named(pattern: str) -> list[Form]:
    return [form for name, form in all_forms().items() if re.fullmatch(pattern, name)]


class _Writer:
    def __init__(self, dice: Dice) -> None:
        self._dice = dice
        theme = dice.weighted({name: weight for name, (weight, _) in _THEMES.items()})
        count = dice.between(3, 11)
        self._forms = [dice.pick(dice.pick(_instructions(theme))) for _ in range(count)]
        self._widths = sorted({32}.union(*map(_widths, self._forms)) - {1})
        for width in set(self._widths) - {32}:
            for source, target in ((width, 32), (32, width)):
                self._forms.append(dice.pick(_named(rf"cvt\.[us]{target}\.[us]{source}")))
        self._names = {
            width: [k.register(width, number) for number in range(_REGISTERS[width])]
            for width in (1, *self._widths)
        }
        self._immediates = dice.pick((0.05, 0.2, 0.4))
        self._shapes: list[Callable[[list[k.Statement]], None]] = [self._operation] * 10
        for shape, likelihood in (
            (self._branch, 0.6),
            (self._loop, 0.5),
            (partial(self._operation, guarded=True), 0.3),
            (self._access, 0.15),
            (self._call, 0.1),
        ):
            self._shapes += [shape] * (dice.between(1, 3) if dice.chance(likelihood) else 0)
        self._left = dice.between(10, 50)
        self._latest: dict[int, str] = {}
        self._tests: list[str] = []  # the predicates that every thread here has set
        self._compared: tuple[k.Operand, ...] = ()
        self._depth, self._in_call = 0, False

    def kernel(self) -> k.Block:
        body = self._block(self._left)
        names = [name for width in self._widths for name in self._names[width]]
        kept = [name for name in names if name in self._latest.values() or self._dice.chance(0.7)]
        return (*map(self._fetch, names), *body, *map(k.Emit, kept))

    def _fetch(self, name: str) -> k.Fetch:
        dice, width = self._dice, k.width_of(name)
        kinds = [t for form in self._forms for t in form.inputs if t.width == width]
        pool = _pool(dice.pick(kinds) if kinds else TYPES[f"b{width}"])
        if dice.chance(0.1):
            return k.Fetch(name, (dice.pick(pool),) * WARP)
        return k.Fetch(name, tuple(dice.pick(pool) for _ in range(WARP)))

    def _block(self, most: int) -> k.Block:
        block: list[k.Statement] = []
        end = max(self._left - most, 0)
        while not block or self._left > end:
            self._left -= 1
            self._dice.pick(self._shapes)(block)
        return tuple(block)

    def _inner(self) -> k.Block:
        tests = list(self._tests)
        self._depth += 1
        block = self._block(self._dice.pick((1, 1, 2, 3, 5)))
        self._depth -= 1
        self._tests = tests
        return block

    def _source(self, width: int) -> str:
        if width in self._latest and self._dice.chance(0.4):
            return self._latest[width]
        return self._dice.pick(self._names[width])

    def _test(self, block: list[k.Statement]) -> str:
        dice = self._dice
        if self._tests and dice.chance(0.3):
            return dice.pick(self._tests)
        width = dice.mostly_first([32, *self._widths], 0.6)
        form = dice.pick(_named(rf"setp\.(eq|ne|lt|le|gt|ge)\.[us]{width}"))
        first, kind = self._compared[:1], form.inputs[0]
        # Comparisons of the same operands invite the compiler to reason about both at once.
        if not (first and k.width_of(str(first[0])) == kind.width and dice.chance(0.35)):
            self._compared = (self._source(kind.width), self._operand(block, kind))
        name = dice.pick(self._names[1])
        block.append(k.Op(form, (name,), self._compared))
        self._tests.append(name)
        return name

    def _either_way(self, block: list[k.Statement]) -> str:
        return self._dice.pick(("", "!")) + self._test(block)

    def _operand(self, block: list[k.Statement], kind: Type) -> k.Operand:
        dice = self._dice
        if kind.width == 1:
            return self._test(block)
        small = kind.restricted or kind.name == "count"
        if kind.has_literals and dice.chance(0.6 if small else self._immediates):
            return values.draw(dice, kind)
        source = self._source(kind.width)
        if not kind.restricted:
            return source
        # A register of its own, which no other operand of the instruction disturbs.
        safe = k.register(kind.width, _REGISTERS[kind.width] + len(block) % 2)
        name, mask = ("and", dice.pick(_MASKS[kind.name])) if kind.name in _MASKS else ("or", 1)
        block.append(k.Op(all_forms()[f"{name}.b{kind.width}"], (safe,), (source, mask)))
        return safe

    def _operation(self, block: list[k.Statement], *, guarded: bool = False) -> None:
        dice = self._dice
        form = dice.pick(self._forms)
        if (form.collective and (self._depth or guarded)) or (
            form.group == "memory" and self._in_call
        ):
            form = all_forms()["add.u32"]
        ins = tuple(self._operand(block, kind) for kind in form.inputs)
        guard = self._either_way(block) if guarded and len(form.lines) == 1 else ""
        outs: list[str] = []
        for kind in form.outputs:
            taken = [*outs, *(ins if len(form.lines) > 1 else ())]
            free = [name for name in self._names[kind.width] if name not in taken]
            if not free:
                return
            outs.append(ins[0] if ins[0] in free and dice.chance(0.2) else dice.pick(free))
        block.append(k.Op(form, tuple(outs), ins, guard))
        self._latest.update((k.width_of(name), name) for name in outs if name[1] != "p")
        self._tests += [name for name in outs if name[1] == "p" and not guard]

    def _access(self, block: list[k.Statement]) -> None:
        if self._in_call:
            return
        dice, width = self._dice, self._dice.pick(self._widths)
        space = dice.pick(("shared", "local"))
        for stores in (True, False):
            bits = dice.pick([n for n in (8, 16, 32, 64, width) if n <= width])
            place = self._source(32) if dice.chance(0.3) else dice.between(0, 11)
            value = self._source(width) if stores else dice.pick(self._names[width])
            block.append(k.Access(stores, space, TYPES[f"{dice.pick('us')}{bits}"], value, place))
        self._latest[width] = value

    def _branch(self, block: list[k.Statement]) -> None:
        if self._depth < _DEEPEST:
            test = self._either_way(block)
            body = self._inner()
            block.append(k.Branch(test, body, self._inner() if self._dice.chance(0.25) else ()))

    def _loop(self, block: list[k.Statement]) -> None:
        dice = self._dice
        if self._depth < _DEEPEST:
            rounds = self._source(32) if dice.chance(0.25) else dice.pick((1, 2, 2, 3, 4, 5))
            index = dice.pick(self._names[32]) if dice.chance(0.2) else ""
            body, tests = list(self._inner()), list(self._tests)
            leave = self._either_way(body) if dice.chance(0.15) else ""
            self._tests = tests
            block.append(k.Loop(rounds, tuple(body), index, leave))

    def _call(self, block: list[k.Statement]) -> None:
        # Parameters in registers have at least 32 bits.
        if self._depth < _DEEPEST and not self._in_call and 16 not in self._widths:
            tests, self._tests, self._in_call = self._tests, [], True
            body = self._inner()
            self._tests, self._in_call = tests, False
            names = tuple(name for width in self._widths for name in self._names[width])
            block.append(k.Call(self._source(self._dice.pick(self._widths)), names, body))


@cache
def _pool(kind: Type) -> list[int]:
    """Drawing every input afresh would take longer than the rest of the kernel."""
    dice = Dice(kind.name)
    return [values.draw(dice, kind) for _ in range(2048)]


def draft(dice: Dice) -> k.Block:
    """A valid kernel. The ISA may still leave the results of some threads open."""
    return _Writer(dice).kernel()


def with_threads(kernel: k.Block, threads: Sequence[int]) -> k.Block:
    """Each thread has the inputs that the listed one had."""
    return tuple(
        replace(each, values=tuple(each.values[thread] for thread in threads))
        if isinstance(each, k.Fetch)
        else each
        for each in kernel
    )


def settled(kernel: k.Block) -> tuple[k.Block, list[Results]] | None:
    """Threads that meet an open result take the inputs of those that do not, if there are any."""
    oracle = Oracle(kernel)
    if not oracle.unsure:
        return kernel, oracle.emitted
    sure = [thread for thread in range(WARP) if thread not in oracle.unsure]
    if not sure:
        return None
    kernel = with_threads(kernel, [sure[thread % len(sure)] for thread in range(WARP)])
    results = defined_results(kernel)
    return (kernel, results) if results else None
