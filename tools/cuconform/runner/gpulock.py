"""One user of a GPU at a time, across processes and accounts: sharing blinds the gates."""

from __future__ import annotations

import fcntl
import itertools
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Callable

from cuconform.support.errors import CannotJudge, Stopped


def _open(path: Path) -> int:
    # Linux refuses O_CREAT on another user's file in /tmp even when it exists.
    with suppress(FileExistsError):
        descriptor = os.open(path, os.O_RDONLY | os.O_CREAT | os.O_EXCL)
        os.fchmod(descriptor, 0o444)
        return descriptor
    return os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)


@contextmanager
def holding(uuid: str, stop: threading.Event, notify: Callable[[str], None]) -> Iterator[None]:
    # Not TMPDIR, which differs between the users who must agree.
    folder = Path(os.environ.get("CUCONFORM_LOCK_DIR") or "/tmp")
    path = folder / f"cuconform-{re.sub(r'[^A-Za-z0-9-]', '_', uuid)[:80]}.lock"
    try:
        descriptor = _open(path)
    except OSError as error:
        raise CannotJudge(
            f"cannot open the GPU's lock {path}: {error.strerror}; "
            "set CUCONFORM_LOCK_DIR to a folder that every user of the GPU can write"
        ) from error
    try:
        for tries in itertools.count():
            with suppress(BlockingIOError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if not tries:
                notify(f"waiting for another run to finish with {uuid}")
            time.sleep(0.05)
            if stop.is_set():
                raise Stopped
        yield
    finally:
        os.close(descriptor)
