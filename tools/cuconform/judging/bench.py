"""What the RUN lines of every case in a session share."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from cuconform.checking.filecheck import FileCheck
from cuconform.judging.devices import Devices
from cuconform.judging.pipeline import RunSettings
from cuconform.runner import drivers, programs

MOST_COMPILERS = 2  # each takes some hundreds of megabytes


@dataclass
class Bench:
    devices: Devices
    filecheck: FileCheck
    scratch: Path
    only: dict[str, list[str]]
    one_variant: bool
    trace: bool
    # A field, so that the copy which each lane has shares the limit.
    compilers: threading.Semaphore = field(
        default_factory=lambda: threading.Semaphore(MOST_COMPILERS)
    )

    @cached_property
    def settings(self) -> RunSettings:
        devices, launch = self.devices, self.devices.supervisor.launch
        return RunSettings(
            replace(launch, environment={}),
            devices.pair_variables,
            self.only,
            self.one_variant,
            self.trace,
            self.scratch,
            programs.only_device(launch, devices.gpu, devices.uuids),
            launch.full_environment().get(drivers.VISIBLE),
        )

    @cached_property
    def programs(self) -> programs.Programs:
        """It may start the driver, so the caller has the supervisor's turn."""
        launch = self.devices.supervisor.launch
        return programs.prepare(launch, self.devices.driver, self.scratch, self.devices.stop)
