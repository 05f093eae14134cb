"""What every kind of report opens with: the verdict, and the facts of each run."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Callable

from cuconform.console import display
from cuconform.judging import accepted
from cuconform.record import Record, api_version, exits
from cuconform.record.exits import worst_exit_code
from cuconform.runner import drivers
from cuconform.support.errors import one_line, plural
from cuconform.upgrade import relevance, wording
from cuconform.upgrade.diff import Diff, settings_of
from cuconform.upgrade.terms import SAME_MODULE, Terms
from cuconform.upgrade.wording import Verdict


def _settings(run: Record) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings_of(run).items() if value)


_FACTS: dict[str, Callable[[Record], str]] = {
    "Result": lambda run: display.totals(run).text,
    "Library": lambda run: run.driver.path,
    "SHA-256": lambda run: run.driver.sha256[:16],
    "JIT library": lambda run: ", ".join(path.name for path in drivers.loaded_jit(run.driver)),
    "CUDA API": lambda run: api_version(v) if (v := run.driver.api_version) else "",
    "Kernel module": lambda run: run.driver.kernel_version,
    "Device": lambda run: run.gpu.name and f"{run.gpu.name}, sm_{run.gpu.sm}",
    "UUID": lambda run: run.gpu.uuid,
    "Host": lambda run: ", ".join(filter(None, (run.host.name, run.host.system))),
    "Settings": _settings,
    "Started": lambda run: run.started,
    "cuconform": lambda run: run.suite_version,
}


@dataclass
class Overview:
    runs: list[Record]
    diffs: list[Diff]  # of the first run with each of the others
    terms: Terms
    measured: list[display.Line] = field(default_factory=list)  # of the program that `compare` ran

    @classmethod
    def of(cls, runs: list[Record], terms: Terms | None = None) -> Overview:
        terms = terms or Terms()
        return cls(runs, [terms.diff(runs[0], run) for run in runs[1:]], terms)

    @property
    def advice(self) -> list[str]:
        """Which failures of a lone run are known. A diff has advice of its own."""
        return [] if self.diffs else accepted.remarks(self.runs[0])

    @property
    def wrong_driver(self) -> str:
        """Likewise of a lone run."""
        return "" if self.diffs else self.terms.wrong_driver(self.runs[0])

    def relevance(self) -> list[display.Line]:
        marked = relevance.lines(self.terms.programs, self.runs[1:] or self.runs, self.diffs)
        return marked + self.measured

    @property
    def labels(self) -> list[str]:
        names = [wording.driver_name(run) for run in self.runs]
        uses = Counter(names)
        return [f"{name} (run {n})" if uses[name] > 1 else name for n, name in enumerate(names, 1)]

    @property
    def on_reference(self) -> bool:
        return any(run.driver.reference for run in self.runs)

    def facts(self) -> list[tuple[str, list[str]]]:
        rows = ((name, [one_line(fact(run)) for run in self.runs]) for name, fact in _FACTS.items())
        return [(name, values) for name, values in rows if any(values)]

    def comparisons(self) -> list[tuple[str, Diff, Verdict]]:
        baseline, *others = self.labels
        return [
            (f"{baseline} → {label}", diff, wording.verdict_on(diff, strict=self.terms.strict))
            for label, diff in zip(others, self.diffs)
        ]

    def verdict(self) -> Verdict:
        if not self.diffs:
            return self._verdict_on_lone_run()
        verdicts = [(title, verdict) for title, _, verdict in self.comparisons()]
        code = worst_exit_code(verdict.code for _, verdict in verdicts)
        headline = next(verdict.headline for _, verdict in verdicts if verdict.code == code)
        details = [f"{title}: {verdict.detail}" for title, verdict in verdicts]
        limits = (text for diff in self.diffs for text in diff.warnings if SAME_MODULE in text)
        details += [f"{text[0].upper()}{text[1:]}." for text in dict.fromkeys(limits)]
        return Verdict(code, headline, "\n".join(details))

    def _verdict_on_lone_run(self) -> Verdict:
        run = self.runs[0]
        why = exits.why_unjudged(run, allow_inconclusive=self.terms.allow_inconclusive)
        said = filter(None, [self.wrong_driver, why, display.totals(run).text])
        detail = "\n".join(map(one_line, said))
        if failed := sum(case.failed for case in run.cases):
            return Verdict(1, f"{plural(failed, 'case')} failed", detail)
        if self.wrong_driver:
            return Verdict(1, "Wrong driver", detail)
        if why:
            return Verdict(2, "No verdict", detail)
        excused = any(case.expected_failure for case in run.cases)
        return Verdict(0, "Only known failures" if excused else "No case failed", detail)
