"""Remembers which calls and axis values kill the runner, so that a broken driver costs little time.

After three deaths in a symbol, each label that died is avoided for the rest of the case. The
next case may try again, since a crash can depend on a case's data. Once three cases in a row
have died there, the labels are avoided for good, or the whole symbol if it has never worked.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from cuconform.record import Axes
from cuconform.runner.process import Died

STRIKES = 3
# Seconds in one call, before --timeout-scale. A driver that has hung earns less patience.
CALL_SECONDS = 15.0
CALL_SECONDS_AFTER_HANGS = 5.0
CALL_SECONDS_IN_HUNG_SYMBOL = 1.5
# With no variant finished meanwhile, this much ends the run.
GIVE_UP_SECONDS = 60.0
# Until sticky errors have cost this many seconds, a case may spoil one runner for each row of the
# matrix before variants like the spoilt ones are skipped.
SPOILT_SECONDS = 20.0
SPOILT_RUNNERS = 24
# A runner can do nothing without these.
ESSENTIAL = (
    "dlopen",
    "cuDriverGetVersion",
    "cuInit",
    "cuDeviceGetCount",
    "cuDeviceGet",
    "cuDeviceGetName",
    "cuDevicePrimaryCtxRetain",
)
# A sticky error takes a new runner, so these come with every one and cause none.
AT_START = {*ESSENTIAL, "cuDeviceGetUuid", "cuDeviceGetUuid_v2", "cuGetProcAddress_v2"}
Values = frozenset[tuple[str, str]]


@dataclass
class _Symbol:
    labels: dict[str, Died] = field(default_factory=dict)
    deaths: int = 0
    hangs: int = 0
    cases: set[str] = field(default_factory=set)  # that died since it last served a whole case


class Hazards:
    def __init__(self, timeout_scale: float) -> None:
        self._scale = timeout_scale
        self._symbols: dict[str, _Symbol] = {}
        self._worked: set[str] = set()
        self._always_avoided: dict[str, Died] = {}
        self._sightings: Counter[str] = Counter()  # in variants that spoilt the context
        # A runner needs the first two in order to notice that it is spoilt.
        self._innocent = {"cuCtxSetCurrent", "cuCtxSynchronize", *AT_START}
        self._hangs = 0
        self._spoilt_seconds = 0.0
        self._seconds_without_progress = 0.0
        self._cases_without_progress: set[str] = set()

    def call_limit(self, label: str) -> float:
        symbol = self._symbols.get(label.partition(" ")[0])
        if symbol and symbol.hangs:
            return self._scale * CALL_SECONDS_IN_HUNG_SYMBOL
        return self._scale * (CALL_SECONDS_AFTER_HANGS if self._hangs >= STRIKES else CALL_SECONDS)

    def note_death(self, case: str, death: Died, seconds: float) -> None:
        hung = death.status == "timeout"
        self._hangs += hung
        self._spoilt_seconds += seconds if death.status == "fail" else 0
        self._seconds_without_progress += seconds
        self._cases_without_progress.add(case)
        if death.label:
            symbol = self._symbols.setdefault(death.symbol, _Symbol())
            symbol.labels[death.label] = death
            symbol.deaths += 1
            symbol.hangs += hung
            symbol.cases.add(case)

    def note_spoilt(self, case: str, called: list[str], avoided: str, seconds: float) -> None:
        """A sticky error surfaces in an innocent call, so blames the last that has never worked.

        That one is ruled out if a variant spoils although it was stopped there, at `avoided`.
        """
        spared = avoided.partition(" ")[0]
        if spared in self._symbols and f"{spared} " in self._symbols[spared].labels:
            del self._symbols[spared]
            self._innocent.add(spared)
        suspects = [n for n in called if n not in self._worked and n not in self._innocent]
        self._sightings.update(suspects)
        sightings = self._sightings[suspects[-1]] if suspects else 0
        label = f"{suspects[-1]} " if sightings >= STRIKES else ""
        self.note_death(case, Died("fail", label, "spoilt the context"), seconds)
        if label:
            self._symbols[suspects[-1]].deaths = sightings

    def always_avoid(self, death: Died) -> None:
        """For a call that every runner makes as it starts, and can do without."""
        self._always_avoided[death.label] = death

    def forgive(self) -> None:
        """Avoids nothing from now on, but stays impatient with what has hung."""
        self._symbols = {name: _Symbol(hangs=s.hangs) for name, s in self._symbols.items()}

    def note_progress(self) -> None:
        self._seconds_without_progress = 0.0
        self._cases_without_progress.clear()

    @property
    def spoilt_limit(self) -> int:
        return STRIKES if self._spoilt_seconds > SPOILT_SECONDS * self._scale else SPOILT_RUNNERS

    @property
    def hopeless(self) -> bool:
        # One case alone may just be full of the one thing that this driver cannot do.
        limit = (
            GIVE_UP_SECONDS * self._scale * (1 if len(self._cases_without_progress) > 1 else 1.5)
        )
        return self._seconds_without_progress >= limit

    def note_survived(self, case: str, called: Iterable[str]) -> None:
        for name in called:
            self._worked.add(name)
            if not (symbol := self._symbols.get(name)):
                continue
            if f"{name} " in symbol.labels:  # it was only suspected
                del self._symbols[name]
            elif case not in symbol.cases and len(symbol.cases) < STRIKES:
                symbol.cases.clear()

    def avoided(self, case: str) -> dict[str, Died]:
        """The label prefixes that `case` must not call, each with the death that it would die."""
        avoid = dict(self._always_avoided)
        for name, symbol in self._symbols.items():
            # A wait dies of the work before it, and every case waits.
            is_wait = "Synchronize" in name and name in self._worked
            settled = len(symbol.cases) >= STRIKES and not is_wait
            if settled and name not in self._worked:
                avoid[f"{name} "] = next(iter(symbol.labels.values()))
            elif settled or (symbol.deaths >= STRIKES and case in symbol.cases):
                avoid.update(symbol.labels)
        return avoid


class Pattern:
    """The axis values that a case's latest spoilt variants share, and no healthy one has.

    They spare restarts when no function can be blamed.
    """

    def __init__(self) -> None:
        self._healthy: list[Values] = []
        self._shared: Values | None = None
        self._size = 0
        self.spoilt = 0

    def note_healthy(self, axes: Axes) -> None:
        self._healthy.append(frozenset(axes.items()))

    def note_spoilt(self, axes: Axes) -> None:
        values = frozenset(axes.items())
        self.spoilt += 1
        if self._shared is None or any(self._shared & values <= each for each in self._healthy):
            self._shared, self._size = values, 1
        else:
            self._shared, self._size = self._shared & values, self._size + 1

    def covers(self, axes: Axes) -> bool:
        if self._shared is None or self._size < STRIKES:
            return False
        return self._shared <= axes.items()
