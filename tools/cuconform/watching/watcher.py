"""Puts harness/watcher in a program's way to its driver, and reads the files that it leaves."""

from __future__ import annotations

import ctypes
import os
import re
import tempfile
from array import array
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from cuconform.profiles.model import Function, Profile
from cuconform.runner.drivers import listable
from cuconform.support import layout
from cuconform.support.errors import CannotJudge

WHOLE, ANSWERS = "whole", "answers"  # the logs that the watcher can write
_NAME = "libcuda.so.1"
_NO_ROOM = "the watcher had no room for some of its counts"
_LOADED = re.compile(rb"calling init: (.*/libcuda\.so[.\d]*)$", re.MULTILINE)


class _Count(NamedTuple):
    sort: str
    name: str
    number: int
    returns: int
    nanoseconds: int


def system_driver() -> Path:
    """What the loader finds. The driver is not started."""
    try:
        library = ctypes.CDLL(_NAME)
    except OSError as error:
        raise CannotJudge(f"cannot load the system's driver: {error}") from error
    link_map = ctypes.POINTER(ctypes.c_char_p)()  # its second word is the path
    ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(library._handle), 2, ctypes.byref(link_map))
    return Path(os.fsdecode(link_map[1]))


def _counts(file: Path) -> Iterator[_Count]:
    """Of one thread, or several in turn. See harness/watcher/tally.hpp."""
    words, names = array("Q", file.read_bytes()), file.with_suffix(".names")
    lines = names.read_text(errors="replace").split("\n")[:-1] if names.exists() else []
    named = dict(line.partition(" ")[::2] for line in lines)
    for index, count in enumerate(words[1::4]):
        if count:
            sort, _, name = named.get(str(index), "lost").partition(" ")
            yield _Count(sort, name.strip(), *words[4 * index + 1 : 4 * index + 4])


class Watcher:
    """For one run of a program."""

    def __init__(self, driver: Path, scratch: Path, log: str = "") -> None:
        self.driver, self._scratch, self._log = driver.resolve(), scratch, log
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        for name in (_NAME, "libcuda.so"):
            (self.folder / name).symlink_to(layout.built("watcher/libcuda-watcher.so"))
        (self.folder / "libcuconform-watched.so").symlink_to(self.driver)

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        folders = [listable(self.folder, self._scratch), given.get("LD_LIBRARY_PATH", "")]
        own = {
            "LD_LIBRARY_PATH": ":".join(filter(None, folders)),
            "LD_DEBUG": "files",
            "LD_DEBUG_OUTPUT": str(self.folder / "loaded"),
            "CUCONFORM_WATCH_LOG": self._log,
        }
        return {**given, **own}

    def logs(self) -> list[Path]:
        """One for each process that called the driver, in the order of their first calls."""
        return sorted(self.folder.glob("*.log"))

    def gone_round(self) -> list[str]:
        """Each libcuda that a process loaded without the watcher."""
        found: set[str] = set()
        for log in self.folder.glob("loaded.*"):
            paths = [Path(os.fsdecode(name)) for name in _LOADED.findall(log.read_bytes())]
            if not any(path.parent.resolve() == self.folder for path in paths):
                found.update(map(str, paths))
        return sorted(found)

    def profile(self, program: str) -> Profile:
        """So far. Peaks are those of the process that had most."""
        profile = Profile(program, {})
        kinds: dict[tuple[str, str], Counter[str]] = {}
        tallies = sorted(self.folder.glob("*.counts"))
        profile.processes = len({file.name.partition(".")[0] for file in tallies})
        for file in tallies:
            for sort, name, count, returns, nanoseconds in _counts(file):
                if sort == "function":
                    function = profile.functions.setdefault(name, Function(0))
                    function.calls += count
                    function.seconds = round(function.seconds + nanoseconds / 1e9, 6)
                    profile.unfinished += [name] * (returns < count)
                elif sort in ("kind", "error"):
                    symbol, _, words = name.partition(" ")
                    kinds.setdefault((sort, symbol), Counter())[words] += count
                elif sort == "peak":
                    profile.peak_bytes[name] = max(count, profile.peak_bytes.get(name, 0))
                elif sort == "unseen":
                    profile.unseen = sorted({*profile.unseen, name})
                elif sort == "threads":
                    profile.threads += count
                elif sort == "compiler":
                    profile.compiler_loaded = True
                else:
                    profile.gaps = [_NO_ROOM]
            if not file.stat().st_size:
                profile.gaps = [_NO_ROOM]
        profile.functions = dict(sorted(profile.functions.items()))
        for symbol, function in profile.functions.items():
            function.kinds, function.errors = (
                {words: n for words, n in sorted(kinds.get((sort, symbol), {}).items()) if words}
                for sort in ("kind", "error")
            )
        return profile
