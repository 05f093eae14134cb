"""The batches that the shipped cases run. The build writes them."""

from __future__ import annotations

import itertools
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TypeVar

from cuconform.compiler import batch, generator, matrix, pairs, pipeline, sweep, values, warpgroup
from cuconform.compiler import kernel as k
from cuconform.compiler.approximate import approximations, spelt_bounds
from cuconform.compiler.assembly import Assembly
from cuconform.compiler.forms import WARP, Form
from cuconform.compiler.known import is_known
from cuconform.compiler.operands import Type
from cuconform.compiler.oracle import Oracle
from cuconform.compiler.table import GROUPS, all_forms, common_forms
from cuconform.support.dice import Dice

T = TypeVar("T")

BASE_TARGET = 75
NEWER_TARGETS = (80, 86, 89, 90)
RANDOM_KERNELS = 400
_THREADS = {"compare": 128, "memory": 32, "carry": 256}
_THREADS_OTHERWISE = 384
_PER_KERNEL = 16  # results; the compiler slows down on long kernels


def _chunks(items: Iterable[T], size: int) -> Iterator[list[T]]:
    rest = iter(items)
    return iter(lambda: list(itertools.islice(rest, size)), [])


@cache
def _columns(kinds: tuple[Type, ...], threads: int) -> list[tuple[int, ...]]:
    return values.table_of(Dice(" ".join(kind.name for kind in kinds)), kinds, threads)


def _warp_columns(form: Form) -> list[tuple[int, ...]]:
    """Votes and matches need warps that agree, and warps in which one thread does not."""
    columns = _columns(form.inputs, 8 * WARP)
    agreeing = [v ^ (at == odd) for odd in (None, 0, 17, 31) for v in (0, 1) for at in range(WARP)]
    return [(*columns[0], *agreeing), *(column * 2 for column in columns[1:])]


def _applied(form: Form, ins: Sequence[k.Operand], label: str) -> k.Block:
    outs = tuple(k.register(kind.width, 4 + i) for i, kind in enumerate(form.outputs))
    emits = (k.Emit(name, label, kind) for name, kind in zip(outs, form.outputs))
    return (k.Op(form, outs, tuple(ins)), *emits)


def _fetches(form: Form, threads: int, *, crossed: bool = True) -> list[k.Fetch]:
    columns = _warp_columns(form) if form.group == "warp" else _columns(form.inputs, threads)
    if not crossed:
        columns = [_columns((kind,), WARP)[0] for kind in form.inputs]
        columns = [column[5 * i :] + column[: 5 * i] for i, column in enumerate(columns)]
    return [
        k.Fetch(k.register(t.width, i), c) for i, (t, c) in enumerate(zip(form.inputs, columns))
    ]


def _on_registers(form: Form) -> Iterator[tuple[list[k.Fetch], k.Block]]:
    fetches = _fetches(form, _THREADS.get(form.group, _THREADS_OTHERWISE))
    yield fetches, _applied(form, [each.target for each in fetches], form.name)


def _immediate_choices(form: Form) -> Iterator[dict[int, int]]:
    """Each operand in turn, and then all at once, which the compiler works out for itself."""
    dice, places = Dice(form.name), [i for i, kind in enumerate(form.inputs) if kind.width > 1]
    many = form.group in ("integer", "bits") and len(form.lines) == 1
    for place in places if len(form.inputs) > 1 else ():
        known = values.edges(form.inputs[place])
        thorough = 24 if form in common_forms() else 5 if many else 0
        chosen = [*known[:thorough], values.draw(dice, form.inputs[place])]
        yield from ({place: value} for value in dict.fromkeys(chosen))
    for _ in range((8 if many else 2) if places else 0):
        yield {place: values.draw(dice, form.inputs[place]) for place in places}


def _on_immediates(form: Form) -> Iterator[tuple[list[k.Fetch], k.Block]]:
    fetches = _fetches(form, WARP, crossed=False)
    for choice in _immediate_choices(form):
        ins: list[k.Operand] = [each.target for each in fetches]
        moves, shown = [], list("abcd"[: len(ins)])
        for place, value in choice.items():
            kind = form.inputs[place]
            ins[place], shown[place] = value, kind.literal(value)
            if not kind.has_literals or form.name.endswith("-unpack"):
                ins[place] = name = k.register(kind.width, 8 + place)
                moves.append(k.Op(all_forms()[f"mov.b{kind.width}"], (name,), (value,)))
        yield fetches, (*moves, *_applied(form, ins, f"{form.name}({','.join(shown)})"))


def _results(kernel: k.Block) -> list[str]:
    ops = [each for each in kernel if isinstance(each, k.Op)]
    if not any(op.form in approximations() for op in ops):
        return list(map(batch.spelt, Oracle(kernel).emitted))
    columns = {each.target: each.values for each in kernel if isinstance(each, k.Fetch)}
    return [spelt_bounds(op.form, *(columns[str(name)] for name in op.ins)) for op in ops]


def _label(block: k.Block) -> str:
    return next(each.label for each in block if isinstance(each, k.Emit))


def _entries(prefix: str, kernels: Iterable[k.Block]) -> Iterator[str]:
    for number, kernel in enumerate(kernels):
        if any(isinstance(each, k.Emit) for each in kernel):
            yield batch.entry(Assembly(f"{prefix}{number}", kernel), _results(kernel))


def _packed(uses: Iterable[tuple[list[k.Fetch], k.Block]]) -> Iterator[k.Block]:
    """Uses of one instruction on the same inputs share kernels."""
    alike = defaultdict(list)
    for fetches, block in uses:
        last = [each for each in block if isinstance(each, k.Op)][-1]
        alike[last.form.instruction, tuple(fetches)].append(block)
    for (_, fetched), blocks in alike.items():
        for chunk in _chunks(blocks, _PER_KERNEL):
            yield (*fetched, *(s for block in chunk if not is_known(_label(block)) for s in block))


def instructions(target: int, group: str = "") -> Iterator[str]:
    every = [*all_forms().values(), *approximations()]
    forms = [form for form in every if form.target == target and group in ("", form.group)]
    exact = [form for form in forms if form not in approximations()]
    yield from _entries("r", _packed(use for form in forms for use in _on_registers(form)))
    yield from _entries("i", _packed(use for form in exact for use in _on_immediates(form)))


def sweeps(*targets: int) -> Iterator[str]:
    forms = [f for f in sweep.narrow_forms() if f.target in targets and not is_known(f.name)]
    for bits in (8, 16):
        chosen = (form for form in forms if len(sweep.inputs_of(form)) == 1 << bits)
        for number, chunk in enumerate(_chunks(chosen, 24)):
            yield sweep.entry(f"all{bits}_{number}", chunk)


def pipelines(target: int, *, specific: bool = False) -> Iterator[str]:
    """One for each way to copy and to multiply, at each depth, with and without spills."""
    shapes = (pipeline.draw(f"fixed {number}", target, specific) for number in range(1000))
    wanted = (s for s in shapes if (s.target, s.is_specific) == (target, specific) and s.live)
    named = {f"{s.copy}_{s.multiply}_{s.ahead}" + "_spills" * s.spills: s for s in wanted}
    return (pipeline.entry(name.replace("-", "_"), shape) for name, shape in named.items())


def pair_kernels(width: int = 32) -> Iterator[str]:
    chunks = _chunks(pairs.every_pair(width), _PER_KERNEL)
    kept = (
        tuple(s for pair in chunk if not is_known(_label(pair)) for s in pair) for chunk in chunks
    )
    return _entries("p", kept)


def random_kernels(numbers: Iterable[int]) -> Iterator[str]:
    for number in numbers:
        name, draft = f"k{number}", generator.draft(Dice(f"fixed {number}"))
        usable = k.target_of(draft) == BASE_TARGET and not is_known(name)
        if usable and (found := generator.settled(draft)):
            yield batch.of_kernel(name, *found)


def sample() -> Iterator[str]:
    """A form of each instruction and a few kernels, for the slow way of loading."""
    exact = (form for form in reversed(all_forms().values()) if form.target == BASE_TARGET)
    alike = defaultdict(list)
    for form in dict.fromkeys([*common_forms(), *{f.instruction: f for f in exact}.values()]):
        fetches, block = next(_on_registers(form))
        alike[len(fetches[0].values)].append((*fetches, *block))
    chunks = (chunk for uses in alike.values() for chunk in _chunks(uses, _PER_KERNEL))
    yield from _entries("s", (sum(chunk, ()) for chunk in chunks))
    yield from random_kernels(range(RANDOM_KERNELS, RANDOM_KERNELS + 8))


def batches() -> dict[str, tuple[int, Callable[[], Iterable[str]]]]:
    """The target and the entries of each, by name."""
    base = BASE_TARGET
    return {
        **{g: (base, partial(instructions, base, g)) for g in [*GROUPS, "approximate"]},
        **{f"sm-{sm}": (sm, partial(instructions, sm)) for sm in NEWER_TARGETS},
        "every-input": (base, partial(sweeps, base)),
        "every-input-sm-90": (90, partial(sweeps, *NEWER_TARGETS)),
        "pairs": (base, pair_kernels),
        **{f"pairs-{width}": (base, partial(pair_kernels, width)) for width in (16, 64)},
        "matrix": (base, partial(matrix.kernels, base)),
        **{f"matrix-sm-{sm}": (sm, partial(matrix.kernels, sm)) for sm in (80, 89, 90)},
        "matrix-sm-90a": (90, warpgroup.kernels),
        **{f"pipelines-sm-{sm}": (sm, partial(pipelines, sm)) for sm in (80, 90)},
        "pipelines-sm-90a": (90, partial(pipelines, 90, specific=True)),
        "kernels": (base, partial(random_kernels, range(RANDOM_KERNELS))),
        "sample": (base, sample),
    }


def write(path: Path) -> None:
    """The file's name says which batch."""
    target, entries = batches()[path.stem]
    # Kernels that compile slowly would otherwise lie side by side, and fall to one core.
    mixed = sorted(entries(), key=lambda entry: zlib.crc32(entry.split("\n")[0].encode()))
    path.write_text(batch.module(target, mixed), encoding="utf-8")
