"""Temporary files that a full TMPDIR does not spoil."""

from __future__ import annotations

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_ENOUGH_BYTES = 16 << 20


def has_room(folder: Path | str) -> bool:
    try:
        return os.access(folder, os.W_OK) and shutil.disk_usage(folder).free >= _ENOUGH_BYTES
    except OSError:
        return False


@contextmanager
def scratch_folder() -> Iterator[Path]:
    places = [tempfile.gettempdir(), "/tmp", "/var/tmp", "/dev/shm"]
    place = next(filter(has_room, places), None)
    with tempfile.TemporaryDirectory(prefix="cuconform-", dir=place) as folder:
        yield Path(folder).resolve()


def memory_file(content: bytes, scratch: Path) -> IO[bytes]:
    """A small file with no name. Where Python or the kernel has no memfd, it is in `scratch`."""
    file: IO[bytes] | None = None
    with suppress(AttributeError, OSError):
        file = os.fdopen(os.memfd_create("cuconform"), "w+b")
    file = file or tempfile.TemporaryFile(dir=scratch)  # noqa: SIM115
    file.write(content)
    file.flush()
    return file


def path_of(file: IO[bytes]) -> str:
    """By which our children can open it."""
    return f"{Path('/proc/self').resolve()}/fd/{file.fileno()}"
