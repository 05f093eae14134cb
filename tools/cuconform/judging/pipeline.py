"""What passes between a case's RUN lines and the session that judges them."""

from __future__ import annotations

import json
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuconform.record import Axes
from cuconform.record.schema import Misshapen, from_json, to_json
from cuconform.runner.description import Description
from cuconform.runner.outcome import Outcome
from cuconform.runner.process import Launch
from cuconform.support.errors import CannotJudge

# %run starts each transcript with this and the rest of its Transcript, as JSON.
_HEADER = "=== variant "


@dataclass
class RunSettings:
    """What %run is told."""

    launch: Launch  # with no variables of its own: the RUN line has the last word on those
    pair_variables: dict[str, str]
    only: dict[str, list[str]]
    one_variant: bool
    trace: bool
    scratch: Path
    only_device: str  # CUDA_VISIBLE_DEVICES as programs get it
    visible: str | None  # and as the runner does


@dataclass
class CheckCall:
    case: Path
    prefixes: list[str]
    observe: str | None
    text: str


@dataclass
class Transcript:
    """A variant's outcome and place, and what selects and fills in its check lines."""

    outcome: Outcome = field(default_factory=Outcome)
    program: Axes = field(default_factory=dict)
    row: Axes = field(default_factory=dict)
    prefixes: list[str] = field(default_factory=list)
    defines: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def of(case: Description, index: int, outcome: Outcome) -> Transcript:
        program, row = case.variants[index]
        axes = case.programs[program], case.matrix[row]
        return Transcript(outcome, *axes, case.prefixes_of(program, row), case.defines[program])

    def __str__(self) -> str:
        event = self.outcome.event
        rest = replace(self, outcome=replace(self.outcome, event=replace(event, lines=[])))
        return "\n".join([_HEADER + json.dumps(to_json(rest)), *event.lines])


def read_transcripts(text: str) -> list[Transcript]:
    """Text that did not come from %run is one transcript."""
    found = [Transcript()]
    for line in filter(str.strip, text.split("\n")):
        if not line.startswith(_HEADER):
            found[-1].outcome.event.lines.append(line)
            continue
        try:
            found.append(from_json(Transcript, json.loads(line[len(_HEADER) :])))
        except (ValueError, Misshapen) as error:
            raise CannotJudge(f"a RUN line has altered a '{_HEADER}' line of %run") from error
    return found[1:] if found[1:] and not found[0].outcome.event.lines else found
