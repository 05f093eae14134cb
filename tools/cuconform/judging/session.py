"""One driver on one GPU, ready to judge cases. `cuconform run` and plain lit each open one."""

from __future__ import annotations

import copy
import tempfile
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Callable

from cuconform.cases import choice
from cuconform.cases.loader import Case
from cuconform.checking.filecheck import FileCheck
from cuconform.judging import accepted, results
from cuconform.judging.bench import Bench
from cuconform.judging.conditions import Conditions
from cuconform.judging.devices import Devices
from cuconform.judging.script import Script
from cuconform.judging.statements import Statements
from cuconform.judging.verdict import Judged
from cuconform.judging.xids import Xids
from cuconform.options import RunOptions
from cuconform.record import CaseResult, Driver, Gpu, Record, area_of
from cuconform.runner import drivers, starting
from cuconform.runner.description import PEER
from cuconform.runner.events import CannotStart
from cuconform.runner.process import Launch, Runner
from cuconform.runner.supervisor import Supervisor


class Session:
    """`judge` may be called from several threads: runs take turns, and checks overlap them."""

    def __init__(
        self, options: RunOptions, scratch: Path, stop: threading.Event, seen: Record | None = None
    ) -> None:
        """An earlier run with the same options spares it `identify`."""
        self._options, self._scratch = options, scratch
        self.expected, filecheck = accepted.Expected(options.expect), FileCheck(scratch)
        self.supervisor = Supervisor(drivers.launch_for(options, scratch), scratch, stop)
        peers = options.only.get(PEER) or options.peers
        known = (seen.driver, seen.gpu) if seen else drivers.identity(None, options)
        self.devices = devices = Devices(self.supervisor, stop, peers, options.wait_for_gpu, *known)
        self._xids = Xids(devices, hurried=options.for_health)
        self._statements = Statements(devices, filecheck, options.trace)
        self._is_bare = False  # NVIDIA's own library, with one address for each function
        short = options.quick or options.thin or bool(options.seconds)
        self._bench = Bench(devices, filecheck, scratch, options.only, short, options.trace)

    @property
    def driver(self) -> Driver:
        return self.devices.driver

    @property
    def gpu(self) -> Gpu:
        return self.devices.gpu

    @property
    def gpu_faults(self) -> bool:
        """Whether anything may be run that could make this device fault."""
        allowed = self._options.gpu_faults
        return self.driver.reference and not self.gpu.mps if allowed is None else allowed

    def identify(self) -> tuple[Driver, Gpu]:
        try:
            event = self.supervisor.identify()
        except CannotStart as refusal:
            variables = self.supervisor.launch.full_environment()
            self.supervisor.gave_up = failure = starting.judge(refusal, self._options, variables)
            self.devices.driver, self.devices.gpu = failure.driver, failure.gpu
            self.devices.uuids = [gpu.uuid for gpu in refusal.event.found]
            return self.driver, self.gpu
        self.devices.driver, self.devices.gpu = drivers.identity(event, self._options)
        if event:
            deaths = self.supervisor.deaths_at_start
            self.driver.died = list(dict.fromkeys(f"{each.symbol} {each.how}" for each in deaths))
            self.devices.uuids = [device.uuid for device in event.devices]
            is_layered = self.driver.preload or event.lookups_differ
            self._is_bare = bool(self.driver.version) and not is_layered
        self.supervisor.ends_at_gpu_fault = self._options.end_at_gpu_fault and not self.gpu_faults
        return self.driver, self.gpu

    def take_gpu(self, notify: Callable[[str], None]) -> None:
        if self._options.peers:  # a misspelt one should not cost a whole run
            self.devices.peers()
        self.devices.take(notify)

    @property
    def admits_company(self) -> bool:
        """A layer may admit one process, and after a fault MPS waits for its clients to go."""
        is_known = self.driver.version or self._options.driver == "reference"
        return bool(is_known) and not (self.driver.preload or self.gpu.mps)

    @contextmanager
    def lane(self) -> Iterator[Session]:
        """The same session with a runner of its own, for cases that run at the same time."""
        other = copy.copy(self)
        other.supervisor = self.supervisor.twin()
        other.devices = replace(self.devices, supervisor=other.supervisor)
        other._statements = replace(self._statements, devices=other.devices)
        other._bench = replace(self._bench, devices=other.devices)
        with self._xids.including(other.supervisor), closing(other.supervisor):
            yield other

    @contextmanager
    def keeping_driver_open(self) -> Iterator[None]:
        """NVIDIA's driver starts and ends faster beside a process that has called cuInit."""
        launch, release = self.supervisor.launch, self.driver.release
        if not release or self.gpu.mps:
            yield
            return
        if not self.admits_company:  # so that process goes round the layer
            behind = (path for path in self.driver.libraries if path.endswith(f"cuda.so.{release}"))
            launch = Launch(["--driver", next(behind, self.driver.path)], launch.environment)
        with Runner(launch, self._scratch, self.devices.stop) as keeper:
            keeper.send({"op": "initialize"})
            yield

    def close(self) -> None:
        self._xids.close()
        with self.supervisor.alone():
            self.devices.release()

    def judge(
        self,
        case: Case,
        variants: list[int],
        before_own_process: Callable[[], object] = lambda: None,
        earlier: dict[int, Judged] | None = None,
    ) -> CaseResult:
        """`earlier` holds the case's variants that are judged already, and gains these."""
        directives, options = case.directives, self._options
        result = CaseResult(
            case.name, "unsupported", directives.rules, 0, directives.purpose, case.digest()
        )
        conditions = Conditions(case, self.devices, self.gpu_faults)
        if conditions.rule_out(result):
            return result
        if case.description:
            result.narrowed, result.alike = case.description.narrowed, case.description.alike
        self._xids.watch()
        if directives.stock:
            if case.needs_own_process:
                before_own_process()
            known = choice.known_failures(case.path, case.name)
            routine = self._is_bare and case.shipped and not case.named
            # The other lookup would run the same code again, which only helps a defect to show.
            repeats = any(each.intermittent for each in known) or case.gives_figures
            whole = earlier is None and "lookup" not in options.only
            if routine and whole and case.description and not repeats:
                variants = case.description.by_one_lookup(variants)
                result.alike = {**result.alike, "lookup": {"getproc": "dlsym"}}
            # Calls explain no known miscompile or leak, and --quick has no time for what is known.
            moot = options.quick or (routine and area_of(case.name) in ("compiler", "cost"))
            explain = options.trace_failures and not (known and moot)
            judged = {} if earlier is None else earlier
            cells = self._statements.judge(case, variants, result, judged, explain)
        else:
            with tempfile.TemporaryDirectory(dir=self._scratch) as work:
                script = Script(case, variants, self._bench, Path(work))
                cells = script.judge(result, before_own_process)
        if case.needs_two_devices:
            self.devices.name_pairs(result)
        if options.trace or options.keep_transcripts:
            results.keep_samples(result, cells)
        self._xids.blame(case, result, cells)
        conditions.apply_xfail(result)
        self.expected.mark(self.driver, [result])
        shipped = case.shipped and not Path(case.name).exists()
        for finding in result.findings:
            if finding.status != "unsupported":
                self._options.say_how_to_repeat(
                    finding,
                    case.name if shipped else str(case.path),
                    finding.example if directives.stock or case.uses_client else {},
                )
        result.seconds = round(self.supervisor.seconds.pop(case.path, 0), 3)
        return result
