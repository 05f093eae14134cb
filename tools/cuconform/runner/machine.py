"""What the machine shows of its GPUs and its driver without asking CUDA."""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from cuconform.record import Driver
from cuconform.support import layout

ROOT = Path("/")
VISIBLE = "CUDA_VISIBLE_DEVICES"
RELEASE = r"\d{3,}(?:\.\d+)+"
_NVML = "libnvidia-ml.so.1"
_NVML_SECONDS = 10
_FOLDERS = ("usr/lib*", "usr/lib/*-linux-gnu", "usr/local/nvidia/lib*")


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text(errors="replace").strip()
    return ""


def module_version() -> str:
    files = ("sys/module/nvidia/version", "proc/driver/nvidia/version")
    version = re.search(RELEASE, " ".join(_read(ROOT / name) for name in files))
    return version[0] if version else ""


def owners(root: Path) -> list[str]:
    """For each of NVIDIA's GPUs on the bus, the kernel's driver that has it, if any."""
    return [
        (device / "driver").resolve().name if (device / "driver").exists() else ""
        for device in root.glob("sys/bus/pci/devices/*")
        if _read(device / "vendor") == "0x10de" and _read(device / "class")[:4] == "0x03"
    ]


def _is_ours(node: Path) -> bool:
    """A scheduler or a container denies those that are not. A broken GPU gives other errors."""
    try:
        os.close(os.open(node, os.O_RDWR))
    except OSError as error:
        return not isinstance(error, PermissionError)
    return True


def client_command(driver: Driver) -> list[str]:
    """Starts the client with the NVML that belongs to this driver: no other describes its GPUs."""
    own = [] if driver.version else [driver.path, str(Path(driver.path).with_name(_NVML))]
    names = own + [_NVML] * bool(driver.release)
    return [str(layout.binaries() / layout.CLIENT), *(w for n in names for w in ("--nvml", n))]


def _has_slices(environment: Mapping[str, str]) -> bool:
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["nvidia-smi", "--query-gpu=mig.mode.current", "--format=csv,noheader"]
        done = subprocess.run(command, env=environment, capture_output=True, timeout=_NVML_SECONDS)
        return b"Enabled" in done.stdout
    return False


def gpus_due(found: int, environment: Mapping[str, str]) -> int:
    """How many devices NVIDIA's driver owes this process, which it has given `found`."""
    if VISIBLE in environment:
        return found
    if not module_version():  # those that are set aside for virtual machines are not due
        return found or sum(owner in ("", "nouveau") for owner in owners(ROOT))
    nodes = list(ROOT.glob("dev/nvidia[0-9]*"))
    if len(nodes) <= found:
        return found
    due = min(owners(ROOT).count("nvidia"), sum(map(_is_ours, nodes)))
    # A GPU in MIG mode gives no device until it has a slice, and then hides the others.
    return due if due > found and not _has_slices(environment) else found


def observations(driver: Driver, code: str) -> Iterator[str]:
    """What may explain why NVIDIA's driver does not start."""
    module = module_version()
    yield f"the library is {driver.path}"
    if code in ("SYSTEM_NOT_READY", "FABRIC_NOT_READY"):
        yield "the NVLink fabric is not ready; see that nvidia-fabricmanager runs, in this version"
    if not driver.version:
        return
    yield f"the kernel module is {module or 'not loaded'}"
    if module and driver.version != module:
        for own in [p for f in _FOLDERS for p in ROOT.glob(f"{f}/libcuda.so.{module}")][:1]:
            yield f"the library hides the module's own, {own}; check LD_LIBRARY_PATH and ld.so.conf"
    needed = ("nvidiactl", "nvidia-uvm", "nvidia[0-9]*")
    if missing := [f"/dev/{name}" for name in needed if not any(ROOT.glob(f"dev/{name}"))]:
        yield f"these device nodes are missing: {', '.join(missing)}"
    yield f"GPUs on the PCI bus: {len(owners(ROOT))}"
