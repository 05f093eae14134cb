"""A kernel as an ordinary case, whose first line names its cause."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from cuconform.compiler import batch
from cuconform.compiler import kernel as k
from cuconform.compiler.assembly import Assembly, header
from cuconform.compiler.oracle import defined_results
from cuconform.fuzz.program import case_text
from cuconform.support import reading
from cuconform.support.errors import CannotJudge

Cause = frozenset[str]

_OPENING = "A kernel computes what its PTX says, with: "


def named(cause: Cause) -> str:
    return " ".join(sorted(cause)) or "nothing"


def _is_narrow(kernel: k.Block) -> bool:
    """Whether a 16-bit integer is worked out, whose spare bits the ISA leaves to the machine."""
    forms = [each.form for each in k.walk(kernel) if isinstance(each, k.Op)]
    results = (kind for form in forms if form.instruction != "cvt" for kind in form.outputs)
    return any(kind.width == 16 and not kind.format for kind in results)


def _shown(value: int, cell: int) -> str:
    poisoned = value == int.from_bytes(b"\xcd" * cell, "little")
    return "poison" if poisoned else f"0x{value:0{2 * cell}x}"


def text_of(kernel: k.Block, loads: Sequence[str] = ("ptx", "jit-0")) -> str:
    code = Assembly("k", kernel)
    results = [value or 0 for column in defined_results(kernel) or [] for value in column]
    inputs = [value for column in code.inputs for value in column] or [0]
    kind = f"b{8 * code.cell}"
    filled = all(max(k.width_of(emit.source), 32) == 8 * code.cell for emit in code.emits)
    filled &= all(k.width_of(emit.source) != 16 for emit in code.emits)
    body = [
        *batch.ONE_VARIANT,
        f"vary load in {' '.join(loads)}",
        "ptx",
        *(f"  {line}" for line in [header(k.target_of(kernel)), *code.lines()]),
        "end",
        f"device in {kind}[{len(inputs)}] = {' '.join(map(hex, inputs))}",
        f"device out {kind}[{len(results)}]" + " = 0" * (not filled),
        "launch k(out, in)" + f" block {code.threads}" * (code.threads > 1),
        "print out",
    ]
    rule = "compiler.narrow" if _is_narrow(kernel) else "compiler.program"
    check = f"out = {' '.join(_shown(value, code.cell) for value in results)}"
    return case_text(_OPENING + named(k.ingredients(kernel)), [rule], body, [check])


def causes_in(paths: Iterable[Path]) -> list[Cause]:
    """Those of the findings in some files and folders."""
    causes = []
    for path in paths:
        files = reading.files_under(path) if path.is_dir() else [path]
        cases = (file for file in files if file == path or reading.has_suffix(file.name, ".test"))
        lines = [line for case in cases for line in reading.read_text(case, "replace").splitlines()]
        found = [frozenset(line.split(_OPENING)[1].split()) for line in lines if _OPENING in line]
        if not found:
            raise CannotJudge(f"--avoid: {path} holds no finding of --kind kernels")
        causes += found
    return causes
