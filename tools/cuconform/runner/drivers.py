"""From --driver and its companions to a runner's command line, and back to what was loaded."""

from __future__ import annotations

import hashlib
import mmap
import os
import platform
import re
import subprocess
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from cuconform.options import PTXAS, Target
from cuconform.record import Driver, Gpu, Host
from cuconform.runner import company, machine
from cuconform.runner.events import Identity
from cuconform.runner.process import Launch
from cuconform.support import layout, privacy, releases
from cuconform.support.errors import CannotJudge, suggest

VISIBLE = machine.VISIBLE
_REFERENCE_DEVICES = "CUCONFORM_REFERENCE_DEVICES"
_JIT = "libnvidia-ptxjitcompiler.so*"
# These say where cuconform's own parts are, not how a driver behaves.
_NOT_SETTINGS = re.compile(r"CUCONFORM_(BUILD|CHANNEL|FILECHECK|LOCK_DIR|NODE|PROGRAM|SHELL)$")


def is_folder(driver: str) -> bool:
    return Path(driver).is_dir() or releases.is_named_by(driver)


def library_of(driver: str) -> Path | None:
    """The file that --driver names; None leaves the search to the dynamic loader."""
    if driver == "system":
        return None
    if driver == "reference":
        return layout.reference()
    path = Path(driver).absolute()
    if releases.is_named_by(driver):
        path = releases.folder(driver) / releases.LIBRARIES
    if driver and path.is_dir():
        found = sorted(path.glob("libcuda.so.*")) or sorted(path.glob("libcuda.so"))
        if not found:
            raise CannotJudge(f"--driver: {path} holds no libcuda.so; name the library itself")
        return found[0]
    if not path.is_file():
        usual = "; give system, reference, a release such as 595, or a library"
        advice = suggest(driver, ["system", "reference"]) or usual
        raise CannotJudge(f"--driver: {driver} does not exist{advice}")
    return path


def listable(path: Path, scratch: Path) -> str:
    """The loader splits its variables at spaces and colons, and has no quoting."""
    if not re.search(r"[\s:;]", str(path)):
        return str(path)
    link = scratch / f"link-{os.urandom(4).hex()}"
    link.symlink_to(path)
    return str(link)


def launch_for(target: Target, scratch: Path) -> Launch:
    launch = Launch(
        ["--device", target.device, "--timeout-scale", str(target.timeout_scale)],
        dict(target.environment),
        timeout_scale=target.timeout_scale,
    )
    if library := library_of(target.driver):
        launch.arguments += ["--driver", str(library)]
        # NVIDIA's driver finds its JIT by name, and crashes on one from another release.
        for folder in (library.parent, library.resolve().parent):
            # An interposer that is linked to libcuda must get this one.
            linked = target.preload and (folder / "libcuda.so.1").resolve() == library.resolve()
            if linked or is_folder(target.driver) or any(folder.glob(_JIT)):
                launch.prepend.setdefault("LD_LIBRARY_PATH", listable(folder, scratch))
    preloads = []
    for interposer in target.preload:
        if not interposer.is_file():
            raise CannotJudge(f"--preload: {interposer} does not exist; give a library's path")
        preloads.append(listable(interposer.absolute(), scratch))
    if preloads:
        launch.prepend["LD_PRELOAD"] = ":".join(preloads)
        launch.arguments.append("--linked")
    if target.personality is not None:
        launch.environment["CUCONFORM_PERSONALITY"] = target.personality
    if target.seed is not None:
        launch.environment["CUCONFORM_SEED"] = str(target.seed)
    if target.device.startswith("MIG-"):
        # A process sees only the first slice of those that are visible to it.
        visible = launch.full_environment().get(VISIBLE, target.device)
        if target.device in visible.split(","):
            launch.environment[VISIBLE] = target.device
    return launch


def variables_for_pairs(launch: Launch, driver: Driver) -> dict[str, str]:
    """The reference has one device unless it is asked for more."""
    unasked = {_REFERENCE_DEVICES, VISIBLE}.isdisjoint(launch.full_environment())
    return {_REFERENCE_DEVICES: "2"} if driver.reference and unasked else {}


def _ptxas_release(target: Target) -> str:
    if (program := {**os.environ, **target.environment}.get(PTXAS)) is None:
        return ""
    try:
        said = subprocess.run([program, "--version"], capture_output=True, timeout=30).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        raise CannotJudge(f"--ptxas: cannot run {program}: {error}") from error
    if not (found := re.search(rb"(?s)^ptxas\b.*release (\d+\.\d+)", said)):
        raise CannotJudge(f"--ptxas: {program} is not ptxas, to go by its --version")
    return found[1].decode()


def identity(event: Identity | None, target: Target) -> tuple[Driver, Gpu]:
    """`event` is None for a driver that died when asked."""
    preload = [str(path.resolve()) for path in target.preload]
    if event is None:
        library = library_of(target.driver)
        path = str(library.resolve()) if library else "libcuda.so.1"
        return Driver(path, reference=target.driver == "reference", preload=preload), Gpu()
    served: dict[str, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    real: dict[str, str] = {}
    for symbol, lookups in event.served_by.items():
        for lookup, server in lookups.items():
            if server:
                real[server] = real.get(server) or os.path.realpath(server)
                served[lookup][real[server]].append(symbol)
    for interposer in preload:
        if interposer not in real.values():
            raise CannotJudge(
                f"--preload: {interposer} served no driver function, so it would not be tested; "
                "check that it loads and exports driver symbols such as cuLaunchKernel"
            )
    if not event.reference and (target.personality or target.seed is not None):
        raise CannotJudge("--personality and --seed need the reference; add --driver reference")
    driver = Driver(
        event.path,
        version=_version_of(event.path),
        kernel_version="" if event.reference else machine.module_version(),
        api_version=event.api_version,
        reference=event.reference,
        lazy_loading=event.lazy_loading,
        preload=preload,
        libraries=event.libraries,
        served_by={lookup: dict(servers) for lookup, servers in served.items()},
        exports=event.exports,
        lacks=event.lacks,
        revisions=event.revisions,
        ptxas=_ptxas_release(target),
    )
    _refuse_foreign_jit(driver, target)
    return driver, event.gpu


def own_jit(driver: str) -> set[Path]:
    """The JIT libraries that lie beside the library that --driver names."""
    library = library_of(driver)
    folders = (library.parent, library.resolve().parent) if library else ()
    return {path.resolve() for folder in folders for path in folder.glob(_JIT)}


def loaded_jit(driver: Driver) -> list[Path]:
    return [Path(path) for path in driver.libraries if Path(path).match(_JIT)]


def _refuse_foreign_jit(driver: Driver, target: Target) -> None:
    """A mix of two releases is no test of either."""
    own = own_jit(target.driver)
    for jit in loaded_jit(driver) if own or is_folder(target.driver) else []:
        if jit.resolve() not in own:
            raise CannotJudge(
                f"--driver: {target.driver} loaded {jit}, which is not its own JIT library; put "
                "its own beside it, with the link libnvidia-ptxjitcompiler.so.1"
            )


def _version_of(library: str) -> str:
    version = re.search(rf"\.so\.({machine.RELEASE})$", os.path.realpath(library))
    return version[1] if version else ""


def unstarted(path: str, target: Target) -> Driver:
    """The little that is known of a library that loaded and gave no context."""
    driver = identity(None, target)[0]
    driver.path, driver.version = path or driver.path, _version_of(path)
    driver.kernel_version = "" if driver.reference else machine.module_version()
    return driver


def file_hash(path: str) -> str:
    with suppress(OSError, ValueError), Path(path).open("rb") as file:
        return hashlib.sha256(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)).hexdigest()
    return ""


def this_host() -> Host:
    uname = platform.uname()
    # A scheduler's name for a node need not be the host name, and a container has its own.
    name = os.environ.get("CUCONFORM_NODE") or os.environ.get("SLURMD_NODENAME") or uname.node
    system = f"{uname.system} {uname.release} {uname.machine}"
    return Host(name, system, [], company.processor(), len(os.sched_getaffinity(0)))


def recorded_environment(launch: Launch) -> dict[str, str]:
    inherited = Launch(environment=launch.environment).full_environment()
    return {
        name: value
        for name, value in sorted(privacy.withheld(inherited).items())
        if (name.startswith(("CUDA_", "CUCONFORM_")) or name == "LD_PRELOAD")
        and not _NOT_SETTINGS.match(name)
    }
