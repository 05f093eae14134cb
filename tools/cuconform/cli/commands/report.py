"""`cuconform report`"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Callable, NamedTuple

from cuconform.cli import Flag, terms
from cuconform.report import fleet_page, junit, markdown, page
from cuconform.report.overview import Overview
from cuconform.support import outputs
from cuconform.support.errors import CannotJudge, one_line
from cuconform.upgrade import nodelist
from cuconform.upgrade.fleet import survey_fleet
from cuconform.upgrade.rollout import survey_rollout
from cuconform.upgrade.survey import Survey


class Format(NamedTuple):
    suffix: str
    of_records: Callable[[Overview], str]
    of_folders: Callable[[Survey], str]


FORMATS = {
    "html": Format(".html", page.render, fleet_page.render),
    "junit": Format(".xml", junit.render, junit.render_survey),
    "markdown": Format(".md", markdown.render, markdown.render_survey),
}

FLAGS = [
    Flag(
        "records RECORD|DIR",
        "records, a fleet's folder, or OLD and NEW as for diff. The first is the baseline",
        Path,
        nargs="+",
    ),
    Flag("--out FILE", "the file to write (default report.html)", Path),
    Flag(
        "--format NAME", "by default junit for .xml, markdown for .md, else html", choices=FORMATS
    ),
    Flag("--nodes LIST|FILE", "for one folder: the nodes to expect, as for fleet"),
    *terms.FLAGS,
]


def write(subject: Overview | Survey, out: Path, name: str | None = None) -> None:
    name = name or next((n for n in FORMATS if FORMATS[n].suffix == out.suffix.lower()), "html")
    if isinstance(subject, Survey):
        text, headline = FORMATS[name].of_folders(subject), subject.headline
    else:
        text, headline = FORMATS[name].of_records(subject), subject.verdict().headline
    outputs.REPORT.write(out, text)
    # Not on stdout, which may be where the report went.
    print(one_line(f"wrote {out}: {headline}"), file=sys.stderr)


def _subject(args: argparse.Namespace) -> Overview | Survey:
    paths, held_to = args.records, terms.terms_from(args)
    if len(paths) == 1 and paths[0].is_dir():
        nodes = None if args.nodes is None else nodelist.read(args.nodes)
        return survey_fleet(paths[0], held_to, nodes)
    if args.nodes is not None:
        raise CannotJudge("--nodes is for the report of one folder")
    if not any(path.is_dir() for path in paths):
        return Overview.of([held_to.read(path) for path in paths], held_to)
    if len(paths) > 2:
        raise CannotJudge("a report takes one folder, or OLD and NEW as diff does, and no more")
    return survey_rollout(paths[0], paths[1], held_to)


def main(args: argparse.Namespace) -> int:
    out = args.out or Path(f"report{FORMATS[args.format or 'html'].suffix}")
    outputs.REPORT.check(out)
    write(_subject(args), out, args.format)
    return 0
