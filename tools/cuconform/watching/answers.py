"""The first calls that two drivers answer differently.

Calls are matched by what they ask, so that threads and polling do not put two runs out of step.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from cuconform.runner.process import ask_runner
from cuconform.watching.watcher import Watcher

# Any two drivers differ in these, or any two runs.
_UNTELLING = re.compile(r"cu(DriverGetVersion|MemGetInfo|EventElapsedTime|DeviceTotalMem|\w+GetId)")


class Answer(NamedTuple):
    time: int
    question: str
    result: str
    values: str

    @property
    def function(self) -> str:
        return re.split("[( ]", self.question)[0]

    @property
    def text(self) -> str:
        return self.values or self.result


def answers_in(watcher: Watcher) -> list[Answer]:
    lines = (line for log in watcher.logs() for line in ask_runner("--answers", log).splitlines())
    rows = (f"{line}\t".split("\t") for line in lines)
    answers = [Answer(int(row[0]), *row[1:4]) for row in rows if row[2] != "NOT_READY"]
    return sorted(
        (each._replace(values="") if _UNTELLING.match(each.question) else each for each in answers),
        key=lambda each: each.time,
    )


def _by_question(answers: Sequence[Answer]) -> dict[str, list[Answer]]:
    found = defaultdict(list)
    for each in answers:
        found[each.question].append(each)
    return found


def _differing(
    old: Sequence[Sequence[Answer]], new: Sequence[Answer]
) -> Iterator[tuple[Answer, Answer | None]]:
    before = [_by_question(run) for run in old]
    errors = {(each.function, each.result) for run in old for each in run}
    for question, answers in _by_question(new).items():
        texts = [[each.text for each in run[question]] for run in before]
        in_step, known = all(each == texts[0] for each in texts), set(texts[0])
        is_steady = known and all(set(each) == known for each in texts)
        for number, now in enumerate(answers):
            was = before[0][question][min(number, len(texts[0]) - 1)] if known else None
            if (
                (now.result != "SUCCESS" and (now.function, now.result) not in errors)
                or (is_steady and now.text not in known)
                or (in_step and len(answers) == len(texts[0]) and now.text != texts[0][number])
            ):
                yield now, was


def first_differences(
    old: Sequence[Sequence[Answer]], new: Sequence[Answer]
) -> list[tuple[str, str]]:
    """The first with another result, with other values and with other data: function and words."""
    firsts: dict[tuple[bool, bool], tuple[str, str]] = {}
    for now, was in sorted(_differing(old, new), key=lambda pair: pair[0].time):
        sort = not was or was.result != now.result, "checksum" in now.values
        instead = f", and not {was.text}" if was else ""
        firsts.setdefault(sort, (now.function, f"{now.question} gave {now.text}{instead}"))
    return list(firsts.values())
