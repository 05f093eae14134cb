"""Prints the driver for a bare `tools/run`: `reference` only where nothing of NVIDIA's is found.

A GPU without a driver, or a driver that does not load, must give an error and never a pass.
"""

from __future__ import annotations

import ctypes
import os
from pathlib import Path

from cuconform.runner import machine

_TRACES = ("dev/nvidia*", "proc/driver/nvidia*", "usr/lib*/libcuda.so.*", "usr/lib/*/libcuda.so.*")


def has_library() -> bool:
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        absent = str(error).startswith("libcuda.so.1:") and "No such file" in str(error)
        # The loader also says that of a link which leads nowhere.
        folders = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(":"))
        return not absent or any(os.path.lexists(Path(f, "libcuda.so.1")) for f in folders)
    return True


def has_traces(root: Path) -> bool:
    return bool(machine.owners(root)) or any(any(root.glob(pattern)) for pattern in _TRACES)


if __name__ == "__main__":
    print("system" if has_traces(Path("/")) or has_library() else "reference")
