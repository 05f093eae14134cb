"""Writing a file so that a failure leaves the older one intact."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from cuconform.support.errors import CannotJudge

_MOST_LINKS = 40


def descriptor_of(path: Path) -> int | None:
    """Which of our open files a name such as /dev/stdout stands for."""
    with suppress(OSError):  # at the first name that is no link
        for _ in range(_MOST_LINKS):
            target = path.readlink()
            if path.parent.samefile("/proc/self/fd"):
                return int(path.name)
            path = path.parent / target
    return None


def is_stream(path: Path) -> bool:
    """Such a one is written in place, and never replaced."""
    return path.is_fifo() or path.is_char_device() or descriptor_of(path) is not None


def holds_data(path: Path) -> bool:
    """Whether replacing it would lose anything."""
    if not path.exists() or is_stream(path):
        return False
    return not path.is_file() or path.stat().st_size > 0


def _beside(target: Path) -> Path:
    return target.with_name(f".cuconform-{os.urandom(6).hex()}.tmp")


def check_writable(path: Path) -> None:
    try:
        with suppress(FileNotFoundError):
            path.stat()  # raises for a loop of links
        if path.is_dir():
            raise CannotJudge(f"cannot write {path}: it is a folder")
        if (descriptor := descriptor_of(path)) is not None:
            os.write(descriptor, b"")
        elif path.exists() and not os.access(path, os.W_OK):
            raise CannotJudge(f"cannot write {path}: Permission denied")
        elif not is_stream(path):
            probe = _beside(path.resolve())
            probe.touch(exist_ok=False)
            probe.unlink()
    except OSError as error:
        raise CannotJudge(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """Yields a file that takes the place of `path`, or of its link's target, once it is whole."""
    target = path.resolve()
    temporary = _beside(target)
    try:
        if is_stream(path):
            # To open /dev/stdout anew would empty a file that the shell appends to.
            descriptor = descriptor_of(path)
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:  # noqa: PTH123
                yield stream
            return
        with temporary.open("xb") as file:
            with suppress(OSError):
                shutil.copymode(target, temporary)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(target)
    except OSError as error:
        raise CannotJudge(f"cannot write {path}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def write_text(path: Path, text: str) -> None:
    """Replaces whatever is there. For a name that a user gave, see `outputs`."""
    with replacing(path) as file:
        file.write(text.encode("utf-8", "backslashreplace"))
