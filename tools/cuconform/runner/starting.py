"""Tells a driver that does not start, which is a failure, from one that cannot be judged."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from cuconform.options import Target
from cuconform.record import Driver, Gpu
from cuconform.runner import drivers, machine
from cuconform.runner.events import CannotStart, Unusable
from cuconform.runner.process import Died

_NOT_WITH_THIS_MODULE = ("SYSTEM_DRIVER_MISMATCH", "COMPAT_NOT_SUPPORTED_ON_DEVICE")


class Unstarted(Died):
    """Stands for every variant, as the death of a runner in cuInit would."""

    def __init__(self, event: Unusable, driver: Driver, gpu: Gpu, seen: list[str]) -> None:
        how = f"returned {event.code}" if event.call else "found no such device"
        super().__init__("fail", event.call, how)
        self.driver, self.gpu, self.seen = driver, gpu, seen

    def __str__(self) -> str:
        return "\n".join([f"the driver does not start: {self.driver.start_error}", *self.seen])


def _why_due(event: Unusable, target: Target, driver: Driver, variables: Mapping[str, str]) -> str:
    nvidias = driver.version or (event.cause == "stub" and target.driver == "system")
    if target.promised or not (nvidias and target.device.isdigit()):
        return "the job was given it" * target.promised
    due = machine.gpus_due(event.devices, variables)
    return f"the node has {due}" * (int(target.device) < due)


def _error(event: Unusable, target: Target, driver: Driver, variables: Mapping[str, str]) -> str:
    """Its name comes first, since a node's line is short. Empty if this is no failure."""
    error = f"{event.code} from {event.call}" if event.call else "the driver lacks it"
    if event.cause in ("no-device", "stub"):
        why = _why_due(event, target, driver, variables)
        return why and f"{error}, though {why}"
    excused = (
        event.cause != "broken"
        or not event.call
        or event.code.startswith("MPS_")  # the server's own user may get through
        or (event.code in _NOT_WITH_THIS_MODULE and drivers.is_folder(target.driver))
        or (target.driver == "reference" and not target.promised)  # it has refused its settings
    )
    return "" if excused else error


def judge(refusal: CannotStart, target: Target, variables: Mapping[str, str]) -> Unstarted:
    """Raises the refusal, with what was seen, if it says nothing against the driver."""
    event = refusal.event
    driver = drivers.unstarted(event.path, target)
    seen = list(machine.observations(driver, event.code))
    if not (error := _error(event, target, driver, variables)):
        if driver.version and event.call and event.cause != "busy":
            refusal.args = ("\n  ".join([str(refusal), *seen]),)
        raise refusal
    if driver.kernel_version not in ("", driver.version) and driver.version:
        error += f": {driver.version} over {driver.kernel_version}"
    gpu = next((g for g in event.found if target.device in (str(g.ordinal), g.uuid)), Gpu())
    seen += [f"it printed: {refusal.printed}"] * bool(refusal.printed)
    return Unstarted(event, replace(driver, start_error=error), gpu, seen)
