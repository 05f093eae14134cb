"""NVIDIA's forward-compatibility packages by number, from a bundle, the cache or conda-forge."""

from __future__ import annotations

import fcntl
import functools
import importlib.util
import json
import os
import platform
import re
import shutil
import sys
from pathlib import Path

from cuconform.support import layout
from cuconform.support.errors import CannotJudge, one_line

CHANNEL = "CUCONFORM_CHANNEL"
_NUMBER = re.compile(r"[0-9]{3,4}(\.[0-9]{1,4}){0,2}")
LIBRARIES = "cuda-compat"  # in a release's folder
BUNDLED = layout.ROOT / "releases"
_PACKAGE = "cuda-compat-impl"


def is_named_by(driver: str) -> bool:
    """A file or a folder of that name comes first."""
    return bool(_NUMBER.fullmatch(driver)) and not os.path.lexists(driver)


def _parts(number: str) -> list[int]:
    return list(map(int, number.split(".")))


def _newest(wanted: str, numbers: list[str]) -> str:
    start = _parts(wanted)
    return max((n for n in numbers if _parts(n)[: len(start)] == start), key=_parts, default="")


def _note(message: str) -> None:
    print(f"cuconform: {one_line(message)}", file=sys.stderr, flush=True)


def _licence_if_whole(folder: Path) -> str:
    """Empty if a file has gone or is cut short, as where old files are purged."""
    try:
        [description] = folder.glob(f"conda-meta/{_PACKAGE}-*.json")
        package = json.loads(description.read_bytes())
        for entry in package["paths_data"]["paths"]:
            path = folder / entry["_path"]
            if path.stat().st_size != entry.get("size_in_bytes") and not path.is_symlink():
                return ""
    except (OSError, ValueError):
        return ""
    return package.get("license") or "that it holds"


def _kept(wanted: str, top: Path) -> Path | None:
    folders = (each for each in top.glob("*") if _NUMBER.fullmatch(each.name))
    number = _newest(wanted, [each.name for each in folders if _licence_if_whole(each)])
    return top / number if number else None


def _fetch(wanted: str, machine: str, cache: Path) -> Path:
    from cuconform.support import conda  # slow to import

    channel = os.environ.get(CHANNEL) or conda.FORGE
    if channel != conda.FORGE and "://" not in channel:  # or it would name anyone's public channel
        channel = str(Path(channel).expanduser().absolute())
    source = conda.FORGE if channel == conda.FORGE else f"the channel in {CHANNEL}"
    _note(f"fetching release {wanted} from {source}")
    try:
        found = conda.builds_of(_PACKAGE, channel, machine)
    except CannotJudge as error:
        raise CannotJudge(
            f"{source} cannot be reached, so release {wanted} cannot be fetched\n{error}\n"
            f"With no network, use 'cuconform bundle --release {wanted}' on a machine that has "
            f"one, or set {CHANNEL} to a mirror."
        ) from error
    # The last build of each release, among those that can be verified.
    builds = {str(b.version): b for b in sorted(found, key=lambda b: b.build_number) if b.sha256}
    numbers = sorted(filter(_NUMBER.fullmatch, builds), key=_parts)
    if not (number := _newest(wanted, numbers)):
        others = ", ".join(numbers) or "none for that processor"
        raise CannotJudge(f"{source} has no release {wanted} for {machine}; it has {others}")
    # The lock is ours, so whatever lies here was left by a command that was killed.
    shutil.rmtree(work := cache / "unfinished", ignore_errors=True)
    (prefix := work / number).mkdir(parents=True)
    try:
        conda.install([builds[number]], prefix)
        shutil.rmtree(cache / number, ignore_errors=True)
        return prefix.rename(cache / number)
    finally:
        shutil.rmtree(work, ignore_errors=True)


def _locked_fetch(wanted: str, machine: str, cache: Path) -> Path:
    if not importlib.util.find_spec("rattler"):
        raise CannotJudge(
            f"release {wanted} is not here, and to fetch it takes py-rattler, which a bundle "
            f"lacks; make the bundle with --release {wanted}, or pip install py-rattler"
        )
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return _kept(wanted, cache) or _fetch(wanted, machine, cache)
    except OSError as error:
        advice = "set XDG_CACHE_HOME to a folder that can be written"
        raise CannotJudge(
            f"cannot keep a release in {cache}: {error.strerror}; {advice}"
        ) from error


@functools.cache
def folder(wanted: str, machine: str = platform.machine()) -> Path:
    """The whole package. Of several that match, one that is here comes before a newer one."""
    if not _NUMBER.fullmatch(wanted):
        raise CannotJudge(f"'{wanted}' is not a release, such as 595 or 595.45.04")
    # Unlike Path's, it does not raise for a user without a home, as in a container.
    home = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    cache = home.absolute() / "cuconform" / "releases" / machine
    found = _kept(wanted, BUNDLED / machine) or _kept(wanted, cache)
    found = found or _locked_fetch(wanted, machine, cache)
    texts = ", ".join(map(str, found.glob("share/licenses/*/*"))) or found
    _note(
        f"release {found.name} is NVIDIA's, under the licence {_licence_if_whole(found)}: {texts}"
    )
    return found
