"""No search faults a GPU unless it is allowed to. The reference stands in under --no-gpu-faults."""

import re
import threading
from types import SimpleNamespace

import pytest

from cuconform import cli
from cuconform.fuzz import campaign, kernels, programs
from cuconform.fuzz.batches import Batches, Entry, Unjudged
from cuconform.fuzz.history.program import History
from cuconform.fuzz.history.world import Setup
from cuconform.fuzz.program import COMPUTED_ADDRESSES, RESIZED_STACK, RISKY_SWITCH, case_text
from cuconform.fuzz.search import Listener, Plan, Tally, searching
from cuconform.litmus import case as litmus_case
from cuconform.options import RunOptions
from cuconform.runner import supervisor
from cuconform.support import layout


def storing(target):
    body = ["module params/store.ptx", "device out u32", f"launch store({target}, u32 1)"]
    return case_text("A store.", ["param.array.values"], [*body, "print out"], ["out = 2"])


FAULTS, IS_WRONG = storing("null"), storing("out")


def program(text, *simpler):
    return SimpleNamespace(text=lambda: text, simpler=lambda _: map(program, simpler))


@pytest.fixture
def search(tmp_path, monkeypatch):
    """Gives the record, and how many times the GPU faulted."""

    def run(generate, *, allowed):
        seen, real = [], supervisor.outcome_of
        monkeypatch.setattr(supervisor, "outcome_of", lambda e: seen.append(e.restart) or real(e))
        monkeypatch.setitem(programs.GENERATORS, "history", generate)
        plan = Plan(programs=2, kinds=("history",), findings=tmp_path)
        options = RunOptions(driver="reference", gpu_faults=allowed)
        with campaign.running(options, plan, Listener()) as record:
            return record, sum(seen)

    return run


@pytest.mark.parametrize("first", [FAULTS, IS_WRONG], ids=["searching", "shrinking"])
def test_the_first_fault_ends_a_search(search, tmp_path, first):
    record, faults = search(lambda _: program(first, FAULTS, FAULTS + "\n"), allowed=False)
    assert faults == 1
    assert record.gave_up == "the GPU faulted; --gpu-faults goes on after that"
    [path] = tmp_path.glob("gpu-fault-*.test")
    assert path.read_text() == FAULTS + "# REQUIRES: gpu-faults\n"
    assert len(list(tmp_path.iterdir())) == len({first, FAULTS})


def test_the_first_fault_ends_a_litmus_run(monkeypatch, capsys):
    monkeypatch.setattr(litmus_case, "write_case", lambda *_, **__: FAULTS)
    tests = sorted(map(str, layout.CASES.glob("model/litmus/*/*.litmus")))[:2]
    assert cli.main(["litmus", *tests, "--driver", "reference", "--no-gpu-faults"]) == 1
    assert capsys.readouterr().out.count("was stopped after the GPU faulted") >= 2


def test_a_batch_that_faults_is_kept_whole(tmp_path):
    code = ".visible .entry k(.param .u64 out, .param .u64 in) { .reg .b64 %p;"
    code += " mov.u64 %p, 0; st.global.u32 [%p], 1; }"
    entry = Entry("k", 75, f"//: kernel k 1 4\n//: out k 32 0 0 1\n{code}\n")
    options = RunOptions(driver="reference", gpu_faults=False)
    with searching(options, Plan(findings=tmp_path), Listener(), threading.Event()) as search:
        search.start()
        with pytest.raises(Unjudged):
            Batches(search, Tally()).wrong([entry])
    batch, case = sorted(tmp_path.iterdir())
    assert code in batch.read_text()
    assert f"compute {batch.name}\n" in case.read_text()
    assert case.read_text().endswith("# REQUIRES: gpu-faults\n")


def test_a_search_that_may_fault_goes_on(search):
    record, faults = search(lambda _: program(FAULTS), allowed=True)
    assert faults > 1 and not record.gave_up
    assert " --gpu-faults" in record.cases[1].findings[0].command


@pytest.mark.parametrize("allowed", [False, True])
def test_programs_are_steered_unless_faults_are_allowed(search, monkeypatch, allowed):
    avoided, real = [], History.without
    monkeypatch.setattr(History, "without", lambda *given: avoided.append(given[1]) or real(*given))
    search(lambda _: History(Setup(), ()), allowed=allowed)
    assert avoided == [set() if allowed else {RESIZED_STACK, RISKY_SWITCH}] * 2


def test_a_steered_kernel_computes_no_address():
    def computing(*avoided):
        entries = kernels.write_kernels(range(40), 0, [], 90, avoided)
        return [each for each in entries if re.search(r"\[%word\]", each.text)]

    assert computing() and not computing(COMPUTED_ADDRESSES)
