"""What a record holds."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain, repeat
from typing import Optional

# Gravest first: a case has the first status that any of its variants has.
STATUSES = ("crash", "timeout", "fail", "inconclusive", "pass", "unsupported")
FAILING = frozenset(STATUSES[:3])
LETTER = {status: status[0] for status in STATUSES}
STATUS_OF_LETTER = {letter: status for status, letter in LETTER.items()}
ABSENT = "."
LEVELS = ("must", "should", "may", "undoc")  # of rules
REQUIRED_LEVELS = LEVELS[:2]
_NVIDIAS = re.compile(r"/libcuda\.so\.(\d{3,}(?:\.\d+)+)$")

Axes = dict[str, str]
# Holds for a variant when each axis named has one of the values listed.
Clause = dict[str, list[str]]


def gravest(statuses: Iterable[str]) -> str:
    return min(statuses, key=STATUSES.index)


def area_of(case_name: str) -> str:
    folder, slash, _ = case_name.partition("/")
    return folder if slash else "."


def function_of(symbol: str, *, revised: bool = True) -> str:
    """A per-thread twin belongs to the function whose name it extends. So may a revision."""
    function = symbol.removesuffix("_ptsz").removesuffix("_ptds")
    return function if revised else re.sub(r"_v\d+$", "", function)


@dataclass
class Rule:
    level: str
    text: str
    source: str = ""

    def quoted(self, name: str) -> str:
        return f"{name} ({self.level}): {self.text}" + f" [{self.source}]" * bool(self.source)


@dataclass
class Driver:
    path: str
    sha256: str = ""
    version: str = ""
    kernel_version: str = ""
    api_version: int = 0
    reference: bool = False
    lazy_loading: bool = False
    died: list[str] = field(default_factory=list)  # while it was asked about itself
    start_error: str = ""  # why it is installed and does not start
    preload: list[str] = field(default_factory=list)
    libraries: list[str] = field(default_factory=list)
    # lookup -> library -> symbols
    served_by: dict[str, dict[str, list[str]]] = field(default_factory=dict)
    exports: list[str] = field(default_factory=list)
    lacks: list[str] = field(default_factory=list)  # the symbols of its version that it has not
    nvml_exports: list[str] = field(default_factory=list)
    # name -> the first version for which cuGetProcAddress gives what it does at api_version
    revisions: dict[str, int] = field(default_factory=dict)
    ptxas: str = ""  # the release of a toolkit's assembler that stood in for its compiler

    @property
    def release(self) -> str:
        """Of NVIDIA's driver, if this is that or a layer over it; otherwise empty."""
        if self.reference:
            return ""
        loaded = (_NVIDIAS.search(path) for path in self.libraries)
        return self.version or next((found[1] for found in loaded if found), "")


@dataclass
class Gpu:
    name: str = ""
    uuid: str = ""
    ordinal: int = 0
    sm: int = 0
    multiprocessors: int = 0
    mig: bool = False
    mps: bool = False
    compute_mode: str = ""


@dataclass
class Host:
    name: str = ""
    system: str = ""
    gpus: list[str] = field(default_factory=list)  # the UUIDs that a run of all GPUs saw
    processor: str = ""
    cores: int = 0  # that the run could use


@dataclass
class Settings:
    environment: dict[str, str] = field(default_factory=dict)
    timeout_scale: float = 0.0  # 0 when it was left at 1
    quick: bool = False
    thin: bool = False
    only: dict[str, list[str]] = field(default_factory=dict)
    seconds: float = 0.0  # the time budget


@dataclass
class Summary:
    cases: int
    variants: int
    seconds: float
    statuses: dict[str, int] = field(default_factory=dict)


@dataclass
class Field:
    name: str = ""
    offset: int = 0
    size: int = 0
    padding: bool = False


@dataclass
class Arguments:
    """The packed argument block of one launch."""

    kernel: str = ""
    size: int = 0
    bytes: str = ""
    fields: list[Field] = field(default_factory=list)
    wrong: list[int] = field(default_factory=list)


@dataclass
class Symptom:
    """All that some failing variants showed, apart from what differs from run to run."""

    cells: str = ""
    prints: list[str] = field(default_factory=list)
    error: str = ""  # what ended them, if they did not run to their end
    lines: int = 0  # that they printed
    wrong: list[int] = field(default_factory=list)  # the lines that their checks do not accept
    signal: bool = False  # a program of the RUN line was killed by one
    unknown: list[str] = field(default_factory=list)  # "prints", or "error" beyond its start


@dataclass
class Repeat:
    """What runs a variant again, with the driver set up as it was."""

    path: str
    flags: list[str] = field(default_factory=list)
    only: Axes = field(default_factory=dict)  # empty for a case with RUN lines of its own
    environment: dict[str, str] = field(default_factory=dict)


@dataclass
class Finding:
    """The variants of a case that did not pass for one reason, with the first as an example."""

    status: str
    cause: str  # short, and equal across cases that share it
    message: str = ""
    call: str = ""
    line: int = 0
    kind: str = ""  # of a failure: lines, result, missing, revision, promise, death, program or xid
    result: str = ""  # that `call` returned
    missing: str = ""  # the name that a look-up did not find
    frame: str = ""  # in which the runner crashed
    count: int = 0
    not_run: int = 0
    cells: str = ""
    when: list[Clause] = field(default_factory=list)
    example: Axes = field(default_factory=dict)
    expected: str = ""
    actual: str = ""
    texts: int = 0  # how many different ones its variants gave, addresses aside
    symptoms: list[Symptom] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    transcript: list[str] = field(default_factory=list)
    command: str = ""
    repeat: Optional[Repeat] = None  # noqa: UP045
    calls: list[str] = field(default_factory=list)  # made by each of a few of its variants
    writers: list[str] = field(default_factory=list)  # the plain calls that set `actual`'s values
    trace: list[str] = field(default_factory=list)
    arguments: list[Arguments] = field(default_factory=list)


@dataclass
class Observed:
    value: str
    count: int = 0
    cells: str = ""
    when: list[Clause] = field(default_factory=list)


@dataclass
class Observation:
    name: str
    values: list[Observed]
    racy: bool = False


ALONE, BUSY, IN_TURN = "a", "b", "t"  # how a sample was taken
Reading = tuple[float, int]  # a sample and its pace
_MOST_READINGS = 100  # since each is held against each of the other side


@dataclass
class Figure:
    """A number that one variant measured, with a value from each process that ran it."""

    name: str
    unit: str = ""
    kind: str = ""  # time, or what `weigh` found kept; empty if the case or a program stated it
    better: str = ""  # lower, higher or equal
    tolerance: float = 0.0  # as a fraction, if a program stated one
    calls: list[str] = field(default_factory=list)  # the functions whose time it is
    case: str = ""
    variant: str = ""  # its axis values, apart from the first of each usual axis
    samples: list[float] = field(default_factory=list)
    paces: list[int] = field(default_factory=list)  # for each, the ns of a fixed loop, or 0
    taken: str = ""  # for each, one of the letters above

    @property
    def identity(self) -> tuple[str, ...]:
        return self.case, self.variant, self.name, self.kind, self.unit

    @property
    def label(self) -> str:
        kind = f": {self.kind}" * (self.kind not in ("", "time"))
        return self.name + kind + f" ({self.variant})" * bool(self.variant)

    def readings(self, taken: str = ALONE + BUSY + IN_TURN) -> list[Reading]:
        each = zip(self.samples, chain(self.paces, repeat(0)), chain(self.taken, repeat(ALONE)))
        return [(value, pace) for value, pace, how in each if how in taken][-_MOST_READINGS:]

    def add(self, other: Figure) -> None:
        self.samples += other.samples
        self.paces += other.paces


@dataclass
class Narrowed:
    axis: str
    values: list[str]
    reason: str = ""


@dataclass
class Sample:
    """A transcript, kept so that a report can show what was checked."""

    axes: Axes
    lines: list[str]
    trace: list[str] = field(default_factory=list)
    arguments: list[Arguments] = field(default_factory=list)


@dataclass
class CaseResult:
    name: str
    status: str
    rules: list[str]
    variants: int
    purpose: str = ""
    hash: str = ""
    seconds: float = 0.0
    # One letter for each cell of programs x matrix, row by row.
    verdicts: str = ""
    programs: list[Axes] = field(default_factory=list)
    matrix: list[Axes] = field(default_factory=list)
    narrowed: list[Narrowed] = field(default_factory=list)
    # For an axis that cannot matter in full, the value that stands for each of the others.
    alike: dict[str, dict[str, str]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    observations: list[Observation] = field(default_factory=list)
    answers: list[Observed] = field(default_factory=list)  # each line that settles an order
    figures: list[Figure] = field(default_factory=list)  # only until the record has them
    samples: list[Sample] = field(default_factory=list)
    passing_calls: list[str] = field(default_factory=list)  # only until the record has counted them
    expected_failure: str = ""  # why this case's failure does not count against the run
    defects: list[str] = field(default_factory=list)  # the titles of those that explain it
    needs_gpu_faults: bool = False  # it was left out, and would run with --gpu-faults
    mistake: str = ""  # not the driver's, so that the run has no verdict
    unexpected_pass: str = ""  # the known failure that did not happen
    contradiction: str = ""  # set on reading, if its status, count and verdicts disagree

    @property
    def area(self) -> str:
        return area_of(self.name)

    @property
    def failed(self) -> bool:
        return self.status in FAILING and not self.expected_failure

    @property
    def failures(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.status in FAILING]

    @property
    def has_xfail(self) -> bool:
        """Whether the case itself says that it fails."""
        return self.expected_failure.startswith("XFAIL: ")

    @property
    def itemized(self) -> bool:
        """Whether `verdicts` accounts for the status and the count. It need not be there."""
        letters = set(self.verdicts) - {ABSENT}
        return (
            bool(letters)
            and gravest(STATUS_OF_LETTER[letter] for letter in letters) == self.status
            and len(self.verdicts) - self.verdicts.count(ABSENT) == self.variants
        )

    def axes(self, cell: int) -> Axes:
        program, row = divmod(cell, len(self.matrix))
        return {**self.matrix[row], **self.programs[program]}

    def plain(self, axes: Axes) -> Axes:
        """With each value replaced by the one that stands for it."""
        return {axis: self.alike.get(axis, {}).get(value, value) for axis, value in axes.items()}

    def each_variant(self) -> Iterator[tuple[Axes, str]]:
        """The axis values and status of each variant."""
        for cell, letter in enumerate(self.verdicts):
            if letter != ABSENT:
                yield self.axes(cell), STATUS_OF_LETTER[letter]


@dataclass
class Record:
    driver: Driver
    summary: Summary
    cases: list[CaseResult]
    incomplete: str = ""  # why the run stopped early
    not_reached: list[str] = field(default_factory=list)
    gave_up: str = ""  # why the remaining variants were given a verdict without running
    contradiction: str = ""  # set on reading, if its statements disagree
    suite_version: str = ""
    started: str = ""
    gpu: Gpu = field(default_factory=Gpu)
    host: Host = field(default_factory=Host)
    settings: Settings = field(default_factory=Settings)
    rules: dict[str, Rule] = field(default_factory=dict)
    functions: list[str] = field(default_factory=list)  # the symbols that its cases called
    # If a case failed: for each function, the cases in which a variant that calls it passed.
    passing_calls: dict[str, int] = field(default_factory=dict)
    figures: list[Figure] = field(default_factory=list)
    busy: str = ""  # what disturbed some samples
    sitting: str = ""  # equal in the records of one `compare`, whose turns belong together


def summarize(cases: list[CaseResult], seconds: float) -> Summary:
    counts = Counter(case.status for case in cases)
    statuses = {status: counts[status] for status in STATUSES if counts[status]}
    return Summary(len(cases), sum(case.variants for case in cases), round(seconds, 3), statuses)


def api_version(number: int) -> str:
    """12040 is `12.4`."""
    return f"{number // 1000}.{number % 1000 // 10}"
