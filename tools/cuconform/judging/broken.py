"""Which of a case's rules its failure may have broken."""

from __future__ import annotations

import re
from collections.abc import Mapping

from cuconform.cases import known
from cuconform.diagnosis import causes
from cuconform.record import ABSENT, CaseResult, Finding, Rule, symptoms
from cuconform.record.axes import Grid
from cuconform.record.model import REQUIRED_LEVELS

# Rules that bind only the variants with some values of an axis.
_BINDS = {
    "param.array.values": {"args": ["params"]},
    "param.extra.values": {"args": ["extra"]},
    "param.align.natural": {"args": ["extra"]},
    "entry.null.legacy": {"stream": ["null", "legacy", "per-thread"]},
    "entry.null.per_thread": {"stream": ["null-ptsz", "legacy-ptsz", "per-thread-ptsz"]},
    "entry.gpa.legacy": {"lookup": ["getproc"]},
    "entry.gpa.per_thread": {"lookup": ["getproc"]},
}


def _held(name: str, case: CaseResult) -> bool:
    """Whether the variants that the rule binds ran, and all passed."""
    if name not in _BINDS or not case.matrix:
        return False
    bound = Grid(case.programs, case.matrix).cells(_BINDS[name])
    return {letter for n, letter in enumerate(case.verdicts) if bound >> n & 1} - {ABSENT} == {"p"}


def _of_line(actual: str, rules: Mapping[str, Rule]) -> list[str]:
    # Only work that was held back breaks a rule which says that it is independent.
    may_wait = not actual or actual.endswith((" waited", " blocked"))
    names = [name for name in rules if may_wait or not name.endswith(".independent")]
    call = re.match(r"cu[A-Z][A-Za-z0-9]*(?=\w*: )", actual)
    citing = [name for name in names if call and f"`{call[0]}`" in rules[name].source]
    return citing or names or list(rules)


def _of_finding(case: CaseResult, finding: Finding, rules: Mapping[str, Rule]) -> list[str]:
    for entry in known.shipped() if finding.symptoms else []:
        alike = (entry.describes(case, (finding, symptom)) for symptom in finding.symptoms)
        if entry.broke and entry.case == case.name and all(alike):
            return entry.broke
    lines = symptoms.wrong_lines(finding) + [("", "")] * (finding.kind != "lines")
    return [name for _, actual in lines for name in _of_line(actual, rules)]


def suspects(case: CaseResult, rules: Mapping[str, Rule]) -> list[str]:
    """One or more of these broke. A case that dies or lacks a function never gets to its rules."""
    own = {name: rules.get(name, Rule("must", "")) for name in case.rules}
    binding = {name: rule for name, rule in own.items() if rule.level in REQUIRED_LEVELS} or own
    tried = [each for each in case.failures if each.status == "fail" and not causes.lack_of(each)]
    found = {name for each in tried for name in _of_finding(case, each, binding)}
    left = [name for name in binding if name in found and not _held(name, case)]
    return left or list(binding) * bool(tried or not case.failures)
