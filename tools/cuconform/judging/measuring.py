"""Runs the cases that measure: alone, and in new processes, since each process is one sample."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

from cuconform.cases.loader import Case, Chosen
from cuconform.costs.reported import variant_name
from cuconform.judging.session import Session
from cuconform.record import ALONE, FAILING, LETTER, CaseResult, Figure, gravest
from cuconform.record.units import is_timing
from cuconform.runner import gpulock
from cuconform.runner.company import Company
from cuconform.support.errors import Stopped

_FEWER = {"cost/growth.test": 2, "cost/exit.test": 1}  # samples, since these take long


def _opens(case: Case) -> bool:
    """Whether it starts the process in which the others go on."""
    return bool(case.description and case.description.reusable)


def _samples(case: Case) -> int:
    """In a run. A program may take minutes, and its skeleton (with COSTS lines) is to be quick."""
    if not case.directives.stock or any(c.prefix == "COSTS" for c in case.directives.checks):
        return 1
    own_context = not _opens(case) and (case.starts_process or case.has_second_process)
    return _FEWER.get(case.name, 2 if own_context else 3) * case.gives_figures


def in_order(case: Case) -> tuple[bool, bool, int, str]:
    """Each sample has the same history, since what is not in all of them comes last."""
    return not _opens(case), case.needs_own_process, -_samples(case), case.name


@contextmanager
def by_itself(session: Session) -> Iterator[Company]:
    """Calls for different GPUs wait for each other in the kernel, so a node's runs take turns."""
    with ExitStack() as stack:
        if not session.driver.reference:
            stack.enter_context(gpulock.holding("measuring", session.devices.stop, lambda _: None))
        stack.enter_context(session.keeping_driver_open())  # cuInit is ten times slower without
        session.supervisor.close()
        yield Company(session.driver, session.gpu)


def _add_failures(result: CaseResult, later: CaseResult) -> None:
    pairs, failing = zip(result.verdicts, later.verdicts), [LETTER[each] for each in FAILING]
    result.verdicts = "".join(new if new in failing else old for old, new in pairs)
    result.findings[:0] = later.failures
    result.status, result.expected_failure = gravest({result.status, later.status}), ""


def sample(
    session: Session, cases: list[Case], wanted: list[Figure], results: Sequence[CaseResult] = ()
) -> None:
    """Adds one to each figure whose variant still passes. One that fails now fails its result."""
    session.supervisor.measuring = True
    for case in cases:
        if not (figures := {each.identity: each for each in wanted if each.case == case.name}):
            continue
        names, variants = {each.variant for each in figures.values()}, []
        if case.directives.stock and (described := case.description):
            places, usual = map(described.axes, range(len(described.variants))), described.matrix[0]
            variants = [n for n, axes in enumerate(places) if variant_name(axes, usual) in names]
        later = session.judge(case, variants)
        for new in (each for each in later.figures if each.identity in figures):
            figures[new.identity].add(new)
        for result in results:
            if result.name == case.name and later.failed and not result.failed:
                _add_failures(result, later)
    session.supervisor.close()


def judge_all(
    session: Session, chosen: Sequence[Chosen], disturbances: list[str]
) -> Generator[CaseResult, None, None]:
    """Gives the results as they come, and adds their samples afterwards."""
    if not chosen or session.devices.stop.is_set():
        return
    chosen, results = sorted(chosen, key=lambda each: in_order(each.case)), []
    session.supervisor.measuring = True
    with suppress(Stopped), by_itself(session) as company:
        try:
            for case, variants in chosen:
                results.append(session.judge(case, variants))
                if len(results) < len(chosen):
                    yield results[-1]
        finally:
            session.supervisor.close()
            figures = [each for result in results for each in result.figures]
            disturbances.append(company.label(figures, ALONE))
        times = [each for each in figures if is_timing(each.unit)]
        for number in (2, 3) if times and not session.driver.reference else ():
            if cases := [case for case, _ in chosen if _samples(case) >= number]:
                sample(session, cases, times, results)
                disturbances.append(company.label(times, ALONE))
        yield results[-1]  # only now, so that a run which is stopped meanwhile is incomplete
