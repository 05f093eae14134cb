"""Faults that no program can observe, each with the reason. They still run, in case one can."""

from __future__ import annotations

from fnmatch import fnmatchcase

_REASONS = {
    "*:cuGraphUpload": "an upload only does early what the first launch would do anyway",
}


def reason_for(fault: str) -> str:
    return next((why for pattern, why in _REASONS.items() if fnmatchcase(fault, pattern)), "")
