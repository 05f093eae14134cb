"""Gets tools from PyPI and apt into one folder, with no root and no change outside."""

from __future__ import annotations

import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Callable

from cuconform.support import layout
from cuconform.support.errors import CannotJudge

_LAST_LINES = 30
# The machine's sources and proxies hold, but none of its state is read or written.
_APT_SETTINGS = """\
Dir::State "{state}"; Dir::State::status "/dev/null"; Dir::Cache "{state}";
APT::Architecture "{architecture}"; Acquire::Languages "none"; APT::Sandbox::User "root";
#clear APT::Architectures;
#clear APT::Update;
APT::Architectures {{ "{architecture}"; }};
"""


def call(*command: str | Path, **options: Any) -> str:
    """Quiet, unless it fails."""
    words = list(map(str, command))
    try:
        done = subprocess.run(
            words,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            check=False,
            **options,
        )
    except OSError as error:
        raise CannotJudge(f"cannot run {words[0]}: {error.strerror}") from error
    output: str = done.stdout
    if done.returncode:
        tail = "\n".join(output.splitlines()[-_LAST_LINES:])
        raise CannotJudge(f"this failed: {shlex.join(words)}\n{tail}")
    return output


class Store:
    """Each thing has a folder, which is made again only if it is unfinished or out of date."""

    def __init__(self, top: Path, note: Callable[[str], None]) -> None:
        self.top, self.note = top, note

    def folder(self, name: str, recipe: object, make: Callable[[Path], object]) -> Path:
        path, stamp = self.top / name, self.top / f"{name}.made"
        wanted = repr((str(path), recipe))  # an environment does not survive a move
        if not (path.is_dir() and stamp.is_file() and stamp.read_text("utf-8") == wanted):
            self.note(f"making {path}")
            stamp.unlink(missing_ok=True)
            shutil.rmtree(path, ignore_errors=True)
            path.mkdir(parents=True)
            make(path)
            stamp.write_text(wanted, "utf-8")
        return path

    def tools(self) -> Path:
        """The `bin` of a Python environment with all that a build needs."""

        def make(path: Path) -> None:
            call(sys.executable, "-m", "venv", path)
            python = (path / "bin" / "python", "-E", "-B")
            call(*python, layout.ROOT / "tools" / "bootstrap" / "install_group.py", "build")

        project = (layout.ROOT / "pyproject.toml").read_text("utf-8")
        return self.folder("tools", (sys.version, project), make) / "bin"

    def from_pypi(self, name: str, python: str, requirements: Sequence[str]) -> Path:
        """The newest releases that accept that version of Python."""
        pip = (self.tools() / "python", "-I", "-m", "pip", "install", "--no-deps", "--no-compile")
        flags = (f"--python-version={python}", "--only-binary=:all:", *requirements)
        return self.folder(name, flags, lambda path: call(*pip, "--target", path, *flags))


def unpack_llvm_tools(root: Path, architecture: str, libraries: Sequence[str]) -> None:
    """Unpacks apt's LLVM tools and those other packages below `root`, and installs nothing."""
    state = root / "apt"
    (state / "lists" / "partial").mkdir(parents=True)
    settings = state / "settings"
    settings.write_text(_APT_SETTINGS.format(state=state, architecture=architecture), "utf-8")
    try:
        call("apt-get", "-c", settings, "update")
    except CannotJudge:  # one source may fail, though the others have all that is needed
        if not any((state / "lists").glob("*_Packages*")):
            raise
    llvm = re.search(r"llvm-[0-9]+", call("apt-cache", "-c", settings, "depends", "llvm"))
    if not llvm:
        raise CannotJudge(f"apt's sources have no LLVM for {architecture}")
    call("apt-get", "-c", settings, "download", f"{llvm[0]}-tools", *libraries, cwd=state)
    for package in state.glob("*.deb"):
        call("dpkg-deb", "-x", package, root)
