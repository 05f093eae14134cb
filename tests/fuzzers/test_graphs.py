"""Generated graphs, the features that programs draw, and a search in several processes."""

import multiprocessing
import re
import signal

import pytest

from cuconform.fuzz import campaign
from cuconform.fuzz.history.policy import GRAPHS
from cuconform.fuzz.history.program import History
from cuconform.fuzz.history.steps import plainest as step
from cuconform.fuzz.history.world import Setup, World
from cuconform.fuzz.program import (
    CHANGED_WHILE_OFF,
    DESTROYED_IN_FLIGHT,
    RISKY_SWITCH,
    SWITCHED_OFF_TWICE,
)
from cuconform.fuzz.programs import program_for
from cuconform.fuzz.search import Listener, Plan
from cuconform.options import RunOptions
from cuconform.support import layout

SHEET = Setup(GRAPHS, args="params", lookup="dlsym", words=64)
FILLED = step("allocate"), step("fill", count=16)


def node(label, reads, **choices):
    return step("add_node", node=label, at=label, start=reads, **choices)


def switches(history):
    return re.findall(r"SetEnabled.*(\d)\)", history.text())


def test_nodes_that_share_a_word_are_joined_and_no_others():
    world = World(SHEET)
    world.play([*FILLED, node(1, 0), node(2, 1), node(3, 1), node(4, 2, count=2), node(1, 9)])
    assert [each.after for each in world.context.graphs["g1"].nodes] == [
        [],
        [0],
        [0],
        [2, 1],
        [2, 1],
    ]


def test_an_update_that_would_race_is_refused():
    def updated(reads):
        steps = (*FILLED, node(1, 0), node(2, 0), node(3, 1), step("instantiate"))
        return (
            "ExecKernel"
            in History(SHEET, (*steps, step("update_node", node=3, how=1, start=reads))).text()
        )

    assert [updated(reads) for reads in (0, 1, 2)] == [True, True, False]


def test_only_a_kernel_that_survives_wrong_arguments_is_switched_off_twice():
    def history(how, setup=SHEET):
        built = (*FILLED, node(1, 0, how=how), step("instantiate"))
        return History(setup, (*built, *[step("enable_node")] * 3))

    safe = frozenset([RISKY_SWITCH])
    assert switches(history("add").without(safe)) == ["0", "1", "0"]
    assert switches(history("add", SHEET._replace(words=16)).without(safe)) == ["0", "1"]
    assert switches(history("D32").without(safe)) == []
    assert history("add").suspect() == SWITCHED_OFF_TWICE


def test_a_program_that_may_lose_arguments_has_a_key_of_its_own(workspace):
    def history(value):
        built = (*FILLED, node(1, 0), node(2, 1), step("instantiate"))
        off = step("update_node", node=1, value=value), step("enable_node", node=1)
        return History(SHEET, (*built, *off, step("replay"), step("check", count=16)))

    keys = [set(re.findall(r"0x\w+", history(value).text())) for value in (1, 2)]
    assert [len(each) for each in keys] == [1, 1] and keys[0] != keys[1]
    assert history(1).suspect() == CHANGED_WHILE_OFF
    steered = history(1).without(frozenset([CHANGED_WHILE_OFF])).text()
    assert "replay" not in steered and "module fuzz/add.ptx" in steered
    path = workspace.write("a.test", history(1).text())
    assert workspace.run(path, "--driver", "reference").returncode == 0


def test_steering_does_not_upload_a_node_that_is_updated_and_off():
    built = (*FILLED, node(1, 0), step("instantiate"), step("update_node", node=1, value=1))
    history = History(SHEET, (*built, step("enable_node", node=1), step("upload")))
    assert "cuGraphUpload" in history.text()
    assert "cuGraphUpload" not in history.without(frozenset([CHANGED_WHILE_OFF])).text()


@pytest.mark.parametrize(("between", "destroyed"), [("upload", False), ("await_stream", True)])
def test_steering_keeps_an_executable_whose_host_nodes_may_run(between, destroyed):
    built = step("allocate", how="pinned"), step("store", count=16), node(1, 0, how="increment")
    steps = (*built, *map(step, ("instantiate", "replay", between, "destroy_executable")))
    steered = History(SHEET, steps).without(frozenset([DESTROYED_IN_FLIGHT]))
    assert ("destroy x1" in steered.text()) == destroyed


@pytest.mark.parametrize(("how", "launched"), [("Empty", False), ("add", True)])
def test_a_child_graph_is_launched_only_if_it_does_some_work(how, launched):
    built = node(1, 0, graph="g2", how=how), node(2, 0, how="child"), step("instantiate")
    assert ("replay" in History(SHEET, (*FILLED, *built, step("replay"))).text()) == launched


@pytest.mark.parametrize(("how", "added"), [("clone", False), ("add_node", True)])
def test_a_graph_that_has_been_cloned_gets_no_conditional_node(how, added):
    steps = (*FILLED, node(1, 0), step(how, graph="g2"), node(2, 0, how="conditional"))
    assert ("CONDITIONAL" in History(SHEET, steps).text()) == added


def test_a_legal_driver_passes_every_feature(workspace):
    """In the smallest programs that have them, with work that starts late and in any order."""
    changed = "Kernel", "Memset", "Memcpy", "ChildGraph"
    untried = {
        *(f"Add{kind}Node" for kind in (*changed, "Host", "BatchMemOp", "Empty", "MemAlloc")),
        *(f"Exec{kind}NodeSet" for kind in changed),
        *("EventRecordNode", "EventWaitNode"),
        *("CONDITIONAL", "&lane", "cuMemMap", "cuMemPoolCreate", "greenway", "threads "),
        *("SetEnabled", "cuGraphUpload", "FindInClone", "\nupdate ", "hold "),
    }
    for number in range(300):
        if not untried:
            break
        program = program_for(1, "graphs", number)
        if program.setup.words < 60:
            text = program.text()
            if met := {each for each in untried if each in text}:
                workspace.write(f"cases/{number}.test", text)
                untried -= met
    assert not untried
    flags = ["--driver", "reference", "--personality", "random", "--timeout-scale", 5]
    done = workspace.run("cases", *flags, env={"CUCONFORM_REFERENCE_STRICT": "1"})
    assert set(done.record.summary.statuses) == {"pass"}, done.stdout


@pytest.mark.parametrize("words", [2**14 + 4, pytest.param(2**30 + 4, marks=pytest.mark.full)])
def test_each_end_of_a_mapped_range_has_blocks_of_its_own(workspace, words):
    steps = step("allocate", how="virtual", large=True), step("fill", count=16)
    steps += step("fill", at=15, value=1), step("check", count=16), step("free")
    text = History(Setup(args="params", lookup="dlsym", size=words), steps).text()
    assert f"cuMemsetD32Async(a, 7, {words}, null)" in text
    assert text.endswith("= 7 7 7 7 7 7 7 7\n# CHECK: seen[0:8] = 7 7 7 7 7 7 7 1\n")
    assert workspace.run(workspace.write("a.test", text), "--driver", "reference").returncode == 0


def faulty(fault):
    variables = {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    return RunOptions(driver=str(layout.built("faults/libcuda-faults.so")), environment=variables)


class Heard(Listener):
    def __init__(self):
        self.events = []

    def finished(self, result):
        self.events.append(result.status)

    def found(self, found):
        self.events.append("found")


@pytest.mark.full
def test_the_search_goes_on_while_a_failure_shrinks_and_that_explains_the_others(tmp_path):
    plan = Plan(programs=24, seconds=600, kinds=("graphs",), findings=tmp_path, jobs=2)
    options = faulty("captured-launch-also-runs")
    with campaign.running(options, plan, heard := Heard()) as record:
        kind = record.cases[0]
    assert heard.events.count("fail") > 1
    assert heard.events.index("found") > heard.events.index("fail") + 1
    assert "it passes without what a finding has: capture" in [f.cause for f in kind.findings]


def test_an_interrupt_reaches_the_process_that_shrinks(tmp_path):
    class Interrupter(Heard):
        def finished(self, result):
            if result.failed:
                signal.raise_signal(signal.SIGINT)

    plan = Plan(kinds=("arguments",), findings=tmp_path, jobs=2)
    with campaign.running(faulty("no-padding"), plan, Interrupter()) as record:
        assert record.incomplete == "interrupted"
        assert multiprocessing.active_children()  # the record does not wait for them
    assert not multiprocessing.active_children()
    assert record.cases[1].status == "fail" and list(tmp_path.iterdir())
