"""Whether one figure is the same, better or worse. docs/costs.md gives the rules."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median
from typing import NamedTuple

from cuconform.record import Figure
from cuconform.record.model import Reading
from cuconform.record.units import BYTES, SECONDS, is_timing

SAME, BETTER, WORSE, UNDECIDED = "same", "better", "worse", "undecided"
MIB = 2**20
FELT_RATIO, FELT_SECONDS = 1.5, 1e-6
_LEAST_SECONDS = 2e-9  # that the clock and the loop round a call cannot account for
_ROUNDING = 1e-3
_STARVED = 2.2  # a sample whose pace is so much slower than the best is left out
# Measured slopes lie between 0 and 1.7. The guess counts as much as two samples 25% apart in pace.
_GUESSED_SLOPE, _GUESS_WEIGHT = 0.7, 0.025


class Margins(NamedTuple):
    """How far two times may lie apart by chance, beyond what their samples show."""

    by_count: Sequence[float]  # for one sample a side, for two, and so on
    noticed: float  # a smaller ratio is the same
    kept: float = 1.0  # the share of a call's samples that count: the quickest, as noise adds time


IN_TURN = Margins((3.0, 1.3, 1.05, 1.02, 1.0), 1.1, 0.5)
APART = Margins((3.0, 1.6, 1.3), 1.3)
# Its times are those of threads that wait for each other.
REFERENCE_IN_TURN = Margins((100.0, 10.0, 2.0, 1.3), 1.3)
REFERENCE_APART = Margins((100.0,), 1.3)


class Steps(NamedTuple):
    """For an amount: the least changes that count, as a difference and as a share of the old."""

    noticed: float
    noticed_share: float
    felt: float  # if it is a tenth as well
    always_felt: float = math.inf


_BYTES = Steps(MIB, 0, 16 * MIB, 256 * MIB)
_STEPS = {
    "host memory": Steps(MIB, 0.1, 16 * MIB),
    "address space": Steps(256 * MIB, 0.1, math.inf),
    "threads": Steps(2, 0, 16),
    "descriptors": Steps(1, 0, 16),
    "registers": Steps(1, 0, math.inf),
}


@dataclass(frozen=True)
class Verdict:
    figure: Figure
    word: str
    old: float
    new: float
    low: float = 0.0  # the interval of new / old
    high: float = math.inf
    felt: bool = False  # it is worse, by enough for exit 1
    alarming: bool = False  # it would be felt, had the machine not been busy
    why: str = ""  # it is undecided whatever its samples say; or what it means for a program

    @property
    def ratio(self) -> float:
        return _ratio(self.new, self.old)

    @property
    def size(self) -> float:
        """The same for a ratio and its inverse."""
        return max(self.ratio, _ratio(self.old, self.new))


def _ratio(new: float, old: float) -> float:
    if new == old:
        return 1.0
    return new / old if new * old > 0 else math.inf if new > old else 0.0


def interval(old: Sequence[float], new: Sequence[float]) -> tuple[float, float]:
    """Hodges and Lehmann's, at 99% if there are samples enough, and otherwise their whole range."""
    ratios = sorted(_ratio(after, before) for after in new for before in old)
    deviation = math.sqrt(len(ratios) * (len(old) + len(new) + 1) / 12)
    cut = max(int(len(ratios) / 2 - 2.58 * deviation), 0)
    return ratios[cut], ratios[-1 - cut]


def _changed(found: Verdict, large: bool) -> Verdict:
    is_better = found.figure.better == ("higher" if found.new > found.old else "lower")
    return replace(found, word=BETTER if is_better else WORSE, felt=large and not is_better)


def _of_time(found: Verdict, margin: float, noticed: float) -> Verdict:
    figure = found.figure
    if figure.tolerance:
        margin = noticed = 1 + abs(figure.tolerance)
    wide = replace(found, low=found.low / margin, high=found.high * margin)
    seconds = abs(found.new - found.old) * SECONDS.get(figure.unit, math.inf)
    if found.size < noticed or seconds < _LEAST_SECONDS:
        steady = found.low > 1 / FELT_RATIO and found.high < FELT_RATIO
        return replace(wide, word=SAME if steady or seconds < _LEAST_SECONDS else UNDECIDED)
    if wide.low <= 1 <= wide.high:
        return wide
    large = bool(figure.tolerance) or (found.size >= FELT_RATIO and seconds >= FELT_SECONDS)
    return _changed(wide, large)


def _of_amount(found: Verdict, overlap: bool) -> Verdict:
    figure, scale = found.figure, BYTES.get(found.figure.unit, 1.0)
    change, base = abs(found.new - found.old) * scale, abs(found.old) * scale
    steps = _STEPS.get(figure.kind or figure.unit, _BYTES if figure.unit in BYTES else None)
    if figure.tolerance or figure.better == "equal" or not steps:
        noticed = change > (figure.tolerance or _ROUNDING) * base
        felt = bool(figure.tolerance) or figure.better == "equal" or change >= base / 10
    else:
        noticed = change >= max(steps.noticed, steps.noticed_share * base)
        felt = change >= min(max(steps.felt, base / 10), steps.always_felt)
    if not noticed or overlap:
        return replace(found, word=UNDECIDED if noticed else SAME)
    return _changed(found, felt)


def _at_one_pace(sides: Sequence[Sequence[Reading]]) -> tuple[list[list[float]], float]:
    """The times as if each had had as much of its core, and the factor by which that may err.

    How far a time follows the pace is fitted within each side, where the driver is the same.
    """
    if not all(value > 0 and pace > 0 for side in sides for value, pace in side):
        return [[value for value, _ in side] for side in sides], 1.0
    logs = [[(math.log(value), math.log(pace)) for value, pace in side] for side in sides]
    means = [[fmean(column) for column in zip(*side)] for side in logs]
    spread = [(y - mean[0], x - mean[1]) for side, mean in zip(logs, means) for y, x in side]
    weight = _GUESS_WEIGHT + sum(x * x for _, x in spread)
    slope = (_GUESS_WEIGHT * _GUESSED_SLOPE + sum(x * y for y, x in spread)) / weight
    slope, fastest = min(max(slope, 0), 2), min(pace for side in sides for _, pace in side)
    doubt = math.sqrt(_GUESS_WEIGHT / weight) * abs(means[0][1] - means[1][1])
    times = [[value * (fastest / pace) ** slope for value, pace in side] for side in sides]
    return times, math.exp(doubt)


def judge(
    figure: Figure, old: Sequence[Reading], new: Sequence[Reading], margins: Margins
) -> Verdict:
    """Each side needs a reading."""
    slowest = _STARVED * max(min(pace for _, pace in (*old, *new)), 1)
    old, new = ([each for each in side if each[1] <= slowest] or side for side in (old, new))
    (before, after), doubt = _at_one_pace((old, new))
    share = margins.kept if figure.kind == "time" else 1
    before, after = (sorted(s)[: max(math.ceil(share * len(s)), 2)] for s in (before, after))
    found = Verdict(figure, UNDECIDED, median(before), median(after), *interval(before, after))
    if is_timing(figure.unit) and figure.better != "equal":
        margin = margins.by_count[: min(len(old), len(new))][-1]
        return _of_time(found, doubt * margin, margins.noticed)
    return _of_amount(found, min(before) <= max(after) and min(after) <= max(before))
