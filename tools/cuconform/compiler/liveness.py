"""Which statements of a kernel its results depend on."""

from __future__ import annotations

from dataclasses import replace

from cuconform.compiler import kernel as k


def _reads(each: k.Statement) -> set[str]:
    operands: tuple[k.Operand, ...] = ()
    if isinstance(each, k.Op):
        operands = (*each.ins, each.guard, *(each.outs if each.guard else ()))
    elif isinstance(each, k.Emit):
        operands = (each.source,)
    elif isinstance(each, k.Access):
        operands = (each.place, each.value if each.stores else each.space)
    elif isinstance(each, k.Branch):
        operands = (each.test,)
    elif isinstance(each, k.Loop):
        operands = (each.rounds, each.leave)
    return {name.lstrip("!") for name in operands if isinstance(name, str) and name}


def _pruned(block: k.Block, live: set[str]) -> tuple[k.Block, set[str]]:
    """The statements that what is `live` afterwards depends on, and what is live before them."""
    kept: list[k.Statement] = []
    for each in reversed(block):
        needed = True
        if isinstance(each, k.Branch):
            body, one = _pruned(each.body, live)
            otherwise, other = _pruned(each.otherwise, live)
            each = k.Branch(each.test, body, otherwise)
            needed, live = bool(body + otherwise), one | other
        elif isinstance(each, k.Loop):
            around = live | _reads(each)
            while not (found := _pruned(each.body, around))[1] <= around:
                around |= found[1]
            needed = bool(found[0]) or each.index in live
            each, live = replace(each, body=found[0]), around if needed else live
        elif isinstance(each, k.Call):
            body, inside = _pruned(each.body, {each.result})
            needed, inside = each.result in live, inside & set(each.arguments)
            each = k.Call(each.result, tuple(sorted(inside)), body)
            live = live - {each.result} | inside if needed else live
        elif isinstance(each, k.Access) and each.stores:
            needed = each.space in live
        elif not isinstance(each, k.Emit):
            written = set(writes(each))
            needed, live = bool(written & live), live - written
        if needed:
            kept.append(each)
            live = live | _reads(each)
    return tuple(reversed(kept)), live


def inputs_of(block: k.Block) -> set[str]:
    """The registers that it reads before it writes them."""
    return _pruned(block, set())[1]


def pruned(kernel: k.Block) -> k.Block:
    """Without dead code."""
    return _pruned(kernel, set())[0]


def writes(each: k.Statement) -> tuple[str, ...]:
    if isinstance(each, k.Op):
        return each.outs
    if isinstance(each, k.Access):
        return () if each.stores else (each.value,)
    if isinstance(each, k.Fetch):
        return (each.target,)
    return (each.result,) if isinstance(each, k.Call) else ()
