"""Writes the histories that are part of the default run.

    python3 -m cuconform.fuzz.history.shipped

They do not follow each change to the generator: a new one may meet a bug of a released driver, so
run it on a GPU before it is committed.
"""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from cuconform.fuzz.history.generator import write
from cuconform.fuzz.history.policy import HISTORY
from cuconform.fuzz.history.world import Setup
from cuconform.fuzz.program import TRAITS
from cuconform.support import files, layout
from cuconform.support.dice import Dice

# They leave out what is known to fail, since `--expect` could not tell that from anything new.
_AVOID = frozenset(TRAITS.values())
_SETUPS = (
    Setup(HISTORY, "null", "params", "getproc", size=1040, pad=300, avoid=_AVOID),
    Setup(HISTORY, "null-ptsz", "extra", "dlsym", size=24, pad=8, avoid=_AVOID),
    Setup(HISTORY, "null", "extra", "dlsym", size=20000, pad=4000, avoid=_AVOID),
    Setup(HISTORY, "null-ptsz", "params", "getproc", size=1040, pad=1100, avoid=_AVOID),
)
_STEPS = 250


def generated() -> Iterator[tuple[Path, str]]:
    """Each file, with the text that it should have."""
    for number, setup in enumerate(_SETUPS):
        history = write(
            Dice(f"shipped history {number}"), setup, _STEPS, powers=[8] * (number == 1)
        )
        head, _, rest = history.text().partition("\n\n")
        note = "# COM: do not edit; python3 -m cuconform.fuzz.history.shipped writes this file"
        yield layout.CASES / "history" / f"generated-{number}.test", f"{head}\n{note}\n\n{rest}"


if __name__ == "__main__":
    for target, text in generated():
        files.write_text(target, text)
