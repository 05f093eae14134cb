"""What programs ask of a driver, and which of its known defects that brings into play."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from cuconform.cases import known
from cuconform.console.display import Line
from cuconform.judging import accepted
from cuconform.profiles import triggers
from cuconform.profiles.marks import SEEN, UNSEEN, Mark, Programs
from cuconform.profiles.model import Profile
from cuconform.support.errors import plural

if TYPE_CHECKING:
    from cuconform.watching.comparison import Comparison

_MOST_FUNCTIONS = 8
_MOST_FIGURES = 20
_ROUTINE = re.compile("cu(Graphics)?(E?GL|VDPAU|Profiler|.*Egl)")  # CUDA's runtime looks these up


def marked(subject: str, mark: Mark) -> Line:
    return Line(f"  {subject}: {mark.text}", {SEEN: "red", UNSEEN: "dim"}.get(mark.rank, ""))


def _size(count: float) -> str:
    return f"{count / 2**20:,.1f} MiB"


def gap_lines(programs: Programs) -> list[Line]:
    lines = []
    for name, profile in programs.profiles.items():
        short = [f"the program {profile.ended or 'was still running'}"] * (not profile.succeeded)
        lines += [Line(f"  {name} may lack calls: {why}", "yellow") for why in short + profile.gaps]
    return lines


def defect_lines(programs: Programs, defects: Iterable[known.Defect], verbose: bool) -> list[Line]:
    """The most harmful first. Those that the programs do not meet are only counted."""
    by_harm = sorted(defects, key=lambda defect: list(known.HARMS).index(defect.harm))
    marks = [(programs.mark(defect.trigger), defect) for defect in by_harm]
    compiles, lines = programs.mark([triggers.COMPILES]), []
    miscompiles = [each for each in marks if each[1].trigger == [triggers.COMPILES]]
    if miscompiles and compiles.rank == SEEN and not verbose:
        subject = f"{plural(len(miscompiles), 'known miscompile')}, which -v lists"
        lines.append(marked(subject, compiles))
        marks = [each for each in marks if each not in miscompiles]
    for mark, defect in sorted(marks, key=lambda each: each[0].rank):
        if verbose or mark.rank != UNSEEN:
            lines.append(marked(f"known defect: {defect.title}", mark))
        if mark.rank == SEEN and defect.avoid:
            lines.append(Line(f"    {defect.avoid}", "dim"))
    if not verbose and (unseen := [mark for mark, _ in marks if mark.rank == UNSEEN]):
        lines.append(marked(f"{plural(len(unseen), 'known defect')}, which -v lists", unseen[0]))
    if compiles.rank == UNSEEN:
        spared = (
            "no PTX reached the compiler, so no miscompile of the driver's concerns your program"
        )
        lines.append(Line(f"  {spared}", "green"))
    return lines


def comparison_lines(trying: Comparison, number: int, verbose: bool) -> list[Line]:
    """Each figure is the least of its runs, since noise only adds."""
    if not (figures := list(trying.measurements(number))):
        return []
    steady, printed = trying.steady_lines()
    runs = (
        f"{len(trying.trials[0])} runs on the old driver, {len(trying.trials[number])} on the new"
    )
    lines = [Line(""), Line(f"The program's time and memory ({runs})", "bold")]
    for name, old, new in figures[: None if verbose else _MOST_FIGURES]:
        margin = max(old) - min(old) + abs(min(old)) / 10
        moved = (
            "higher" if min(new) > max(old) + margin else "lower" * (max(new) < min(old) - margin)
        )
        text = (
            f"  {round(min(old), 4):>12,g} -> {round(min(new), 4):<12,g} {name}"
            + f" ({moved})" * bool(moved)
        )
        lines.append(Line(text, "yellow" * bool(moved)))
    return [
        *lines,
        Line(f"  {printed - steady} of its {plural(printed, 'line')} vary by themselves"),
    ]


def summary(profile: Profile, path: Path, *, verbose: bool) -> list[Line]:
    functions = sorted(profile.functions.items(), key=lambda each: -each[1].seconds)
    calls = plural(sum(function.calls for _, function in functions), "call")
    inside = f", in {' and '.join(sorted(set(profile.unfinished)))}" * bool(profile.unfinished)
    inside *= not profile.succeeded  # a thread may wait in the driver while its program exits
    lines = [
        Line(f"{profile.program} {profile.ended} after {profile.seconds:.2f} s{inside}", "bold"),
        Line(
            f"  {calls} of {plural(len(functions), 'function')} took "
            f"{profile.driver_seconds:.2f} s; threads: {profile.threads}, "
            f"processes: {profile.processes}"
        ),
    ]
    for symbol, function in functions[: None if verbose else _MOST_FUNCTIONS]:
        lines.append(Line(f"  {function.calls:>12,} {function.seconds:>9.3f} s  {symbol}"))
    peaks = (f"{kind} {_size(count)}" for kind, count in sorted(profile.peak_bytes.items()))
    lines.append(Line(f"  most memory: {', '.join(peaks)}"))
    if unseen := [name for name in profile.unseen if verbose or not _ROUTINE.match(name)]:
        lines.append(Line(f"  looked up, but their calls are unseen: {', '.join(unseen)}"))
    programs = Programs({str(path): profile})
    if triggers.count(profile, [triggers.COMPILES]):
        lines.append(Line("  PTX reached the driver's compiler"))
    lines += defect_lines(programs, accepted.defects_of(profile.release), verbose)
    return [*lines, *gap_lines(programs), Line(f"profile  {path}")]
