"""What the runner says, field by field. See docs/runner-protocol.md."""

import json
from dataclasses import dataclass, field
from typing import Any, Optional, Union

from cuconform.record import Arguments, Figure, Gpu
from cuconform.record.schema import Misshapen, from_json
from cuconform.support.errors import CannotJudge


@dataclass
class Invalid:
    file: str
    line: int
    column: int
    message: str


@dataclass
class Unusable:
    message: str
    cause: str = ""
    call: str = ""
    code: str = ""
    devices: int = 0
    path: str = ""
    found: list[Gpu] = field(default_factory=list)


class CannotStart(CannotJudge):
    def __init__(self, event: Unusable, printed: str) -> None:
        super().__init__(event.message + (f". It printed: {printed}" if printed else ""))
        self.event, self.printed = event, printed


@dataclass
class Identity:
    path: str
    api_version: int
    reference: bool = False
    lazy_loading: bool = False
    gpu: Gpu = field(default_factory=Gpu)
    devices: list[Gpu] = field(default_factory=list)
    served_by: dict[str, dict[str, str]] = field(default_factory=dict)
    lookups_differ: bool = False  # in the address that they give for some exported function
    libraries: list[str] = field(default_factory=list)
    exports: list[str] = field(default_factory=list)
    lacks: list[str] = field(default_factory=list)
    revisions: dict[str, int] = field(default_factory=dict)


@dataclass
class Problem:
    message: str
    line: int = 0
    call: str = ""
    code: str = ""
    verdict: str = "fail"  # or what became of a second process: crash or timeout
    missing: str = ""  # the name that a look-up did not find
    version: str = ""  # at which the case asked for it


@dataclass
class Undecided:
    line: int
    answers: list[str]


@dataclass
class Seen:
    name: str
    value: str
    racy: bool = False


@dataclass
class Symbol:
    name: str
    type: str
    definition: str


@dataclass
class Step:
    code: str
    line: int
    what: str = ""  # the symbol that it calls, or the check that it makes
    says: Optional[str] = None  # a line of the transcript, which `code` then gives
    as_before: bool = False  # it can give no other line


@dataclass
class Exported:
    refusal: str = ""
    symbols: list[Symbol] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)
    failed: Optional[Step] = None


@dataclass
class Variant:
    index: int = 0
    lines: list[str] = field(default_factory=list)
    error: Optional[Problem] = None
    mistake: Optional[Problem] = None
    unsupported: str = ""
    inconclusive: str = ""
    abandoned: bool = False
    undecided: list[Undecided] = field(default_factory=list)
    patient: list[int] = field(default_factory=list)
    observations: list[Seen] = field(default_factory=list)
    figures: list[Figure] = field(default_factory=list)
    avoided: str = ""
    restart: bool = False
    first_calls: list[str] = field(default_factory=list)
    trace: list[str] = field(default_factory=list)
    arguments: list[Arguments] = field(default_factory=list)


@dataclass
class Done:
    pass


Event = Union[Invalid, Unusable, Identity, Variant, Exported, Done, dict[str, Any]]
_KINDS: dict[str, Any] = {
    "invalid": Invalid,
    "unusable": Unusable,
    "description": Any,  # description.py gives it its type
    "driver": Identity,
    "variant": Variant,
    "program": Exported,
    "done": Done,
}
# The runner writes null for what it does not know.
_DECODER = json.JSONDecoder(object_pairs_hook=lambda p: {k: v for k, v in p if v is not None})


def parse(line: bytes) -> Optional[Event]:
    """None for a line that is no event, as when a driver has written to the runner's socket."""
    try:
        fields = _DECODER.decode(line.decode(errors="replace"))
        event: Event = from_json(_KINDS[fields["event"]], fields)
    except (ValueError, TypeError, KeyError, Misshapen):
        return None
    return event
