"""`cuconform mutate` on the reference: what counts as a catch, and a seeded sample."""

import json
import re
import shutil
import sys

import pytest

from cuconform.support import layout

REFERENCE = ("--driver", "reference")
PADDING = "params/struct-padding.test"
# It launches a kernel through every stream spelling, and never looks at what that did.
BLIND = """
    ptx
    .version 4.0
    .target sm_50
    .address_size 64
    .visible .entry idle(.param .u32 value) { ret; }
    end
    try launch idle(u32 1)
    # CHECK: launch: SUCCESS
"""


def mutate(workspace, *args):
    done = workspace.cuconform("mutate", *REFERENCE, *args, "--out", "scores.json")
    path = workspace.folder / "scores.json"
    done.scores = json.loads(path.read_text()) if path.exists() else {"faults": []}
    done.statuses = {each["fault"]: each["status"] for each in done.scores["faults"]}
    return done


@pytest.mark.full
def test_the_suite_catches_a_seeded_sample(workspace):
    kinds = ("ignores-stream:*", "twin-is-legacy:*", "returns-early:*", "corrupts-*", "rarely:*")
    faults = (word for kind in kinds for word in ("--fault", kind))
    done = mutate(workspace, *faults, "--sample", "12", "--until", "first", "--most-cases", "40")
    assert (done.returncode, len(done.statuses)) == (0, 12), done.stdout
    assert list(done.statuses.values()).count("caught") >= 8
    # A function that needs a graphics library is beyond any case.
    assert "cuGraphicsMapResources" in done.scores["uncalled_functions"]
    assert "cuLaunchKernel" not in done.scores["uncalled_functions"]
    assert f"left out: {done.scores['left_out']} faults" in done.stdout


def test_every_function_has_faults_of_its_own(workspace):
    table = (layout.binaries() / "api" / "functions.def").read_text()
    rows = re.findall(r"^CU_(?:PLAIN|TWIN)\((\w+), *(\w*),", table, re.MULTILINE)
    listed = [
        line.split()[0] for line in workspace.cuconform("mutate", "--list").stdout.splitlines()
    ]
    assert len(rows) > 400 and len(listed) == len(set(listed))
    for kind in ("does-nothing", "hides-errors"):
        assert {f"{kind}:cu{name}{revision}" for name, revision in rows} <= set(listed)


def test_faults_with_no_known_rule_are_caught_by_a_failure_or_by_an_observation(workspace):
    idle, hiding = "does-nothing:cuGraphClone", "hides-errors:cuStreamGetId"
    never_fails = "hides-errors:cuGraphClone"
    faults = (word for fault in (idle, hiding, never_fails) for word in ("--fault", fault))
    done = mutate(workspace, "graph/snapshot.test", "graph/capture-questions.test", *faults)
    assert done.statuses == {idle: "caught", hiding: "caught", never_fails: "untriggered"}
    tried = {each["fault"]: each for each in done.scores["faults"]}
    assert "diff --strict" in tried[hiding]["catches"][0]["how"]
    assert "diff --strict" not in tried[idle]["catches"][0]["how"]


def test_a_catch_names_the_case_and_trips_only_the_faults_rules(workspace):
    done = mutate(workspace, PADDING, "--fault", "alignment-capped-at-8")
    [catch] = done.scores["faults"][0]["catches"]
    assert (done.returncode, catch["case"]) == (0, PADDING)
    assert "expected 'out = 1.5 2 3 4 5'" in catch["how"]
    assert "param.align.aggregate" not in done.scores["untripped_rules"]
    assert "order.stream.fifo" in done.scores["untripped_rules"]
    assert "no statement about any GPU" in done.stdout


def test_a_survivor_is_told_from_a_fault_that_never_struck(workspace):
    struck, idle = "corrupts-last:kernel-extra", "corrupts-odd:kernel-params"
    done = mutate(workspace, workspace.case(BLIND), "--fault", struck, "--fault", idle)
    assert (done.returncode, done.statuses) == (1, {struck: "survived", idle: "untriggered"})
    assert done.scores["untripped_cases"] == ["a.test"]


def test_a_case_that_fails_without_the_fault_catches_nothing(workspace):
    workspace.case(BLIND)
    workspace.case(BLIND.replace("SUCCESS", "INVALID_VALUE"), "wrong.test")
    done = mutate(workspace, ".", "--fault", "corrupts-last:kernel-extra")
    assert (done.returncode, set(done.statuses.values())) == (1, {"survived"})
    assert done.scores["unusable_cases"] == ["wrong.test"]


def test_a_legal_change_is_caught_only_by_an_observation(workspace):
    observed = "launch/returns-early.test"
    done = mutate(workspace, observed, "--fault", "first-launch-synchronizes")
    assert done.returncode == 0, done.stdout
    assert "diff --strict shows" in done.scores["faults"][0]["catches"][0]["how"]
    done = mutate(workspace, PADDING, "--fault", "first-launch-synchronizes")
    assert set(done.statuses.values()) == {"survived"}


def test_a_sample_follows_its_seed(workspace):
    def listed(seed):
        args = ("--list", "--fault", "systematic", "--sample", "5", "--sample-seed", seed)
        return workspace.cuconform("mutate", *args).stdout.splitlines()

    first = listed(1)
    assert (len(first), first == listed(1), first == listed(2)) == (5, True, False)


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (("--fault", "no-pading"), "did you mean 'no-padding'"),
        (("--fault", "systematic", "--sample", "0"), "no fault was selected"),
        (("--driver", "not-a-library"), "not-a-library"),
    ],
)
def test_bad_usage_exits_2(workspace, args, words):
    shutil.copy(layout.CASES / PADDING, workspace.folder / "not-a-library")
    done = mutate(workspace, PADDING, *args)
    assert (done.returncode, words in done.stdout) == (2, True), done.stdout


# Sends Ctrl-C while the main thread is inside Event.wait, and so holds that event's lock.
UNLUCKY = """
import signal, sys, threading
from cuconform import cli

def interrupt(frame, event, _):
    if event == "call" and frame.f_code is threading.Condition.wait.__code__:
        signal.raise_signal(signal.SIGINT)

sys.setprofile(interrupt)
sys.exit(cli.main())
"""


def test_ctrl_c_cannot_deadlock_on_a_case_with_run_lines(workspace):
    case = workspace.case(BLIND, run="env A=1 %run %s | %check %s")
    args = ("mutate", case, *REFERENCE, "--fault", "corrupts-last:kernel-extra")
    with workspace.start(*args, program=(sys.executable, "-c", UNLUCKY)) as process:
        try:
            output, _ = process.communicate(timeout=60)
        finally:
            process.kill()
    assert "1 fault in" in output or "interrupted" in output, output


def test_a_signal_stops_every_job_and_keeps_what_was_tried(workspace):
    flags = ("--jobs", 2, "--until", "every", "--out", "scores.json")
    with workspace.start("mutate", PADDING, *REFERENCE, *flags) as process:
        next(line for line in process.stdout if line.startswith("caught"))
        process.terminate()
        process.communicate(timeout=60)
    scores = json.loads((workspace.folder / "scores.json").read_text())
    assert scores["faults"] and len(scores["not_reached"]) > len(scores["faults"])
