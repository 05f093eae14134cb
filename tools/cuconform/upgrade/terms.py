"""What records are held to, and the verdict on a new driver under those terms."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cuconform import record
from cuconform.cases import known
from cuconform.costs import records
from cuconform.costs.verdict import Verdict
from cuconform.judging import accepted
from cuconform.profiles.marks import Programs
from cuconform.record import Driver, Record
from cuconform.upgrade import costs, relevance, wording
from cuconform.upgrade.changes import Kind
from cuconform.upgrade.diff import ChangeCache, Diff, diff_records

SAME_MODULE = "stayed the same: only user-mode code was compared"


def other_module(run: Record) -> str:
    module = run.driver.kernel_version
    return "" if module in ("", run.driver.version) else f" with kernel module {module}"


@dataclass
class Terms:
    strict: bool = False
    allow_inconclusive: bool = False
    expected: accepted.Expected = field(default_factory=accepted.Expected)
    want_driver: str = ""  # a version, or a range as known failures have
    programs: Programs = field(default_factory=Programs)

    def read(self, path: Path) -> Record:
        run = record.read(path)
        self.expected.mark(run.driver, run.cases)
        return run

    def wants(self, driver: Driver) -> bool:
        """A new library over the old kernel module is half an upgrade."""
        versions = {driver.version, driver.kernel_version or driver.version}
        return not self.want_driver or all(known.in_range(v, self.want_driver) for v in versions)

    def wrong_driver(self, run: Record) -> str:
        if self.wants(run.driver):
            return ""
        gpu = f"{run.host.name}:{run.gpu.ordinal}" if run.host.name else "the GPU"
        version = run.driver.version or f"{wording.driver_name(run)}, of no known version"
        return f"{gpu} is on {version}{other_module(run)}, not {self.want_driver}"

    def _costs(self, old: Record, new: Record, *, only_worse: bool) -> list[Verdict]:
        profiles = self.programs.profiles.values()
        found = records.verdicts(old, new, only_worse=only_worse)
        return [records.weighed(each, profiles) for each in found]

    def changes(self, old: Record, new: Record, cache: ChangeCache | None = None) -> Diff:
        """Leaves out what a fleet says once for all its GPUs, and the costs that nobody feels."""
        diff = diff_records(
            old, new, cache, allow_inconclusive=self.allow_inconclusive, excuse=self.expected.reason
        )
        diff.warnings += _sameness(old, new)
        diff.changes += costs.changes(found := self._costs(old, new, only_worse=True))
        if any(each.alarming for each in found) and not self.allow_inconclusive:
            diff.unjudged.append(costs.ALARMING)
        diff.changes.sort(key=lambda change: list(Kind).index(change.kind))
        return diff

    def diff(self, old: Record, new: Record) -> Diff:
        diff = self.changes(old, new)
        diff.wrong_driver = self.wrong_driver(new)
        diff.costs = self._costs(old, new, only_worse=False)
        diff.warnings += costs.caveats(diff.costs)
        relevance.explain(diff, old, new, self.programs)
        return diff


def _sameness(old: Record, new: Record) -> Iterator[str]:
    """An upgrade that did not happen, or only half, shows no regression either."""
    before, after = old.driver, new.driver
    if before.preload != after.preload or before.kernel_version != after.kernel_version:
        return
    alike = before.sha256 == after.sha256 if before.sha256 and after.sha256 else before.version
    if alike and before.version == after.version:
        yield f"both sides are the same driver, {wording.driver_name(new)}"
    elif after.kernel_version:
        yield f"the kernel module ({after.kernel_version}) {SAME_MODULE}"
