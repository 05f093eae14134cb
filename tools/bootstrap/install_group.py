"""Installs the project's dependencies and one of its dependency groups, without the project.

Usage: install_group.py GROUP.
"""

from __future__ import annotations

import subprocess
import sys
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parents[2] / "pyproject.toml"


def pip_install(*requirements: str) -> None:
    names = ", ".join(requirement.partition(";")[0] for requirement in requirements)
    print(f"cuconform: installing with pip, into {sys.prefix}: {names}", file=sys.stderr)
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*command, "--no-compile", "--no-user", *requirements]):
        sys.exit(2)


def requirements_of(group: str) -> list[str]:
    pip_install("tomli")
    import tomli

    project = tomli.loads(PYPROJECT.read_text(encoding="utf-8"))
    wanted: list[str] = project["project"]["dependencies"]
    entries = list(project["dependency-groups"][group])
    while entries:
        if isinstance(entry := entries.pop(0), str):
            wanted.append(entry)
        else:
            entries += project["dependency-groups"][entry["include-group"]]
    return wanted


if __name__ == "__main__":
    pip_install(*requirements_of(sys.argv[1]))
