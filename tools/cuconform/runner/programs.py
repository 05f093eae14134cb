"""Gives the programs of RUN lines the driver and the one device under test.

They ask the dynamic loader for libcuda.so.1, so a folder with a link of that name comes first on
their library path. The loader's own log then shows whether they got it.
"""

from __future__ import annotations

import os
import re
import tempfile
import threading
from collections.abc import Iterable
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from cuconform.record import Driver, Gpu
from cuconform.runner.drivers import VISIBLE, listable
from cuconform.runner.outcome import Reason, mistake
from cuconform.runner.process import Launch
from cuconform.runner.supervisor import Supervisor
from cuconform.support.errors import CannotJudge

_NAMES = ("libcuda.so.1", "libcuda.so")
_LOG = ".loaded"
LACKS = "CUCONFORM_REFERENCE_LACKS"  # names a file to which the reference adds what it lacked
_ASKED = re.compile(rb"file=\S*libcuda\.so\S* \[\d+\]; +(?:needed|dynamically loaded) by (.*) \[")
_BOUND = re.compile(rb"binding file (.*) \[\d+\] to .* symbol .cu[A-Z]")
_OPENED = re.compile(rb"opening file=(.*) \[")
_LOADED = re.compile(rb"(calling init: |opening file=)(.*/libcuda\.so[.\d]*)(?: \[|$)", re.M)


def _libcudas(libraries: list[str]) -> set[str]:
    return {path for path in libraries if Path(path).match("libcuda.so*")}


@dataclass
class Programs:
    launch: Launch  # only its environment counts
    under_test: set[str]  # the driver, and any libcuda behind it
    beneath: str = ""  # the libcuda.so.1 of a layer that cannot take that name itself

    def environment(self, work: Path) -> dict[str, str]:
        # What is preloaded is in every process, and only symbols show which of them wanted it.
        logged = "files,bindings" if "LD_PRELOAD" in self.launch.prepend else "files"
        own = {"LD_DEBUG": logged, "LD_DEBUG_OUTPUT": str(work / _LOG), LACKS: str(work / ".lacks")}
        return {**self.launch.users_environment(), **own}

    def asked_for_driver(self, work: Path) -> bool:
        """Whether any program that ran in `work` did, even in vain."""

        def files(names: Iterable[str | bytes]) -> set[str]:
            return {os.path.realpath(work / os.fsdecode(name)) for name in set(names)}

        ours = self.under_test | files(self.launch.prepend.get("LD_PRELOAD", "").split(":"))
        return any(
            files(_ASKED.findall(log) + _BOUND.findall(log)) - ours
            or files(_OPENED.findall(log)) & self.under_test
            for log in map(Path.read_bytes, work.glob(f"{_LOG}.*"))
        )

    def why_untested(self, work: Path, *, passed: bool) -> Reason | None:
        """Tells whether a program that ran in `work` went round the driver."""
        for log in work.glob(f"{_LOG}.*"):
            for how, name in _LOADED.findall(log.read_bytes()):
                path = os.path.realpath(work / os.fsdecode(name))
                if path not in self.under_test:
                    return mistake(
                        f"a program loaded {path}, which is not the driver under test; "
                        "it must ask for libcuda.so.1 by name, and have no RPATH that holds one"
                    )
                if passed and path == self.beneath and how.startswith(b"opening"):
                    return Reason(
                        "unsupported",
                        "the driver needs the name libcuda.so.1 for the library behind it, so a "
                        "program that opens that name goes round it",
                    )
        if not passed and (lacks := work / ".lacks").exists():
            lack = lacks.read_text(errors="replace").partition("\n")[0]
            hint = ", which CUDA's runtime API needs" * (lack == "cuGetExportTable")
            return Reason("unsupported", f"the reference driver lacks {lack}{hint}")
        return None


def _linked_to(library: str, launch: Launch, scratch: Path) -> Launch:
    folder = Path(tempfile.mkdtemp(dir=scratch))
    for name in _NAMES:
        (folder / name).symlink_to(library)
    path = f"{listable(folder, scratch)}:{launch.prepend.get('LD_LIBRARY_PATH', '')}"
    return replace(launch, prepend={**launch.prepend, "LD_LIBRARY_PATH": path.strip(":")})


def _preloading(library: str, launch: Launch, scratch: Path) -> Launch:
    """After any interposer, which is to see each call first."""
    entries = [launch.prepend.get("LD_PRELOAD", ""), listable(Path(library), scratch)]
    return replace(launch, prepend={**launch.prepend, "LD_PRELOAD": ":".join(entries).strip(":")})


def _gets(driver: Driver, launch: Launch, scratch: Path, stop: threading.Event) -> bool:
    """Whether a runner that asks for libcuda.so.1 gets the driver, whole and working."""
    by_name = replace(launch, arguments=[*launch.arguments, "--driver", _NAMES[0]])
    with suppress(CannotJudge), closing(Supervisor(by_name, scratch, stop)) as supervisor:
        if (found := supervisor.identify()) and found.path == driver.path:
            return _libcudas(found.libraries) == _libcudas(driver.libraries)
    return False


def only_device(launch: Launch, gpu: Gpu, uuids: list[str]) -> str:
    """The value of CUDA_VISIBLE_DEVICES that leaves this device alone; empty if it is alone."""
    if len(uuids) < 2:
        return ""
    if gpu.uuid and uuids.count(gpu.uuid) == 1:  # unlike an ordinal, it survives CUDA_DEVICE_ORDER
        return gpu.uuid
    visible = launch.full_environment().get(VISIBLE, "").split(",")
    return visible[gpu.ordinal] if len(visible) >= len(uuids) else str(gpu.ordinal)


def prepare(launch: Launch, driver: Driver, scratch: Path, stop: threading.Event) -> Programs:
    """May start the driver, so it needs the GPU to itself."""
    under_test = {driver.path, *_libcudas(driver.libraries)}
    if "--driver" not in launch.arguments:
        return Programs(launch, under_test)
    linked = _linked_to(driver.path, launch, scratch)
    # NVIDIA's is known to work through a link.
    if driver.version or _gets(driver, linked, scratch, stop):
        return Programs(linked, under_test)
    # A link moves $ORIGIN, by which a library may find its own parts.
    loaded_first = _preloading(driver.path, linked, scratch)
    behind = sorted(under_test - {driver.path})
    if not behind or _gets(driver, loaded_first, scratch, stop):
        return Programs(loaded_first, under_test)
    layered = _preloading(driver.path, _linked_to(behind[0], launch, scratch), scratch)
    return Programs(layered, under_test, behind[0])
