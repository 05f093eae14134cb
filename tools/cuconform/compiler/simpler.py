"""The smaller kernels that a wrong one might be shrunk to."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

from cuconform.compiler import kernel as k
from cuconform.compiler.generator import with_threads
from cuconform.compiler.liveness import inputs_of, pruned, writes
from cuconform.compiler.oracle import defined_results
from cuconform.compiler.table import all_forms

_SPARE = 9  # the generator's registers have lower numbers


def _weight(each: k.Statement) -> int:
    if isinstance(each, k.Op):
        plainness = {"mov": 6, "add": 8}.get(each.form.instruction, 10) + each.form.name.count(".")
        return 2 * plainness + 6 * bool(each.guard) + 2 * sum(isinstance(v, int) for v in each.ins)
    if isinstance(each, k.Loop):
        rounds = each.rounds if isinstance(each.rounds, int) else 8
        return 30 + rounds + bool(each.index) + bool(each.leave)
    if isinstance(each, k.Access):
        return 30 + isinstance(each.place, str)
    if isinstance(each, k.Call):
        return 30 + len(each.arguments)
    return 30 if isinstance(each, k.Branch) else 1


def cost(kernel: k.Block) -> tuple[int, int]:
    """Each step of shrinking lowers it, so shrinking ends."""
    return sum(map(_weight, k.walk(kernel))), k.threads_of(kernel)


def _plainer_ops(op: k.Op) -> Iterator[k.Statement]:
    if op.guard:
        yield replace(op, guard="")
    width = k.width_of(op.outs[0])
    alike = [v for v, kind in zip(op.ins, op.form.inputs) if kind.width == width > 1]
    for value in alike:
        yield k.Op(all_forms()[f"mov.b{width}"], op.outs[:1], (value,), op.guard)
    if len(alike) > 1:
        yield k.Op(all_forms()[f"add.u{width}"], op.outs[:1], tuple(alike[:2]), op.guard)
    for modifier in re.findall(r"\.\w+(?=\.)", op.form.name):
        plain = all_forms().get(op.form.name.replace(modifier, "", 1))
        if plain and (plain.inputs, plain.outputs) == (op.form.inputs, op.form.outputs):
            yield replace(op, form=plain)


def _in_place_of(each: k.Statement) -> Iterator[k.Block]:
    yield ()
    if isinstance(each, k.Nesting):
        yield each.body
        yield from ((replace(each, body=body),) for body in _edits(each.body))
    if isinstance(each, k.Branch) and each.otherwise:
        yield each.otherwise
        yield (k.Branch(each.test, each.body),)
        yield from ((replace(each, otherwise=block),) for block in _edits(each.otherwise))
    if isinstance(each, k.Loop):
        yield from ((replace(each, rounds=rounds),) for rounds in (1, 2, 3))
        yield from ((replace(each, index=""),), (replace(each, leave=""),))
    if isinstance(each, k.Access):
        yield from ((replace(each, place=place),) for place in (0, 4, 8))
    if isinstance(each, k.Op):
        yield from ((plainer,) for plainer in _plainer_ops(each))


def _edits(block: k.Block) -> Iterator[k.Block]:
    for at, each in enumerate(block):
        yield from ((*block[:at], *new, *block[at + 1 :]) for new in _in_place_of(each))


def _written_in(block: k.Block) -> list[str]:
    return sorted({name for each in k.walk(block) for name in writes(each)})


def _fetching(kernel: k.Block, start: int, stop: int) -> Iterator[k.Block]:
    """Some statements give way to inputs that have the values which they worked out."""
    head = tuple(each for each in kernel[:stop] if not isinstance(each, k.Emit))
    needed = inputs_of(kernel[stop:])
    names = [name for name in _written_in(kernel[start:stop]) if name in needed]
    if names and (columns := defined_results((*head, *map(k.Emit, names)))):
        fetches = (k.Fetch(n, tuple(v or 0 for v in column)) for n, column in zip(names, columns))
        yield (*kernel[:start], *fetches, *kernel[stop:])


def _without_immediates(kernel: k.Block) -> Iterator[k.Block]:
    for at, op in enumerate(kernel):
        for place, value in enumerate(op.ins if isinstance(op, k.Op) else ()):
            if isinstance(op, k.Op) and isinstance(value, int):
                name = k.register(op.form.inputs[place].width, _SPARE + place)
                new = replace(op, ins=(*op.ins[:place], name, *op.ins[place + 1 :]))
                fetch = k.Fetch(name, (value,) * k.threads_of(kernel))
                yield (*kernel[:at], fetch, new, *kernel[at + 1 :])


def _without_moves(kernel: k.Block) -> Iterator[k.Block]:
    """The instructions after a move read its source in place of its result."""
    for at, move in enumerate(kernel):
        if isinstance(move, k.Op) and re.fullmatch(r"mov\.b\d+", move.form.name):
            names: dict[k.Operand, k.Operand] = {move.outs[0]: move.ins[0]}
            rest = (
                replace(each, ins=tuple(names.get(v, v) for v in each.ins))
                if isinstance(each, k.Op)
                else each
                for each in kernel[at + 1 :]
            )
            if isinstance(move.ins[0], str):
                yield (*kernel[:at], *rest)


def _candidates(kernel: k.Block, thread: int) -> Iterator[k.Block]:
    work = tuple(each for each in kernel if not isinstance(each, k.Emit))
    emits = [each for each in kernel if isinstance(each, k.Emit)]
    count = k.threads_of(kernel)
    others = [other for other in range(count) if other != thread]
    few = [with_threads(work, [thread, *more]) for more in ([], *([t] for t in others[:3]))]
    for body in (*few, work, with_threads(work, [thread, *others[: count // 2 - 1]])):
        yield from ((*body, emit) for emit in emits)
    steps = [at for at, each in enumerate(kernel) if not isinstance(each, (k.Fetch, k.Emit))]
    for at in steps:
        yield from _fetching(kernel, 0, at + 1)
        yield from ((*kernel[: at + 1], k.Emit(name)) for name in _written_in(kernel[at : at + 1]))
    yield from _edits(kernel)
    for at in steps:
        yield from _fetching(kernel, at, at + 1)
    yield from _without_moves(kernel)
    yield from _without_immediates(kernel)
    yield from (with_threads(kernel, [thread, other]) for other in others)
    yield with_threads(kernel, [thread])


def simpler(kernel: k.Block, thread: int) -> Iterator[k.Block]:
    """The boldest come first, and some are not valid. `thread` is one that went wrong."""
    # An instruction that no thread runs could otherwise lose its operands, and look invalid.
    limit, unset = cost(kernel), inputs_of(kernel) | {"local", "shared"}
    for candidate in _candidates(kernel, min(thread, k.threads_of(kernel) - 1)):
        # Dead code goes with each edit. The edit is also tried alone, in case that code matters.
        for each in dict.fromkeys((pruned(candidate), candidate)[: 1 + (limit[0] < 300)]):
            if cost(each) < limit and inputs_of(each) <= unset:
                yield each
