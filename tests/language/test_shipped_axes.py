"""The shipped cases narrow an axis seldom, and only where it would have applied."""

import re
import threading

from cuconform.runner.description import describe
from cuconform.runner.process import Launch, Runner
from cuconform.support import layout

MOST_LINES = 250


def narrowing_cases():
    texts = {path: path.read_text() for path in sorted(layout.CASES.rglob("*.test"))}
    lines = {path: re.findall(r"^\s*only .*", text, re.MULTILINE) for path, text in texts.items()}
    return {path: found for path, found in lines.items() if found}


def test_few_only_lines_are_left():
    assert sum(map(len, narrowing_cases().values())) <= MOST_LINES


def test_no_line_takes_away_only_what_could_not_matter(tmp_path):
    values = {"args": 2, "stream": 6, "lookup": 2}
    needless = []
    with Runner(Launch(), tmp_path, threading.Event()) as runner:
        for path, lines in narrowing_cases().items():
            if path.parent.name == "toolkit" or any("$" in line for line in lines):
                continue  # its PTX is not made yet, or its lines differ from row to row
            case = describe(runner, path)
            for each in case.narrowed:
                alike = case.alike.get(each.axis, {})
                kept = {alike.get(value, value) for value in each.values}
                if len(kept) + len(alike) == values.get(each.axis):
                    needless.append((path.name, each.axis))
    assert not needless
