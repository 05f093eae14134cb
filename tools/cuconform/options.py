"""What a run is asked to do."""

from __future__ import annotations

import argparse
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from cuconform.record import Axes, Clause, Finding, Repeat
from cuconform.support import layout, privacy, releases

PERSONALITIES = ("prompt", "lazy", "serial", "random", "weak", "reuse", "mirror")
PTXAS = "CUCONFORM_PTXAS"  # tells the runner of --ptxas
EXPECT_NONE = layout.KNOWN_FAILURES / "none"  # not even NVIDIA's known defects
_BEARS_ON_A_RUN = re.compile(
    r"CUDA_(?!HOME$|PATH$)\w+|CUCONFORM_(?!PROGRAM$|NODE$|CHANNEL$)\w+|LD_(PRELOAD|LIBRARY_PATH)",
    re.ASCII,
)


@dataclass
class Selection:
    """Which variants run."""

    paths: list[Path] = field(default_factory=list)  # the shipped suite when empty
    areas: list[str] = field(default_factory=list)
    rules: list[str] = field(default_factory=list)
    only: dict[str, list[str]] = field(default_factory=dict)
    # Of the cases chosen only these, and of each the variants that some clause covers.
    names: dict[str, list[Clause]] = field(default_factory=dict)
    quick: bool = False
    thin: bool = False
    seconds: float = 0.0  # to spend at most; 0 for no limit
    for_health: bool = False  # only the cases whose failure should drain a node


@dataclass
class Target:
    """Which driver they run on, and how it is set up."""

    driver: str = "system"  # or "reference", a release, a library, or a folder that holds one
    device: str = "0"  # an ordinal or a UUID
    preload: list[Path] = field(default_factory=list)
    personality: str | None = None
    seed: int | None = None
    timeout_scale: float = 1.0
    environment: dict[str, str] = field(default_factory=dict)  # for the runner and RUN lines
    gpu_faults: bool | None = None  # may the GPU be made to fault? None: only the reference's
    promised: bool = False  # a scheduler has given us the device, so it must be there

    def repeat(self, case: str, axes: Axes) -> Repeat:
        flags = []
        if self.driver != "system":
            named = self.driver == "reference" or releases.is_named_by(self.driver)
            flags += ["--driver", self.driver if named else str(Path(self.driver).absolute())]
        for library in self.preload:
            flags += ["--preload", str(library.absolute())]
        defaults = Target()
        for name in ("device", "personality", "seed", "timeout_scale"):
            if (value := getattr(self, name)) != getattr(defaults, name):
                flags += [f"--{name.replace('_', '-')}", str(value)]
        flags += {True: ["--gpu-faults"], False: ["--no-gpu-faults"], None: []}[self.gpu_faults]
        inherited = {k: v for k, v in sorted(os.environ.items()) if _BEARS_ON_A_RUN.fullmatch(k)}
        return Repeat(case, flags, axes, privacy.withheld({**inherited, **self.environment}))


@dataclass
class RunOptions(Target, Selection):
    """The whole request. Only what starts a session sees more than one of its parts."""

    peers: list[str] = field(default_factory=list)  # other devices that cases may use, or "all"
    expect: list[Path] = field(default_factory=list)  # files of known failures
    end_at_gpu_fault: bool = False  # unless those cases may run
    wait_for_gpu: bool = True  # if another run has it; otherwise there is no verdict
    fail_fast: bool = False
    trace: bool = False
    trace_failures: bool = True  # by running the first failing variant once more
    keep_transcripts: bool = False

    def say_how_to_repeat(self, finding: Finding, case: str, axes: Axes) -> None:
        finding.repeat = self.repeat(case, axes)
        strict = ["--expect", "none"] * (EXPECT_NONE in self.expect)
        finding.command = shell_command("run", finding.repeat, strict)


def shell_command(command: str, repeat: Repeat, more: list[str]) -> str:
    words = [command, f"./{repeat.path}" if repeat.path[:1] == "-" else repeat.path, *repeat.flags]
    for axis, value in repeat.only.items():
        words += [f"--only={axis}={value}"] if axis[:1] == "-" else ["--only", f"{axis}={value}"]
    settings = privacy.assignments(repeat.environment)
    return " ".join([*settings, program_name(), shlex.join(words + more)])


def program_name() -> str:
    """How the user can start this program again, quoted for a shell."""
    started = os.environ.get("CUCONFORM_PROGRAM") or sys.argv[0]
    if "CUCONFORM_PROGRAM" in os.environ or Path(started).name == "cuconform":
        return "cuconform" if shutil.which("cuconform") == started else shlex.quote(started)
    package_parent = shlex.quote(str(Path(__file__).resolve().parent.parent))
    return f"PYTHONPATH={package_parent} {shlex.quote(sys.executable)} -m cuconform"


def axis_value(text: str) -> tuple[str, str]:
    axis, equals, value = text.partition("=")
    if not (axis and equals):
        raise argparse.ArgumentTypeError(f"'{text}' is not AXIS=VALUE, such as args=extra")
    return axis, value


def group_by_axis(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    only: dict[str, list[str]] = {}
    for axis, value in pairs:
        only.setdefault(axis, []).append(value)
    return only


def timeout_scale(text: str) -> float:
    if not 0 < (scale := float(text)) < float("inf"):
        raise ValueError(f"{text} is not a positive number")
    return scale
