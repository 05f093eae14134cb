"""The user's program on several drivers, as one more case in the record of each."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuconform.costs.verdict import IN_TURN, SAME, judge
from cuconform.profiles.marks import OWN_CASE
from cuconform.profiles.model import Profile
from cuconform.record import CaseResult, Driver, Figure, Finding, api_version
from cuconform.record.model import ALONE
from cuconform.support.errors import plural
from cuconform.watching import answers
from cuconform.watching.output import Baseline, Measurement
from cuconform.watching.trial import STREAMS, Trial

_FIRST_LIMIT = 3600.0  # seconds
_MOST_DIFFERENCES = 3
_WORK = ("cuLaunch", "cuGraphLaunch", "cuMemcpy", "cuMemset")
_MEASURES: dict[str, Callable[[Profile], float]] = {
    "seconds in all": lambda profile: profile.seconds,
    "seconds in the driver": lambda profile: profile.driver_seconds,
    "MiB of host memory": lambda profile: profile.peak_bytes.get("host", 0) >> 20,
    "MiB in use on the GPU": lambda profile: profile.peak_bytes.get("gpu", 0) >> 20,
}


def _versions(driver: Driver) -> list[str]:
    return [driver.release, str(driver.api_version), api_version(driver.api_version)]


def _ending(trial: Trial, how_often: str) -> Finding:
    status = "timeout" if trial.code is None else "crash" if trial.code < 0 else "fail"
    calls = sorted(set(trial.profile.unfinished))
    where = f" in {' and '.join(calls)}" if calls else " outside any call" * (status != "fail")
    more = how_often + "; --time-limit allows more" * (trial.code is None) + trial.last_words
    return Finding(status, trial.ending + where, trial.ending + where + more, "".join(calls[:1]))


@dataclass
class Comparison:
    command: Sequence[str]
    sides: Sequence[tuple[Driver, dict[str, str]]]  # with its environment; first the baseline
    scratch: Path
    trials: list[list[Trial]] = field(default_factory=list)  # of each side

    def run(self, reruns: int, limit: float, scale: float) -> list[CaseResult]:
        """The first driver runs before and after the others, so no date can seem to differ."""

        def attempt(number: int, usual: float) -> Trial:
            return Trial(self.command, *self.sides[number], limit or usual * scale, self.scratch)

        first, pending = attempt(0, _FIRST_LIMIT), list(range(1, len(self.sides)))
        self.trials = [[first], *([] for _ in pending)]
        later = 30 + 10 * first.profile.seconds if first.code == 0 else _FIRST_LIMIT
        for _ in range(1 + reruns):
            for number in (*pending, 0) if pending else ():
                self.trials[number].append(attempt(number, later))
            # More runs of the first may show that a difference was chance. A hang is too slow.
            ended = (n for n in pending if self.trials[n][-1].code is not None)
            pending = [n for n in ended if self._is_sound and self._may_differ(n)]
        results = [self._judged(number) for number in range(len(self.sides))]
        if results[0].status == "pass":  # or else a run that tested nothing would be a regression
            results[0] = next((each for each in results if each.mistake), results[0])
        return results

    @property
    def _is_sound(self) -> bool:
        return all(trial.code == 0 for trial in self.trials[0])

    def figures(self, number: int) -> list[Figure]:
        """Those that it reports, with a sample from each run that ended well."""
        found: dict[tuple[str, ...], Figure] = {}
        for each in (f for t in self.trials[number] if t.code == 0 for f in t.figures):
            found.setdefault(each.identity, replace(each, samples=[], paces=[])).add(each)
        return list(found.values())

    def _may_differ(self, number: int) -> bool:
        old = {each.identity: each.readings(ALONE) for each in self.figures(0)}
        both = (each for each in self.figures(number) if each.identity in old)
        words = {judge(f, old[f.identity], f.readings(ALONE), IN_TURN).word for f in both}
        return bool(words - {SAME} or self._findings(number))

    def _differences(self, number: int, trial: Trial) -> Iterator[Finding]:
        same = set(zip(_versions(self.sides[0][0]), _versions(self.sides[number][0])))
        for stream, text, *old in zip(STREAMS, trial.texts, *(t.texts for t in self.trials[0])):
            for line, was, now in [] if text in old else Baseline(old).differences(text, same):
                was, now = (trial.censor(each) or "(no such line)" for each in (was, now))
                yield Finding("fail", f"line {line} of its {stream}", expected=was, actual=now)

    def _calls(self, trial: Trial) -> Iterator[Finding]:
        calls = answers.first_differences([each.answers for each in self.trials[0]], trial.answers)
        for number, (function, words) in enumerate(calls):
            which = "later" if number else "the first call whose answer differs"
            yield Finding("fail", f"{which}: {words}", call=function)
        usual = {name for each in self.trials[0] for name in each.profile.unfinished}
        for name in sorted(set(trial.profile.unfinished) - usual) if trial.code == 0 else []:
            yield Finding("fail", f"one of its processes ended in {name}", call=name)

    def _findings(self, number: int) -> list[Finding]:
        trials, is_compared = self.trials[number], number and self._is_sound
        failed = [trial for trial in trials if trial.code != 0]
        odd = failed or [t for t in trials if is_compared and any(self._differences(number, t))]
        if not odd:
            # A program that falls back to the CPU prints what it always does.
            idle = [trial for trial in trials if not trial.called(*_WORK)]
            if is_compared and idle and all(trial.called(*_WORK) for trial in self.trials[0]):
                cause = "it no longer gives the GPU any work"
                return [Finding("fail", cause, cause), *self._calls(idle[0])]
            return []
        how_often = f" ({len(odd)} of {plural(len(trials), 'run')})"
        findings = [_ending(odd[0], how_often)]
        if not failed:
            lines = list(self._differences(number, odd[0]))
            where = f"{plural(len(lines), 'line')}, first in {lines[0].cause}{how_often}"
            findings = [Finding("fail", "its output differs", f"its output differs in {where}")]
            findings += lines[:_MOST_DIFFERENCES]
        return findings + list(self._calls(odd[0]) if is_compared else ())

    def _judged(self, number: int) -> CaseResult:
        trials, first, findings = self.trials[number], self.trials[0], self._findings(number)
        doubts = [trial.why_untested() for trial in trials]
        # If it uses the first driver and fails before it calls this one, this one is at fault.
        if not (findings and first[0].called("cuInit")):
            idle = (trial for trial in trials if not trial.called("cuInit"))
            doubts += [f"{t.ending} and never used the driver{t.last_words}" for t in idle]
        if number and not self._is_sound and (findings or any(t.code == 0 for t in first)):
            doubts.append(f"it fails on the first driver too: {self._findings(0)[0].message}")
        if why := next(filter(None, doubts), ""):
            findings = [Finding("inconclusive", why)]
        result = CaseResult(OWN_CASE, findings[0].status if findings else "pass", [], 1)
        result.purpose = "The program ends well, and prints what it does on the first driver."
        result.findings, result.mistake = findings, why
        return result

    def measurements(self, number: int) -> Iterator[Measurement]:
        """Ours and the program's own, from the runs that ended well."""
        old, new = ([t for t in self.trials[n] if t.code == 0] for n in (0, number))
        for name, read in _MEASURES.items() if old and new else ():
            yield Measurement(name, *([read(t.profile) for t in trials] for trials in (old, new)))
        for index in range(len(STREAMS) if old and new else 0):
            baseline = Baseline([trial.texts[index] for trial in old])
            for each in baseline.measurements([trial.texts[index] for trial in new]):
                yield each._replace(name=old[0].censor(each.name))

    def unprinted(self, number: int) -> list[str]:
        """Downloads that differ, where the program prints too little or too noisily to show it."""
        is_quiet = self._is_sound and not self._findings(number)
        calls = self._calls(self.trials[number][0]) if is_quiet else ()
        return [each.cause.partition(": ")[2] for each in calls if "checksum" in each.cause]

    def steady_lines(self) -> tuple[int, int]:
        """How many lines were the same in each run on the first driver, and how many there were."""
        each = [Baseline(texts) for texts in zip(*(trial.texts for trial in self.trials[0]))]
        return sum(one.steady_lines for one in each), sum(one.lines for one in each)
