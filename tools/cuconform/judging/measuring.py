"""Runs the cases that measure: alone, and in new processes, since each process is one sample."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from cuconform.cases.loader import Case, Chosen
from cuconform.costs import reported
from cuconform.judging.session import Session
from cuconform.record import CaseResult, Figure
from cuconform.record.model import ALONE, BUSY
from cuconform.record.units import is_timing
from cuconform.runner import gpulock
from cuconform.runner.company import Company
from cuconform.support.errors import Stopped

Taken = list[tuple[Figure, Figure]]  # each figure, and one that has only its new sample


def is_disturbed(figure: Figure, company: Company) -> bool:
    """What is in use of a device is only known for all of its processes together."""
    of_device = figure.kind == "device memory" or (not figure.kind and figure.unit == "B")
    return bool(company.busy) and (is_timing(figure.unit) or (company.on_gpu and of_device))


def in_order(case: Case) -> tuple[bool, bool, str]:
    """Each sample has the same history: leaks are looked for after the times, and only once."""
    return case.needs_own_process, not case.gives_figures, case.name


@contextmanager
def by_itself(session: Session) -> Iterator[Company]:
    """Calls for different GPUs wait for each other in the kernel, so a node's runs take turns."""
    with ExitStack() as stack:
        session.supervisor.close()
        if not session.driver.reference:
            stack.enter_context(gpulock.holding("measuring", session.devices.stop, lambda _: None))
        stack.enter_context(session.keeping_driver_open())  # cuInit is ten times slower without
        yield Company(session.driver, session.gpu)


def _sample_case(session: Session, case: Case, variants: set[str]) -> list[Figure]:
    if not (case.directives.stock and (described := case.description)):
        return session.judge(case, []).figures
    places = map(described.axes, range(len(described.variants)))
    names = [reported.variant_name(axes, described.matrix[0]) for axes in places]
    outcomes = session.supervisor.run(described, [n for n, v in enumerate(names) if v in variants])
    return [
        figure
        for index, outcome in outcomes.items()
        if not (outcome.reason or outcome.event.inconclusive)
        for figure in reported.as_samples(outcome.event.figures, case.name, names[index])
    ]


def sample(session: Session, cases: Sequence[Case], wanted: Sequence[Figure]) -> Taken:
    """One more for each figure whose variant still runs."""
    new, session.supervisor.measuring = {}, True
    for case in cases:
        if variants := {each.variant for each in wanted if each.case == case.name}:
            new.update({each.identity: each for each in _sample_case(session, case, variants)})
    session.supervisor.close()
    return [(each, new[each.identity]) for each in wanted if each.identity in new]


def keep(taken: Taken, company: Company, how: str) -> str:
    """Adds the samples to their figures, and says what disturbed any."""
    company.look()
    for figure, new in taken:
        figure.add(new, BUSY if is_disturbed(figure, company) else how)
    return company.busy * any(is_disturbed(figure, company) for figure, _ in taken)


def judge_all(
    session: Session, chosen: Sequence[Chosen], disturbances: list[str]
) -> Generator[CaseResult, None, None]:
    """Gives the results as they come, and adds their samples afterwards.

    A program may take minutes, and the reference's times are no GPU's, so those get one sample.
    """
    if not chosen or session.devices.stop.is_set():
        return
    chosen, first = sorted(chosen, key=lambda each: in_order(each.case)), Taken()
    session.supervisor.measuring = True
    with suppress(Stopped), by_itself(session) as company:
        try:
            for case, variants in chosen:
                result = session.judge(case, variants)
                first += [(replace(each, samples=[], paces=[]), each) for each in result.figures]
                result.figures = [each for each, _ in first if each.case == case.name]
                if case is not chosen[-1].case:
                    yield result
        finally:
            session.supervisor.close()
            disturbances.append(keep(first, company, ALONE))
        cases = [each.case for each in chosen if each.case.directives.stock]
        times = [each for each, _ in first if is_timing(each.unit)]
        # A process for one case is dear, so such a case gets two samples and the others three.
        cheap = [case for case in cases if not (case.starts_process or case.has_second_process)]
        for again in (cases, cheap) if cases and times and not session.driver.reference else ():
            disturbances.append(keep(sample(session, again, times), company, ALONE))
        yield result  # only now, so that a run which is stopped meanwhile is incomplete
