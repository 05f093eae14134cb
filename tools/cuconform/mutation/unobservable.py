"""Faults that no program can observe, each with the reason. They still run, in case one can."""

from __future__ import annotations

from fnmatch import fnmatchcase

_REASONS = {
    "twin-is-legacy:cuStreamGetFlags": "both default streams have the same flags",
    "twin-is-legacy:cuStreamGetCtx*": "both default streams belong to the current context",
    "twin-is-legacy:cuStreamGetDevice": "both default streams belong to the current device",
}


def reason_for(fault: str) -> str:
    return next((why for pattern, why in _REASONS.items() if fnmatchcase(fault, pattern)), "")
