"""`cuconform litmus`"""

import argparse
import re
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cuconform import suite
from cuconform.cli import Flag, flags
from cuconform.cli.commands import run
from cuconform.console import display, screen, terminal
from cuconform.litmus import case, histogram, parser
from cuconform.litmus.model import Litmus
from cuconform.litmus.verdicts import Verdicts
from cuconform.options import RunOptions, shell_command
from cuconform.support import outputs, reading
from cuconform.support.errors import CannotJudge, refuse
from cuconform.support.scratch import scratch_folder

_MOST_INSTANCES = 10**12

EPILOG = "--seed also selects each launch's placement, spacing and stress."
FLAGS = [
    Flag("files FILE", ".litmus files, or folders of them", Path, nargs="+"),
    flags.driver(),
    *flags.RECORDING,
    Flag("--verdicts CSV", "rows of FILE,forbidden|allowed|always", Path),
    Flag(
        "--instances N",
        "run at least this many of each test",
        flags.whole_number(1, _MOST_INSTANCES),
    ),
    Flag("--keep FOLDER", "leave the generated cases here", Path),
    *flags.ON_ONE_DEVICE,
]


def _is_litmus(path: Path) -> bool:
    if named := reading.has_suffix(path.name.lower().removesuffix(".txt"), ".litmus"):
        reading.require_regular(path)
    return named


def _read_tests(given: list[Path]) -> list[Litmus]:
    paths: dict[Path, Path] = {}
    for path in given:
        found = list(filter(_is_litmus, reading.files_under(path))) if path.is_dir() else [path]
        if not found:
            raise CannotJudge(f"there is no .litmus file in {path}")
        for file in found:
            paths.setdefault(file.resolve(), file)
    tests, problems = [], []
    for path in paths.values():
        try:
            tests.append(parser.read(path))
        except CannotJudge as error:
            problems.append(str(error))
    refuse(problems, "litmus files")
    return tests


def _with_verdicts(tests: list[Litmus], path: Path) -> list[Litmus]:
    verdicts = Verdicts(path)
    unlisted = [test for test in tests if not verdicts.of(test.path)]
    if len(unlisted) == len(tests):
        raise CannotJudge(f"{path} has a verdict for none of these files")
    for test in unlisted:
        terminal.note(f"{path} does not list {test.path}, so its own clause decides")
    return [replace(test, verdict=verdicts.of(test.path) or test.verdict) for test in tests]


def _name_cases(tests: list[Litmus]) -> dict[str, Litmus]:
    named: dict[str, Litmus] = {}
    for test in tests:
        stem = re.sub(r"[^\w+-]", "_", test.path.stem)[:60]
        names = (f"{stem}{f'-{n}' if n > 1 else ''}.test" for n in range(1, len(tests) + 1))
        named[next(name for name in names if name not in named)] = test
    return named


def _write_cases(named: dict[str, Litmus], folder: Path, args: argparse.Namespace) -> list[Path]:
    paths = [folder / name for name in named]
    folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        outputs.LITMUS_CASE.check(path)
    seed = args.seed or 0
    for path, test in zip(paths, named.values()):
        outputs.LITMUS_CASE.write(path, case.write_case(test, seed=seed, instances=args.instances))
    return paths


def _command_for(test: Litmus, options: RunOptions, args: argparse.Namespace) -> str:
    words = ["--verdicts", str(args.verdicts.absolute())] if args.verdicts else []
    words += ["--instances", str(args.instances)] if args.instances else []
    repeat = replace(options, seed=args.seed).repeat(str(test.path.absolute()), {})
    return shell_command("litmus", repeat, words)


def main(args: argparse.Namespace) -> int:
    tests = _read_tests(args.files)
    if args.out:
        run.prepare_out(args.out, many=False)
    named = _name_cases(_with_verdicts(tests, args.verdicts) if args.verdicts else tests)
    options = replace(flags.options_from(args), end_at_gpu_fault=True)
    if options.driver != "reference":
        options.seed = None
    with scratch_folder() as scratch, closing(terminal.RunProgress()) as progress:
        options.paths = _write_cases(named, args.keep or scratch, args)
        result = suite.run_suite(options, progress)
    lines = []
    for judged in result.cases:
        test = named[Path(judged.name).name]
        for finding in judged.findings:
            finding.repeat = None  # its case is gone
            finding.command = finding.command and _command_for(test, options, args)
        lines += histogram.describe(test, judged)
        lines += display.case_details(replace(judged, observations=[]), result.rules)
    lines += [screen.Line(""), display.totals(result)]
    return run.conclude(result, lines, args)
