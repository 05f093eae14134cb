"""Files that the latest release wrote still open whole. Known failures have tests of their own."""

import json
from pathlib import Path

import pytest

from cuconform import record
from cuconform.mutation.scores import Scores
from cuconform.record.schema import from_json, to_json

RELEASED = Path(__file__).parent / "released"
RECORD = RELEASED / "record.json"  # of the reference behind a fault, with two wrong cases added
BASELINES = sorted((RELEASED.parents[2] / "baselines").glob("h100-5*.json"))


def holds(whole, part):
    if isinstance(part, dict):
        return all(key in whole and holds(whole[key], item) for key, item in part.items())
    if isinstance(part, list):
        return len(whole) == len(part) and all(map(holds, whole, part))
    return whole == part


@pytest.mark.parametrize("path", [RECORD, *BASELINES[:1]], ids=lambda path: path.stem)
def test_a_record_is_written_back_with_nothing_lost(path):
    assert holds(json.loads(record.dumps(record.read(path))), json.loads(path.read_bytes()))


def test_mutation_results_are_written_back_with_nothing_lost():
    released = json.loads((RELEASED / "mutate.json").read_bytes())
    assert to_json(from_json(Scores, released)) == released


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["diff", RECORD, RECORD], "No regression"),
        (["rules", RECORD], "params/none.test crash"),
        (["expect", RECORD], "cuLaunchKernelEx"),
        (["report", RECORD, "--out", "r.html"], "r.html"),
    ],
    ids=["diff", "rules", "expect", "report"],
)
def test_commands_take_a_released_record(workspace, args, words):
    done = workspace.cuconform(*args)
    assert done.returncode in (0, 1) and words in done.stdout, done.stdout


def test_a_released_record_of_a_gpu_compares_with_todays_of_the_same_driver(workspace):
    pair = BASELINES[0], BASELINES[0].with_name("h200-580.178.04.json")
    assert "added: " in workspace.cuconform("diff", *pair).stdout
    assert workspace.cuconform("report", *pair, "--out", "r.html").returncode == 0


def test_a_run_line_that_failed_then_has_the_same_failure_now(workspace):
    workspace.cuconform("expect", RECORD, "--out", "known.toml")
    loads = """%python -c 'import ctypes; ctypes.CDLL("libcuda.so.1")'"""
    workspace.case("# CHECK: ok", "program.test", f"{loads} && false && echo ok | %check %s")
    done = workspace.run("program.test", "--driver", "reference", "--expect", "known.toml")
    assert (done.returncode, bool(done.record.cases[0].expected_failure)) == (0, True), done.stdout


def test_a_result_that_had_only_a_number_has_its_name():
    cases = record.read(BASELINES[0].with_name("h200-590.48.01.json")).cases
    [case] = [each for each in cases if each.name == "context/green-destroyed.test"]
    assert "STREAM_DETACHED" in repr(case.observations) and "ERROR_917" not in repr(case)


def test_a_finding_gets_the_facts_that_only_its_words_had():
    cases = {case.name: case for case in record.read(RECORD).cases}
    crash, program = (cases[name].findings[0] for name in ("params/none.test", "program.test"))
    assert (crash.kind, crash.repeat.path, crash.repeat.only) == (
        "death",
        "params/none.test",
        crash.example,
    )
    assert crash.repeat.flags == ["--driver", record.read(RECORD).driver.path]
    assert (program.kind, program.repeat.only) == ("program", {})


@pytest.mark.parametrize(
    ("status", "words", "facts"),
    [
        ("fail", "the driver does not export cuA_ptsz", {"kind": "missing", "missing": "cuA_ptsz"}),
        ("fail", "cuGetProcAddress does not find cuA at version 12000", {"kind": "revision"}),
        ("fail", "cuA returned NOT_SUPPORTED", {"kind": "result", "result": "NOT_SUPPORTED"}),
        ("fail", "the wait returned early", {"kind": "promise"}),
        ("crash", "it crashed\nbacktrace:\n  lib(+0x1)\n  lib(+0x2)", {"frame": "lib(+0x1)"}),
    ],
)
def test_each_kind_of_finding_is_told_from_its_words(workspace, status, words, facts):
    data = json.loads(RECORD.read_bytes())
    data["cases"][0]["findings"] = [{"status": status, "cause": words, "message": words}]
    [finding] = record.read(workspace.write("r.json", json.dumps(data))).cases[0].findings
    assert facts.items() <= vars(finding).items()
