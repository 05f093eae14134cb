"""`cuconform rules`"""

from __future__ import annotations

import argparse
import textwrap
from collections import Counter, defaultdict
from pathlib import Path

from cuconform import record
from cuconform.cases import functions
from cuconform.cases.catalogue import Catalogue
from cuconform.cases.directives import read_directives
from cuconform.cases.discovery import find_cases
from cuconform.cli import Flag
from cuconform.console import display, terminal
from cuconform.console.screen import Line
from cuconform.record.model import REQUIRED_LEVELS
from cuconform.support.errors import plural

FLAGS = [
    Flag(
        "source RECORD|FOLDER",
        "show a record's results and uncalled functions, or also a folder's rules and cases",
        Path,
        nargs="?",
    )
]


def _outcome(rule: record.Rule, cases: list[str], statuses: dict[str, str]) -> str:
    ran = [statuses[name] for name in cases if name in statuses]
    if not ran:
        return "not run" if cases else "no case"
    status = record.gravest(ran)
    return "recorded" if status == "pass" and rule.level not in REQUIRED_LEVELS else status


def _uncalled(run: record.Record | None) -> list[Line]:
    if not (run and run.functions):
        advice = "For the functions that no case calls, give a record from 'cuconform run --out'."
        return [Line(advice, "dim")]
    areas = functions.by_area()
    left = functions.uncalled(areas, run.functions)
    count, total = (sum(map(len, each.values())) for each in (left, areas))
    lines = [Line(f"No case of this run called {count} of the {total} functions in cuda.h", "bold")]
    for area, names in left.items():
        lines.append(Line(f"  {area}: {len(names)} of {len(areas[area])}"))
        lines += [Line(f"    {part}", "dim") for part in textwrap.wrap(" ".join(names), 96)]
    return lines


def main(args: argparse.Namespace) -> int:
    folder = args.source if args.source and args.source.is_dir() else None
    run = record.read(args.source) if args.source and not folder else None
    catalogue = Catalogue()
    paths = {**find_cases([]), **(find_cases([folder]) if folder else {})}
    named = {
        name: read_directives(path, catalogue.visible_from(path.parent)).rules
        for path, name in paths.items()
    }
    rules = {**catalogue.rules, **(run.rules if run else {})}
    named.update((case.name, case.rules) for case in (run.cases if run else []))
    statuses = {case.name: case.status for case in (run.cases if run else [])}
    cases_of = defaultdict(list)
    for case, names in named.items():
        for name in names:
            cases_of[name].append(case)

    lines = display.heading(run.driver, run.gpu) if run else []
    outcomes: Counter[str] = Counter()
    for name, rule in rules.items():
        cases = cases_of[name]
        outcome = _outcome(rule, cases, statuses) if run or not cases else ""
        outcomes[outcome or "with cases"] += 1
        title = f"{name} ({rule.level})" + (f": {outcome}" if outcome else "")
        lines.append(Line(title, display.STYLES.get(outcome, "bold")))
        lines += [Line(f"    {part}") for part in textwrap.wrap(f"{rule.text} [{rule.source}]", 96)]
        lines += [Line(f"    - {case} {statuses.get(case, '')}".rstrip(), "dim") for case in cases]
    counts = ", ".join(f"{count} {outcome}" for outcome, count in outcomes.most_common())
    terminal.show(
        [*lines, *_uncalled(run), Line(f"{plural(len(rules), 'rule')}: {counts}", "bold")]
    )
    return 0
