"""The programs behind RUN lines: lit's shell, %run and %check. None of them judges.

Each is given the address of the `Script` that started it, and asks that for all else.
"""

from __future__ import annotations

import argparse
import os
import signal
import sys
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from cuconform.judging.pipeline import CheckCall, RunSettings, Transcript
from cuconform.options import axis_value, group_by_axis
from cuconform.record import FAILING
from cuconform.runner.description import NO_PEER, describe
from cuconform.runner.drivers import VISIBLE
from cuconform.runner.outcome import Outcome, Reason
from cuconform.runner.process import Launch, Runner
from cuconform.runner.programs import LACKS
from cuconform.runner.supervisor import Supervisor
from cuconform.support import children
from cuconform.support.errors import CannotJudge, Stopped
from cuconform.support.inherited import Alarm, stopping_on_signals
from cuconform.support.messages import ask

# There are no retries in a pipeline, so the one try gets a longer window.
PATIENCE = 1


def _forget_what_programs_get(settings: RunSettings) -> None:
    """The runner is told its driver and device, and may need to see a peer."""
    for name in ("LD_DEBUG", "LD_DEBUG_OUTPUT", LACKS):
        os.environ.pop(name, None)
    if settings.only_device and os.environ.get(VISIBLE) == settings.only_device:
        del os.environ[VISIBLE]
        if settings.visible is not None:
            os.environ[VISIBLE] = settings.visible


def _run(args: argparse.Namespace) -> int:
    settings: RunSettings = ask(args.address, "run")
    _forget_what_programs_get(settings)
    stop = Alarm()
    folders = [word for folder in args.ptx for word in ("--ptx", str(folder.absolute()))]
    launch = replace(settings.launch, arguments=settings.launch.arguments + folders)
    supervisor = Supervisor(launch, settings.scratch, stop)
    supervisor.measuring = True
    supervisor.pair_launch = replace(launch, environment=settings.pair_variables)
    with stopping_on_signals(stop), closing(supervisor):
        with Runner(Launch(folders), settings.scratch, stop) as reader:
            case = describe(reader, args.case.absolute())
        indices = case.matching({**settings.only, **group_by_axis(args.only)})
        if not indices:
            raise CannotJudge(f"{args.case}: no variant has the values given with --only")
        indices = indices[:1] if settings.one_variant else indices
        if case.devices > 1:
            if not (peers := ask(args.address, "peers")):
                print(Transcript(Outcome(reason=Reason("unsupported", NO_PEER))))
                return 0
            case, indices = case.paired(peers, indices)
        outcomes = supervisor.run(case, indices, PATIENCE, settings.trace)
    for index in indices:
        print(Transcript.of(case, index, outcomes[index]))
    return int(any(each.reason and each.reason.status in FAILING for each in outcomes.values()))


def _check(args: argparse.Namespace) -> int:
    prefixes = [prefix for listed in args.check_prefixes for prefix in listed.split(",")]
    text = sys.stdin.buffer.read().decode(errors="replace")
    return int(ask(args.address, CheckCall(args.case.absolute(), prefixes, args.observe, text)))


def _script(args: argparse.Namespace) -> int:
    from cuconform.support.litshim import Shell

    def end(*_: object) -> None:
        children.kill_descendants(grace=0.5)
        os._exit(2)

    signal.signal(signal.SIGTERM, end)
    children.adopt_orphans()
    try:
        lines, environment, in_background = ask(args.address, "script")
        if in_background:
            os.nice(5)  # the cases that have the GPU meanwhile keep windows of milliseconds
        shell = Shell(environment)
        for line, command in lines:
            ask(args.address, ran := shell.run(line, command))
            if ran.failed:
                break
    finally:
        children.kill_descendants(grace=0.5)
    return 0


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("address")
    programs = parser.add_subparsers(required=True)
    programs.add_parser("script").set_defaults(main=_script)
    run = programs.add_parser("run", prog="%%run")
    run.add_argument("case", type=Path)
    run.add_argument("--ptx", type=Path, action="append", default=[])
    run.add_argument("--only", type=axis_value, action="append", default=[])
    run.set_defaults(main=_run)
    check = programs.add_parser("check", prog="%%check")
    check.add_argument("case", type=Path)
    check.add_argument("--check-prefixes", "--check-prefix", action="append", default=[])
    check.add_argument("--observe")
    check.set_defaults(main=_check)
    args = parser.parse_args()
    sys.stdout.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    try:
        return int(args.main(args))
    except CannotJudge as error:
        print(error, file=sys.stderr)
    except Stopped:
        pass
    return 2


if __name__ == "__main__":
    sys.exit(main())
