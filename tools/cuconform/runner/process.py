"""One runner process and the conversation with it. See docs/runner-protocol.md."""

from __future__ import annotations

import json
import os
import re
import select
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Callable

from cuconform.runner import events
from cuconform.support import layout
from cuconform.support.children import Group, how_it_ended
from cuconform.support.errors import CannotJudge, Stopped
from cuconform.support.inherited import Alarm
from cuconform.support.privacy import Censor
from cuconform.support.scratch import memory_file, path_of

POLL_SECONDS = 0.05
_SLOT_BYTES = 128
_STATUS_BYTES = 4096
_PATIENCE_WITH_PROGRESS = 10  # a driver whose calls keep returning is slow, and has not hung
STUCK_SECONDS = 2.0  # with no progress, after which a run that stops says so
_TAIL_BYTES = 16384
_BACKTRACE = re.compile(r"cuconform-runner: backtrace of slot (-?\d+)(.*)\n")
_BACKTRACE_SECONDS = 0.5
_FRAME = re.compile(r"^(.+)(\([^()\n]*\)) ?\[0x\w+\]$", re.MULTILINE)
_MOST_FRAMES = 12
_OWN_FAILURE = 70
_OWN_WORDS = "cuconform-runner: failed by itself: "

_QUEUES = "CUDA_DEVICE_MAX_CONNECTIONS"
DEFAULT_ENVIRONMENT = {
    # The JIT is under test.
    "CUDA_CACHE_DISABLE": "1",
    # With the usual 8 hardware queues, 8 waiting streams hold up every control.
    _QUEUES: "16",
}
# These would follow that number, and each makes every context slower to start and to end.
_COPY_QUEUES = {"CUDA_DEVICE_MAX_COPY_CONNECTIONS": "4"}


@dataclass
class Launch:
    """How to start a runner."""

    arguments: list[str] = field(default_factory=list)
    environment: dict[str, str] = field(default_factory=dict)
    # Go in front of what the variable already holds, as for LD_PRELOAD.
    prepend: dict[str, str] = field(default_factory=dict)
    timeout_scale: float = 1.0

    def full_environment(self) -> dict[str, str]:
        """The runner's."""
        given = self.users_environment()
        return {**DEFAULT_ENVIRONMENT, **({} if _QUEUES in given else _COPY_QUEUES), **given}

    def users_environment(self) -> dict[str, str]:
        """A program's, which is to run as it does in production."""
        merged = {**os.environ, **self.environment}
        for name, value in self.prepend.items():
            merged[name] = f"{value}:{merged[name]}" if merged.get(name) else value
        return merged


def ask_runner(flag: str, *files: Path) -> str:
    """For what needs no driver."""
    done = subprocess.run([layout.runner(), flag, *files], capture_output=True, text=True)
    if done.returncode:
        raise CannotJudge(f"{layout.runner()} {flag} failed: {done.stderr.strip()}")
    return done.stdout.strip()


def backtrace_lines(frames: list[str]) -> list[str]:
    return ["backtrace:", *(f"  {frame}" for frame in frames)] if frames else []


class Died(Exception):
    """The runner crashed, exited or hung instead of answering."""

    def __init__(self, status: str, label: str, how: str, output: str = "") -> None:
        self.status, self.label, self.how, self.output = status, label, how, output
        self.frames: list[str] = []
        self.trace: list[str] = []
        self.elsewhere = False  # on a thread of the driver's own, whichever call `label` names

    @property
    def symbol(self) -> str:
        return self.label.partition(" ")[0]

    def __str__(self) -> str:
        where = f"in {self.label.strip()}" if self.label else "outside any driver call"
        lines = [f"{self.how} {'on a thread of its own' if self.elsewhere else where}"]
        lines += backtrace_lines(self.frames)
        return "\n".join(lines + (["its last output:", self.output] if self.output else []))


class Runner:
    def __init__(self, launch: Launch, scratch: Path, stop: threading.Event) -> None:
        program = layout.runner()
        self._stop, self._environment = stop, launch.full_environment()
        self._lines: list[bytes] = []
        self._partial = b""
        self._printed = 0  # bytes of output before the present request
        self._asked = False
        self._stuck_seconds = STUCK_SECONDS * launch.timeout_scale
        self._status = memory_file(bytes(_STATUS_BYTES), scratch)
        self._output = tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
        self._log = scratch / f"calls-{os.urandom(4).hex()}"  # outlasts a runner that dies
        self._socket, theirs = socket.socketpair()
        with theirs:
            fixed = ["--serve", str(theirs.fileno()), "--status", path_of(self._status)]
            folders = ["--ptx", str(layout.PTX), "--ptx", str(layout.binaries())]
            try:
                self._group = Group(
                    [str(program), *fixed, *launch.arguments, *folders],
                    env=self._environment,
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=self._output,
                    pass_fds=[theirs.fileno()],
                )
            except OSError as error:
                raise CannotJudge(f"cannot start {program}: {error.strerror}") from error
        self._process = self._group.leader

    def __enter__(self) -> Runner:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def is_open(self) -> bool:
        return self._socket.fileno() >= 0

    def close(self) -> None:
        if self.is_open:
            self._group.end(0.4)
            for resource in (self._socket, self._status, self._output):
                resource.close()
            self._log.unlink(missing_ok=True)

    def send(self, request: Mapping[str, Any]) -> None:
        if self._asked:  # the first request also answers for what the loader said
            self._printed = os.fstat(self._output.fileno()).st_size
        self._asked = True
        self._log.unlink(missing_ok=True)
        request = {**request, "log": str(self._log)} if request.get("trace") else request
        with suppress(OSError):  # `receive` finds out what became of it
            self._socket.sendall(json.dumps(request, ensure_ascii=False).encode() + b"\n")

    def receive(
        self, limit: float, call_limit: Callable[[str], float] | None = None
    ) -> events.Event:
        """The next event. Raises Died after `limit` seconds, or `call_limit` in a single call."""
        if not self._lines:
            self._await_lines(limit, call_limit)
        line = self._lines.pop()
        if (event := events.parse(line)) is None:
            raise self._died("crash", f"garbled its answer ({line[:60]!r})")
        return event

    def ask(self, request: Mapping[str, Any], subject: object, limit: float = 60) -> events.Event:
        """For what involves no driver under test, so that a death is no verdict."""
        self.send(request)
        try:
            return self.receive(limit)
        except Died as death:
            raise CannotJudge(f"{subject}: the runner {death}") from death

    def _await_lines(self, limit: float, call_limit: Callable[[str], float] | None) -> None:
        waited = in_call = 0.0
        call = b""
        while not self._lines:
            if self._stop.is_set():
                if in_call > self._stuck_seconds:
                    raise Stopped(True, self._label().partition(" ")[0])
                # To end a call that is merely late would hide whether it hangs.
                if not (in_call and isinstance(self._stop, Alarm)) or self._stop.urgent:
                    raise Stopped
            before = time.monotonic()
            ended = self._process.poll() is not None
            if select.select([self._socket], [], [], 0 if ended else POLL_SECONDS)[0]:
                self._read()
                continue
            if ended:
                raise self._ended()
            # Time in which this process was itself suspended is not the driver's.
            step = min(time.monotonic() - before, 10 * POLL_SECONDS)
            previous, call = call, self._call()
            in_call = in_call + step if call == previous else 0.0
            waited += step if call == previous else step / _PATIENCE_WITH_PROGRESS
            label = self._label()
            if waited > limit or (call_limit and label and in_call > call_limit(label)):
                raise self._died("timeout", "hung")

    def _read(self) -> None:
        data = b""
        with suppress(ConnectionError):
            data = self._socket.recv(1 << 20)
        if not data:
            raise self._ended()
        *lines, self._partial = (self._partial + data).split(b"\n")
        self._lines = lines[::-1]

    def _call(self, only: int | None = None) -> bytes:
        """The slot of a call in progress: its label, and a count that tells it from the last."""
        slots = os.pread(self._status.fileno(), _STATUS_BYTES, 0)
        for start in range(0, len(slots), _SLOT_BYTES) if only is None else [only * _SLOT_BYTES]:
            if (slot := slots[start : start + _SLOT_BYTES]).partition(b"\0")[0]:
                return slot
        return b""

    def _label(self, slot: int | None = None) -> str:
        return self._call(slot).partition(b"\0")[0].decode(errors="replace")

    def _ended(self) -> Died:
        try:
            code = self._process.wait(2)
        except subprocess.TimeoutExpired:
            return self._died("crash", "closed the runner's socket")
        _, owned_up, why = self.last_output().rpartition(_OWN_WORDS)
        if code == _OWN_FAILURE and owned_up:
            self.close()
            return Died("inconclusive", "", f"failed by itself ({why.splitlines()[0]})")
        return self._died("crash", how_it_ended(code))

    def _tail(self) -> list[str]:
        """The end of what the present request has printed, cut at the headings of backtraces."""
        start = max(self._printed, os.fstat(self._output.fileno()).st_size - _TAIL_BYTES)
        tail = os.pread(self._output.fileno(), _TAIL_BYTES, start).decode(errors="replace")
        return _BACKTRACE.split(Censor(self._environment)(tail))

    def last_output(self) -> str:
        before = "".join(self._tail()[:-1:4] or self._tail())
        return "\n".join(before[-600:].strip().splitlines()[-5:])

    def take_backtrace(self) -> tuple[int, str, list[str]] | None:
        """The last one, which is given only once: its thread's slot, its manner and its frames."""
        if len(parts := self._tail()) == 1:
            return None
        self._printed = os.fstat(self._output.fileno()).st_size
        frames = _FRAME.findall(parts[-1])[:_MOST_FRAMES]
        return int(parts[-3]), parts[-2], [Path(file).name + place for file, place in frames]

    def _died(self, status: str, how: str) -> Died:
        death = Died(status, self._label(), how, self.last_output())
        if status == "timeout":
            self._process.send_signal(signal.SIGRTMAX)  # it says where it is, and ends
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(_BACKTRACE_SECONDS)
        if backtrace := self.take_backtrace():
            slot, manner, death.frames = backtrace
            if status == "crash":
                death.how, death.elsewhere = how + manner, slot < 0
                death.label = death.label if death.elsewhere else self._label(slot)
        with suppress(CannotJudge):
            logged = self._log.exists() and ask_runner("--trace-of", self._log)
            death.trace = logged.splitlines() if logged else []
        self.close()
        return death
