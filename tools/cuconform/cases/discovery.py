"""Finds case files and gives each the name that keys it in records."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path

from cuconform.support import layout, reading
from cuconform.support.errors import CannotJudge, suggest

_ROOT_MARKS = ("rules.toml", "lit.cfg.py")


def is_case(name: str) -> bool:
    """A compressed one counts, so that it is refused and not overlooked."""
    return reading.has_suffix(name, ".test")


def misnamed(path: Path) -> str:
    """A warning if an editor or a browser has renamed a case; otherwise empty."""
    renamed = re.search(r"\.test(\.(txt|zst|zip)| \(\d+\))$", path.name.lower())
    return f"{path}: warning: it is not run, since a case's name ends in .test" if renamed else ""


def _cases_under(folder: Path, warn: Callable[[str], None] = lambda _: None) -> list[Path]:
    found = reading.files_under(folder)
    for path in found:
        if warning := misnamed(path):
            warn(warning)
        elif not path.exists() and not is_case(path.name):
            warn(f"{path}: warning: the link leads nowhere, so no case below it is run")
    return [path for path in found if is_case(path.name)]


def locate(given: Path) -> Path:
    """A path on disk, or else the name of a shipped case or area. `.test` may be left off."""
    places = [given, layout.CASES / given]
    for path in (*places, *(Path(f"{place}.test") for place in places)):
        if path.exists():
            return path.resolve() if path.is_dir() else path.parent.resolve() / path.name
    shipped = (str(path.relative_to(layout.CASES)) for path in _cases_under(layout.CASES))
    raise CannotJudge(f"{given}: no such file or folder{suggest(str(given), shipped)}")


def _root(case: Path, fallback: Path) -> Path:
    for folder in case.parents:
        if folder != layout.ROOT and any((folder / mark).is_file() for mark in _ROOT_MARKS):
            return folder
    return fallback


def find_cases(
    paths: Sequence[Path], warn: Callable[[str], None] = lambda _: None
) -> dict[Path, str]:
    """Each case once, in the order given, with its name."""
    roots: dict[Path, Path] = {}
    for path in map(locate, paths or [layout.CASES]):
        if path.is_dir():
            for case in _cases_under(path, warn):
                roots.setdefault(case, _root(case, path))
        elif is_case(path.name):
            roots.setdefault(path, _root(path, path.parent))
        else:
            raise CannotJudge(f"{path}: a case's name must end in .test")
    while True:
        names = {case: case.relative_to(root).as_posix() for case, root in roots.items()}
        counts = Counter(names.values())
        clashing = [c for c in roots if counts[names[c]] > 1 and roots[c] != layout.CASES]
        if not clashing:
            return names
        for case in clashing:  # take in one more folder's name
            roots[case] = roots[case].parent
