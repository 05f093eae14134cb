"""The command that turns a failure into a program for the driver's vendor."""

from __future__ import annotations

import re
from pathlib import PurePosixPath

from cuconform.options import shell_command
from cuconform.record import FAILING, Finding, Repeat
from cuconform.support.errors import one_line


def export_command(case: str, finding: Finding, program: str = "cuconform") -> str:
    """Empty for a finding that is no failure, or that has no variant of a case file to export."""
    repeat = finding.repeat or Repeat(case, only={} if finding.command else finding.example)
    if finding.status not in FAILING or not repeat.only:
        return ""
    stem = re.sub(r"[^\w-]", "_", PurePosixPath(case).stem, flags=re.ASCII).lstrip("-") or "case"
    return one_line(shell_command("export", repeat, ["--out", f"{stem}.cpp"], program))
