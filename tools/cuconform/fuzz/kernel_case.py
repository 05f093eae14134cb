"""A kernel as an ordinary case, whose first lines name its cause and its cure."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from cuconform.compiler import batch, cures
from cuconform.compiler import kernel as k
from cuconform.compiler.assembly import Assembly, header
from cuconform.compiler.cures import Cure
from cuconform.compiler.oracle import defined_results
from cuconform.fuzz.program import case_text
from cuconform.support import reading
from cuconform.support.errors import CannotJudge

_OPENING = "A kernel computes what its PTX says, with: "
_CURE = "It is right with "


def _rule(kernel: k.Block) -> str:
    """The ISA leaves a 16-bit integer's spare bits, and some signed results, to the machine."""
    forms = [each.form for each in k.walk(kernel) if isinstance(each, k.Op)]
    worked = (form for form in forms if form.instruction not in ("cvt", "mov", "xor"))
    if any(kind.width == 16 and not kind.format for form in worked for kind in form.outputs):
        return "compiler.narrow"
    signed = any(form.name.startswith(("abs.s", "div.s", "rem.s")) for form in forms)
    return "compiler.signed" if signed else "compiler.program"


def _shown(value: int, cell: int) -> str:
    poisoned = value == int.from_bytes(b"\xcd" * cell, "little")
    return "poison" if poisoned else f"0x{value:0{2 * cell}x}"


def text_of(kernel: k.Block, cause: Iterable[str], working: Sequence[Cure], load: str) -> str:
    code = Assembly("k", kernel)
    results = [value or 0 for column in defined_results(kernel) or [] for value in column]
    inputs = [value for column in code.inputs for value in column] or [0]
    kind = f"b{8 * code.cell}"
    filled = all(max(k.width_of(emit.source), 32) == 8 * code.cell for emit in code.emits)
    filled &= all(k.width_of(emit.source) != 16 for emit in code.emits)
    body = [
        *batch.ONE_VARIANT,
        f"vary load in {load} jit-0",
        "ptx",
        *(f"  {line}" for line in [header(k.target_of(kernel)), *code.lines()]),
        "end",
        f"device in {kind}[{len(inputs)}] = {' '.join(map(hex, inputs))}",
        f"device out {kind}[{len(results)}]" + " = 0" * (not filled),
        "launch k(out, in)" + f" block {code.threads}" * (code.threads > 1),
        "print out",
    ]
    check = f"out = {' '.join(_shown(value, code.cell) for value in results)}"
    said = "".join(f"\n# {_CURE}{cure}." for cure in working if cure.of)
    purpose = _OPENING + (" ".join(sorted(cause)) or "nothing") + "\n#" * bool(said) + said
    return case_text(purpose, [_rule(kernel)], body, [check])


def _cures_of(case: Path) -> list[Cure]:
    """A finding that names none is steered round by leaving out what holds all of its cause."""
    lines = reading.read_text(case, "replace").splitlines()
    spelt = [line.split(_CURE)[1].strip().removesuffix(".") for line in lines if _CURE in line]
    if unknown := [each for each in spelt if not cures.parsed(each)]:
        raise CannotJudge(f"{case}: '{unknown[0]}' is no cure; see docs/compiler.md")
    causes = (line.split(_OPENING)[1].split() for line in lines if _OPENING in line)
    return [*filter(None, map(cures.parsed, spelt))] or list(map(cures.leaving_out, causes))


def cures_in(paths: Iterable[Path]) -> dict[str, list[Cure]]:
    """Those of each finding in some files and folders."""
    every = {}
    for path in paths:
        files = reading.files_under(path) if path.is_dir() else [path]
        cases = (file for file in files if file == path or reading.has_suffix(file.name, ".test"))
        if not (found := {case.name: own for case in cases if (own := _cures_of(case))}):
            raise CannotJudge(f"--avoid: {path} holds no finding of --kind kernels")
        every.update(found)
    return every
