"""Prints the folder of a cuda.h that is new enough: the toolkit's, or else that of NVIDIA's wheel.

Usage: cuda_headers.py [FOLDER]. A folder that is given is the only one tried.
"""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

OLDEST = 13000


def version_in(folder: Path) -> int:
    try:
        text = (folder / "cuda.h").read_text(encoding="utf-8", errors="replace")
    except OSError:
        return 0
    found = re.search(r"^#define\s+CUDA_VERSION\s+(\d+)", text, re.MULTILINE)
    return int(found[1]) if found else 0


def usual_folders() -> Iterator[Path]:
    for variable in ("CUDA_HOME", "CUDA_PATH"):
        if home := os.environ.get(variable):
            yield Path(home, "include")
    if nvcc := shutil.which("nvcc"):
        yield Path(nvcc).parent.parent / "include"
    yield Path("/usr/local/cuda/include")
    for entry in sys.path:
        yield from sorted(Path(entry).glob("nvidia/cu[0-9]*/include"))


def find(folders: Iterable[Path] | None = None) -> Path | None:
    usable = (folder for folder in folders or usual_folders() if version_in(folder) >= OLDEST)
    return next((folder.absolute() for folder in usable), None)


if __name__ == "__main__":
    given = [Path(argument) for argument in sys.argv[1:] if argument]
    if folder := find(given):
        print(folder)
    elif given:
        sys.exit(f"{given[0]} holds no cuda.h of CUDA 13.0 or later")
    else:
        sys.exit(
            "no cuda.h of CUDA 13.0 or later was found; set CUDA_HOME, "
            "or run: pip install 'nvidia-cuda-runtime==13.0.*'"
        )
