"""What a record comes to: 0 if all is well, 1 if something failed, 2 if there is no verdict."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from cuconform.record.model import REQUIRED_LEVELS, Record

NO_CASE_RAN = "no case ran: all are unsupported here; use another driver or other cases"
CUT_OFF = "it outlasted its share of --seconds; run it without that flag"  # a finding's cause
GRAVEST_FIRST = (1, 2, 0)  # a failure that was seen outranks whatever could not be judged
MOST_INCONCLUSIVE = 0.05


def why_unjudged(record: Record, *, allow_inconclusive: bool = False) -> str:
    """Why a run in which nothing failed is still no pass; empty if it is one."""
    if record.contradiction:
        return f"the record contradicts itself: {record.contradiction}"
    for case in record.cases:
        for each in case.findings:
            if each.cause == CUT_OFF and (each.call or each.message):
                where = f" in {each.call}" if each.call else ""
                return f"{case.name} may hang{where}; run it without --seconds"
    if record.incomplete or record.not_reached:
        return f"the run is incomplete: {record.incomplete or 'cases were not reached'}"
    if record.gave_up:  # even if every failure was expected
        return f"the run gave up, as {record.gave_up}".partition("\n")[0]
    if mistaken := [case for case in record.cases if case.mistake]:
        first, more = mistaken[0], f" (and {len(mistaken) - 1} more)" if mistaken[1:] else ""
        return f"not the driver's failure: {first.name}, {first.mistake}{more}"
    ran = [case for case in record.cases if case.status != "unsupported"]
    if not ran and any(case.needs_gpu_faults for case in record.cases):
        return "no case ran: they may make the GPU fault, which only --gpu-faults allows"
    if not ran:
        return NO_CASE_RAN
    if allow_inconclusive:
        return ""
    optional = {name for name, rule in record.rules.items() if rule.level not in REQUIRED_LEVELS}
    required = [case for case in ran if not (case.rules and optional.issuperset(case.rules))]
    if all(case.status == "inconclusive" for case in ran):
        required = ran
    total = Counter(case.area for case in required)
    open_ = Counter(case.area for case in required if case.status == "inconclusive")
    areas = [
        f"{count} of {total[area]}" + ("" if area == "." else f" in {area}")
        for area, count in open_.items()
        if count > MOST_INCONCLUSIVE * total[area]
    ]
    if not areas:
        return ""
    return (
        f"too many required cases were inconclusive ({', '.join(areas)}); "
        "free the GPU, raise --timeout-scale, or accept them with --allow-inconclusive"
    )


def exit_code(record: Record, *, allow_inconclusive: bool = False) -> int:
    if any(case.failed for case in record.cases):
        return 1
    return 2 if why_unjudged(record, allow_inconclusive=allow_inconclusive) else 0


def worst_exit_code(codes: Iterable[int]) -> int:
    return min(codes, key=GRAVEST_FIRST.index, default=0)
