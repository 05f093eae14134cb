"""Owns the long-lived runner: feeds it cases, keeps the deadlines and replaces it when it dies."""

from __future__ import annotations

import copy
import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from cuconform.record import FAILING
from cuconform.runner.description import Description, invalid_case
from cuconform.runner.events import CannotStart, Event, Identity, Invalid, Unusable, Variant
from cuconform.runner.hazards import ESSENTIAL, STRIKES, Hazards, Pattern
from cuconform.runner.outcome import Outcome, Reason, outcome_of, reason_for, spared, with_backtrace
from cuconform.runner.process import Died, Launch, Runner
from cuconform.support.errors import CannotJudge, Stopped

# Seconds, before --timeout-scale.
START_SECONDS = 45.0
VARIANT_SECONDS = 60.0
EXPIRY_SECONDS = 0.2  # an inconclusive variant that took this long sat out a gate's deadline
_ALONE_SECONDS = 3.0
_MOST_IDENTIFY_DEATHS = 12
# What calls return once a kernel has faulted.
GPU_FAULT_CODES = (
    "ILLEGAL_ADDRESS",
    "MISALIGNED_ADDRESS",
    "INVALID_ADDRESS_SPACE",
    "ILLEGAL_INSTRUCTION",
    "INVALID_PC",
    "HARDWARE_STACK_ERROR",
    "LAUNCH_FAILED",
    "LAUNCH_TIMEOUT",
    "ASSERT",
)
GPU_FAULTED = Died("fail", "", "was stopped after the GPU faulted")


@dataclass
class _Request:
    case: Description
    pending: deque[int]
    patience: int
    trace: bool
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    unavoidable_deaths: int = 0
    expiries: int = 0  # in a row
    lost_partners: int = 0  # second processes that crashed or hung, in a row
    excused: int = 0  # runners lost to variants that may crash
    healthy: list[int] = field(default_factory=list)  # not yet known to `pattern`
    pattern: Pattern = field(default_factory=Pattern)

    def skip(self, indices: Iterable[int], reason: Reason) -> None:
        self.outcomes.update(dict.fromkeys(indices, Outcome(reason=spared(reason), skipped=True)))
        self.pending = deque(index for index in self.pending if index not in self.outcomes)

    def excuse(self, index: int, reason: Reason | None) -> bool:
        """For a variant that ended the runner. No driver is blamed for one that may crash."""
        if not (reason and reason.status in FAILING and self.case.may_crash(index)):
            return False
        excuse = Reason("unsupported", f"{reason.cause}, on arguments that CUDA does not allow")
        self.outcomes[index] = Outcome(reason=excuse)
        self.excused += 1
        if self.excused >= STRIKES:
            untried = Reason("unsupported", "it may crash, as several others of this case have")
            self.skip([i for i in self.pending if self.case.may_crash(i)], untried)
        return True

    def next_batch(self) -> tuple[dict[int, int], int | None]:
        """What one request can hold: the runner's index for each variant, and their peer."""
        batch: dict[int, int] = {}
        peer = self.case.for_runner(self.pending[0])[1]
        for index in self.pending:
            own, its_peer = self.case.for_runner(index)
            if its_peer != peer or (batch and self.case.isolated):
                break
            batch[index] = own
        return batch, peer


class Supervisor:
    """Safe to call from several threads; they take turns."""

    def __init__(self, launch: Launch, scratch: Path, stop: threading.Event) -> None:
        self.launch, self._scratch, self._stop = launch, scratch, stop
        self._scale = launch.timeout_scale
        self._hazards = Hazards(self._scale)
        self._turn = threading.Lock()
        self._runner: Runner | None = None
        self._running = launch
        self.pair_launch = launch  # for the cases that need two devices
        self.called: set[str] = set()  # every symbol, in any case
        self.gave_up: Died | None = None
        self.ends_at_gpu_fault = False
        self.running: Path | None = None  # the case that has the GPU, or had it last
        self.measuring = False  # otherwise measured lines run once, and give no figure
        self.deaths_at_start: list[Died] = []
        self.seconds: defaultdict[Path, float] = defaultdict(float)  # that each case ran for

    def close(self) -> None:
        if self._runner:
            self._runner.close()
            self._runner = None

    def twin(self) -> Supervisor:
        """With a runner of its own, and knowing what this one has learnt so far."""
        other = copy.copy(self)
        other._hazards = copy.deepcopy(self._hazards)
        other._turn, other._runner = threading.Lock(), None
        return other

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Lends the GPU to another process, with no context of ours left on it."""
        with self._turn:
            self.close()
            yield

    def forgive(self) -> None:
        """Lets the next case make the calls that have killed a runner."""
        self._hazards.forgive()

    @contextmanager
    def charging(self, case: Path) -> Iterator[None]:
        began = time.monotonic()
        yield
        self.seconds[case] += time.monotonic() - began

    def _started(self, launch: Launch) -> Runner:
        if self._stop.is_set():
            raise Stopped
        if launch != self._running:
            self.close()
        if not self._runner:
            self._runner, self._running = Runner(launch, self._scratch, self._stop), launch
        return self._runner

    def identify(self) -> Identity | None:
        """What the driver says of itself, or None if it cannot start."""
        deaths = self.deaths_at_start
        while not self.gave_up:
            symbols = [death.symbol for death in deaths]
            avoid = [
                f"{d.symbol} " if symbols.count(d.symbol) >= STRIKES else d.label for d in deaths
            ]
            runner, began = self._started(self.launch), time.monotonic()
            runner.send({"op": "identify", "avoid": avoid})
            try:
                event = runner.receive(START_SECONDS * max(self._scale, 1), self._call_limit)
            except Died as death:
                self.close()
                deaths.append(death)
                self._note_death_at_start(death, len(deaths), time.monotonic() - began)
                continue
            if isinstance(event, Unusable):
                raise CannotStart(event, " ".join(runner.last_output().split()))
            if not isinstance(event, Identity):
                raise CannotJudge(f"the runner answered {event}")
            if any("getproc" in lookups for lookups in event.served_by.values()):
                self._hazards.note_survived("", ["cuGetProcAddress_v2"])
            return event
        return None

    def _note_death_at_start(self, death: Died, count: int, took: float) -> None:
        if not death.label:
            raise CannotJudge(f"the runner {death}") from death
        self._hazards.note_death("", death, took)
        if death.symbol.startswith("cuDeviceGetUuid"):
            self._hazards.always_avoid(death)
        if death.symbol in ESSENTIAL or count == _MOST_IDENTIFY_DEATHS or self._hazards.hopeless:
            self.gave_up = death

    def run(
        self, case: Description, indices: Iterable[int], patience: int = 0, trace: bool = False
    ) -> dict[int, Outcome]:
        """One outcome for each index, whatever the driver does."""
        request = _Request(case, deque(indices), patience, trace)
        with self._turn, self.charging(case.path):
            self.running = case.path
            while request.pending:
                if self.gave_up:
                    request.skip(request.pending, reason_for(self.gave_up))
                    break
                if case.isolated:
                    self.close()
                try:
                    self._attempt(request)
                except BaseException:
                    self.close()  # it is in the middle of an answer
                    raise
                spent = case.isolated and not (case.reusable and self.measuring)
                if spent or (case.may_spoil and not request.pending):
                    self.close()
        return request.outcomes

    def _call_limit(self, label: str) -> float:
        if label.startswith(("dlopen", "cuInit", "cuDevicePrimaryCtxRetain")):
            return max(self._hazards.call_limit(label), START_SECONDS * max(self._scale, 1) / 2)
        return self._hazards.call_limit(label)

    def _ask(
        self, request: _Request, variants: list[int], peer: int | None, allowed: str = ""
    ) -> Runner:
        runner = self._started(self.launch if peer is None else self.pair_launch)
        avoid = self._hazards.avoided(str(request.case.path))
        runner.send(
            {
                "op": "run",
                "case": str(request.case.path),
                "variants": variants,
                "patience": request.patience,
                "trace": request.trace,
                "measure": self.measuring,
                "avoid": [label for label, death in avoid.items() if death.symbol != allowed],
                **({} if peer is None else {"peer": peer}),
            }
        )
        return runner

    def _by_itself(self, request: _Request, index: int, allowed: str = "") -> Died | Event:
        """Runs a fatal variant again, for no verdict."""
        own, peer = request.case.for_runner(index)
        try:
            runner = self._ask(request, [own], peer, allowed)
            return runner.receive(_ALONE_SECONDS * max(self._scale, 1), self._call_limit)
        except Died as again:
            return again
        finally:
            self.close()

    def _own_output(self, request: _Request, death: Died) -> str:
        """What the fatal variant prints by itself, since output does not say whose it is."""
        again = self._by_itself(request, request.pending[0])
        if isinstance(again, Died) and reason_for(again).cause == reason_for(death).cause:
            return again.output
        return ""

    def fatal_trace(self, case: Description, index: int, symbol: str) -> list[str]:
        """The calls of a variant that died in that symbol, whatever comes of it now."""
        with self._turn:
            again = self._by_itself(_Request(case, deque(), 0, True), index, symbol)
        return again.trace if isinstance(again, (Died, Variant)) else []

    def _attempt(self, request: _Request) -> None:
        """Takes the request as far as one runner process gets, which is at least one variant."""
        name, (batch, peer) = str(request.case.path), request.next_batch()
        avoid = self._hazards.avoided(name)
        runner = self._ask(request, list(batch.values()), peer)
        began = time.monotonic()
        try:
            for index, own in batch.items():
                event = runner.receive(VARIANT_SECONDS * self._scale, self._call_limit)
                if isinstance(event, Invalid):
                    raise invalid_case(event)
                if isinstance(event, Unusable):  # such as a GPU taken since the last runner
                    request.skip(request.pending, Reason("inconclusive", event.message))
                    return self.close()
                if not isinstance(event, Variant) or event.index != own:
                    raise Died("crash", "", "skipped a variant")
                request.pending.popleft()
                outcome = request.outcomes[index] = self._take_in(request, index, event, avoid)
                lost = event.error and event.error.verdict == "crash" and runner.take_backtrace()
                if lost and outcome.reason:
                    outcome.reason = with_backtrace(outcome.reason, lost[2])
                previous, began = began, time.monotonic()
                if self._skip_after_lost_partners(request, index):
                    return self.close()
                if event.restart:
                    self._note_spoilt(request, index, began - previous)
                    return self.close()
                if self._skip_expired(request, index, began - previous):
                    return self.close()
        except Died as death:
            self.close()
            took = time.monotonic() - began
            if death.output and request.pending[0] != next(iter(batch)):
                death.output = self._own_output(request, death)
            return self._note_death(request, death, avoid, took)
        try:
            runner.receive(VARIANT_SECONDS * self._scale, self._call_limit)
        except Died as death:  # while cleaning up after the last variant, which takes the blame
            self.close()
            request.pending.appendleft(list(batch)[-1])
            death.output = death.output if len(batch) == 1 else ""
            self._note_death(request, death, avoid, time.monotonic() - began)
        return None

    def _take_in(
        self, request: _Request, index: int, event: Variant, avoid: dict[str, Died]
    ) -> Outcome:
        self.called.update(event.first_calls)
        if not event.restart:
            # The calls before an avoided one did return, too.
            self._hazards.note_survived(str(request.case.path), event.first_calls)
        if label := event.avoided:
            death = next(death for prefix, death in avoid.items() if label.startswith(prefix))
            if death.status == "fail" and event.restart:  # the wrong call was suspected
                return Outcome(event, Reason("fail", "an error stuck to the context"))
            return Outcome(event, spared(reason_for(death)), skipped=True)
        if not event.restart:
            self._hazards.note_progress()
            request.unavoidable_deaths = 0
            request.healthy.append(index)
        return outcome_of(event)

    def _note_spoilt(self, request: _Request, index: int, took: float) -> None:
        event, reason = request.outcomes[index].event, request.outcomes[index].reason
        if request.excuse(index, reason):
            return
        if not (event.avoided or (reason and reason.status == "fail")):
            return
        case, hazards, pattern = request.case, self._hazards, request.pattern
        hazards.note_spoilt(str(case.path), event.first_calls, event.avoided, took)
        while request.healthy:
            pattern.note_healthy(case.axes(request.healthy.pop()))
        pattern.note_spoilt(case.axes(index))
        if self.ends_at_gpu_fault and event.error and event.error.code in GPU_FAULT_CODES:
            self.gave_up = GPU_FAULTED
        elif hazards.hopeless:
            why = event.error.message if event.error else "an error stuck"
            self.gave_up = Died("fail", "", f"was spoilt ({why})")
        elif event.error and reason and pattern.spoilt >= hazards.spoilt_limit:
            request.skip([i for i in request.pending if pattern.covers(case.axes(i))], reason)

    def _note_death(
        self, request: _Request, death: Died, avoid: dict[str, Died], took: float
    ) -> None:
        if (reason := reason_for(death)).mistake:
            request.skip(request.pending, reason)
            return
        index = request.pending.popleft()
        if request.excuse(index, reason):
            return
        request.outcomes[index] = Outcome(Variant(trace=death.trace), reason)
        self.called.add(death.symbol)
        if death.elsewhere:  # to avoid the call that it met by chance would fail sound variants
            death.label = ""
        self._hazards.note_death(str(request.case.path), death, took)
        if not death.label or death.label.startswith(tuple(avoid)):
            request.unavoidable_deaths += 1
        if self._hazards.hopeless:
            self.gave_up = death
        elif request.unavoidable_deaths >= (1 if took > VARIANT_SECONDS / 2 else STRIKES):
            request.skip(request.pending, reason)

    def _skip_after_lost_partners(self, request: _Request, index: int) -> bool:
        """No call can be avoided in a second process, so three deaths in a row end the case."""
        outcome = request.outcomes[index]
        lost = outcome.event.error and outcome.event.error.verdict != "fail"
        request.lost_partners = request.lost_partners + 1 if lost else 0
        if request.lost_partners < STRIKES or not outcome.reason:
            return False
        request.skip(request.pending, outcome.reason)
        return True

    def _skip_expired(self, request: _Request, index: int, took: float) -> bool:
        """Three expiries in a row end a program, and three such programs end the case."""
        why = request.outcomes[index].event.inconclusive
        slow = why and took > EXPIRY_SECONDS * self._scale
        request.expiries = request.expiries + 1 if slow else 0
        if not slow or request.expiries % STRIKES:
            return False
        variants, whole_case = request.case.variants, request.expiries >= STRIKES * STRIKES
        skipped = [i for i in request.pending if whole_case or variants[i][0] == variants[index][0]]
        request.skip(skipped, Reason("inconclusive", why))
        return bool(skipped)
