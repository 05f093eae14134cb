"""The shipped suite on the reference driver, and against the records of real GPUs."""

import json
import re
from dataclasses import replace
from fnmatch import fnmatchcase

import pytest

from cuconform import record
from cuconform.cases import features, functions
from cuconform.cases.catalogue import Catalogue
from cuconform.cases.directives import read_directives
from cuconform.console import display
from cuconform.judging import accepted
from cuconform.options import PERSONALITIES, RunOptions
from cuconform.record.model import REQUIRED_LEVELS, function_of
from cuconform.suite import exit_code, run_suite
from cuconform.support import layout
from project import ROOT

ON_REFERENCE = RunOptions(driver="reference", peers=["all"])


def requirements(case):
    path = layout.CASES / case.name
    requires = read_directives(path, Catalogue().visible_from(path.parent)).conditions["REQUIRES"]
    return set(features.WORD.findall(" ".join(requires)))


def runs_anywhere(case):
    return requirements(case).isdisjoint({"gpu", *features.TOOLS})


def functions_under(heading):
    """The names and patterns in one section of the manual's page on coverage."""
    section = (ROOT / "docs" / "coverage.md").read_text().partition(f"### {heading}\n")[2]
    return re.findall(r"`(cu[A-Z*][\w*]*)`", section.partition("\n#")[0])


def is_required(case, rules):
    return any(rules[name].level in REQUIRED_LEVELS for name in case.rules)


def report(result):
    return "\n".join(line.text for line in display.report(result, verbose=False))


def gpu_records():
    paths = sorted((ROOT / "baselines").rglob("*.json"))
    return [path for path in paths if {"driver", "cases"} <= set(json.loads(path.read_bytes()))]


def differences(ours, theirs):
    """The cases compared, and the first differing variant of each that differs.

    A case that has been edited since the record was made is another case, and is left out.
    """
    recorded = {(case.name, case.hash) for case in theirs.cases}
    here = {
        case.name: case
        for case in ours.cases
        if is_required(case, ours.rules) and (case.name, case.hash) in recorded
    }
    compared, found = set(), {}
    for case in theirs.cases:
        # A GPU or driver that is too old for a case has no result for it.
        if case.name not in here or case.status == "unsupported" or not runs_anywhere(case):
            continue
        compared.add(case.name)
        statuses = {frozenset(a.items()): status for a, status in here[case.name].each_variant()}
        for axes, status in case.each_variant():
            mine = statuses.get(frozenset(axes.items()), here[case.name].status)
            if status not in (mine, "unsupported"):
                found.setdefault(case.name, f"{status} there and {mine} here, with {axes}")
    return compared, found


@pytest.fixture(scope="module")
def whole():
    result = run_suite(ON_REFERENCE)
    # A busy machine can leave a case undecided. No other verdict gets a second try.
    for index, case in enumerate(result.cases):
        if case.status == "inconclusive":
            patient = replace(ON_REFERENCE, paths=[layout.CASES / case.name], timeout_scale=4)
            [result.cases[index]] = run_suite(patient).cases
    return result


@pytest.mark.xdist_group("whole-suite")
class TestTheWholeSuite:
    def test_every_case_that_needs_no_toolkit_or_gpu_passes(self, whole):
        assert exit_code(whole) == 0, report(whole)
        others = [case for case in whole.cases if case.status != "pass"]
        assert {case.name: case.status for case in others if runs_anywhere(case)} == {}
        assert len(whole.cases) == len(list(layout.CASES.rglob("*.test")))

    def test_the_cases_call_what_frameworks_do_and_most_of_the_header(self, whole):
        lines = (ROOT / "tests" / "ci" / "framework-functions.txt").read_text().splitlines()
        wanted = {line for line in lines if not line.startswith("#")}
        called = {function_of(symbol, revised=False) for symbol in whole.functions}
        assert len(wanted) == 106
        assert wanted - called == set()
        assert len(called) >= 300

    def test_the_manual_accounts_for_each_function_that_is_not_called(self, whole):
        areas = functions.uncalled(functions.by_area(), whole.functions)
        uncalled = {name for names in areas.values() for name in names}
        patterns = functions_under("Left out") + functions_under("Only on a GPU")
        header = [name for names in functions.by_area().values() for name in names]
        assert {name for name in header for p in patterns if fnmatchcase(name, p)} == uncalled

    @pytest.mark.parametrize("path", gpu_records(), ids=lambda path: path.stem)
    def test_required_results_equal_those_of_a_real_gpu(self, whole, path):
        theirs = record.read(path)
        assert not theirs.driver.reference and not theirs.incomplete
        compared, found = differences(whole, theirs)
        required = [case for case in theirs.cases if is_required(case, theirs.rules)]
        assert len(compared) > len(required) * 3 / 4, "too many cases have changed; record it again"
        accepted.Expected().mark(theirs.driver, theirs.cases)
        violations = [case.name for case in theirs.cases if case.expected_failure]
        assert {name: how for name, how in found.items() if name not in violations} == {}

    def test_one_differing_variant_is_noticed(self, whole):
        [case] = [case for case in whole.cases if case.name == "params/struct-padding.test"]
        changed = replace(case, verdicts=case.verdicts.replace("p", "f", 1))
        assert list(differences(whole, replace(whole, cases=[changed]))[1]) == [case.name]
        edited = replace(changed, hash="of another text")
        assert differences(whole, replace(whole, cases=[edited])) == (set(), {})


@pytest.mark.parametrize("personality", [name for name in PERSONALITIES if name != "prompt"])
def test_no_case_fails_under_another_personality(personality, pytestconfig):
    # The mirror compares all page-locked memory at every step, so it gets the smaller sample.
    sample = (
        {} if pytestconfig.option.full else {"quick" if personality == "mirror" else "thin": True}
    )
    result = run_suite(replace(ON_REFERENCE, personality=personality, **sample))
    assert exit_code(result, allow_inconclusive=True) == 0, report(result)
    assert personality in result.gpu.name
    assert result.summary.statuses["pass"] > result.summary.cases / 4
