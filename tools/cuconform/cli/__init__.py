"""The command table. A command's module is imported only when it is used."""

from __future__ import annotations

import argparse
import importlib
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

from cuconform import __version__
from cuconform.support import files, inherited
from cuconform.support.errors import CannotJudge, printable

# Each name is a module in cuconform.cli.commands, with FLAGS, `main`, and perhaps USAGE and EPILOG.
GROUPS = {
    "decide on a driver": {
        "compare": "try drivers side by side on this machine, with a program of yours",
        "diff": "show what changed between two records, or two folders of them",
        "report": "write records as an HTML page, JUnit XML or Markdown",
        "bundle": "pack everything that a GPU node needs into one archive",
        "fleet": "group the GPUs in a folder of records, and name the odd ones out",
        "health": "check this node's GPUs in seconds, and say so in one line",
    },
    "test a libcuda": {
        "run": "run the suite's cases, or yours, and write the results as a record",
        "expect": "write a file of known failures from a record",
        "fuzz": "run generated cases, and shrink each failure to a small case",
        "litmus": "run memory-model tests from .litmus files",
        "list": "list cases with their purposes",
        "rules": "show each rule with its cases and, given a record, its result",
    },
    "pin a bug down": {
        "watch": "run a program, and write a profile or a case of its driver calls",
        "shrink": "cut a failing case that 'watch' wrote down to a few lines",
        "new": "start a case from a template, or from a kernel",
        "lint": "check cases without a driver",
        "export": "write one variant of a case as a C++ program, to send to a vendor",
    },
    "maintain the suite": {
        "mutate": "measure which injected faults of a driver the suite catches",
        "choose": "renew the choice of --quick and --thin, by what each variant catches",
    },
}
COMMANDS = {name: purpose for group in GROUPS.values() for name, purpose in group.items()}


class Flag:
    """`usage` is as in `-v --verbose`, `--out FILE`, `case CASE`, or `--rule RULE...` to repeat."""

    def __init__(
        self, usage: str, help: str, type: Callable[[str], Any] = str, group: str = "", **more: Any
    ) -> None:
        *self.names, last = usage.split()
        if more.get("default") and "default" not in help:
            help += " (default %(default)s)"
        self.group, self.settings = group, {"help": help, **more}
        if last.startswith("-"):
            self.names.append(last)
            self.settings.setdefault("action", "store_true")
        elif last.endswith("..."):
            self.settings.update(metavar=last[:-3], type=type, action="append", default=[])
            self.settings["help"] += "; repeatable"
        else:
            self.settings.update(metavar=None if "choices" in more else last, type=type)


def _parse_command(parser: argparse.ArgumentParser, module: Any, argv: Sequence[str]) -> Any:
    parser.usage, parser.epilog = getattr(module, "USAGE", None), getattr(module, "EPILOG", None)
    groups: dict[str, Any] = {"": parser}
    for entry in module.FLAGS:
        flags = entry if isinstance(entry, tuple) else [entry]  # of a tuple, one may be given
        if (title := flags[0].group) not in groups:
            groups[title] = parser.add_argument_group(title)
        group = groups[title].add_mutually_exclusive_group() if flags[1:] else groups[title]
        for flag in flags:
            group.add_argument(*flag.names, **flag.settings)
    parser.set_defaults(main=module.main, program=[])
    if "-- COMMAND" in (parser.usage or "") and "--" in argv:  # argparse never sees what follows
        parser.set_defaults(program=argv[argv.index("--") + 1 :] or [""])
        argv = argv[: argv.index("--")]
    # Intermixed, so that paths may stand on both sides of an option.
    return parser.parse_intermixed_args(argv)


def _parse(argv: Sequence[str]) -> Any:
    listed = "".join(
        f"{title}:\n" + "".join(f"  {name:8} {does}\n" for name, does in group.items()) + "\n"
        for title, group in GROUPS.items()
    )
    parser = argparse.ArgumentParser(
        prog="cuconform",
        description="A conformance suite for the CUDA driver API.",
        epilog=listed + "Exit 0: all is well. 1: something failed. 2: it could not be judged.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"cuconform {__version__}")
    commands = parser.add_subparsers(metavar="COMMAND", required=True, help="see below")
    for name, purpose in COMMANDS.items():
        command = commands.add_parser(name, description=purpose, allow_abbrev=False)
        if argv and argv[0] == name:
            module = importlib.import_module(f"cuconform.cli.commands.{name}")
            return _parse_command(command, module, argv[1:])
    return parser.parse_args(argv)


def main(argv: Sequence[str] | None = None) -> int:
    inherited.open_standard_streams()
    output = inherited.forgiving("stdout")
    inherited.forgiving("stderr")
    with inherited.plain_signals():
        code = _run(sys.argv[1:] if argv is None else argv)
    sys.stdout.flush()
    if not (output and output.error):
        return code
    if isinstance(output.error, BrokenPipeError):
        return 128 + signal.SIGPIPE
    print(f"cuconform: cannot write the output: {output.error.strerror}", file=sys.stderr)
    return code or 2


def _run(argv: Sequence[str]) -> int:
    try:
        args = _parse(argv)
        # A file that is written to standard output has that to itself.
        taken = any(files.descriptor_of(v) == 1 for v in vars(args).values() if isinstance(v, Path))
        with redirect_stdout(sys.stderr if taken else sys.stdout):
            code: int = args.main(args)
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except MemoryError:
        print("cuconform: out of memory", file=sys.stderr)
        return 2
    except (CannotJudge, OSError) as error:
        print(f"cuconform: {printable(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("cuconform: interrupted", file=sys.stderr)
        return 2
    except Exception:
        # Python's own exit code, 1, would blame the driver.
        traceback.print_exc()
        print("cuconform: internal error", file=sys.stderr)
        return 2
    return code
