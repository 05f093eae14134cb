"""The shipped suite on the reference driver, and against the records of real GPUs."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase

import pytest

from cuconform import record
from cuconform.cases import features, functions
from cuconform.cases.catalogue import Catalogue
from cuconform.cases.directives import read_directives
from cuconform.judging import accepted
from cuconform.options import PERSONALITIES, RunOptions
from cuconform.profiles import model as profiles
from cuconform.record.model import REQUIRED_LEVELS, function_of
from cuconform.suite import exit_code, run_suite
from cuconform.support import layout
from project import LATEST, ROOT, only_with_full
from records import verdict_of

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
    return verdict_of(result)


def differences(ours, theirs):
    """The cases compared, and each way in which a variant of one differs.

    A case that has been edited since the record was made is another case, and is left out.
    """
    recorded = {(case.name, case.hash) for case in theirs.cases}
    here = {
        case.name: case
        for case in ours.cases
        if is_required(case, ours.rules) and (case.name, case.hash) in recorded
    }
    compared, found = set(), set()
    for case in theirs.cases:
        # A GPU or driver that is too old for a case has no result for it.
        if case.name not in here or case.status == "unsupported" or not runs_anywhere(case):
            continue
        compared.add(case.name)
        statuses = {frozenset(a.items()): status for a, status in here[case.name].each_variant()}
        for axes, status in case.each_variant():
            mine = statuses.get(frozenset(axes.items()), here[case.name].status)
            if status not in (mine, "unsupported"):
                found.add((case.name, f"{status} there and {mine} here"))
    return compared, found


def decided(options):
    """A busy machine can leave a case undecided. No other verdict gets a second try."""
    result = run_suite(options)
    for index, case in enumerate(result.cases):
        if case.status == "inconclusive":
            patient = replace(options, paths=[layout.CASES / case.name], timeout_scale=4)
            [result.cases[index]] = run_suite(patient).cases
    return result


@pytest.fixture(scope="module")
def whole():
    return decided(ON_REFERENCE)


@pytest.mark.xdist_group("whole-suite")
class TestTheWholeSuite:
    def test_every_case_that_needs_no_toolkit_or_gpu_passes(self, whole):
        assert exit_code(whole) == 0, report(whole)
        others = [case for case in whole.cases if case.status != "pass"]
        assert {case.name: case.status for case in others if runs_anywhere(case)} == {}
        assert len(whole.cases) == len(list(layout.CASES.rglob("*.test")))

    def test_the_cases_call_what_frameworks_do_and_most_of_the_header(self, whole):
        used = [symbol for name in profiles.shipped() for symbol in profiles.read(name).functions]
        wanted = {function_of(symbol, revised=False) for symbol in used}
        called = {function_of(symbol, revised=False) for symbol in whole.functions}
        assert len(wanted) > 80
        assert wanted <= called
        assert len(called) >= 300

    def test_the_manual_accounts_for_each_function_that_is_not_called(self, whole):
        areas = functions.uncalled(functions.by_area(), whole.functions)
        uncalled = {name for names in areas.values() for name in names}
        patterns = functions_under("Left out") + functions_under("Only on a GPU")
        header = [name for names in functions.by_area().values() for name in names]
        assert {name for name in header for p in patterns if fnmatchcase(name, p)} == uncalled

    @pytest.mark.parametrize("path", LATEST, ids=lambda path: path.stem)
    def test_required_results_equal_those_of_a_real_gpu(self, whole, path, pinned):
        theirs = record.read(path)
        assert not theirs.driver.reference and not theirs.incomplete
        compared, found = differences(whole, theirs)
        required = {case.name for case in whole.cases if is_required(case, whole.rules)}
        pinned(f"not-compared-{path.stem}", required - compared)
        accepted.Expected().mark(theirs.driver, theirs.cases)
        violations = [case.name for case in theirs.cases if case.expected_failure]
        # The reference lacks room for real sizes, and a record keeps what has since been mended.
        pinned(f"differing-{path.stem}", {f"{n}: {how}" for n, how in found if n not in violations})

    def test_one_differing_variant_is_noticed(self, whole):
        [case] = [case for case in whole.cases if case.name == "params/struct-padding.test"]
        changed = replace(case, verdicts=case.verdicts.replace("p", "f", 1))
        assert differences(whole, replace(whole, cases=[changed]))[1] == {
            (case.name, "fail there and pass here")
        }
        edited = replace(changed, hash="of another text")
        assert differences(whole, replace(whole, cases=[edited])) == (set(), set())


OVERLAPPING = [name for name in PERSONALITIES if name not in ("prompt", "serial", "mirror")]


def not_passing(result):
    return {case.name for case in result.cases if case.status != "pass" and runs_anywhere(case)}


@pytest.mark.parametrize("personality", only_with_full(OVERLAPPING, but=["lazy"]))
def test_every_case_passes_under_another_personality(personality, pytestconfig):
    options = replace(ON_REFERENCE, personality=personality, thin=not pytestconfig.option.full)
    result = decided(options)
    assert personality in result.gpu.name
    assert not_passing(result) == set(), report(result)


# The mirror compares all page-locked memory at every step, so it gets the smaller sample.
@pytest.mark.full
@pytest.mark.parametrize(("personality", "sample"), [("serial", "thin"), ("mirror", "quick")])
def test_no_case_fails_where_gates_cannot_work(personality, sample, pinned):
    result = run_suite(replace(ON_REFERENCE, personality=personality, **{sample: True}))
    assert personality in result.gpu.name
    assert exit_code(result, allow_inconclusive=True) == 0, report(result)
    pinned(f"undecided-{personality}", not_passing(result))
