"""All that a failing variant showed, and whether two such failures are the same one."""

from __future__ import annotations

import difflib
import hashlib
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import zip_longest

from cuconform.record.axes import cells_below
from cuconform.record.model import CaseResult, Finding, Symptom

ADDRESS = "<address>"
# Where Linux puts programs, heaps and mappings, anew in each process.
_ADDRESSES = range(0x55 << 40, 1 << 48)
_NUMBER = re.compile(r"(\b(?:at|address) )?\b(0x[0-9a-fA-F]{5,16}|[1-9][0-9]{13,14})\b")
_SCRATCH = re.compile(r"/[^\s'\"]*cuconform-\w{8}/tmp\w{8}")
_CHECK = re.compile(r"CHECK(?:-COUNT-(\d+)|(-NOT)|[-A-Z]*): (.*)", re.DOTALL)
_NOT_FINITE = re.compile(r"\b(?:nan|inf|infinity)\b", re.IGNORECASE)
_MOST_LINES = 40
MOST_KEPT = 200  # lines that a finding keeps whole; of more, the first and last halves


def steady(text: str) -> str:
    """Without what differs from run to run: addresses, and our own temporary folders."""

    def masked(found: re.Match[str]) -> str:
        is_address = int(found[2], 0) in _ADDRESSES or (found[1] and found[2].startswith("0x"))
        return (found[1] or "") + ADDRESS if is_address else found[0]

    return _SCRATCH.sub("%T", _NUMBER.sub(masked, text))


def _patterns(checks: Sequence[str]) -> Iterator[str]:
    """One for each line that the check lines ask for."""
    for found in filter(None, map(_CHECK.fullmatch, checks)):
        yield from [found[3]] * (0 if found[2] else min(int(found[1] or 1), 10**6))


def _accepts(pattern: str, line: str) -> bool:
    """Errs towards no, as for FileCheck's variables. The line is then kept as it is."""
    pieces = re.split(r"\{\{(.*?\}*)\}\}", " ".join(pattern.split()))
    pieces[::2] = map(re.escape, pieces[::2])
    with suppress(re.error):
        regex = "".join(f"(?:{piece})" for piece in pieces)
        return "[[" not in pattern and bool(re.fullmatch(regex, " ".join(line.split())))
    return False


def symptom_of(lines: Sequence[str], checks: Sequence[str], error: str) -> Symptom:
    """A line that its check accepts is given as that check, so that it may vary as a pass may."""
    patterns = list(_patterns(checks))
    spare, place = len(lines) - len(patterns), 0
    prints, wrong = [], []
    for number, line in enumerate(lines):
        # Where lines are missing, this one may answer a later check.
        reach = enumerate(patterns[place : place + 1 + min(max(-spare, 0), _MOST_LINES)])
        skipped = next((ahead for ahead, pattern in reach if _accepts(pattern, line)), None)
        if skipped is None:
            prints.append(steady(line))
            wrong += [number] if patterns else []
            place, spare = (place, spare - 1) if spare > 0 else (place + 1, spare)
        else:
            prints.append(patterns[place + skipped])
            place, spare = place + skipped + 1, spare + skipped
    if rest := prints[_MOST_LINES:]:
        digest = hashlib.sha256("\n".join(rest).encode(errors="replace")).hexdigest()[:12]
        prints[_MOST_LINES:] = [f"<{len(rest)} more lines: {digest}>"]
    return Symptom(prints=prints, error=steady(error), wrong=wrong, lines=len(lines))


def _may_accept(pattern: str, line: str) -> bool:
    return "[[" in pattern or "(withheld)" in line or _accepts(pattern, line)


def _paired(patterns: list[str], lines: list[str]) -> Iterator[tuple[str, str]]:
    """Where their numbers differ, so that one line too many or too few shifts no others."""
    keys = [next((each for each in patterns if _accepts(each, line)), line) for line in lines]
    for _, *ends in difflib.SequenceMatcher(None, patterns, keys, autojunk=False).get_opcodes():
        yield from zip_longest(patterns[slice(*ends[:2])], lines[slice(*ends[2:])], fillvalue="")


def wrong_lines(finding: Finding) -> list[tuple[str, str]]:
    """What was expected and what came, for each wrong line of the first variant.

    FileCheck stops at the first. Of the others, only those that are surely wrong are given.
    """
    first = [(finding.expected, finding.actual)] * bool(finding.expected or finding.actual)
    kept = MOST_KEPT // 2 if finding.transcript[MOST_KEPT:] or finding.checks[MOST_KEPT:] else None
    checks, lines = finding.checks[:kept], finding.transcript[:kept]
    in_order = all(_CHECK.fullmatch(each) and not each.startswith("CHECK-DAG") for each in checks)
    if finding.status != "fail" or not in_order:
        return first
    patterns = list(_patterns(checks))
    aligned = kept or finding.kind != "lines" or len(patterns) == len(lines) or not patterns
    pairs = zip(patterns, lines) if aligned else _paired(patterns, lines)
    found = [pair for pair in pairs if not (all(pair) and _may_accept(*pair))]
    repeated = first and found and any(a == b for a, b in zip(first[0], found[0]))
    return first + found[bool(repeated) :]


def is_worded_anew(finding: Finding) -> bool:
    """A promise that the runner checks itself has a cause of its own in each variant."""
    return bool(finding.line and not (finding.call or finding.expected or finding.actual))


def actual_of(finding: Finding) -> str:
    return finding.cause if is_worded_anew(finding) else finding.actual


def each_failure(case: CaseResult) -> Iterator[tuple[Finding, Symptom]]:
    for finding in case.failures:
        untold = Symptom(cells=finding.cells, unknown=["prints", "error"])
        yield from ((finding, symptom) for symptom in finding.symptoms or [untold])


def failures_by_cell(case: CaseResult) -> dict[int, tuple[Finding, Symptom]]:
    return {
        cell: (finding, symptom)
        for finding, symptom in each_failure(case)
        for cell in cells_below(len(case.verdicts), symptom.cells)
    }


def are_alike(one: Symptom, other: Symptom) -> bool:
    """As far as both are known."""
    prints = "prints" in one.unknown + other.unknown or one.prints == other.prints
    return prints and any(
        a.error == b.error or ("error" in a.unknown and b.error.startswith(a.error))
        for a, b in ((one, other), (other, one))
    )


def gains_non_finite(before: str, after: str) -> bool:
    return len(_NOT_FINITE.findall(after)) > len(_NOT_FINITE.findall(before))


def is_graver(new: Symptom, old: Symptom) -> bool:
    """Whether something goes wrong that did not before. The two have the same status."""
    if new.signal != old.signal:
        return new.signal
    if new.error and not old.error and "error" not in old.unknown:
        return True
    if "prints" in old.unknown + new.unknown:
        return False
    return (
        len(new.wrong) > len(old.wrong)
        or new.lines - len(new.wrong) < old.lines - len(old.wrong)
        or (new.lines == old.lines and not set(new.wrong) <= set(old.wrong))
        or gains_non_finite(" ".join(old.prints), " ".join(new.prints))
    )
