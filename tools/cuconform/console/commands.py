"""The commands under a failure: to see it again, and to make a program of it for the vendor."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import PurePosixPath

from cuconform.console.screen import Line
from cuconform.options import shell_command
from cuconform.record import FAILING, Finding, Repeat
from cuconform.runner.description import PEER
from cuconform.support.errors import one_line

# NVIDIA's images give these to every shell, and the locks do not bear on a result.
_LABELS = re.compile(r"CUDA_(\w+_)?VERSION|CUCONFORM_LOCK_DIR")
_IMAGES_PATH = re.compile(r"(/usr/local/(nvidia|cuda)/lib(64)?:?)*")


def _essential(repeat: Repeat, finding: Finding) -> Repeat:
    """Only the axes that set the failing variants apart. All, if each that fails is slow to."""
    telling = {axis for clause in finding.when for axis in clause} | {PEER}
    every = not finding.when or finding.status != "fail"
    environment = {
        name: value
        for name, value in repeat.environment.items()
        if not _LABELS.fullmatch(name)
        and not (name == "LD_LIBRARY_PATH" and _IMAGES_PATH.fullmatch(value))
    }
    only = {axis: value for axis, value in repeat.only.items() if every or axis in telling}
    return replace(repeat, only=only, environment=environment)


def again_command(finding: Finding, *, known: bool = False) -> str:
    """A known defect is only shown as a failure if it is not accepted."""
    if not finding.repeat:
        return finding.command
    strict = ["--expect", "none"] * (known or finding.command.endswith(" --expect none"))
    return shell_command("run", _essential(finding.repeat, finding), strict)


def export_command(case: str, finding: Finding) -> str:
    """Empty for a finding that is no failure, or that has no variant of a case file to export."""
    repeat = finding.repeat or Repeat(case, only={} if finding.command else finding.example)
    if finding.status not in FAILING or not repeat.only:
        return ""
    stem = re.sub(r"[^\w-]", "_", PurePosixPath(case).stem, flags=re.ASCII).lstrip("-") or "case"
    out = ["--out", f"{stem}.cpp"]
    return one_line(shell_command("export", _essential(repeat, finding), out))


def lines(case: str, finding: Finding, rank: float, *, known: bool) -> list[Line]:
    again, export = again_command(finding, known=known), export_command(case, finding)
    said = [Line(f"again     {again}", "cyan", rank, rows=0)] * bool(again)
    return said + [Line(f"export    {export}", "cyan", 3 * rank, rows=0)] * bool(export)
