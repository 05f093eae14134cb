"""The verdicts on all the figures that two records share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from cuconform.costs import verdict
from cuconform.costs.verdict import SAME, UNDECIDED, WORSE, Margins, Verdict
from cuconform.profiles.model import Profile, names_of
from cuconform.record import Figure, Record
from cuconform.record.model import ALONE, IN_TURN
from cuconform.record.units import SECONDS, is_timing, show

_FELT_SHARE = 0.01  # of a program's time
_FELT_SECONDS = 1e-3  # over all its calls, even if each is much slower
_WORTH_A_LOOK = 1.15
_LEAST_FELT = 1.1  # at the low end of the interval
_QUIET = ALONE + IN_TURN


def kind_of_machine(run: Record) -> dict[str, object]:
    gpu = run.gpu
    return {
        "GPUs": (run.driver.reference, gpu.name, gpu.multiprocessors, gpu.mig, gpu.mps),
        "processors": run.host.processor,
        "numbers of cores": run.host.cores,
    }


def why_unlike(old: Record, new: Record) -> str:
    before, after = kind_of_machine(old), kind_of_machine(new)
    return next((f"the {name} differ" for name in before if before[name] != after[name]), "")


def margins_for(run: Record, *, in_turn: bool) -> Margins:
    if run.driver.reference:
        return verdict.REFERENCE_IN_TURN if in_turn else verdict.REFERENCE_APART
    return verdict.IN_TURN if in_turn else verdict.APART


def pairs(old: Record, new: Record) -> Iterator[tuple[Figure, Figure]]:
    before = {each.identity: each for each in old.figures}
    return ((before[each.identity], each) for each in new.figures if each.identity in before)


def may_be_worse(was: Figure, now: Figure) -> bool:
    """A quick look, for the thousands of records in a folder."""
    if now.kind == "time" and was.samples and now.samples:
        return min(now.samples) > _WORTH_A_LOOK * sorted(was.samples)[(len(was.samples) - 1) // 2]
    return set(now.samples) != set(was.samples)


def by_turns(was: Figure, now: Figure, margins: Margins) -> Verdict:
    """A call's time has changed only if it also has with the samples from before the turns."""
    found = verdict.judge(now, was.readings(IN_TURN), now.readings(IN_TURN), margins)
    every = verdict.judge(now, was.readings(_QUIET), now.readings(_QUIET), margins)
    agrees = every.word == found.word and (every.low > _LEAST_FELT or not found.felt)
    stands = agrees or now.kind != "time" or found.word == SAME
    return found if stands else replace(found, word=UNDECIDED, felt=False)


def verdicts(old: Record, new: Record, *, only_worse: bool = False) -> list[Verdict]:
    together = bool(old.sitting) and old.sitting == new.sitting
    hashes = {case.name: case.hash for case in old.cases}
    edited = {case.name for case in new.cases if hashes.get(case.name, case.hash) != case.hash}
    unlike, found = why_unlike(old, new), []
    for was, now in pairs(old, new):
        if only_worse and not together and not may_be_worse(was, now):
            continue
        in_turn = together and IN_TURN in was.taken and IN_TURN in now.taken
        before, after = (each.readings(IN_TURN + ALONE * (not in_turn)) for each in (was, now))
        busy = "" if before and after else new.busy or old.busy or "the machine was busy"
        why = "the case was edited" * (now.case in edited)
        why = unlike if unlike and (now.better != "equal" or is_timing(now.unit)) else why
        if busy:
            before, after = was.readings(), now.readings()
        if before and after:
            margins = margins_for(new, in_turn=in_turn)
            if in_turn and not busy:
                each = by_turns(was, now, margins)
            else:
                each = verdict.judge(now, before, after, margins)
            if why or busy:
                alarming = each.felt and not why and min(len(before), len(after)) > 1
                each = replace(each, word=UNDECIDED, felt=False, alarming=alarming, why=why or busy)
            found.append(each)
    return found


def _added_seconds(found: Verdict, profile: Profile) -> float:
    """A program's calls may be smaller than the case's, so they grow by at most the ratio."""
    [name], added = found.figure.calls, 0.0
    each = (found.new - found.old) * SECONDS[found.figure.unit]
    for symbol, function in profile.functions.items():
        if name in names_of(symbol):
            added += min(function.calls * each, function.seconds * (found.ratio - 1))
    return added


def weighed(found: Verdict, profiles: Iterable[Profile]) -> Verdict:
    """A slower call counts as far as the programs make it."""
    calls, profiles = found.figure.calls, list(profiles)
    if found.word != WORSE or not calls or not profiles or found.figure.unit not in SECONDS:
        return found
    users = [each for each in profiles if all(map(each.calls_of, calls))]
    if not users and not any(each.may_hide(calls) for each in profiles):
        return replace(found, felt=False, why="not seen in your program")
    if calls[1:] or not users:
        return replace(found, why="your program makes these calls" * bool(users))
    most = max(users, key=lambda each: _added_seconds(found, each) / (each.seconds or 1))
    added, longest = _added_seconds(found, most), max(_added_seconds(found, p) for p in users)
    return replace(
        found,
        felt=(found.felt and longest >= _FELT_SECONDS) or 0 < _FELT_SHARE * most.seconds <= added,
        why=f"your program makes {most.calls_of(calls[0]):,}, which adds up to {show(added, 's')}",
    )
