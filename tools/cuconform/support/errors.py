"""Errors that end a command with exit code 2, and help in wording them."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable
from pathlib import Path

# With the separators of lines, and the marks that turn text around.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


class CannotJudge(Exception):
    """Bad usage, a bad file or no driver. The message says what to do."""


class CaseError(CannotJudge):
    """A mistake at one place in a case."""

    def __init__(self, path: Path | str, line: int, column: int, message: str) -> None:
        super().__init__(f"{path}:{line}:{column}: error: {message}")
        self.line = line


class Stopped(Exception):
    """The run was told to stop before this piece of work was finished."""

    def __init__(self, stuck: bool = False, call: str = "") -> None:
        self.stuck, self.call = stuck, call  # it had long made no progress, in this driver call


def suggest(word: str, known: Iterable[str]) -> str:
    """A clause to append to a complaint about `word`; empty when nothing is close."""
    close = difflib.get_close_matches(word[:200], list(known), n=1)
    return f"; did you mean '{close[0]}'?" if close else ""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def refuse(problems: list[str], where: str) -> None:
    """All at once, so that they can be mended in one go."""
    if problems:
        raise CannotJudge("\n".join([f"{plural(len(problems), 'error')} in {where}", *problems]))


def printable(text: str) -> str:
    """Escapes control characters, so that a driver's text cannot steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def one_line(text: str) -> str:
    """Printable, and unable to forge a line of its own."""
    return printable(text).replace("\n", "\\n")
