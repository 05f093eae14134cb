"""`cuconform mutate`"""

import argparse
import json
from contextlib import closing
from pathlib import Path

from cuconform.cli import Flag, flags
from cuconform.console import display, screen, terminal
from cuconform.mutation import campaign, library, scores, trials
from cuconform.record.schema import to_json
from cuconform.support import outputs
from cuconform.support.errors import CannotJudge
from cuconform.support.scratch import scratch_folder

FLAGS = [
    flags.PATHS,
    flags.driver("the correct libcuda to wrap"),
    Flag("--fault NAME...", "only this fault, glob, 'picked' or 'systematic'"),
    Flag("--sample N", "only N of the systematic faults", flags.whole_number()),
    Flag("--sample-seed N", "chooses the sample (default 0)", int, default=0),
    Flag(
        "--until WHEN",
        "stop at a fault's first catch, go on to related cases that no fault has "
        "tripped (the default), or run every case",
        choices=(trials.FIRST, trials.NEW, trials.EVERY),
        default=trials.NEW,
    ),
    Flag("--most-cases N", "try at most N cases for each fault", flags.whole_number()),
    Flag(
        "--jobs N", "faults to try at once, on the reference", flags.whole_number(1, 256), default=1
    ),
    Flag("--list", "list the chosen faults and run nothing"),
    Flag("--out FILE", "write the scores as JSON", Path),
    Flag("-v --verbose", "show how each case caught its fault"),
    *flags.SELECTION,
    *flags.ON_ONE_DEVICE,
]


def main(args: argparse.Namespace) -> int:
    options = flags.options_from(args)
    if options.preload:
        raise CannotJudge("mutate wraps one library; drop --preload")
    out = args.out / "mutation.json" if args.out and args.out.is_dir() else args.out
    if out:
        outputs.SCORES.check(out)
    with scratch_folder() as scratch:
        wrapper = library.FaultLibrary(scratch)
        wanted = library.FaultSelection(wrapper.faults, args.fault, args.sample, args.sample_seed)
        faults = wanted.faults()
        if not faults:
            raise CannotJudge("no fault was selected; raise --sample")
        if args.list:
            terminal.show(screen.Line(f"{fault.name:<46} {fault.summary}") for fault in faults)
            return 0
        plan = campaign.Plan(args.until, args.most_cases, args.jobs)

        def show(score: scores.Score) -> None:
            progress.close()
            terminal.show(scores.score_lines(score, verbose=args.verbose))

        with closing(terminal.RunProgress()) as progress:
            result = campaign.run_campaign(wrapper, wanted, options, plan, progress, scratch, show)
    # A few faults leave nearly everything untripped, which is no news.
    everything = len(faults) == len(wrapper.faults) and not result.not_reached
    lines = scores.summary_lines(result, with_untripped=everything or args.verbose)
    if result.driver.reference:
        lines.append(screen.Line(display.REFERENCE_NOTICE, "yellow"))
    terminal.show(lines)
    if out:
        text = json.dumps(to_json(result), indent=1) + "\n"
        if (written := outputs.keep_result(outputs.SCORES, out, text)) != out:
            terminal.note(f"wrote {written}, so as not to replace {out}")
    return result.exit_code()
