"""Chooses, from a rehearsal, the order that kernels and the host check in every turn."""

from __future__ import annotations

from bisect import bisect_right

from cuconform.skeleton.memory import Span
from cuconform.skeleton.rehearsal import Rehearsal, Site, Wait
from cuconform.skeleton.steps import Step

_MOST_LINGERING, _LONGEST_UNIT = 48, 1000  # sites, and microseconds


def _runs_among(site: Site, items: int) -> int:
    """Of a serial site."""
    count = bisect_right(site.runs, (items.bit_length(),))
    while count and not items >> site.runs[count - 1].item & 1:
        count -= 1
    return count


def _kind(site: Site) -> object:
    return site.stream, next((step.name for step in site.steps), "")


class Checks:
    """The first site of each kind of order lingers, and all together for `linger` microseconds."""

    def __init__(self, rehearsal: Rehearsal, linger: int) -> None:
        sites = rehearsal.sites.values()
        self._ran = {run.item: (site, run) for site in sites for run in site.runs}
        self._mask = sum(site.items for site in sites)
        self._weights: dict[object, tuple[Site, int]] = {}
        self.shown = {step: self._shown(step, turns) for step, turns in rehearsal.waits.items()}
        self.leads = {site: self._leads(site) for site in sites}
        self.downloads: dict[Step, list[tuple[Step, Span]]] = {
            step: [each for each in turns[0].downloads if all(each in t.downloads for t in turns)]
            for step, turns in rehearsal.waits.items()
        }
        weights = dict(sorted(list(self._weights.values())[:_MOST_LINGERING], key=lambda p: p[1]))
        total = sum(weight * min(len(site.runs), 2) for site, weight in weights.items())
        unit = min(linger // max(total, 1), _LONGEST_UNIT)
        self.linger = {site: unit * weight for site, weight in weights.items()}

    def _newest(self, items: int) -> list[Site]:
        """Two sites that ran among these items, neither in the other's past."""
        found: list[Site] = []
        items &= self._mask
        while items and len(found) < 2:
            site, run = self._ran[items.bit_length() - 1]
            found.append(site)
            items &= ~(run.past | 1 << run.item)
        return found

    def _leads(self, site: Site) -> dict[Site, int]:
        """When the site has run n times, each of these has run n + lead times at least."""
        leads: dict[Site, int] = {}
        for run in site.runs if site.is_serial else ():
            for rank, other in enumerate(newest := self._newest(run.unseen)):
                if len(leads) == 2 or other is site or other in leads or not other.is_serial:
                    continue
                leads[other] = min(_runs_among(other, r.past) - n for n, r in enumerate(site.runs))
                is_join = other.stream is not site.stream or len(newest) > 1
                weight = 2 + 2 * rank if is_join else 1
                self._weights.setdefault((_kind(site), _kind(other), rank), (other, weight))
        return leads

    def _shown(self, step: Step, turns: list[Wait]) -> list[Site]:
        """Sites whose every run so far is complete whenever the wait returns."""
        shown = []
        for site in dict.fromkeys(each for wait in turns[:2] for each in self._newest(wait.news)):
            if not any(site.items & ~wait.known & (2 << wait.issued) - 1 for wait in turns):
                shown.append(site)
                self._weights.setdefault((step.name, step.text[:7], _kind(site)), (site, 4))
        return shown
