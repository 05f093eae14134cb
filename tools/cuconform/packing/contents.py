"""Lays out a bundle: a folder that runs on a node with only a driver and Python."""

from __future__ import annotations

import importlib.metadata
import os
import re
import shutil
import sys
from collections.abc import Iterable
from importlib.machinery import PathFinder
from pathlib import Path

from cuconform import __version__
from cuconform.packing.parts import DEPENDENCIES, Parts
from cuconform.support import conda, layout, releases
from cuconform.support.errors import CannotJudge

OLDEST_PYTHON = (3, 9)
_UNPORTABLE = shutil.ignore_patterns("__pycache__", "*.pyc", "*.so", ".*")

_LAUNCHER = """\
#!/usr/bin/env python3
import os
import sys

if sys.version_info < {python}:
    # Where python3 is old, as on Rocky 8, a newer one is installed under a longer name.
    for minor in range({python[1]}, 30):
        try:
            os.execvp("python3.%d" % minor, ["python3.%d" % minor] + sys.argv)
        except OSError:
            pass
    sys.stderr.write("cuconform needs Python {python[0]}.{python[1]} or later\\n")
    sys.exit(2)
sys.dont_write_bytecode = True
here = os.path.dirname(os.path.realpath(__file__))
sys.path[0] = os.path.join(os.path.dirname(here), "lib")
{setup}
if __name__ == "__main__":
    from {module} import main

    sys.exit(main())
"""
_LAUNCHERS = {
    "cuconform": ("cuconform.cli", ""),
    "lit": ("lit.main", 'os.environ["CUCONFORM_PROGRAM"] = os.path.join(here, "cuconform")'),
}
_LIT_CONFIG = """\
from cuconform.litformat import configure
configure(config, lit_config)
config.excludes = {"lib"}
"""
_README = """\
cuconform {version}, a conformance suite for the CUDA driver API

    bin/cuconform run --out record.json
    bin/cuconform health
    bin/lit -v cases
    sbatch --nodes=N cuconform.sbatch ARCHIVE FOLDER
    deploy/kubernetes.sh IMAGE FOLDER

It needs {needs}.
It needs no network and no root, and writes nothing into this folder.
"""


def _copy_python(search: list[str], library: Path, licences: Path) -> tuple[int, ...]:
    """Returns the oldest Python that all of it accepts."""
    shutil.copytree(layout.PACKAGE, library / "cuconform", ignore=_without_data)
    oldest: tuple[int, ...] = OLDEST_PYTHON
    for name in DEPENDENCIES:
        spec = PathFinder.find_spec(name, search)
        if not spec or not spec.origin:
            raise CannotJudge(f"a bundle needs the Python package {name}; pip install {name}")
        shutil.copytree(Path(spec.origin).parent, library / name, ignore=_UNPORTABLE)
        distribution = next(iter(importlib.metadata.distributions(name=name, path=search)), None)
        if not distribution:  # copied from another bundle
            continue
        metadata = distribution.read_text("METADATA") or ""
        if floor := re.search(r"^Requires-Python:.*>=\s*(\d+)\.(\d+)", metadata, re.MULTILINE):
            oldest = max(oldest, (int(floor[1]), int(floor[2])))
        for file in distribution.files or []:
            if file.name.upper().startswith(("LICEN", "COPYING")):
                (licences / f"{name}-{file.name}").write_bytes(file.read_binary())
    return oldest


def _without_data(folder: str, names: list[str]) -> set[str]:
    return _UNPORTABLE(folder, names) | ({"data"} if Path(folder) == layout.PACKAGE else set())


def binaries_of(parts: Parts) -> list[Path]:
    """The runner first, then the client, and the libraries."""
    found = (path for path in parts.binaries.glob("*/lib*.so*") if path.is_file())
    found = (path for path in found if path.stat().st_size)  # a runtime that could not be fetched
    drivers = [path for path in found if path.parent.name != layout.FILECHECK_LIBRARIES.name]
    # A link with no version is only for linkers.
    drivers = [path for path in drivers if not (path.is_symlink() and path.suffix == ".so")]
    return [parts.binaries / layout.RUNNER, parts.binaries / layout.CLIENT, *drivers]


def _copy_binaries(parts: Parts, data: Path) -> None:
    copies = {data / path.relative_to(parts.binaries): path for path in binaries_of(parts)}
    copies[data / "FileCheck"] = parts.filecheck
    (libraries := data / layout.FILECHECK_LIBRARIES.name).mkdir()
    copies.update((libraries / name, path) for name, path in parts.libraries.items())
    for copy, path in copies.items():
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(path, copy)


def newest_version(family: str, binaries: Iterable[Path]) -> str:
    """The newest symbol version of a family, such as GLIBC, that any of the files names."""
    pattern = re.compile(rb"\0" + family.encode() + rb"_(\d+(?:\.\d+)+)(?=\0)")
    versions = {found.decode() for path in binaries for found in pattern.findall(path.read_bytes())}
    return max(versions, key=lambda version: list(map(int, version.split("."))), default="")


def glibc_needed(parts: Parts) -> str:
    brings_its_own = layout.FILECHECK_LOADER.name in parts.libraries
    checker = [] if brings_its_own else [parts.filecheck, *parts.libraries.values()]
    return newest_version("GLIBC", binaries_of(parts) + checker)


def _needs(parts: Parts, python: tuple[int, ...]) -> str:
    needs = f"{parts.machine} Linux with glibc {parts.glibc or glibc_needed(parts)} or later"
    needs += f", and Python {python[0]}.{python[1]} or later"
    if cxx := newest_version("GLIBCXX", ours := binaries_of(parts)):
        user = "runner" if newest_version("GLIBCXX", ours[:1]) else "reference driver"
        needs += f"; the {user} also needs a libstdc++ with GLIBCXX_{cxx}"
    return needs


def assemble(parts: Parts, top: Path, taken: Iterable[Path] = ()) -> str:
    """Fills the new folder `top`, with the releases `taken`, and says what a node needs."""
    data, licences = top / "lib" / "cuconform" / "data", top / "licenses"
    licences.mkdir(parents=True)
    for name, path in parts.licences.items():
        (shutil.copytree if path.is_dir() else shutil.copyfile)(path, licences / name)
    for path in parts.binaries.glob("client/*-LICENSE"):
        shutil.copyfile(path, licences / path.name)
    search = [str(parts.packages)] if parts.packages else sys.path
    python = _copy_python(search, top / "lib", licences)
    for folder in (layout.CASES, layout.PTX):
        shutil.copytree(folder, data / folder.name, ignore=_UNPORTABLE)
        (top / folder.name).symlink_to(os.path.relpath(data / folder.name, top))
    if (layout.ROOT / "LICENSE").is_file():
        shutil.copyfile(layout.ROOT / "LICENSE", licences / "cuconform-LICENSE")
    _copy_binaries(parts, data)
    for release in set(taken):
        copy = data / releases.BUNDLED.name / parts.machine / release.name
        shutil.copytree(release, copy, symlinks=True)
        shutil.copytree(release / conda.LICENCES, licences, dirs_exist_ok=True)
    shutil.copytree(layout.batches(), data / layout.batches().name)

    shutil.copy(layout.PACKAGE / "cuconform.sbatch", top)
    shutil.copytree(layout.PACKAGE / "deploy", top / "deploy")
    (top / "bin").mkdir()
    for name, (module, setup) in _LAUNCHERS.items():
        (top / "bin" / name).write_text(_LAUNCHER.format(python=python, module=module, setup=setup))
        (top / "bin" / name).chmod(0o755)
    for folder in (top, data):
        (folder / "lit.cfg.py").write_text(_LIT_CONFIG)

    needs = _needs(parts, python)
    (top / "README").write_text(_README.format(version=__version__, needs=needs))
    return needs
