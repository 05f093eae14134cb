"""The parts of a bundle that are built or installed, and those that this machine has."""

from __future__ import annotations

import platform
import re
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cuconform.support import layout
from cuconform.support.errors import CannotJudge

# Each has a pure-Python form. Rich's own dependencies serve parts of it that are not used.
DEPENDENCIES = ("lit", "rich", "jinja2", "markupsafe", "tomli", "tomli_w")
GLIBC = re.compile(r"(ld-linux.*|lib(c|m|dl|rt|pthread|util|resolv))\.so")


@dataclass
class Parts:
    machine: str
    binaries: Path  # mirrors build/harness
    filecheck: Path
    libraries: dict[str, Path]  # FileCheck's, by the names that it asks for
    licences: dict[str, Path] = field(default_factory=dict)  # files or folders
    packages: Path | None = None  # holds DEPENDENCIES, if they are not this Python's own
    glibc: str = ""  # the one that it was built for, if that is not this machine's


def _output(*command: str) -> str:
    try:
        done = subprocess.run(command, capture_output=True, text=True, check=False)
    except OSError:
        return ""
    return done.stdout


def _system_licences(file: Path) -> Iterator[tuple[str, Path]]:
    """Asks the package manager for the licence of a program or library."""
    real = str(file.resolve())
    owners = _output("dpkg-query", "-S", real, real.removeprefix("/usr"))
    texts = [f"/usr/share/doc/{line.split(':')[0]}/copyright" for line in owners.splitlines()]
    for text in map(Path, texts or _output("rpm", "-qf", "--licensefiles", real).splitlines()):
        if text.is_file():
            yield f"{file.name}-{text.name}", text


def of_this_machine() -> Parts:
    layout.runner(), layout.reference()  # each says so if it is missing
    parts = Parts(platform.machine(), layout.binaries(), program := layout.filecheck(), {})
    if layout.FILECHECK_LIBRARIES.is_dir():  # this is a bundle itself
        parts.licences = {p.name: p for p in (layout.PACKAGE.parent.parent / "licenses").iterdir()}
    if program.parent == layout.ROOT:
        parts.libraries = {path.name: path for path in layout.FILECHECK_LIBRARIES.iterdir()}
        return parts
    if not program.read_bytes().startswith(b"\x7fELF"):
        raise CannotJudge(f"{program} is a script; set CUCONFORM_FILECHECK to LLVM's own binary")
    if not shutil.which("ldd"):
        raise CannotJudge("a bundle needs ldd, to find FileCheck's libraries; install it")
    for name, path in re.findall(r"(\S+) => (/.*) \(0x", _output("ldd", str(program.resolve()))):
        if not GLIBC.match(Path(name).name):
            parts.libraries[name] = Path(path)
    for file in (program, *parts.libraries.values()):
        parts.licences.update(_system_licences(file))
    return parts
