"""The generator of histories, its model, and steering."""

import itertools
import re

import pytest

from cuconform import record
from cuconform.cli.commands import fuzz
from cuconform.fuzz import campaign
from cuconform.fuzz.campaign import program_for
from cuconform.fuzz.history import shipped
from cuconform.fuzz.history.generator import write
from cuconform.fuzz.history.program import History
from cuconform.fuzz.history.steps import ACTIONS, Rounds, Step, Unsettled
from cuconform.fuzz.history.world import Race, Setup, World
from cuconform.fuzz.program import EARLY_UPLOAD, FAULTING, RESIZED_STACK
from cuconform.fuzz.search import Plan
from cuconform.options import RunOptions
from cuconform.record import CaseResult
from cuconform.support import layout
from cuconform.support.dice import Dice


def step(action, **choices):
    """With the plainest of the other choices."""
    return Step(action, {name: pool[0] for name, pool in ACTIONS[action].pools.items()} | choices)


def after(*steps, **setup):
    world = World(Setup(**setup))
    for each in steps:
        world.take(each)
    return world


def streams(how):
    return [step("new_stream", stream=name, how=how) for name in ("s1", "s2")]


FILL = step("allocate"), step("fill", stream="s1", value=1)


def test_renewed_fixed_histories_would_pass(workspace):
    for path, text in shipped.generated():
        assert path.is_file()
        workspace.write(f"renewed/{path.name}", text)
    done = workspace.run("renewed", "--driver", "reference")
    assert done.record.summary.statuses == {"pass": 4}, done.stdout


def test_a_read_needs_an_order_after_the_write():
    world = after(*streams("non-blocking"), step("new_event"), *FILL)
    for stream in ("s2", "legacy"):
        with pytest.raises(Race):
            world.take(step("check", stream=stream))
    world.play([step("record", stream="s1"), step("wait", stream="s2"), step("check", stream="s2")])
    assert world.checks == ["seen[0:1] = 1"]


@pytest.mark.parametrize(("family", "ordered"), [("null", True), ("null-ptsz", False)])
def test_only_the_legacy_stream_waits_for_a_blocking_one(family, ordered):
    world = after(*streams("blocking"), *FILL, stream=family)
    assert bool(world.play([step("check", stream="null")])) == ordered


def test_a_wait_binds_to_the_record_before_it():
    world = after(
        *streams("non-blocking"),
        step("new_event"),
        step("record", stream="s1"),
        step("wait", stream="s2"),
        step("hold", stream="s1"),
        step("record", stream="s1"),
        step("query_event"),
    )
    assert world.checks == ["e1 busy"]
    assert not world.play([step("probe", stream="s2")])
    assert len(world.play([step("wait", stream="s2"), step("probe", stream="s2")])) == 2


def test_each_thread_has_its_own_per_thread_stream():
    world = after(step("hold", stream="per-thread", thread=1))
    assert not world.play([step("probe", stream="per-thread", thread=2)])
    assert world.play([step("probe", stream="per-thread", thread=1)])


def test_a_refused_step_leaves_no_trace():
    world = after(*streams("non-blocking"), *FILL)
    body = list(world.body)
    with pytest.raises(Unsettled):
        world.take(step("allocate", thread=1))
    assert world.body == body


def test_like_rounds_are_written_once():
    steps = step("new_event"), Rounds((step("record"), step("await_event")), 300)
    assert (
        "repeat 300\n  record e1 on null\n  synchronize e1\nend" in History(Setup(), steps).text()
    )


def test_steering_drops_only_the_upload_that_the_barrier_alone_holds():
    def history(stream):
        upload = step("copy", target="a", source="b", stream=stream)
        memories = step("allocate"), step("allocate", target="b", how="pinned")
        steps = (*streams("blocking"), *memories, step("fill", target="b", stream="s1"), upload)
        return History(Setup(), steps)

    avoid = frozenset([EARLY_UPLOAD])
    assert history("legacy").suspect() == EARLY_UPLOAD
    assert "HtoD" in history("legacy").text()
    assert "HtoD" not in history("legacy").without(avoid).text()
    assert "HtoD" in history("s1").without(avoid).text()


def test_steering_keeps_the_stack_limit_only_while_there_is_an_executable():
    code = step("allocate"), step("fill", count=16), step("load"), step("await_all")
    graph = step("new_graph"), step("add_node"), step("instantiate")
    history = History(Setup(), (*code, step("limit_stack", how=1056), *graph))
    assert history.suspect() != RESIZED_STACK
    history = History(Setup(), (*history.steps, step("limit_stack", how=1040)))
    assert history.suspect() == RESIZED_STACK
    steered = history.without(frozenset([RESIZED_STACK])).text()
    assert re.findall(r"STACK_SIZE, (\d+)", steered) == ["1056"]


def test_steering_switches_a_node_off_only_once():
    code = step("allocate"), step("fill", count=16), step("load")
    graph = step("new_graph"), step("add_node"), step("instantiate")
    history = History(Setup(), (*code, *graph, *(step("enable_node", how=n) for n in (0, 1, 0))))
    assert re.findall(r"SetEnabled.*(\d)\)", history.text()) == ["0", "1", "0"]
    assert re.findall(r"SetEnabled.*(\d)\)", history.without(FAULTING).text()) == ["0", "1"]


def test_a_stream_need_not_be_idle_after_a_wait_for_an_unrecorded_event():
    idle = step("new_event"), step("new_stream", stream="s1"), step("await_stream", stream="s1")
    wait, query = step("wait", stream="s1"), step("query_stream", stream="s1")
    assert "s1 idle" in History(Setup(), (*idle, query)).text()
    text = History(Setup(), (*idle, wait, query)).text()
    assert "wait e1 on s1" in text and "s1 idle" not in text


def test_order_programs_steer_too():
    programs = [program_for(0, "order", number) for number in range(150)]
    risky = [program for program in programs if program.suspect() == EARLY_UPLOAD]
    assert risky
    for program in risky:
        steered = program.without(frozenset([EARLY_UPLOAD]))
        assert not steered.suspect()
        assert "# CHECK" in steered.text()


@pytest.mark.parametrize("personality", ["lazy", "reuse"])
def test_a_legal_driver_passes_every_action(workspace, personality):
    setups, untried = (Setup(), Setup("null-ptsz", "extra", passing="primary")), set(ACTIONS)
    for number in range(40):
        history = write(Dice(f"test {number}"), setups[number % 2], 700, contexts=2)
        taken = {each.action for each in history.steps if isinstance(each, Step)}
        if taken & untried:
            workspace.write(f"cases/{number}.test", history.text())
        if not (untried := untried - taken):
            break
    assert not untried
    flags = ["--driver", "reference", "--personality", personality, "--timeout-scale", 5]
    done = workspace.cuconform("run", "cases", *flags, env={"CUCONFORM_REFERENCE_STRICT": "1"})
    assert done.returncode == 0, done.stdout
    assert re.search(r" s: \d+ pass$", done.stdout, re.M)


def test_simpler_forms_lint(workspace):
    history = write(Dice("simpler"), Setup(), 150, contexts=1)
    for index, form in enumerate(itertools.islice(history.simpler({}), 0, 900, 23)):
        workspace.write(f"cases/{index}.test", form.text())
    done = workspace.cuconform("lint", "cases")
    assert done.returncode == 0, done.stdout


LIBRARY = layout.built("faults/libcuda-faults.so")


def faulty(fault):
    return {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}


def test_a_fault_shrinks_and_is_then_steered_round(workspace, monkeypatch):
    loads = [step("load", how="file", edition=edition) for edition in (0, 1)]
    core = [*loads, step("check", source="m1")]
    monkeypatch.setitem(
        campaign.GENERATORS,
        "history",
        lambda dice: History(Setup(), (*core, *write(dice, Setup(), 60).steps)),
    )
    env, findings = faulty("code-by-path:cuModuleLoad"), workspace.folder / "findings"
    plan = Plan(programs=3, seconds=600, kinds=("history",), findings=findings)
    kind, _ = campaign.run_campaign(RunOptions(driver=str(LIBRARY), environment=env), plan).cases
    assert sum(finding.count for finding in kind.findings if finding.status == "fail") == 1
    assert kind.observations[-1].values[0].value == "load file"
    [path] = findings.iterdir()
    assert path.read_text() == History(Setup(), tuple(core)).text()
    assert workspace.cuconform("run", path, "--driver", LIBRARY, env=env).returncode == 1
    assert workspace.cuconform("run", path, "--driver", "reference").returncode == 0


def test_expect_excuses_findings_and_steers_from_the_start(workspace):
    entries = {"fuzz/arguments-*": "ours", "copy/async-reads-behind-legacy.test": "theirs"}
    tables = (f'[[failure]]\ncase = "{case}"\nreason = "{why}"\n' for case, why in entries.items())
    known = workspace.write("known.toml", "format = 1\n" + "".join(tables))
    flags = ["--kind", "arguments", "--programs", 1, "--expect", known, "--out", "record.json"]
    done = workspace.cuconform("fuzz", "--driver", LIBRARY, *flags, env=faulty("no-padding"))
    assert done.returncode == 0, done.stdout
    assert f"later programs leave out {EARLY_UPLOAD}" in done.stdout
    cases = record.read(workspace.folder / "record.json").cases
    assert [(case.status, case.expected_failure) for case in cases] == [("fail", "ours")] * 2


def test_a_log_gets_a_line_of_progress(monkeypatch, capsys):
    monkeypatch.setattr(fuzz, "_PROGRESS_SECONDS", 0)
    fuzz._Progress().finished(CaseResult("a.test", "pass", [], 1))
    assert "s: 1 program, 0 findings" in capsys.readouterr().out
