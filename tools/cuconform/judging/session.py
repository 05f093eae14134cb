"""One driver on one GPU, ready to judge cases. `cuconform run` and plain lit each open one."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Callable

from cuconform.cases import choice, features
from cuconform.cases.loader import Case
from cuconform.cases.runlines import split_off_compiling
from cuconform.checking.filecheck import FileCheck
from cuconform.judging import accepted, calls, peers, results
from cuconform.judging.judge import Checker, run_variants
from cuconform.judging.pipeline import RunSettings
from cuconform.judging.script import Bench, Script
from cuconform.judging.verdict import Judged
from cuconform.options import RunOptions
from cuconform.record import FAILING, CaseResult, Driver, Finding, Gpu
from cuconform.record.axes import parse_cells
from cuconform.runner import drivers, gpulock, programs
from cuconform.runner.description import NO_PEER, PEER
from cuconform.runner.process import Runner
from cuconform.runner.supervisor import Supervisor
from cuconform.support import layout
from cuconform.support.errors import CannotJudge, Stopped

MOST_COMPILERS = 2  # each takes some hundreds of megabytes
ASKING_SECONDS = 10.0  # in all, for running variants again to learn their calls
_NEEDS_GPU_FAULTS = "requires gpu-faults: it may make the GPU fault, which --gpu-faults allows"


class Session:
    """`judge` may be called from several threads: runs take turns, and checks overlap them."""

    def __init__(self, options: RunOptions, scratch: Path, stop: threading.Event) -> None:
        self._options, self._scratch, self._stop = options, scratch, stop
        self.expected = accepted.Expected(options.expect)
        self._filecheck = FileCheck(scratch)
        self._held = ExitStack()
        self._compilers = threading.Semaphore(MOST_COMPILERS)
        self._notify: Callable[[str], None] = lambda _: None
        self._asking = 0.0
        self._locked: list[str] = []
        self._programs: programs.Programs | None = None
        self.launch = drivers.launch_for(options, scratch)
        self.supervisor = Supervisor(self.launch, scratch, stop)
        self.driver, self.gpu = drivers.identity(None, options)
        self.devices: list[str] = []

    def identify(self) -> tuple[Driver, Gpu]:
        event = self.supervisor.identify()
        self.driver, self.gpu = drivers.identity(event, self._options)
        if event:
            deaths = self.supervisor.deaths_at_start
            self.driver.died = list(dict.fromkeys(f"{each.symbol} {each.how}" for each in deaths))
        self.devices = [device.uuid for device in event.devices] if event else []
        self.supervisor.ends_at_gpu_fault = self._options.end_at_gpu_fault and not self.gpu_faults
        return self.driver, self.gpu

    @property
    def gpu_faults(self) -> bool:
        """Whether anything may be run that could make this device fault."""
        allowed = self._options.gpu_faults
        return self.driver.reference and not self.gpu.mps if allowed is None else allowed

    def take_gpu(self, notify: Callable[[str], None]) -> None:
        if self._options.peers:  # a misspelt one should not cost a whole run
            self._peers()
        self._notify = notify
        self._lock([self.gpu.uuid])

    def _lock(self, uuids: list[str]) -> None:
        """From none and in the order of their UUIDs, so that no two runs wait for each other."""

        def step_aside(message: str) -> None:
            if not self._options.wait_for_gpu:
                raise CannotJudge("another run of cuconform has locked the GPU")
            self.supervisor.close()
            self._notify(message)

        wanted = sorted(set(filter(None, uuids)))
        # Each process has reference devices of its own.
        if wanted != self._locked and not self.driver.reference:
            self._held.close()
            self._locked = []
            for uuid in wanted:
                self._held.enter_context(gpulock.holding(uuid, self._stop, step_aside))
            self._locked = wanted

    def leave_gpu_during(self, wait: Callable[[], object]) -> None:
        with self.supervisor.alone():
            self._lock([])
            wait()
            self._lock([self.gpu.uuid])

    def _peers(self) -> list[int]:
        added = peers.variables_for_pairs(self.launch, self.driver)
        uuids = [self.gpu.uuid, ""] if added else self.devices
        return peers.choose(self._options, self.driver, self.gpu, uuids)

    def _take_peers(self) -> list[int]:
        """The caller has the supervisor's turn. The locks are kept until the session ends."""
        added = peers.variables_for_pairs(self.launch, self.driver)
        environment = {**self.launch.environment, **added}
        self.supervisor.pair_launch = replace(self.launch, environment=environment)
        chosen = self._peers()
        if self._locked:
            self._lock([self.gpu.uuid, *(self.devices[ordinal] for ordinal in chosen)])
        return chosen

    @contextmanager
    def keeping_driver_open(self) -> Iterator[None]:
        """NVIDIA's driver starts and ends faster beside a process that has called cuInit."""
        # Another kind may admit only one, and after a fault MPS waits for its clients to leave.
        if not self.driver.version or self.gpu.mps:
            yield
            return
        with Runner(self.launch, self._scratch, self._stop) as keeper:
            keeper.send({"op": "initialize"})
            yield

    def close(self) -> None:
        with self.supervisor.alone():
            self._held.close()

    def judge(
        self,
        case: Case,
        variants: list[int],
        before_own_process: Callable[[], object] = lambda: None,
        earlier: dict[int, Judged] | None = None,
    ) -> CaseResult:
        """`earlier` holds the case's variants that are judged already, and gains these."""
        directives = case.directives
        result = CaseResult(
            case.name, "unsupported", directives.rules, 0, directives.purpose, case.digest()
        )
        if reason := self._why_unsupported(case, self.gpu_faults):
            if not self._why_unsupported(case, gpu_faults=True):
                result.needs_gpu_faults, reason = True, _NEEDS_GPU_FAULTS
            result.findings = [Finding("unsupported", reason, when=[{}])]
            return result
        if case.description:
            result.narrowed, result.alike = case.description.narrowed, case.description.alike
        if directives.stock:
            if case.needs_own_process:
                before_own_process()
            cells = self._run(case, variants, result, {} if earlier is None else earlier)
        else:
            cells = self._run_script(case, result, before_own_process)
        self._name_pairs(case, result)
        if self._options.trace or self._options.keep_transcripts:
            results.keep_samples(result, cells)
        self._apply_xfail(case, result)
        self.expected.mark(self.driver, [result])
        shipped = case.path == layout.CASES / case.name and not Path(case.name).exists()
        for finding in result.findings:
            if finding.status != "unsupported":
                self._options.say_how_to_repeat(
                    finding,
                    case.name if shipped else str(case.path),
                    finding.example if directives.stock else {},
                )
        result.seconds = round(self.supervisor.seconds.pop(case.path, 0), 3)
        return result

    def _holding(self, case: Case, keyword: str, gpu_faults: bool, truth: bool = True) -> list[str]:
        conditions = case.directives.conditions[keyword]
        facts = self.driver, self.gpu, gpu_faults
        return [each for each in conditions if features.holds(each, *facts) == truth]

    def _why_unsupported(self, case: Case, gpu_faults: bool) -> str:
        if missing := self._holding(case, "REQUIRES", gpu_faults, truth=False):
            return f"requires {', '.join(missing)}"
        if present := self._holding(case, "UNSUPPORTED", gpu_faults):
            return f"unsupported with {', '.join(present)}"
        if case.description and case.description.devices > 1 and not self._peers():
            return NO_PEER
        return ""

    def _apply_xfail(self, case: Case, result: CaseResult) -> None:
        if conditions := self._holding(case, "XFAIL", self.gpu_faults):
            if result.status in FAILING:
                result.expected_failure = f"XFAIL: {', '.join(conditions)}"
            elif result.status == "pass":
                result.status = "fail"
                result.findings.insert(0, Finding("fail", "it passed despite XFAIL", when=[{}]))

    def _name_pairs(self, case: Case, result: CaseResult) -> None:
        if case.description and case.description.devices > 1:
            for finding in result.findings:
                found = {result.axes(cell).get(PEER) for cell in parse_cells(finding.cells)}
                pairs = [f"{self.gpu.ordinal} and {peer}" for peer in sorted(filter(None, found))]
                if pairs and finding.status in FAILING:
                    finding.message = f"{finding.message or finding.cause}, on devices "
                    finding.message += "; ".join(pairs)

    def _bench(self) -> Bench:
        options, launch = self._options, self.launch
        settings = RunSettings(
            replace(launch, environment={}),
            peers.variables_for_pairs(launch, self.driver),
            options.only,
            options.quick or options.thin or bool(options.seconds),
            options.trace,
            self._scratch,
            programs.only_device(launch, self.gpu, self.devices),
            launch.full_environment().get(drivers.VISIBLE),
        )
        return Bench(
            self.driver, self.gpu, launch, settings, self._take_peers, self._filecheck, self._stop
        )

    def _run_script(
        self, case: Case, result: CaseResult, before_own_process: Callable[[], object]
    ) -> dict[int, Judged]:
        compiling, rest = split_off_compiling(case.directives.run)
        supervisor = self.supervisor
        with tempfile.TemporaryDirectory(dir=self._scratch) as work:
            script = Script(case, self._bench(), Path(work))
            if compiling:
                with self._compilers, supervisor.charging(case.path):
                    if script.may_run(supervisor.gave_up):
                        script.run(compiling, None)
            if rest and script.can_go_on:
                before_own_process()
                with supervisor.alone(), supervisor.charging(case.path):
                    if script.may_run(supervisor.gave_up):
                        script.run(rest, self._prepared_programs())
            cells = script.cells(result)
        supervisor.called.update(name for each in cells.values() for name in each.event.first_calls)
        results.fill_in(result, cells)
        return cells

    def _prepared_programs(self) -> programs.Programs:
        if not self._programs:
            self._programs = programs.prepare(self.launch, self.driver, self._scratch, self._stop)
        return self._programs

    def _run(
        self, case: Case, variants: list[int], result: CaseResult, earlier: dict[int, Judged]
    ) -> dict[int, Judged]:
        description, options = case.description, self._options
        assert description
        if description.devices > 1:
            with self.supervisor.alone():
                description, variants = description.paired(self._take_peers(), variants)
        checker = Checker(self._filecheck, case.path, case.directives.checks)
        # --quick has no time to explain what released drivers are known to do.
        familiar = options.quick and choice.known_failures(case.path, case.name)
        explaining = options.trace_failures and not familiar
        # To run an isolated variant again for its trace would take another process.
        trace = options.trace or (explaining and description.isolated)
        earlier.update(run_variants(self.supervisor, checker, description, variants, trace))
        width, places = len(description.matrix), description.variants
        index_of = {places[index][0] * width + places[index][1]: index for index in sorted(earlier)}
        cells = {cell: earlier[index] for cell, index in index_of.items()}
        result.programs, result.matrix = description.programs, description.matrix
        results.fill_in(result, cells)
        first = next((finding for finding in result.findings if finding.status == "fail"), None)
        by_itself: dict[int, list[str]] = {}  # the calls of a cell
        if first and explaining and not first.trace:
            # Only for its calls and bytes: the verdict stands whatever happens this time.
            cell = next(parse_cells(first.cells))
            with suppress(Stopped):
                [again] = self.supervisor.run(description, [index_of[cell]], 0, True).values()
                results.attach_trace(first, again.event)
                by_itself[cell] = again.event.first_calls
        stock = not case.needs_own_process

        def alone(cell: int) -> list[str] | None:
            if description.isolated:
                return cells[cell].event.first_calls
            if not (explaining and stock) or self._asking > ASKING_SECONDS:
                return None
            if cell in by_itself:
                return by_itself[cell]
            before = self.supervisor.seconds[case.path]
            event = self.supervisor.run(description, [index_of[cell]])[index_of[cell]].event
            self._asking += self.supervisor.seconds[case.path] - before
            self.supervisor.seconds[case.path] = before
            return event.first_calls

        with suppress(Stopped):
            calls.note_calls(result, cells, case.directives.text, alone)
        return cells
