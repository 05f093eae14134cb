"""How strictly a transcript is held to its check lines."""

from pathlib import Path

import pytest

from cuconform.checking.checks import Check, resolve
from cuconform.checking.filecheck import FileCheck, Job, Mismatch
from cuconform.support.errors import CaseError


def job(checks, lines, defines=None, answers=()):
    parsed = []
    for number, text in enumerate(checks, 1):
        suffix, _, pattern = text.partition(" ") if text.startswith("-") else ("", "", text)
        parsed.append(Check("CHECK", suffix, pattern, number, 1))
    return Job(resolve(parsed, [], defines or {}, answers), tuple(lines))


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.setenv("FILECHECK_OPTS", "--ignore-case")
    return lambda *jobs: [FileCheck(tmp_path).check(Path("a.test"), jobs)[each] for each in jobs]


@pytest.mark.parametrize(
    ("checks", "lines", "mismatch"),
    [
        (["out = 5"], ["out = 5"], None),
        (["out = 5"], ["out = 57"], Mismatch(1, "out = 5", "out = 57")),
        (["out = 5"], ["OUT = 5"], Mismatch(1, "out = 5", "OUT = 5")),
        (["out = 5"], [], Mismatch(1, "out = 5", "")),
        (["a", "b"], ["a", "c"], Mismatch(2, "b", "c")),
        (["a", "a"], ["b", "a"], Mismatch(1, "a", "b")),
        (["a"], ["error", "a"], Mismatch(0, "", "error")),
        (["a"], ["a", "error"], Mismatch(0, "", "error")),
        (["-DAG a", "-DAG b"], ["b", "a"], None),
        (["-DAG a", "-DAG b"], ["b", "error", "a"], Mismatch(0, "", "error")),
        (["-COUNT-2 a"], ["a", "a"], None),
        (["-COUNT-2 a"], ["a", "a", "a"], Mismatch(0, "", "a")),
        (["-COUNT-2 a"], ["a", "b"], Mismatch(1, "a", "b")),
        (["-COUNT-2 a"], ["a", "error", "a"], Mismatch(0, "", "error")),
        (["-COUNT-2 a", "b", "a", "c"], ["a", "x", "b", "a", "c"], Mismatch(1, "a", "x")),
        (["-LABEL a", "-NEXT b"], ["a", "b"], None),
        (["x [[V:[0-9]+]]", "y [[V]]"], ["x 1", "y 2"], Mismatch(2, "y [[V]]", "y 2")),
    ],
)
def test_whole_lines_and_no_line_unchecked(check, checks, lines, mismatch):
    assert check(job(checks, lines)) == [mismatch]


def test_jobs_in_one_call_cannot_borrow_each_others_lines(check):
    jobs = [job(["a", "b"], lines) for lines in (["a"], ["b"], ["a", "b"], ["a", "b", "a"], [])]
    assert [mismatch is None for mismatch in check(*jobs)] == [False, False, True, False, False]


def test_vary_values_are_literal_and_can_be_summed(check):
    defines = {"v": "{{.*}}", "n": "4"}
    jobs = [job(["[[v]] [[#n+1]]"], [line], defines) for line in ("{{.*}} 5", "x 5", "{{.*}} 4")]
    assert [mismatch is None for mismatch in check(*jobs)] == [True, False, False]


def test_undecided_stands_in_only_for_a_trailing_answer(check):
    answers = ["waited", "overtook"]
    jobs = [
        job([pattern], [line], answers=answers)
        for pattern, line in [
            ("b waited", "b undecided"),
            ("b {{waited|overtook}}", "b undecided"),
            ("b waited", "c undecided"),
            ("b waited", "b overtook"),
            ("b 5", "b undecided"),
        ]
    ]
    assert [mismatch is None for mismatch in check(*jobs)] == [True, True, False, False, False]


def test_a_bad_pattern_is_the_cases_mistake(check):
    with pytest.raises(CaseError, match=r"a\.test:2:1: error: invalid regex"):
        check(job(["a", "{{(}}"], ["a"]))
