"""What programs ask of a driver, and which of its known defects that brings into play."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from cuconform.console import problems
from cuconform.console.screen import VERBOSE, Line, Part, below
from cuconform.judging import accepted
from cuconform.profiles import triggers
from cuconform.profiles.marks import UNSEEN, Programs
from cuconform.profiles.model import Profile
from cuconform.support.errors import plural

if TYPE_CHECKING:
    from cuconform.watching.comparison import Comparison

_MOST_FUNCTIONS = 8
_ROUTINE = re.compile("cu(Graphics)?(E?GL|VDPAU|Profiler|.*Egl)")  # CUDA's runtime looks these up


def _size(count: float) -> str:
    return f"{count / 2**20:,.1f} MiB"


def gap_lines(programs: Programs) -> Iterator[Line]:
    for name, profile in programs.profiles.items():
        short = [f"the program {profile.ended or 'was still running'}"] * (not profile.succeeded)
        yield from (Line(f"  {name} may lack calls: {x}", "yellow") for x in short + profile.gaps)


def defect_lines(programs: Programs, releases: Iterable[str]) -> list[Line]:
    """Those that the programs do not meet are only counted."""
    defects = [each for release in sorted(releases) for each in accepted.defects_of(release)]
    found = problems.ranked(problems.of_defects(defects, programs)) if programs.profiles else []
    unseen = [each for each in found if each.mark and each.mark.rank == UNSEEN]
    lines = problems.told((each for each in found if each not in unseen), "known defect, ")
    lines += [Line("no other known defect is seen in your program")] * bool(unseen)
    lines += below(problems.told(unseen), 2, VERBOSE)
    if programs.profiles and programs.mark([triggers.COMPILES]).rank == UNSEEN:
        spared = "no miscompile of the driver's concerns your program"
        lines.append(Line(f"no PTX reached the compiler, so {spared}", "green"))
    return lines


def measured(trying: Comparison, number: int) -> Part:
    """Each figure is the least of its runs, since noise only adds. Those that moved come first."""
    lines = [Line(f"unseen in its output: {each}", "yellow") for each in trying.unprinted(number)]
    for name, old, new in trying.measurements(number):
        margin = max(old) - min(old) + abs(min(old)) / 10
        moved = (
            "higher" if min(new) > max(old) + margin else "lower" * (max(new) < min(old) - margin)
        )
        text = f"{min(old):,g} -> {min(new):,g} {name}"
        lines.append(Line(text + f" ({moved})" * bool(moved), "yellow" * bool(moved)))
    lines.sort(key=lambda line: not line.style)
    if lines:
        steady, printed = trying.steady_lines()
        lines.append(
            Line(f"lines of output that vary by themselves: {printed - steady:,} of {printed:,}")
        )
    runs = (
        f"{len(trying.trials[0])} runs on the old driver, {len(trying.trials[number])} on the new"
    )
    return Part(f"The program's time and memory ({runs})", lines, 1.5)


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
    known = below(defect_lines(programs, [profile.release]))
    lines += [each for each in known if verbose or each.rank < VERBOSE]
    return [*lines, *gap_lines(programs), Line(f"profile  {path}")]
