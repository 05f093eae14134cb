"""Undoes what a process inherits that could change a verdict, or lose one."""

from __future__ import annotations

import io
import math
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

# A parent that ignores these, as `nohup` does, means us to go on.
_FROM_OUTSIDE = {signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
# Python ignores the first two itself, and `subprocess` restores them. The rest need a terminal.
_LEFT_ALONE = {signal.SIGPIPE, signal.SIGXFSZ, signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}


def _overlook(*_: object) -> None:
    """Unlike SIG_IGN, a handler does not pass to the programs that we start."""


def ignore_again() -> None:
    """For the user's own program, which `nohup` is to protect as it would without us."""
    for number in _FROM_OUTSIDE:
        if signal.getsignal(number) is _overlook:
            signal.signal(number, signal.SIG_IGN)


@contextmanager
def plain_signals() -> Iterator[None]:
    """No signal is ignored or blocked. With SIGCHLD ignored, every child seems to exit with 0."""
    with ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in signal.valid_signals() - _LEFT_ALONE:
                if signal.getsignal(number) == signal.SIG_IGN:
                    signal.signal(number, _overlook if number in _FROM_OUTSIDE else signal.SIG_DFL)
                    restore.callback(signal.signal, number, signal.SIG_IGN)
        blocked = signal.pthread_sigmask(signal.SIG_SETMASK, [])
        restore.callback(signal.pthread_sigmask, signal.SIG_SETMASK, blocked)
        yield


class Alarm(threading.Event):
    """For polling only. It takes no lock, so a signal may come while it is being set."""

    at = math.inf  # after this time it reads as set, too
    urgent = False

    def set(self) -> None:
        self.urgent = True

    def is_set(self) -> bool:
        return self.urgent or time.monotonic() > self.at


@contextmanager
def stopping_on_signals(stop: Alarm) -> Iterator[None]:
    open_standard_streams()
    with plain_signals(), ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                if number != signal.SIGHUP or signal.getsignal(number) is not _overlook:  # nohup
                    previous = signal.signal(number, lambda *_: stop.set())
                    restore.callback(signal.signal, number, previous)
        yield


def open_standard_streams() -> None:
    """A closed one's number would go to the next socket or lock, and text would be sent there."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    for number, name in enumerate(("stdin", "stdout", "stderr")):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(number, "w" if number else "r", closefd=False))


class Output(io.FileIO):
    """Keeps its first error instead of raising it, so that a run still ends in its record."""

    error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            while not self.error:
                if (count := super().write(data)) is not None:
                    return count
                select.select([], [self], [])  # it was left non-blocking
        except OSError as error:
            self.error = error
        return len(data)


def forgiving(name: str) -> Output | None:
    """Puts an Output behind `sys.stdout` or `sys.stderr`, unless a caller has replaced that."""
    stream = getattr(sys, name)
    if stream is not getattr(sys, f"__{name}__"):
        return None
    stream.flush()
    output = Output(stream.fileno(), "w", closefd=False)
    by_line = stream.line_buffering or stream.write_through
    buffered = io.BufferedWriter(output)
    text = io.TextIOWrapper(buffered, stream.encoding, "backslashreplace", line_buffering=by_line)
    setattr(sys, name, text)
    return output
