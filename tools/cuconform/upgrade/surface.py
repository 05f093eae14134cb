"""What one driver offers that another does not, whether or not any case uses it."""

from cuconform.record import Driver, api_version

# A heading, and what falls under it.
SurfaceChanges = dict[str, list[str]]


def surface_changes(old: Driver, new: Driver) -> SurfaceChanges:
    """Empty unless both records tell. An older release's do not."""
    if not (old.exports and new.exports):
        return {}
    before, after = old.revisions, new.revisions
    vanished = set(old.exports) - set(new.exports)
    changes = {
        "Symbols that vanished": sorted(vanished),
        "Names that cuGetProcAddress no longer finds": sorted(set(before) - set(after) - vanished),
        "Names that give another revision at the driver's own version": [
            f"{name} ({api_version(before[name])} -> {api_version(after[name])})"
            for name in sorted(before)
            if after.get(name, before[name]) != before[name]
        ],
        "Symbols that appeared": sorted(set(new.exports) - set(old.exports)),
    }
    if old.nvml_exports and new.nvml_exports:
        was, now = set(old.nvml_exports), set(new.nvml_exports)
        changes["NVML's symbols that vanished"] = sorted(was - now)
        changes["NVML's symbols that appeared"] = sorted(now - was)
    return {heading: names for heading, names in changes.items() if names}
