"""Each common integer instruction feeding each other, since optimizers rewrite them in pairs."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from functools import cache

from cuconform.compiler import kernel as k
from cuconform.compiler import values
from cuconform.compiler.forms import Form
from cuconform.compiler.operands import TYPES, Type
from cuconform.compiler.table import common_forms, forms_around
from cuconform.support.dice import Dice

THREADS = 64


@cache
def _column(kind: Type, position: int) -> tuple[int, ...]:
    """The first two operands cross their edges."""
    dice, known = Dice(f"{kind.name} {position}"), values.edges(kind)[:6]
    crossed = [
        known[(i // 6 + position // 2 * i if position % 2 else i) % len(known)] for i in range(36)
    ]
    return (*crossed, *(values.draw(dice, kind) for _ in range(THREADS - len(crossed))))


def _is_word(kind: Type) -> bool:
    return kind.width > 1 and not kind.restricted and kind.name != "count"


def _constant(dice: Dice, kind: Type) -> int:
    """Released drivers get constant fields beyond 31 wrong, whatever is beside them."""
    return values.draw(dice, kind) % (32 if kind.name == "field" else 1 << kind.width)


class _Pair:
    def __init__(self) -> None:
        self.fetches: list[k.Fetch] = []

    def fresh(self, kind: Type) -> str:
        name = k.register(kind.width, len(self.fetches))
        column = _column(TYPES[f"b{kind.width}"] if _is_word(kind) else kind, len(self.fetches))
        self.fetches.append(k.Fetch(name, column))
        return name

    def shown(self, op: k.Op, inner: str = "") -> str:
        letters = {each.target: letter for each, letter in zip(self.fetches, "abcdefg")}
        names = [
            kind.literal(v) if isinstance(v, int) else letters.get(v, inner)
            for v, kind in zip(op.ins, op.form.inputs)
        ]
        return f"{op.form.name}({','.join(names)})"


def _pair(producer: Form, consumer: Form, place: int, others: str) -> k.Block:
    """`others` says what the consumer's remaining operands are."""
    pair, dice = _Pair(), Dice(f"{producer.name} {consumer.name} {place}")
    given: list[k.Operand] = [
        _constant(dice, kind) if i and others == "constant" and kind.width > 1 else pair.fresh(kind)
        for i, kind in enumerate(producer.inputs)
    ]
    middle, result = (k.register(form.outputs[0].width, 8) for form in (producer, consumer))

    def operand(kind: Type) -> k.Operand:
        if others == "constant" and kind.width > 1:
            return _constant(dice, kind)
        words = [v for v, t in zip(given, producer.inputs) if _is_word(t) and t.width == kind.width]
        if others == "shared" and _is_word(kind) and words:
            return words[place - 1 if len(words) == 2 and place < 2 else -1]
        return pair.fresh(kind)

    first = k.Op(producer, (middle,), tuple(given))
    ins = tuple(middle if i == place else operand(kind) for i, kind in enumerate(consumer.inputs))
    second = k.Op(consumer, (result,), ins)
    return (*pair.fetches, first, second, k.Emit(result, pair.shown(second, pair.shown(first))))


def places(producer: Form, consumer: Form) -> list[int]:
    """A divisor may be any word, since only a division by zero has an open result."""
    return [
        place
        for place, kind in enumerate(consumer.inputs)
        if kind.width == producer.outputs[0].width and kind.name != "field"
    ]


def _partners(width: int) -> list[tuple[Form, Form]]:
    """Those of 16 or 64 bits meet each other, and meet those of 32 through a change of width."""
    own, bridges = (common_forms(), []) if width == 32 else forms_around(width)
    sides = [(own + bridges, own + bridges), (common_forms(), bridges), (bridges, common_forms())]
    return [pair for each in sides for pair in itertools.product(each[0], each[1])]


def every_pair(width: int) -> Iterator[k.Block]:
    for producer, consumer in _partners(width):
        for place in places(producer, consumer):
            pairs = (_pair(producer, consumer, place, o) for o in ("fresh", "shared", "constant"))
            yield from dict.fromkeys(pairs)
