"""The devices that a session may use: its own and any peers, and their locks."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace

from cuconform.record import FAILING, CaseResult, Driver, Gpu
from cuconform.record.axes import parse_cells
from cuconform.runner import drivers, gpulock
from cuconform.runner.description import PEER
from cuconform.runner.supervisor import Supervisor
from cuconform.support.errors import CannotJudge


@dataclass
class Devices:
    supervisor: Supervisor
    stop: threading.Event
    named: list[str]  # the peers that the run was given; no other GPU is used
    waits: bool  # for a GPU that another run has
    driver: Driver
    gpu: Gpu
    uuids: list[str] = field(default_factory=list)  # of all that the driver has
    _notify: Callable[[str], None] = print
    _locked: list[str] = field(default_factory=list)
    _held: ExitStack = field(default_factory=ExitStack)

    @property
    def pair_variables(self) -> dict[str, str]:
        return drivers.variables_for_pairs(self.supervisor.launch, self.driver)

    def take(self, notify: Callable[[str], None]) -> None:
        self._notify = notify
        self._lock([self.gpu.uuid])

    def _lock(self, uuids: list[str]) -> None:
        """From none and in the order of their UUIDs, so that no two runs wait for each other."""

        def step_aside(message: str) -> None:
            if not self.waits:
                raise CannotJudge("another run of cuconform has locked the GPU")
            self.supervisor.close()
            self._notify(message)

        wanted = sorted(set(filter(None, uuids)))
        # Each process has reference devices of its own.
        if wanted != self._locked and not self.driver.reference:
            self.release()
            for uuid in wanted:
                self._held.enter_context(gpulock.holding(uuid, self.stop, step_aside))
            self._locked = wanted

    def release(self) -> None:
        self._held.close()
        self._locked = []

    def leave_during(self, wait: Callable[[], object]) -> None:
        with self.supervisor.alone():
            self.release()
            wait()
            self._lock([self.gpu.uuid])

    def peers(self) -> list[int]:
        uuids = [self.gpu.uuid, ""] if self.pair_variables else self.uuids
        others = [ordinal for ordinal in range(len(uuids)) if ordinal != self.gpu.ordinal]
        if not self.named or not uuids:
            return others[:1] if self.driver.reference else []
        if "all" in self.named:
            return others
        chosen = set()
        for name in self.named:
            found = [n for n, uuid in enumerate(uuids) if name in (str(n), uuid)]
            if not found:
                choices = ", ".join(map(str, others)) or "none"
                raise CannotJudge(
                    f"there is no device '{name}' to be a peer; the others are {choices}"
                )
            chosen.add(found[0])
        return [ordinal for ordinal in others if ordinal in chosen]

    def take_peers(self) -> list[int]:
        """The caller has the supervisor's turn. The locks are kept until the session ends."""
        launch, chosen = self.supervisor.launch, self.peers()
        environment = {**launch.environment, **self.pair_variables}
        self.supervisor.pair_launch = replace(launch, environment=environment)
        if self._locked:
            self._lock([self.gpu.uuid, *(self.uuids[ordinal] for ordinal in chosen)])
        return chosen

    def name_pairs(self, result: CaseResult) -> None:
        for finding in result.findings:
            found = {result.axes(cell).get(PEER) for cell in parse_cells(finding.cells)}
            pairs = [f"{self.gpu.ordinal} and {peer}" for peer in sorted(filter(None, found))]
            if pairs and finding.status in FAILING:
                said = finding.message or finding.cause
                finding.message = f"{said}, on devices {'; '.join(pairs)}"
