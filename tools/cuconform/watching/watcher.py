"""Puts harness/watcher in a program's way to its driver, and reads the files that it leaves."""

from __future__ import annotations

import ctypes
import os
import re
import tempfile
from array import array
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from cuconform.profiles.model import Function, Profile
from cuconform.record import Driver
from cuconform.runner.drivers import listable
from cuconform.support import layout
from cuconform.support.errors import CannotJudge

WHOLE, ANSWERS = "whole", "answers"  # the logs that the watcher can write
_NAME = "libcuda.so.1"
LOOP = "the driver loads libcuda.so.1 itself, which leads back to the watcher; give it a path"
_NO_ROOM = "the watcher had no room for some of its counts"
_LOADED = re.compile(rb"calling init: (.*/libcuda\.so[.\d]*)$", re.MULTILINE)


def system_driver() -> Path:
    """What the loader finds. The driver is not started."""
    try:
        library = ctypes.CDLL(_NAME)
    except OSError as error:
        raise CannotJudge(f"cannot load the system's driver: {error}") from error
    link_map = ctypes.POINTER(ctypes.c_char_p)()  # its second word is the path
    ctypes.CDLL("libdl.so.2").dlinfo(ctypes.c_void_p(library._handle), 2, ctypes.byref(link_map))
    return Path(os.fsdecode(link_map[1]))


def _counts(file: Path) -> Iterator[tuple[str, str, int, int, int]]:
    """Of one thread, or several in turn. See harness/watcher/tally.hpp."""
    words, names = array("Q", file.read_bytes()), file.with_suffix(".names")
    lines = names.read_text(errors="replace").split("\n")[:-1] if names.exists() else []
    named = dict(line.partition(" ")[::2] for line in lines)
    for index, count in enumerate(words[1::4]):
        if count:
            sort, _, name = named.get(str(index), "lost").partition(" ")
            yield sort, name.strip(), count, words[4 * index + 2], words[4 * index + 3]


class Watcher:
    """For one run of a program."""

    def __init__(self, driver: Path, scratch: Path, log: str = "") -> None:
        self.driver, self._scratch, self._log = driver.resolve(), scratch, log
        self.release = Driver("", libraries=[str(self.driver)]).release
        self.folder = Path(tempfile.mkdtemp(dir=scratch))
        for name in (_NAME, "libcuda.so"):
            (self.folder / name).symlink_to(layout.built("watcher/libcuda-watcher.so"))
        (self.folder / "libcuconform-watched.so").symlink_to(self.driver)

    def environment(self, given: Mapping[str, str]) -> dict[str, str]:
        folders = [listable(self.folder, self._scratch), given.get("LD_LIBRARY_PATH", "")]
        # A link moves $ORIGIN, by which a library other than NVIDIA's may find its own parts.
        if not self.release and b"$ORIGIN" in self.driver.read_bytes():
            folders.append(listable(self.driver.parent, self._scratch))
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

    def gone_round(self, own: Sequence[str] = ()) -> list[str]:
        """Each libcuda that a process loaded without the watcher, or that is not in `own`."""
        found: set[str] = set()
        for log in self.folder.glob("loaded.*"):
            paths = [Path(os.fsdecode(name)) for name in _LOADED.findall(log.read_bytes())]
            others = [str(path) for path in paths if path.parent.resolve() != self.folder]
            foreign = [each for each in others if own and os.path.realpath(each) not in own]
            found.update(foreign if len(others) < len(paths) else others)
        return sorted(found)

    def profile(self, program: str) -> Profile:
        """So far. Peaks are those of the process that had most."""
        tallies = list(self.folder.glob("*.counts"))
        processes = len({file.name.partition(".")[0] for file in tallies})
        profile = Profile(program, {}, self.release, processes=processes)
        profile.gaps = [_NO_ROOM] * any(not file.stat().st_size for file in tallies)
        counts = sorted(each for file in tallies for each in _counts(file))
        for sort, name, count, returns, nanoseconds in counts:
            symbol, _, words = name.partition(" ")
            if sort in ("function", "kind", "error"):
                function = profile.functions.setdefault(symbol, Function(0))
                if sort == "function":
                    function.calls += count
                    function.seconds = round(function.seconds + nanoseconds / 1e9, 6)
                    profile.unfinished += [name] * (returns < count)
                elif words:
                    each = function.kinds if sort == "kind" else function.errors
                    each[words] = each.get(words, 0) + count
            elif sort == "peak":
                profile.peak_bytes[name] = count  # they are sorted
            elif sort == "unseen":
                profile.unseen += [name] * (name not in profile.unseen)
            elif sort == "threads":
                profile.threads += count
            elif sort == "compiler":
                profile.compiler_loaded = True
            else:
                profile.gaps = [LOOP if sort == "loop" else _NO_ROOM]
        profile.functions = dict(sorted(profile.functions.items()))
        return profile
