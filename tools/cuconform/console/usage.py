"""A profile, in words for a terminal."""

from __future__ import annotations

from pathlib import Path

from cuconform.console.display import Line
from cuconform.profiles.model import Profile


def summary(profile: Profile, path: Path) -> list[Line]:
    return [Line(f"profile  {path}")]
