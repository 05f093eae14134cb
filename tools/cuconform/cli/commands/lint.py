"""`cuconform lint`"""

import argparse
from contextlib import closing

from cuconform.cases.loader import Case, Loader, require_cases
from cuconform.checking.checks import resolve
from cuconform.checking.filecheck import FileCheck
from cuconform.cli import flags
from cuconform.console import terminal
from cuconform.runner.process import ask_runner
from cuconform.support.errors import CaseError, plural, refuse
from cuconform.support.scratch import scratch_folder

FLAGS = [flags.PATHS]


def _check_patterns(filecheck: FileCheck, case: Case) -> None:
    """A run finds a bad pattern when it checks; without a run, FileCheck has to be asked."""
    checks = case.directives.checks
    if case.description and any("{{" in c.pattern or "[[" in c.pattern for c in checks):
        prefixes = {check.prefix for check in checks}
        each = {resolve(checks, prefixes, defines) for defines in case.description.defines}
        filecheck.validate(case.path, each)


def main(args: argparse.Namespace) -> int:
    with scratch_folder() as scratch, closing(Loader(scratch, warn=terminal.note)) as loader:
        cases, problems = loader.load_each(require_cases(args.paths, terminal.note))
        filecheck = FileCheck(scratch)
        for case in cases:
            try:
                _check_patterns(filecheck, case)
            except CaseError as error:
                problems.append(str(error))
    print(f"Calls are checked against cuda.h {ask_runner('--header')}.", flush=True)
    refuse(problems, "cases")
    variants = sum(len(case.description.variants) for case in cases if case.description)
    print(f"{plural(len(cases), 'case')}, {plural(variants, 'variant')}: no errors")
    return 0
