"""What this machine is, and whether anything else is using it."""

from __future__ import annotations

import os
import re
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, SubprocessError, check_output

from cuconform.record import BUSY, Driver, Figure, Gpu
from cuconform.record.units import is_timing

_MOST_OF_THE_CORES = 0.35  # that other processes may use
_MOST_MEBIBYTES = 128  # in use on a GPU that has no context
_LEAST_TICKS = 5  # the kernel's accounts are no finer
_ON_GPU, _ON_CORES = "another process had the GPU", "other processes kept the cores busy"


def processor() -> str:
    with suppress(OSError):
        text = Path("/proc/cpuinfo").read_text(errors="replace").partition("\n\n")[0]
        fields = "model name|cpu family|model|CPU implementer|CPU part"
        return ", ".join(re.findall(rf"^(?:{fields})\s*: (.*)", text, re.MULTILINE))
    return ""


def _ticks() -> tuple[float, float]:
    """On the cores that this process may use: all, and those that went to others."""
    cores = {f"cpu{core}" for core in os.sched_getaffinity(0)}
    total = idle = 0
    with suppress(OSError):
        for name, *counts in map(str.split, Path("/proc/stat").read_text().splitlines()):
            if name in cores:
                total += sum(map(int, counts[:8]))
                idle += sum(map(int, counts[3:5]))
    return total, total - idle - sum(os.times()[:4]) * os.sysconf("SC_CLK_TCK")


def _gpu_is_used(uuid: str) -> bool:
    """By its memory, which shows other containers too, but for a moment also an ended runner."""
    ask = ["nvidia-smi", f"--id={uuid}", "--query-gpu=memory.used", "--format=csv,noheader"]
    with suppress(OSError, ValueError, SubprocessError):
        said = (check_output(ask, stderr=DEVNULL, timeout=5) for _ in range(5))
        return bool(uuid) and all(int(each.partition(b" ")[0]) > _MOST_MEBIBYTES for each in said)
    return False


class Company:
    """What else ran between one look and the next. No runner may be alive at either."""

    def __init__(self, driver: Driver, gpu: Gpu) -> None:
        self._uuid = "" if driver.reference else gpu.uuid
        self._gpu_is_used, self._ticks = _gpu_is_used(self._uuid), _ticks()

    def label(self, figures: list[Figure], how: str) -> str:
        """Looks, says of each new sample how it was taken, and gives what disturbed any."""
        before, self._ticks = self._ticks, _ticks()
        total, others = (now - then for now, then in zip(self._ticks, before))
        was_used, self._gpu_is_used = self._gpu_is_used, _gpu_is_used(self._uuid)
        on_gpu, why = was_used or self._gpu_is_used, ""
        on_cores = others > max(_MOST_OF_THE_CORES * total, _LEAST_TICKS)
        for each in figures:
            # What is in use of a device is only known for all of its processes together.
            of_device = each.kind == "device memory" or (not each.kind and each.unit == "B")
            busy = (on_gpu or on_cores) if is_timing(each.unit) else (on_gpu and of_device)
            each.taken = each.taken.ljust(len(each.samples), BUSY if busy else how)
            why = (_ON_GPU if on_gpu else _ON_CORES) if busy else why
        return why
