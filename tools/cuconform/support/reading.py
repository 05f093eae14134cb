"""Finding and reading files as people keep them: compressed, in UTF-16, or from a pipe."""

from __future__ import annotations

import importlib
import io
import json
import os
import select
import stat
from collections.abc import Callable
from pathlib import Path

from cuconform.support.errors import CannotJudge

MIB = 1 << 20
MOST_BYTES = 256 * MIB  # hundreds of times a record of the whole suite
PIPE_SECONDS = 5.0
# The standard library's module for each signature. Not every Python is built with all of them.
_COMPRESSIONS = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma"}


def has_suffix(name: str, suffix: str) -> bool:
    """In either case of letters, and compressed or not."""
    return name.lower().rstrip().endswith(tuple(suffix + end for end in ("", ".gz", ".bz2", ".xz")))


def _unreadable(error: OSError) -> None:
    raise CannotJudge(f"{error.filename}: cannot read it: {error.strerror}")


def files_under(
    folder: Path,
    wanted: Callable[[Path], bool] = lambda path: not path.name.startswith("."),
    unreadable: Callable[[OSError], None] = _unreadable,
) -> list[Path]:
    """Follows links, and enters each wanted folder once."""
    found: list[Path] = []
    seen = set()
    for parent, folders, names in os.walk(folder, onerror=unreadable, followlinks=True):
        here = Path(parent)
        if (real := here.resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if wanted(here / name))
        found += filter(wanted, map(here.joinpath, names))
    return sorted(found)


def require_regular(path: Path) -> None:
    """Reading a pipe or a device may never end."""
    if path.exists() and not path.is_file():
        raise CannotJudge(f"{path}: cannot read it: it is not a regular file")


def _at_most(stream: io.BufferedIOBase, most: int) -> bytes:
    """In blocks, as one large read would reserve all of `most`."""
    blocks, size = [], 0
    while size < most and (block := stream.read(min(MIB, most - size))):
        blocks.append(block)
        size += len(block)
    return b"".join(blocks)


def _stored(path: Path, most: int) -> bytes:
    # A plain open would wait for ever on a named pipe that nothing writes to.
    with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
        if stat.S_ISFIFO(os.fstat(file.fileno()).st_mode):
            select.select([file], [], [], PIPE_SECONDS)
        os.set_blocking(file.fileno(), True)
        return _at_most(file, most)


def _unpacked(path: Path, data: bytes, most: int) -> bytes:
    for signature, module in _COMPRESSIONS.items():
        if data.startswith(signature):
            try:
                with importlib.import_module(module).open(io.BytesIO(data)) as stream:
                    return _at_most(stream, most)
            except Exception as error:  # each module has errors of its own
                raise CannotJudge(f"{path}: cannot decompress it: {error}") from error
    return data


def _within(path: Path, data: bytes, most: int) -> bytes:
    if len(data) > most:
        raise CannotJudge(f"{path}: it holds over {most // MIB} MiB, which is too much")
    return data


def read_bytes(path: Path, most: int) -> bytes:
    try:
        return _within(path, _stored(path, most + 1), most)
    except OSError as error:
        raise CannotJudge(f"{path}: cannot read it: {error.strerror}") from error


def read_text(path: Path, errors: str = "strict", most: int = 0) -> str:
    """Goes by the contents, never by the name. Raises ValueError if it is no text."""
    most = most or MOST_BYTES
    data = _within(path, _unpacked(path, read_bytes(path, most), most + 1), most)
    return data.decode(json.detect_encoding(data), errors)


def opening(path: Path) -> str:
    """The first few words of a file, for telling what it is."""
    data = _unpacked(path, _stored(path, MIB), 256)[:256]
    return data.decode(json.detect_encoding(data), "replace")


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
