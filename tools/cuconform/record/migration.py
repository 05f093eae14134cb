"""Fills in, from what an older record says in other ways, the fields that came later."""

from __future__ import annotations

import re
import shlex
from contextlib import suppress

from cuconform.record.axes import cells_mask, format_cells
from cuconform.record.model import CaseResult, Finding, Repeat, Symptom
from cuconform.record.symptoms import MOST_KEPT, is_worded_anew, steady, symptom_of
from cuconform.support import privacy

_PROGRAM_FAILED = re.compile(r"the RUN line at line \d+ failed: ([^%].*)")
_MISSING = re.compile(r".* does not (?:export|find) (\w+)( at version \w+)?")

# Results that had only a number in the cuda.h of the time.
_NAMED = {
    "ERROR_47": "MULTICAST_RESOURCE_FULL",
    "ERROR_227": "INSUFFICIENT_LOADER_VERSION",
    "ERROR_917": "STREAM_DETACHED",
    "ERROR_918": "GRAPH_RECAPTURE_FAILURE",
    "ERROR_919": "FABRIC_NOT_READY",
}
# These ran unasked at the time, and now need --gpu-faults.
_FAULTING = r"graph/(enable-memset|stack-limit)|launch/sticky-fault|sync/callback-after-fault"


def _with_names(text: str) -> str:
    return re.sub(r"\bERROR_\d+", lambda found: _NAMED.get(found[0], found[0]), text)


def _symptoms(case: CaseResult, finding: Finding) -> list[Symptom]:
    """Such a record has the lines of a finding's first variant alone."""
    differs, of_program = finding.kind == "lines", case.matrix == [{}]
    error = "" if differs else steady(_with_names(finding.cause))
    if ending := _PROGRAM_FAILED.fullmatch(finding.message):
        error += f": {ending[1]}."
    cells = cells_mask(finding.cells, len(case.verdicts))
    rest = Symptom(finding.cells, error=error, unknown=["prints"])
    rest.signal = bool(ending and " crashed with " in ending[1])
    if of_program or is_worded_anew(finding):
        rest.error, rest.unknown = error * of_program, ["prints", "error"]
    if not differs and finding.status != "fail" and not of_program:
        rest.unknown = []  # a crash or a hang takes the lines with it
        return [rest]
    told = finding.checks if differs else finding.line and not finding.not_run
    if not (told and cells) or len(finding.transcript) > MOST_KEPT:
        return [rest]
    first = symptom_of(list(map(_with_names, finding.transcript)), finding.checks, error)
    first.cells, rest.cells = format_cells(cells & -cells), format_cells(cells & (cells - 1))
    first.unknown = ["error"] if of_program else []
    return [first, rest] if rest.cells else [first]


def _find_kind(finding: Finding) -> None:
    if finding.expected or finding.actual:
        finding.kind = "lines"
    elif missing := _MISSING.fullmatch(finding.cause):
        finding.kind, finding.missing = "revision" if missing[2] else "missing", missing[1]
    elif result := re.fullmatch(r"\w+ returned (\w+)", finding.cause):
        finding.kind, finding.result = "result", _with_names(result[1])
    elif finding.status != "fail" or finding.cause.endswith(" spoilt the context"):
        finding.kind = "death"
        finding.frame = "".join(re.findall(r"\nbacktrace:\n  (.*)", finding.message)[:1])
    else:
        finding.kind = "program" if "RUN line" in finding.cause else "promise"


def _repeat(command: str) -> Repeat | None:
    with suppress(ValueError):
        words = shlex.split(command)
        start = words.index("run")
        path, *flags = words[start + 1 :]
        end = flags.index("--only") if "--only" in flags else len(flags)
        only = dict(word.split("=", 1) for word in flags[end + 1 :: 2])
        settings = dict(w.split("=", 1) for w in words[:start] if re.match(r"(CU|LD_)\w+=", w))
        return Repeat(path, flags[:end], only, privacy.withheld(settings))
    return None


def bring_up_to_date(case: CaseResult) -> None:
    for seen in (each for observation in case.observations for each in observation.values):
        seen.value = _with_names(seen.value)
    case.needs_gpu_faults |= any(f.cause.startswith("requires gpu-faults: ") for f in case.findings)
    for finding in case.failures:
        if not finding.kind:
            _find_kind(finding)
            finding.repeat = finding.repeat or _repeat(finding.command)
            if finding.repeat and re.fullmatch(rf"({_FAULTING})\.test", case.name):
                finding.repeat.flags += ["--gpu-faults"] * ("--gpu-faults" not in finding.command)
        if finding.cells and not finding.symptoms:
            finding.symptoms = _symptoms(case, finding)
