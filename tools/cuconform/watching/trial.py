"""Runs the user's program on one driver, with nobody at its terminal."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from cuconform.costs import reported
from cuconform.profiles.marks import OWN_CASE
from cuconform.record import Driver
from cuconform.support.children import Group
from cuconform.support.privacy import Censor
from cuconform.watching import answers
from cuconform.watching.program import Run
from cuconform.watching.watcher import ANSWERS, LOOP, Watcher

STREAMS = ("stdout", "stderr")
_MOST_OUTPUT = 16 << 20


class Trial:
    def __init__(
        self,
        command: Sequence[str],
        driver: Driver,
        given: dict[str, str],
        limit: float,
        work: Path,
    ) -> None:
        self._driver, self._watcher = driver, Watcher(Path(driver.path), work, ANSWERS)
        run, env = Run(command, self._watcher), self._watcher.environment(given)
        files = [self._watcher.folder / name for name in STREAMS]
        with files[0].open("w+b") as out, files[1].open("w+b") as err:
            group = Group(command, env=env, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
            try:
                run.wait(group.leader, limit)
                self.profile = run.profile()  # before a hung one is ended, to see where it is
            finally:
                group.end(1)
            printed = [os.pread(file.fileno(), _MOST_OUTPUT + 1, 0) for file in (out, err)]
        self._is_cut = max(map(len, printed)) > _MOST_OUTPUT
        self.texts = [each.decode(errors="backslashreplace") for each in printed]
        lines, numbers = reported.take_from(self.texts[0].split("\n"))
        self.texts[0], self.figures = "\n".join(lines), reported.as_samples(numbers, OWN_CASE)
        self.code, self.censor = run.code, Censor(given, [" ".join(command)])
        self.ending = f"it {self.profile.ended or f'had not ended after {limit:.0f} s'}"
        last = (self.texts[1].strip() or self.texts[0].strip()).rpartition("\n")[2]
        self.last_words = f"; its last line: {self.censor(last)[:200]}" * bool(last and run.code)

    @cached_property
    def answers(self) -> list[answers.Answer]:
        return answers.answers_in(self._watcher)

    def called(self, *prefixes: str) -> bool:
        """With success."""
        functions = self.profile.functions.items()
        return any(
            n.startswith(prefixes) and f.calls > sum(f.errors.values()) for n, f in functions
        )

    def why_untested(self) -> str:
        own = [os.path.realpath(each) for each in (self._driver.path, *self._driver.libraries)]
        if strangers := self._watcher.gone_round(own):
            return (
                f"it loaded {strangers[0]} without the watcher, or in place of the driver; it must "
                "ask for libcuda.so.1 by name, and keep its LD_LIBRARY_PATH and have no such RPATH"
            )
        if self._is_cut:
            return f"it printed over {_MOST_OUTPUT >> 20} MiB; send the bulk to a file"
        return LOOP if LOOP in self.profile.gaps else ""
