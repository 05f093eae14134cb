"""Kernels that give every input to each form that has one operand of up to 16 bits.

The table takes a quarter of a minute over them all, which is too long for each build. So the
digests of its results are kept in a file, which running this module writes again.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import cache

from cuconform.compiler import batch
from cuconform.compiler import kernel as k
from cuconform.compiler.approximate import approximations, spelt_bounds
from cuconform.compiler.assembly import Assembly
from cuconform.compiler.forms import Form
from cuconform.compiler.table import all_forms
from cuconform.support import layout

DIGESTS = layout.CASES / "compiler/every-input.digests"
_RUN = 1 << 12  # inputs to a digest
_GOLDEN, _MASK = 0x9E3779B97F4A7C15, (1 << 64) - 1


def narrow_forms() -> list[Form]:
    every = [*all_forms().values(), *approximations()]
    return [form for form in every if [kind.width for kind in form.inputs] == [16]]


def inputs_of(form: Form) -> range:
    return range(1 << form.inputs[0].bits * form.inputs[0].elements)


def digest(results: Sequence[int], first_thread: int) -> str:
    """As harness/exec/compute/batch.cpp has it."""
    total = 0
    for thread, bits in enumerate(results, first_thread):
        mixed = bits + thread * _GOLDEN & _MASK
        mixed = (mixed ^ mixed >> 32) * _GOLDEN & _MASK
        total += mixed ^ mixed >> 32
    return f"{len(results):x}#{total & _MASK:x}"


def digested(form: Form) -> str:
    [results], items = form.apply(inputs_of(form)), list[str]()
    for (_, is_open), run in itertools.groupby(
        inputs_of(form), lambda at: (at // _RUN, results[at] is None)
    ):
        threads = list(run)
        settled = [results[thread] or 0 for thread in threads]
        items += ["*"] * len(threads) if is_open else [digest(settled, threads[0])]
    return " ".join(items)


@cache
def kept() -> dict[str, str]:
    return dict(line.split(" ", 1) for line in DIGESTS.read_text(encoding="utf-8").splitlines())


def _spelt(form: Form) -> str:
    if form in approximations():
        return spelt_bounds(form, inputs_of(form))
    return kept().get(form.name) or digested(form)


def entry(name: str, forms: Sequence[Form]) -> str:
    """The forms have the same inputs."""
    kernel: list[k.Statement] = [k.Fetch(source := k.register(16, 0), (0, 1))]
    for form in forms:
        result = k.register(form.outputs[0].width, 1)
        kernel += [k.Op(form, (result,), (source,)), k.Emit(result, form.name, form.outputs[0])]
    code = Assembly(name, tuple(kernel), len(inputs_of(forms[0])))
    return batch.entry(code, list(map(_spelt, forms)), ["from 0"])


if __name__ == "__main__":
    slow = (f for f in narrow_forms() if f not in approximations() and len(inputs_of(f)) > _RUN)
    DIGESTS.write_text("".join(f"{f.name} {digested(f)}\n" for f in slow), encoding="utf-8")
