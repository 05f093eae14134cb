"""The lists of causes in words."""

from __future__ import annotations

from typing import NamedTuple

from cuconform.diagnosis import causes, leads
from cuconform.record import Record, gravest
from cuconform.support.errors import plural

_WIDTH = 160


class Row(NamedTuple):
    text: str
    status: str = ""


def _variants_in(count: int) -> str:
    return f"{plural(count, 'variant')} in " if count else ""


def not_judged(record: Record) -> list[Row]:
    statuses = ("inconclusive", "unsupported")
    cases = (case for case in record.cases if case.status in statuses and not case.needs_gpu_faults)
    rows = []
    for cause in causes.group((c, f) for c in cases for f in c.findings if f.status in statuses):
        first, *others = counts = cause.variants
        extent = _variants_in(sum(counts.values()))
        extent += f"{plural(len(counts), 'case')}, such as {first}" if others else first
        text = f"  {cause.status}: {str(cause)[: 2 * _WIDTH]} ({extent})"
        rows.append(Row(text, cause.status))
    return rows


def _item(item: leads.Item) -> list[Row]:
    case, finding = item.example.case, item.example.finding
    status = gravest(failure.finding.status for failure in item.failures)
    extent = _variants_in(sum(failure.finding.count for failure in item.failures))
    extent += plural(len(item.cases), "case")
    ran = {each.case.name for each in item.failures if each.finding.not_run < each.finding.count}
    extent += f", {len(spared)} of them not run" if (spared := item.cases - ran) else ""
    what = str(item)[: 2 * _WIDTH] or "with no lead to a cause"
    if item.title:
        return [Row(f"  {status}: {what} ({extent}; simplest: {case.name})", status)]
    others = f"; such variants pass in {item.passing}" if item.passing else ""
    seen = f"expected '{finding.expected}', got '{finding.actual}'"
    seen = seen if finding.expected or finding.actual else finding.message or finding.cause
    return [
        Row(f"  {status}: {what} ({extent}{others})", status),
        Row(f"    simplest  {case.name}: {seen[:_WIDTH]}"),
    ]


def by_cause(items: list[leads.Item]) -> list[Row]:
    return [row for item in items for row in _item(item)]
