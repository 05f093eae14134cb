"""Installs the project's dependencies and one of its dependency groups, without the project.

Usage: install_group.py GROUP. The group `build` comes with any other.
"""

import subprocess
import sys
from importlib import import_module
from pathlib import Path


def pip_install(*requirements: str) -> None:
    names = ", ".join(requirement.partition(";")[0] for requirement in requirements)
    print(f"cuconform: installing with pip, into {sys.prefix}: {names}", file=sys.stderr)
    command = [sys.executable, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if subprocess.call([*command, "--no-compile", "--no-user", *requirements]):
        sys.exit(2)


pip_install("tomli")
text = (Path(__file__).resolve().parents[2] / "pyproject.toml").read_text(encoding="utf-8")
project = import_module("tomli").loads(text)
groups = project["dependency-groups"]
wanted = [*project["project"]["dependencies"], *groups["build"], *groups[sys.argv[1]]]
pip_install(*dict.fromkeys(each for each in wanted if isinstance(each, str)))
