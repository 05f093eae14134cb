"""What a case's REQUIRES, UNSUPPORTED and XFAIL lines mean on these devices."""

from __future__ import annotations

from typing import NamedTuple

from cuconform.cases import features
from cuconform.cases.loader import Case
from cuconform.judging.devices import Devices
from cuconform.record import FAILING, CaseResult, Finding
from cuconform.runner.description import NO_PEER

_NEEDS_GPU_FAULTS = "requires gpu-faults: it may make the GPU fault, which --gpu-faults allows"


class Conditions(NamedTuple):
    case: Case
    devices: Devices
    gpu_faults: bool

    def _holding(self, keyword: str, *, truth: bool = True) -> str:
        facts = self.devices.driver, self.devices.gpu, self.gpu_faults
        stated = self.case.directives.conditions[keyword]
        return ", ".join(each for each in stated if features.holds(each, *facts) == truth)

    def _why_unsupported(self) -> str:
        if missing := self._holding("REQUIRES", truth=False):
            return f"requires {missing}"
        if present := self._holding("UNSUPPORTED"):
            return f"unsupported with {present}"
        return NO_PEER if self.case.needs_two_devices and not self.devices.peers() else ""

    def rule_out(self, result: CaseResult) -> bool:
        if why := self._why_unsupported():
            if not self._replace(gpu_faults=True)._why_unsupported():
                result.needs_gpu_faults, why = True, _NEEDS_GPU_FAULTS
            result.findings = [Finding("unsupported", why, when=[{}])]
        return bool(why)

    def apply_xfail(self, result: CaseResult) -> None:
        if conditions := self._holding("XFAIL"):
            if result.status in FAILING:
                result.expected_failure = f"XFAIL: {conditions}"
            elif result.status == "pass":
                result.status = "fail"
                result.findings.insert(0, Finding("fail", "it passed despite XFAIL", when=[{}]))
