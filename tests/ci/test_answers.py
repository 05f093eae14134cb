"""What functions answer to null, zero and interior arguments and in a capture: cases/answers."""

import re
from collections import Counter

import pytest

import write_answers
from cuconform import record
from cuconform.options import RunOptions
from cuconform.record import function_of
from cuconform.record.axes import parse_cells
from cuconform.suite import exit_code, run_suite
from cuconform.support import layout
from cuconform.upgrade.changes import Kind
from cuconform.upgrade.diff import diff_records
from project import LATEST, succeed

TABLE = write_answers.TABLE.read_text()
CASES = {layout.CASES / "answers" / name: text for name, text in write_answers.cases(TABLE).items()}
pytestmark = pytest.mark.xdist_group("answers")


def run(fault="", **only):
    if not fault:
        return run_suite(RunOptions(paths=list(CASES), driver="reference", only=only))
    settings = {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    wrapper = str(layout.built("faults/libcuda-faults.so"))
    return run_suite(RunOptions(paths=list(CASES), driver=wrapper, environment=settings, only=only))


def answers(result):
    return {
        (case.axes(cell)["call"], case.axes(cell)["probe"], observation.name): seen.value
        for case in result.cases
        if layout.CASES / case.name in CASES
        for observation in case.observations
        for seen in observation.values
        for cell in parse_cells(seen.cells)
    }


def statuses(result):
    return [status for case in result.cases for _, status in case.each_variant()]


@pytest.fixture(scope="module")
def ours():
    return run()


def test_the_cases_are_those_that_the_table_gives():
    stale = [path.name for path, text in CASES.items() if path.read_text() != text]
    assert not stale, "run tools/answers/write_answers.py"


def test_each_function_of_the_reference_has_a_call_or_a_reason(ours):
    symbols = succeed("nm", "--demangle", "--defined-only", layout.reference())
    defined = set(re.findall(r" reference::entry::(\w+)\(", symbols))
    probed = {call for call, _, _ in answers(ours)}
    excused = re.findall(r"^- (cu\w+): \w", TABLE, re.MULTILINE)
    # Revisions are counted, since the table and the symbols spell them differently.
    revisions = Counter(function_of(f"cu{name}", revised=False) for name in defined)
    assert Counter(function_of(each, revised=False) for each in [*probed, *excused]) == revisions


def test_each_probe_starts_from_a_call_that_succeeds(ours):
    valid = [seen for (_, *which), seen in answers(ours).items() if which == ["valid", "answer"]]
    assert valid
    assert [seen for seen in valid if not seen.endswith(": SUCCESS")] == []


def test_the_reference_answers_as_each_gpu_did_under_the_same_version_of_cuda(ours):
    records = map(record.read, LATEST)
    alike = [each for each in records if each.driver.api_version == ours.driver.api_version]
    assert alike
    mine = answers(ours)
    for theirs in alike:
        assert not theirs.driver.reference
        recorded = {(case.name, case.hash) for case in theirs.cases}
        assert {(case.name, case.hash) for case in ours.cases} <= recorded, "record the GPU again"
        there = answers(theirs)
        assert {
            key: (there[key], mine.get(key)) for key in there if there[key] != mine.get(key)
        } == {}
        # NVIDIA's driver has these only if its kernel module was loaded with an option.
        unheld = {call for call, _, _ in mine.keys() - there.keys()}
        assert all(re.fullmatch(r"cuStream(W\w+Value\d+|BatchMemOp)_v1", call) for call in unheld)


def test_another_answer_fails_nothing_and_is_a_change_to_diff():
    before = run(call=["cuMemHostUnregister"])
    after = run("no-effect:cuMemHostUnregister", call=["cuMemHostUnregister"], probe=["arg1:zero"])
    assert exit_code(after) == 0
    [change] = diff_records(before, after).of_kind(Kind.OBSERVATION)
    assert (change.before, change.after) == (
        "cuMemHostUnregister: INVALID_VALUE",
        "cuMemHostUnregister: SUCCESS",
    )


@pytest.mark.parametrize("kind", ["crash", "poison"])
def test_a_driver_may_die_of_invalid_arguments_and_is_spared_after_three(kind):
    invalid = [f"arg{number}:zero" for number in range(1, 6)]
    result = run(f"{kind}:cuLaunchKernel", call=["cuFuncLoad", "cuLaunchKernel"], probe=invalid)
    assert exit_code(result) == 0
    assert statuses(result) == ["pass"] + ["unsupported"] * 5
    assert sum(finding.not_run for case in result.cases for finding in case.findings) == 2


def test_a_driver_may_not_die_of_a_valid_call():
    result = run("crash:cuFuncGetName", call=["cuFuncGetName"], probe=["valid", "capture"])
    assert statuses(result) == ["crash", "crash"]


@pytest.mark.parametrize(("may_crash", "processes"), [("no", 1), ("yes", 2)])
def test_no_case_inherits_the_process_of_one_that_may_crash(workspace, may_crash, processes):
    case = f"""
        vary term may_crash in
          own-process {may_crash}
        end
        observe id print $term
        # CHECK: observed id
        """
    paths = [workspace.case(case, name) for name in ("a.test", "b.test")]
    cases = workspace.run(*paths, "--driver", "reference").record.cases
    assert len({each.observations[0].values[0].value for each in cases}) == processes
