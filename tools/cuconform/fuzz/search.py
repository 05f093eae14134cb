"""What every kind of search is handed: a driver to try cases on, and a place for what it finds."""

from __future__ import annotations

import hashlib
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuconform import progress
from cuconform.cases.features import GPU_FAULTS
from cuconform.cases.loader import Case, Loader
from cuconform.fuzz.program import CALLS, FAULTING, SECOND_DEVICE, TRAITS
from cuconform.judging.session import Session
from cuconform.options import RunOptions
from cuconform.record import Axes, CaseResult, Finding, Observation, Observed, exits, gravest
from cuconform.runner import drivers
from cuconform.runner.supervisor import GPU_FAULT_CODES, GPU_FAULTED
from cuconform.support import outputs
from cuconform.support.errors import CannotJudge, CaseError, plural
from cuconform.support.scratch import scratch_folder

SHRINK_SECONDS = 60.0


@dataclass
class Plan:
    seed: int = 0
    seconds: float = 60.0
    programs: int | None = None
    kinds: tuple[str, ...] = ("arguments", *CALLS)
    findings: Path = Path("fuzz-findings")
    max_findings: int = 5
    jobs: int | None = 1  # processes; by default, as many as suit the machine
    avoid: tuple[Path, ...] = ()  # findings of kernels, whose causes are known already


@dataclass
class Found:
    path: Path
    text: str
    result: CaseResult
    origin: str
    kind: str


class GpuFaulted(Exception):
    """Nothing more may run, since it could do so again."""


class Listener(progress.Listener):
    def counted(self, programs: int) -> None:
        """In place of `finished`, for programs that run in batches."""

    def found(self, found: Found) -> None:
        pass


def _racy(name: str, value: str) -> Observation:
    return Observation(name, [Observed(value)], racy=True)


@dataclass
class Tally:
    """The programs of one kind, which are one case of the record."""

    programs: int = 0
    kernels: int = 0
    seconds: float = 0.0
    variants: Counter[str] = field(default_factory=Counter)  # by status
    causes: Counter[tuple[str, str]] = field(default_factory=Counter)
    rules: set[str] = field(default_factory=set)

    def add(self, result: CaseResult) -> None:
        self.programs += 1
        self.seconds += result.seconds
        self.variants.update(status for _, status in result.each_variant())
        self.rules.update(result.rules)
        for finding in result.findings:
            self.causes[finding.status, finding.cause] += finding.count

    def as_case(self, kind: str, seed: int) -> CaseResult:
        total = sum(self.variants.values())
        statuses = set(self.variants)
        if self.variants["inconclusive"] <= exits.MOST_INCONCLUSIVE * total:
            statuses.discard("inconclusive")
        counts = {"programs": self.programs, **({"kernels": self.kernels} if self.kernels else {})}
        extent = " with ".join(plural(count, noun[:-1]) for noun, count in counts.items())
        case = CaseResult(f"fuzz/{kind}", gravest(statuses), sorted(self.rules), total)
        case.purpose, case.hash = f"{extent} from seed {seed}", f"seed {seed}"
        case.seconds = round(self.seconds, 3)
        case.findings = [Finding(*cause, count=n) for cause, n in self.causes.most_common(20)]
        # How far a run gets is a matter of time, so `diff` must not compare it.
        case.observations = [_racy(name, str(count)) for name, count in counts.items()]
        return case


@dataclass
class Search:
    options: RunOptions
    plan: Plan
    session: Session
    loader: Loader
    scratch: Path
    listener: Listener
    at_end: ExitStack
    tallies: dict[str, Tally] = field(default_factory=lambda: defaultdict(Tally))
    found: dict[str, Found] = field(default_factory=dict)  # by text
    began: float = field(default_factory=time.monotonic)
    avoided: frozenset[str] = frozenset()  # traits

    def start(self) -> None:
        """Takes the GPU, and learns what to steer round."""
        driver, gpu = self.session.identify()
        self.session.take_gpu(self.listener.note)
        driver.sha256 = drivers.file_hash(driver.path)
        self.listener.started(driver, gpu, self.plan.programs or 0)
        self.began = time.monotonic()
        if not self.session.devices.take_peers():
            self.avoided |= {SECOND_DEVICE}
        for trait, kinds in FAULTING.items():
            if set(kinds.split()) & set(self.plan.kinds) and not self.session.gpu_faults:
                self.avoid(trait, "that may fault the GPU, which --gpu-faults allows")
        for trait, name in TRAITS.items() if set(self.plan.kinds) & set(CALLS) else ():
            if self.is_known(name):
                self.avoid(trait, f"{name} is known to fail")

    def is_known(self, name: str) -> bool:
        driver, case = self.session.driver, CaseResult(name, "fail", [], 0)
        entries = self.session.expected.entries(driver)
        return any(entry.case and entry.concerns(driver, case) for entry in entries)

    @property
    def shrink_seconds(self) -> float:
        """Once the plan's time is over, all failures together get only this much more."""
        late = max(time.monotonic() - self.began - self.plan.seconds, 0)
        return SHRINK_SECONDS * max(self.options.timeout_scale, 1) - late

    @property
    def gpu_faulted(self) -> bool:
        return self.session.supervisor.gave_up is GPU_FAULTED

    def has_enough(self) -> bool:
        news = sum(found.result.failed for found in self.found.values())
        return news >= self.plan.max_findings or bool(self.session.supervisor.gave_up)

    def is_over(self) -> bool:
        return time.monotonic() > self.began + self.plan.seconds or self.has_enough()

    def avoid(self, trait: str, why: str) -> None:
        if trait and trait not in self.avoided:
            self.avoided |= {trait}
            self.listener.note(f"later programs leave out {trait}: {why}")

    def load(self, text: str, name: str = "generated.test") -> Case:
        (path := self.scratch / name).write_text(text, encoding="utf-8")
        try:
            return self.loader.load(path, name)
        except CaseError as error:
            raise self.own_bug(text, str(error)) from error

    def trial_afresh(self, text: str, variant: Axes) -> CaseResult | None:
        self.session.supervisor.close()
        return self.trial(text, variant)

    def trial(self, text: str, variant: Axes) -> CaseResult | None:
        if self.gpu_faulted:
            raise GpuFaulted
        case = self.load(text)
        assert case.description
        axes = case.description.axes(0)
        chosen = case.description.matching({k: [v] for k, v in variant.items() if k in axes})
        # The calls that killed the runner in one program must really be made in the next.
        self.session.supervisor.forgive()
        result = self.session.judge(case, chosen) if chosen else None
        if result and self.gpu_faulted:
            self.keep("gpu-fault", text, result, "a program that is not shrunk any further")
        return result

    def own_bug(self, text: str, message: str) -> CannotJudge:
        path = self.save("refused", text)
        return CannotJudge(f"a bug in cuconform: it generated a bad case, {path}: {message}")

    def save(self, kind: str, text: str, suffix: str = ".test") -> Path:
        """Named for its text. A file that has been edited since is left alone."""
        self.plan.findings.mkdir(parents=True, exist_ok=True)
        stem = f"{kind}-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
        return outputs.keep_new(self.plan.findings / (stem + suffix), text)

    def keep(self, kind: str, text: str, result: CaseResult, origin: str) -> None:
        if text in self.found:
            return
        faults = any(finding.result in GPU_FAULT_CODES for finding in result.findings)
        # At the end, so that the findings' line numbers hold.
        path = self.save(kind, text + f"# REQUIRES: {GPU_FAULTS}\n" * faults)
        options = replace(self.options, gpu_faults=True) if faults else self.options
        result.name = f"fuzz/{path.name}"
        for finding in result.failures:
            options.say_how_to_repeat(finding, str(path.absolute()), finding.example)
        result.expected_failure = ""
        self.session.expected.mark(self.session.driver, [result])
        self.note(Found(path, text, result, origin, kind))

    def note(self, found: Found) -> None:
        if found.text not in self.found:
            self.found[found.text] = found
            self.listener.found(found)

    def results(self) -> list[CaseResult]:
        """A kind's failures are expected if all of its findings are."""
        kinds = []
        for kind, tally in self.tallies.items():
            if not tally.variants:  # as when the first batch is interrupted
                continue
            kinds.append(case := tally.as_case(kind, self.plan.seed))
            reasons = [f.result.expected_failure for f in self.found.values() if f.kind == kind]
            if all(reasons):
                case.expected_failure = "; ".join(dict.fromkeys(reasons))
            if self.avoided:
                case.observations.append(_racy("left-out", "; ".join(sorted(self.avoided))))
        return kinds + [found.result for found in self.found.values()]


@contextmanager
def searching(
    options: RunOptions, plan: Plan, listener: Listener, stop: threading.Event
) -> Iterator[Search]:
    options = replace(options, end_at_gpu_fault=True)
    with scratch_folder() as scratch, closing(Loader(scratch, stop)) as loader:
        session = Session(options, scratch, stop)
        with closing(session), ExitStack() as at_end:
            yield Search(options, plan, session, loader, scratch, listener, at_end)
