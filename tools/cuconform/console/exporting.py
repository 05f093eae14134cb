"""The command that turns a failure into a program for the driver's vendor."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress
from itertools import takewhile
from pathlib import PurePosixPath

from cuconform.record import FAILING, Finding
from cuconform.support import privacy
from cuconform.support.errors import one_line

_DRIVER_FLAGS = ("--driver", "--preload", "--device", "--personality", "--seed", "--timeout-scale")


def _as_run(case: str, finding: Finding) -> tuple[str, list[str]]:
    """The case's path and what sets the driver up, from the command that runs the variant again."""
    with suppress(ValueError, IndexError):
        words = shlex.split(finding.command)
        path, *flags = words[words.index("run") + 1 :]
        pairs = (pair for pair in zip(flags, flags[1:]) if pair[0] in _DRIVER_FLAGS)
        return path, [word for pair in pairs for word in pair]
    return case, []


def _settings(finding: Finding) -> str:
    """The CUDA_ and CUCONFORM_ variables that the run had."""
    with suppress(ValueError):
        found = (re.fullmatch(r"(CU[A-Z_]+)=(.*)", word) for word in shlex.split(finding.command))
        given = {each[1]: each[2] for each in takewhile(bool, found) if each}
        return "".join(f"{each} " for each in privacy.assignments(given))
    return ""


def export_command(case: str, finding: Finding, program: str = "cuconform") -> str:
    """Empty for a finding that is no failure, or that has no variant of a case file to export."""
    if finding.status not in FAILING or (finding.command and " --only " not in finding.command):
        return ""
    path, driver = _as_run(case, finding)
    words = ["export", f"./{path}" if path.startswith("-") else path]
    for axis, value in finding.example.items():
        words += [f"--only={axis}={value}"] if axis[:1] == "-" else ["--only", f"{axis}={value}"]
    stem = re.sub(r"[^\w-]", "_", PurePosixPath(case).stem, flags=re.ASCII).lstrip("-") or "case"
    words += [*driver, "--out", f"{stem}.cpp"]
    return one_line(f"{_settings(finding)}{program} {shlex.join(words)}")
