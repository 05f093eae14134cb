"""The kinds of file that commands write. Each replaces only an earlier one of its own kind.

A file is told by what it holds, never by its name, and every release's files are told.
"""

from __future__ import annotations

import gzip
import itertools
import json
import re
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from cuconform.support import files, reading
from cuconform.support.errors import CannotJudge


class Kind(NamedTuple):
    noun: str
    is_in: Callable[[Path], bool]

    def may_replace(self, path: Path) -> bool:
        return not files.holds_data(path) or self.is_in(path)

    def check(self, path: Path) -> None:
        """Call it before the work, so that none is wasted."""
        files.check_writable(path)
        if not self.may_replace(path):
            raise CannotJudge(
                f"cannot write {path}: it exists, and is not {self.noun}; name another file"
            )

    def write(self, path: Path, text: str) -> None:
        self.check(path)
        files.write_text(path, text)


def _starting(pattern: bytes, opener: Callable[[Path, str], Any] = open) -> Callable[[Path], bool]:
    def is_in(path: Path) -> bool:
        with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
            return bool(re.match(pattern, file.read(reading.MIB)))
        return False

    return is_in


def _object_in(path: Path) -> dict[str, Any]:
    with suppress(CannotJudge, ValueError, RecursionError):
        if _starting(rb"\s*\{")(path):
            return dict(json.loads(reading.read_bytes(path, reading.MOST_BYTES)))
    return {}


def _with_keys(keys: str) -> Callable[[Path], bool]:
    return lambda path: _object_in(path).keys() >= set(keys.split())


_REPORTS = (
    rb"\s*<!doctype html>\n(<(html|head|meta).*\n)+<title>cuconform: ",
    rb'<\?xml .*\n<testsuites name="cuconform"',
    rb"# cuconform: .*\n\n(> |`{3,}text\n|## `)",
)
RECORD = Kind("a record that cuconform wrote", _with_keys("format driver summary cases"))
SCORES = Kind("a result that 'mutate' wrote", _with_keys("format driver gpu faults"))
PROFILE = Kind("a profile that 'watch' wrote", _with_keys("format program functions"))
CHOICE = Kind("a choice that 'choose' wrote", _starting(rb'(?s).*\{"uncaught":'))
REPORT = Kind("a report that cuconform wrote", _starting(b"|".join(_REPORTS)))
METRICS = Kind("a file of cuconform's metrics", _starting(rb"((# \w+ )?cuconform_\w.*\n)+\Z"))
PROGRAM = Kind("a program that 'export' wrote", _starting(rb"(//.*\n)*// From cuconform's "))
LITMUS_CASE = Kind("a generated case", _starting(rb"(#.*\n)*# COM: written by `cuconform litmus`"))
SKELETON = Kind("a skeleton", _starting(rb"# The driver keeps .* calls of a real program"))
KNOWN_FAILURES = Kind(
    "a file of known failures",
    _starting(rb"(?s).*(\[\[failure\]\]|# Known failures, for cuconform)"),
)
BUNDLE = Kind("a bundle", _starting(rb"(?s).*\0cuconform/bin/cuconform\0", gzip.open))


def _finished(result: dict[str, Any]) -> bool:
    return not any(map(result.get, ("incomplete", "not_reached", "gave_up")))


def incomplete_beside(path: Path) -> Path:
    return path.with_name(f"{path.stem}.incomplete{path.suffix}")


def _first_that(suits: Callable[[Path], bool], path: Path) -> Path:
    numbered = (path.with_name(f"{path.stem}-{n}{path.suffix}") for n in itertools.count(2))
    return next(filter(suits, itertools.chain([path], numbered)))


def keep_result(kind: Kind, path: Path, text: str) -> Path:
    """Writes a run's JSON, which cannot be had again, and says where: beside `path` if need be."""
    finished = _finished(json.loads(text))

    def suits(each: Path) -> bool:
        if not files.holds_data(each):
            return True
        return kind.is_in(each) and (finished or not _finished(_object_in(each)))

    if not suits(path):
        path = _first_that(suits, path if finished else incomplete_beside(path))
    files.write_text(path, text)
    return path


def keep_new(path: Path, text: str) -> Path:
    """Replaces nothing: numbers the name if another text has it."""

    def same(each: Path) -> bool:
        return each.is_file() and each.read_bytes() == text.encode()

    path = _first_that(lambda p: not files.holds_data(p) or same(p), path)
    files.write_text(path, text)
    return path
