"""`cuconform choose`"""

import argparse
import json
import os
from pathlib import Path

from cuconform import record
from cuconform.cases import choice
from cuconform.cases.loader import Case, Loader, require_cases
from cuconform.cli import Flag, flags
from cuconform.console import terminal
from cuconform.mutation import campaign, choosing, library, scores, trials
from cuconform.options import RunOptions
from cuconform.progress import Listener
from cuconform.record.schema import Misshapen, from_json
from cuconform.support import outputs, reading
from cuconform.support.errors import CannotJudge, plural
from cuconform.support.scratch import scratch_folder

_MOST_CASES = 60  # for one fault; those that are likely to catch it come first
_COSTLY_SECONDS = 0.03
_MOST_SHOWN = 20

FLAGS = [
    Flag(
        "results SCORES",
        "what 'mutate --out' wrote (default: run mutate on the reference, for what is new)",
        Path,
        nargs="*",
    ),
    Flag("--times RECORD...", "a run on a GPU, which says what each case costs", Path),
    Flag("--anew", "forget the catches, and try every fault again"),
    Flag("--offline", "try no fault, and choose from what is known"),
    Flag("--check", "change nothing, and exit 1 if the choice is stale"),
    Flag(
        "--jobs N",
        "faults to try at once (default: one for each core)",
        flags.whole_number(1, 256),
        default=len(os.sched_getaffinity(0)),
    ),
    Flag("--file FILE", "the choice (default: the suite's)", Path, default=choice.PATH),
]


def _scores_in(path: Path) -> list[scores.Score]:
    try:
        results = from_json(scores.Scores, json.loads(reading.read_text(path))).faults
    except (ValueError, Misshapen) as error:
        raise CannotJudge(f"{path}: not a result of 'cuconform mutate': {error}") from error
    catches = [catch for score in results for catch in score.catches]
    if catches and not any(catch.variants for catch in catches):
        raise CannotJudge(f"{path} does not say which variants caught a fault; run mutate again")
    return results


def _timed(path: Path) -> record.Record:
    if (run := record.read(path)).driver.reference:
        raise CannotJudge(f"{path} is from the reference driver; --times needs a run on a GPU")
    return run


def _mutate(
    chosen: choice.Choice, cases: list[Case], faults: library.FaultLibrary, jobs: int, scratch: Path
) -> list[scores.Score]:
    if not (names := [fault.name for fault in choosing.untried(chosen, faults.faults)]):
        return []
    terminal.note(f"trying {plural(len(names), 'fault')} on the reference; Ctrl-C keeps the work")
    costly = frozenset(case.name for case in cases if chosen.seconds(case, 1) > _COSTLY_SECONDS)
    plan = campaign.Plan(trials.FIRST, _MOST_CASES, jobs, costly)
    wanted = library.FaultSelection(faults.faults, names, None, 0)
    options = RunOptions(
        driver="reference", names={c.name: [] for c in cases if c.directives.stock}
    )
    result = campaign.run_campaign(faults, wanted, options, plan, Listener(), scratch)
    # Those that no case can meet were left out.
    idle = set(names).difference(result.not_reached, (each.fault for each in result.faults))
    return result.faults + [scores.Score(name, "", "", scores.UNTRIGGERED) for name in idle]


def _verdict(chosen: choice.Choice, cases: list[Case], faults: list[library.Fault]) -> int:
    picked = {fault.name for fault in faults if fault.group == library.PICKED}
    missed = sorted(picked - choosing.caught_by_quick(chosen))
    caught = len(picked) - len(missed)
    quick = len({step.case for step in chosen.ranked[: chosen.quick]})
    print(f"--quick has {quick} cases, with variants that caught {caught} of {len(picked)} picked")
    print(f"faults. It lacks: {' '.join(missed) or 'none'}")
    if stale := choosing.why_stale(chosen, cases, faults):
        print("The choice is stale; renew it with 'cuconform choose':")
        print("\n".join(f"  {reason}" for reason in stale[:_MOST_SHOWN]))
    return 1 if stale else 0


def main(args: argparse.Namespace) -> int:
    given = [score for path in args.results for score in _scores_in(path)]
    records = [_timed(path) for path in args.times]
    with scratch_folder() as scratch:
        wrapper = library.FaultLibrary(scratch)
        cases = Loader(scratch).load_all(require_cases([]))
        if args.check:
            return _verdict(choice.read(args.file), cases, wrapper.faults)
        outputs.CHOICE.check(args.file)
        chosen = choosing.carried_over(choice.read(args.file), cases, wrapper.faults)
        if args.anew:
            chosen.uncaught = []
            for entry in chosen.cases.values():
                entry.catches = {}
        choosing.add_records(chosen, cases, records)
        if not (args.results or args.offline):
            given = _mutate(chosen, cases, wrapper, args.jobs, scratch)
    choosing.add_catches(chosen, cases, given)
    seconds = choosing.rank(chosen, cases, wrapper.faults)
    outputs.CHOICE.write(args.file, chosen.dumps())
    print(f"wrote {args.file}; the cases of --quick should take {seconds:.1f} s on a GPU")
    return _verdict(chosen, cases, wrapper.faults)
