"""Faults that no program can observe, each with the reason. They still run, in case one can."""

from __future__ import annotations

from fnmatch import fnmatchcase

_REASONS = {
    "does-nothing:cuInit": "the run finds no device, and ends before any case",
    "does-nothing:cuDeviceGetCount": "the run finds no device, and ends before any case",
    "twin-is-legacy:cuStreamGetFlags": "both default streams have the same flags",
    "twin-is-legacy:cuStreamGetCtx*": "both default streams belong to the current context",
    "twin-is-legacy:cuStreamGetDevice": "both default streams belong to the current device",
    "does-nothing:cuMemDiscardBatchAsync": "discarded memory may hold anything, even what it held",
    "does-nothing:cuFuncSetCacheConfig": "it states a preference, which nothing reads back",
    "does-nothing:cuKernelSetCacheConfig": "it states a preference, which nothing reads back",
    "does-nothing:cuFuncSetSharedMemConfig": "it states a preference, which nothing reads back",
    "does-nothing:cuCtxSetSharedMemConfig": "it states a preference, which nothing reads back",
}
_REASONS_ON_REFERENCE = {
    "does-nothing:cuFuncLoad": "the reference loads every function at once",
    "*:cuGetExportTable": "the reference lacks that function",
}
# By architecture. These rest on measurement and not on argument: see docs/measurements.md.
_REASONS_ON_HARDWARE = {
    90: {"jit-weakens-sc": "on sm_90, fence.acq_rel has shown no outcome that fence.sc forbids"},
}


def reason_for(fault: str, hardware: int | None) -> str:
    """`hardware` is the architecture, or None for the reference."""
    own = _REASONS_ON_REFERENCE if hardware is None else _REASONS_ON_HARDWARE.get(hardware, {})
    reasons = {**_REASONS, **own}
    return next((why for pattern, why in reasons.items() if fnmatchcase(fault, pattern)), "")
