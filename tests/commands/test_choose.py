"""`cuconform choose`, and what --quick and --thin make of a choice that is fresh, stale or lost."""

from contextlib import closing
from dataclasses import replace

import pytest

from cuconform.cases import choice, ranking, selection
from cuconform.cases.loader import Loader, require_cases
from cuconform.mutation import choosing
from cuconform.mutation.library import Fault
from cuconform.mutation.scores import Catch, Score
from cuconform.options import RunOptions

UPLOAD, CALLBACK = "copy/async-reads-behind-legacy.test", "sync/callback-after-fault.test"
SIZES, SCALARS = "params/sizes.test", "params/scalars.test"
FAULTS = [Fault(name, "", (), frozenset(), "violation", "", False) for name in ("one", "two")]


@pytest.fixture(scope="module")
def cases(tmp_path_factory):
    names = require_cases([])
    wanted = {p: n for p, n in names.items() if n.startswith("params/") or n in (UPLOAD, CALLBACK)}
    with closing(Loader(tmp_path_factory.mktemp("loader"))) as loader:
        return {name: loader.load(path, name) for path, name in wanted.items()}


def caught(fault, case, index):
    return Score(
        fault, "picked", "", "caught", [Catch(case.name, "", [case.description.axes(index)])]
    )


@pytest.fixture
def fresh(cases, monkeypatch):
    """'one' has a cheap catch, and 'two' a catch that costs more than all of --quick."""
    every = list(cases.values())
    chosen = choosing.carried_over(choice.Choice(), every, FAULTS)
    chosen.cases[SCALARS].start = 2 * choosing.QUICK_SECONDS
    choosing.add_catches(
        chosen, every, [caught("one", cases[SIZES], 77), caught("two", cases[SCALARS], 99)]
    )
    assert choosing.rank(chosen, every, FAULTS) <= choosing.QUICK_SECONDS + 0.1
    monkeypatch.setattr(choice, "shipped", lambda: chosen)
    return chosen


def sample(cases, **flag):
    chosen = selection.choose(list(cases.values()), RunOptions(**flag))
    return {each.case.name: each.variants for each in chosen}


def test_quick_takes_the_catches_that_it_can_afford_and_thin_takes_all(cases, fresh):
    quick, thin = sample(cases, quick=True), sample(cases, thin=True)
    assert choosing.caught_by_quick(fresh) == {"one"}
    assert (77 in quick[SIZES], SCALARS in quick) == (True, False)
    assert (77 in thin[SIZES], 99 in thin[SCALARS]) == (True, True)


@pytest.mark.parametrize("text", [None, "{", '{"cases": 3}'])
def test_thin_has_the_known_failures_though_the_choice_is_lost(cases, monkeypatch, tmp_path, text):
    if text:
        (tmp_path / "choice.json").write_text(text)
    monkeypatch.setattr(choice, "shipped", lambda: choice.read(tmp_path / "choice.json"))
    thin = sample(cases, thin=True)
    small = set(cases[UPLOAD].description.matching({"bytes": ["4"]}))
    assert small <= set(thin[UPLOAD])
    assert thin[CALLBACK] == cases[CALLBACK].description.matching({})


def test_quick_and_thin_begin_the_list_that_seconds_walks(cases, fresh):
    every = selection.choose(list(cases.values()), RunOptions())
    walk = [(case.name, index) for case, variants in ranking.ranked(every) for index in variants]
    assert sorted(walk) == sorted((case.name, n) for case, variants in every for n in variants)
    for flag in ("quick", "thin"):
        short = {(name, n) for name, some in sample(cases, **{flag: True}).items() for n in some}
        assert set(walk[: len(short)]) == short and len(short) < len(walk)


def test_thin_has_every_value_of_every_axis(cases, fresh):
    def values(variants):
        described = ((cases[name].description, some) for name, some in variants.items())
        sharing = (each for each in described if not each[0].isolated)
        return {value for case, some in sharing for n in some for value in case.axes(n).items()}

    assert values(sample(cases, thin=True)) == values(sample(cases))


def test_health_takes_no_case_that_a_gpu_has_not_timed(cases, fresh):
    assert ranking.suits_health(fresh, SCALARS)
    assert not ranking.suits_health(fresh, SIZES)


def test_quick_makes_no_gpu_fault(cases, fresh):
    assert CALLBACK not in sample(cases, quick=True)


def test_a_catch_outlives_the_renumbering_of_variants(cases, fresh):
    old = cases[SIZES].description
    turned = replace(cases[SIZES], description=replace(old, variants=old.variants[:9:-1]))
    now = {**cases, SIZES: turned}
    assert old.axes(77) in map(turned.description.axes, sample(now, quick=True)[SIZES])
    assert choosing.untried(choosing.carried_over(fresh, list(now.values()), FAULTS), FAULTS) == []


def test_a_stale_choice_is_noticed_and_still_serves(cases, fresh):
    assert choosing.why_stale(fresh, list(cases.values()), FAULTS) == []
    old = cases[SIZES].description
    cases = {
        **cases,
        SIZES: replace(cases[SIZES], description=replace(old, variants=old.variants[:70])),
    }
    every = list(cases.values())
    fresh.cases["params/gone.test"] = fresh.cases.pop(SCALARS)
    more = [*FAULTS, Fault("three", "", (), frozenset(), "violation", "", False)]
    assert sorted(choosing.why_stale(fresh, every, more)) == [
        "params/gone.test is gone",
        f"{SCALARS} is new",
        f"{SIZES} has lost variants",
        "the fault three is new",
    ]
    assert sample(cases, quick=True)[SCALARS]
    renewed = choosing.carried_over(fresh, every, more)
    assert choosing.untried(renewed, more) == more


def test_the_command_chooses_from_a_result_of_mutate(workspace):
    fault = ("--fault", "no-padding", "--jobs", 2, "--out", "scores.json")
    done = workspace.cuconform("mutate", "params/struct-padding", "--driver", "reference", *fault)
    assert done.returncode == 0, done.stdout
    done = workspace.cuconform("choose", "scores.json", "--file", "choice.json")
    assert choosing.caught_by_quick(choice.read(workspace.folder / "choice.json")) == {"no-padding"}
    assert (done.returncode, "The choice is stale" in done.stdout) == (1, True)


def test_the_command_refuses_what_is_no_result(workspace):
    done = workspace.cuconform("choose", workspace.write("a.json", "[]"), "--file", "choice.json")
    assert (done.returncode, "not a result of 'cuconform mutate'" in done.stdout) == (2, True)
    assert not (workspace.folder / "choice.json").exists()
