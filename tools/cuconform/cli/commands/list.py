"""`cuconform list`"""

import argparse

from cuconform.cases import selection
from cuconform.cases.loader import Loader
from cuconform.cli import Flag, flags
from cuconform.console import terminal
from cuconform.console.screen import Line
from cuconform.support.errors import plural
from cuconform.support.scratch import scratch_folder

FLAGS = [flags.PATHS, Flag("-v --verbose", "also show rules and axes"), *flags.SELECTION]


def main(args: argparse.Namespace) -> int:
    options = flags.options_from(args)
    names = selection.find(options, terminal.note)
    with scratch_folder() as scratch:
        chosen = selection.choose(Loader(scratch, warn=terminal.note).load_all(names), options)
    width = max(len(each.case.name) for each in chosen)
    lines = []
    for case, variants in chosen:
        lines.append(
            Line(f"{case.name:<{width}} {len(variants) or '-':>5}  {case.directives.purpose}")
        )
        if args.verbose:
            lines.append(Line(f"    rules: {' '.join(case.directives.rules)}", "dim"))
            values: dict[str, dict[str, None]] = {}
            for index in variants:
                assert case.description
                for axis, value in case.description.axes(index).items():
                    values.setdefault(axis, {})[value] = None
            lines += [Line(f"    {axis}: {' '.join(each)}", "dim") for axis, each in values.items()]
    total = sum(len(each.variants) for each in chosen)
    terminal.show(
        [*lines, Line(f"{plural(len(chosen), 'case')}, {plural(total, 'variant')}", "bold")]
    )
    return 0
