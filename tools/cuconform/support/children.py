"""Starting programs so that none outlives us, even if we are killed."""

from __future__ import annotations

import ctypes
import os
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

# Its input ends when we do. A parent-death signal would not do: that follows the thread.
_GUARD = "read _; kill -TERM -$0 && command -p sleep 1; kill -KILL -$0"
# A GPU's context goes only once its process has, which can take seconds.
_EXIT_SECONDS = 5.0
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36


class _Process(NamedTuple):
    id: int
    parent: int
    group: int


class Command(NamedTuple):
    program: str  # its name without a folder
    words: list[str]
    code: int
    errors: str


class RanLine(NamedTuple):
    """What came of one line of a shell script."""

    line: int
    output: str
    failed: list[Command]  # empty if the line succeeded
    refused: str = ""  # why the shell could not run it


def _living() -> Iterator[_Process]:
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError, ValueError):
            state, parent, group = stat.read_bytes().rpartition(b") ")[2].split()[:3]
            if state != b"Z":
                yield _Process(int(stat.parent.name), int(parent), int(group))


class Group:
    """A program in a session of its own, with all that it starts there."""

    def __init__(self, command: Sequence[str], **options: Any) -> None:
        self.leader = subprocess.Popen(command, start_new_session=True, **options)
        try:
            self._guard = subprocess.Popen(
                ["/bin/sh", "-c", _GUARD, str(self.leader.pid)],
                env={},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        except OSError:
            self.leader.kill()
            raise

    def end(self, grace: float) -> None:
        """SIGTERM first, which lets a runner open its gates; then nothing in the group survives."""
        group = self.leader.pid
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(group, signal.SIGTERM)
            deadline = time.monotonic() + grace  # Popen.wait would look only every 50 ms
            while self.leader.poll() is None and time.monotonic() < deadline:
                time.sleep(0.002)
            os.killpg(group, signal.SIGKILL)
            deadline = time.monotonic() + _EXIT_SECONDS  # one stuck in the kernel never goes
            with suppress(subprocess.TimeoutExpired):
                self.leader.wait(_EXIT_SECONDS)
            while time.monotonic() < deadline and any(p.group == group for p in _living()):
                time.sleep(0.01)
        self._guard.kill()
        self._guard.communicate()


def how_it_ended(code: int) -> str:
    if code >= 0:
        return f"exited with code {code}"
    name = next((each.name for each in signal.Signals if each == -code), f"signal {-code}")
    return f"crashed with {name}"


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def adopt_orphans() -> None:
    """Even a program that leaves its session then stays within reach of `kill_descendants`."""
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)


def kill_descendants(grace: float) -> None:
    """SIGTERM until `grace` is over, and then SIGKILL."""
    began = time.monotonic()
    while (waited := time.monotonic() - began) < _EXIT_SECONDS:
        if not (children := [each.id for each in _living() if each.parent == os.getpid()]):
            return
        for child in children:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(child, signal.SIGTERM if waited < grace else signal.SIGKILL)
        time.sleep(0.01)
