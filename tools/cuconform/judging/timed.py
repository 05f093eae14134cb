"""Judges as many variants as fit into `run --seconds`."""

from __future__ import annotations

import math
import time
from collections import defaultdict
from collections.abc import Collection, Generator

from cuconform.cases import choice, ranking
from cuconform.cases.loader import Chosen
from cuconform.judging.session import Session
from cuconform.judging.verdict import Judged
from cuconform.record import CaseResult, Finding, area_of
from cuconform.record.exits import CUT_OFF
from cuconform.support.errors import Stopped
from cuconform.support.inherited import Alarm

SHARE = 0.1  # of the budget, for one case among many
_PATIENCE = 2.0  # shares, before variants that have begun are ended
_LEAST_PATIENCE = 3.0  # seconds, which lets a new runner start


def judge_within(
    session: Session, chosen: list[Chosen], seconds: float, end: float, stop: Alarm
) -> Generator[CaseResult, None, None]:
    """Gives a case's result anew whenever it has grown. `stop` is the session's."""
    share = seconds * max(SHARE, 1 / len(chosen))
    seconds_of = choice.shipped().seconds
    spent: dict[str, float] = defaultdict(float)
    pace: dict[str, float] = {}  # seconds for a variant
    cells: dict[str, dict[int, Judged]] = defaultdict(dict)
    latest: dict[str, CaseResult] = {}
    for case, variants in ranking.ranked(chosen):
        name, began = case.name, time.monotonic()
        if began >= end or stop.is_set():
            return
        left = min(share - spent[name], end - began)
        if name in latest:
            variants = variants[: max(int(left / pace[name]), 0)]
            if not variants or latest[name].failed:  # its time is better spent on the others
                continue
        elif latest and not case.named and seconds_of(case, len(variants) or 1) > left:
            continue
        patience = max(_PATIENCE * share, _LEAST_PATIENCE)
        stop.at = end if case.named and not case.directives.stock else min(began + patience, end)
        try:
            result = session.judge(case, variants, earlier=cells[name])
        except Stopped as stopped:
            stop.at = math.inf
            if stop.is_set() or (time.monotonic() >= end and not stopped.stuck):
                return
            # It may hang, so it must not read as a pass.
            result = CaseResult(name, "inconclusive", case.directives.rules, 0)
            result.purpose, result.hash = case.directives.purpose, case.digest()
            result.findings = [Finding("inconclusive", CUT_OFF, call=stopped.call, when=[{}])]
            if stopped.stuck:
                result.findings[0].message = "it may hang; run it without --seconds"
        finally:
            stop.at = math.inf
        took = time.monotonic() - began
        spent[name] += took
        pace[name] = took / max(len(variants), 1)
        result.seconds = round(spent[name], 3)
        latest[name] = result
        yield result


def shortfall(chosen: list[Chosen], done: Collection[str]) -> str:
    """Why what fitted into the time is no verdict; empty if it is one."""
    named = [case.name for case, _ in chosen if case.named and case.name not in done]
    # Cases that need a process of their own come last, and may never fit.
    areas = {area_of(case.name) for case, _ in chosen if not case.needs_own_process}
    missed = named or sorted(areas.difference(map(area_of, done))) or ["any case"] * (not done)
    return f"--seconds ran out before {', '.join(missed)} had a turn" if missed else ""
