"""What the runner says of a case without a driver: its variants, and the files that it loads."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuconform.record import Axes, Narrowed
from cuconform.runner.events import Invalid
from cuconform.runner.process import Runner
from cuconform.support.errors import CannotJudge, CaseError

PEER = "peer"  # the axis of a case for two devices; its values are ordinals
NO_PEER = "it needs a second GPU; give one with --peer, or use --device all"


@dataclass
class Description:
    path: Path
    matrix: list[Axes]  # only the rows that some variant has
    prefixes: list[list[str]]  # for each row of the matrix
    programs: list[Axes]
    defines: list[dict[str, str]]  # for each program
    variants: list[tuple[int, int]]  # program and row
    narrowed: list[Narrowed]
    isolated: bool
    reusable: bool
    timed: bool
    files: list[Path]
    devices: int = 1
    # For an axis that cannot matter in full, the value that stands for each of the others.
    alike: dict[str, dict[str, str]] = field(default_factory=dict)
    peers: list[int] = field(default_factory=list)

    def axes(self, index: int) -> Axes:
        program, row = self.variants[index]
        return {**self.matrix[row], **self.programs[program]}

    def prefixes_of(self, program: int, row: int) -> list[str]:
        part = self.defines[program].get("part")
        return self.prefixes[row] + [each.upper() for each in ("calls", "costs") if each == part]

    def may_crash(self, index: int) -> bool:
        return self.defines[self.variants[index][0]].get("may_crash") == "yes"

    @property
    def may_spoil(self) -> bool:
        """A driver that survives a forbidden call may still be the worse for it, later."""
        return any(each.get("may_crash") == "yes" for each in self.defines)

    def matching(self, only: Mapping[str, Sequence[str]]) -> list[int]:
        """The variants that have one of the given values on each of the given axes.

        Peers are known only once the driver has started, so here every one matches.
        """
        programs, rows = set(range(len(self.programs))), set(range(len(self.matrix)))
        for axis, values in only.items():
            if axis != PEER or self.devices == 1:
                alike = self.alike.get(axis, {})
                wanted = {alike.get(value, value) for value in values}
                wanted |= {value for value in alike if alike[value] in wanted}
                if any(axis in program for program in self.programs):
                    programs = {n for n in programs if self.programs[n].get(axis) in wanted}
                else:
                    rows = {n for n in rows if self.matrix[n].get(axis) in wanted}
        return [n for n, (p, row) in enumerate(self.variants) if p in programs and row in rows]

    def by_one_lookup(self, indices: list[int]) -> list[int]:
        """Without each variant that differs from an earlier one in its lookup alone."""
        rows = [frozenset({**axes, "lookup": ""}.items()) for axes in self.matrix]
        first = {(self.variants[n][0], rows[self.variants[n][1]]): n for n in reversed(indices)}
        return sorted(first.values())

    def paired(self, peers: list[int], indices: Sequence[int]) -> tuple[Description, list[int]]:
        """The case once for each peer, and the given variants with each."""
        turns, programs = range(len(peers)), len(self.programs)
        return replace(
            self,
            programs=[{**axes, PEER: str(peer)} for peer in peers for axes in self.programs],
            defines=self.defines * len(peers),
            variants=[(n * programs + p, row) for n in turns for p, row in self.variants],
            peers=peers,
        ), [n * len(self.variants) + index for n in turns for index in indices]

    def for_runner(self, index: int) -> tuple[int, int | None]:
        """A variant's index as the runner counts, and its peer."""
        if not self.peers:
            return index, None
        turn, own = divmod(index, len(self.variants) // len(self.peers))
        return own, self.peers[turn]


def invalid_case(event: Invalid) -> CaseError:
    return CaseError(event.file, event.line, event.column, event.message)


def describe(runner: Runner, path: Path) -> Description:
    try:
        event = runner.ask({"op": "describe", "case": str(path)}, path)
    except UnicodeEncodeError as error:
        raise CannotJudge(f"{path}: the path is not UTF-8; rename it") from error
    if isinstance(event, Invalid):
        raise invalid_case(event)
    assert isinstance(event, dict)
    variants = event.get("variants", [])
    used = {row: number for number, row in enumerate(sorted({row for _, row in variants}))}
    return Description(
        path,
        [event["matrix"][row]["axes"] for row in used],
        [event["matrix"][row]["prefixes"] for row in used],
        [program["axes"] for program in event["programs"]],
        [program["defines"] for program in event["programs"]],
        [(program, used[row]) for program, row in variants],
        [Narrowed(**each) for each in event["narrowed"]],
        event["isolated"],
        event["reusable"],
        event["timed"],
        list(map(Path, event["files"])),
        event["devices"],
        event["alike"],
    )
