"""Prints lines: in colour and with progress on a terminal, and plainly anywhere else."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

from cuconform.console import display, screen
from cuconform.progress import Listener
from cuconform.record import CaseResult, Driver, Gpu
from cuconform.support.errors import one_line, printable

if TYPE_CHECKING:
    from rich.progress import Progress


def note(message: str) -> None:
    text = printable(message).replace("\n", "\n  ")  # so that none of it passes for a result
    print(f"cuconform: {text}", file=sys.stderr, flush=True)


def show(lines: Iterable[screen.Line]) -> None:
    if sys.stdout.isatty():
        from rich.console import Console  # slow to import, and a pipe has no use for it
        from rich.text import Text

        styled = (Text(one_line(line.text), line.style) for line in lines)
        Console(soft_wrap=True).print(Text("\n").join(styled))
    else:
        print(display.plain(lines), flush=True)


class RunProgress(Listener):
    """Prints the heading, then keeps a bar on the terminal until it is closed."""

    def __init__(self, *, heading: bool = True) -> None:
        self._heading = heading
        self._bar: Progress | None = None
        self._failed = 0

    def note(self, message: str) -> None:
        note(message)

    def started(self, driver: Driver, gpu: Gpu, cases: int) -> None:
        if self._heading:
            show(display.heading(driver, gpu))
        if sys.stdout.isatty():
            from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

            text = TextColumn("{task.description}", markup=False)
            self._bar = Progress(BarColumn(), MofNCompleteColumn(), text, transient=True)
            self._bar.add_task("", total=cases or None)
            self._bar.start()

    def finished(self, result: CaseResult) -> None:
        self._failed += result.failed
        if self._bar:
            text = (f"{self._failed} failed  " if self._failed else "") + one_line(result.name)
            self._bar.update(self._bar.task_ids[0], advance=1, description=text)

    def close(self) -> None:
        if self._bar:
            self._bar.stop()
