"""A batch is PTX whose comments hold each kernel's inputs and results, for the `compute` statement.

docs/compiler.md gives the format.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from cuconform.compiler import kernel as k
from cuconform.compiler.assembly import Assembly, header
from cuconform.compiler.forms import Results

# Arithmetic is the same however a kernel is launched.
ONE_VARIANT = [
    f'only {axis} in {value} because "it concerns the compiler"'
    for axis, value in (("args", "params"), ("stream", "null"), ("lookup", "dlsym"))
]


def spelt(values: Results) -> str:
    if None in values:
        return " ".join("*" if value is None else f"{value:x}" for value in values)
    return ("%x " * len(values))[:-1] % tuple(values)


def _layout(emit: k.Emit) -> str:
    width = k.width_of(emit.source)
    if emit.kind and emit.kind.format:
        return f"{width} {emit.kind.bits} {emit.kind.real.last_number:x}"
    return f"{32 if width == 1 else width} 0 0"


def entry(code: Assembly, results: Sequence[str], inputs: Sequence[str] = ()) -> str:
    """`results` and `inputs` are spelt columns. The inputs are the kernel's own unless given."""
    lines = [f"//: kernel {code.name} {code.threads} {code.cell}"]
    lines += [f"//: in {column}" for column in inputs or map(spelt, code.inputs)]
    lines += [
        f"//: out {emit.label or code.name} {_layout(emit)} {column}"
        for emit, column in zip(code.emits, results)
    ]
    return "\n".join([*lines, *code.lines(), ""])


def of_kernel(name: str, kernel: k.Block, results: Sequence[Results]) -> str:
    return entry(Assembly(name, kernel), list(map(spelt, results)))


def module(target: int, entries: Iterable[str]) -> str:
    code = "\n".join(entries)
    return f"{header(target, code)}\n{code}"
