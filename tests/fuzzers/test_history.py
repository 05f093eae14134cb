"""The generator of histories, its model, and steering."""

import itertools
import re
from types import SimpleNamespace

import pytest

from cuconform import record
from cuconform.cli.commands import fuzz
from cuconform.fuzz import campaign, programs
from cuconform.fuzz.history import shipped
from cuconform.fuzz.history.generator import write
from cuconform.fuzz.history.policy import HISTORY, ORDER
from cuconform.fuzz.history.program import History
from cuconform.fuzz.history.steps import ACTIONS, Unsettled
from cuconform.fuzz.history.steps import plainest as step
from cuconform.fuzz.history.world import Race, Setup, World
from cuconform.fuzz.program import (
    EARLY_UPLOAD,
    EVENTS_BEHIND_LEGACY,
    FAULTING,
    RESIZED_STACK,
    case_text,
)
from cuconform.fuzz.programs import program_for
from cuconform.fuzz.search import Listener, Plan
from cuconform.options import RunOptions
from cuconform.record import CaseResult
from cuconform.support import layout
from cuconform.support.dice import Dice
from cuconform.support.errors import CannotJudge

ONE = Setup(args="params", lookup="dlsym")


def after(*steps, **setup):
    world = World(ONE._replace(**setup))
    for each in steps:
        world.take(each)
    return world


def streams(how):
    return [step("new_stream", stream=name, how=how) for name in ("s1", "s2")]


FILL = step("allocate"), step("fill", stream="s1", value=1)


def test_renewed_fixed_histories_would_pass(workspace):
    for name, text in shipped.generated().items():
        assert (layout.CASES / f"history/{name}.test").is_file()
        workspace.write(f"renewed/{name}.test", text)
    done = workspace.run("renewed", "--driver", "reference")
    assert done.record.summary.statuses == {"pass": 10}, done.stdout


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
    world.play([step("check", stream="null")])
    assert bool(world.checks) == ordered


def test_a_refused_step_leaves_no_trace():
    world = after(*streams("non-blocking"), *FILL)
    body = list(world.body)
    with pytest.raises(Unsettled):
        world.take(step("allocate", thread=1))
    assert world.body == body


def test_like_rounds_are_written_once():
    steps = step("new_event"), step("mark"), step("record"), step("await_event")
    steps += (step("again", times=300),)
    assert "repeat 300\n  record e1 on null\n  synchronize e1\nend" in History(ONE, steps).text()


def test_steering_drops_only_the_upload_that_the_barrier_alone_holds():
    def history(stream):
        upload = step("copy", target="a", source="b", stream=stream)
        memories = step("allocate"), step("allocate", target="b", how="pinned")
        steps = (*streams("blocking"), *memories, step("fill", target="b", stream="s1"), upload)
        return History(ONE, steps)

    avoid = frozenset([EARLY_UPLOAD])
    assert history("legacy").suspect() == EARLY_UPLOAD
    assert "HtoD" in history("legacy").text()
    assert "HtoD" not in history("legacy").without(avoid).text()
    assert "HtoD" in history("s1").without(avoid).text()


@pytest.mark.parametrize(("work", "awaited"), [("event", False), ("kernel", True)])
def test_steering_awaits_a_stream_behind_the_legacy_one_only_after_device_work(work, awaited):
    steps = (*streams("blocking"), step("hold"), step("submit", stream="s1", how=work))
    history = History(ONE, (*steps, step("await_stream", stream="s1", how="watch")))
    assert "watch" in history.text()
    assert ("watch" in history.without(frozenset([EVENTS_BEHIND_LEGACY])).text()) == awaited


def test_steering_keeps_the_stack_limit_only_while_there_is_an_executable():
    code = step("allocate"), step("fill", count=16), step("load"), step("await_all")
    graph = step("add_node", how="launch"), step("instantiate")
    history = History(ONE, (*code, step("limit_stack", how=1056), *graph))
    assert history.suspect() != RESIZED_STACK
    history = History(ONE, (*history.steps, step("limit_stack", how=1040)))
    assert history.suspect() == RESIZED_STACK
    steered = history.without(frozenset([RESIZED_STACK])).text()
    assert re.findall(r"STACK_SIZE, (\d+)", steered) == ["1056"]


def test_steering_switches_a_node_off_only_once():
    code = step("allocate"), step("fill", count=16), step("load")
    graph = step("add_node", how="launch"), step("instantiate")
    history = History(ONE, (*code, *graph, *[step("enable_node")] * 3))
    assert re.findall(r"SetEnabled.*(\d)\)", history.text()) == ["0", "1", "0"]
    assert re.findall(r"SetEnabled.*(\d)\)", history.without(frozenset(FAULTING)).text()) == [
        "0",
        "1",
    ]


def test_order_programs_steer_too():
    programs = (program_for(0, "order", number) for number in range(150))
    risky = next(program for program in programs if program.suspect() == EARLY_UPLOAD)
    steered = risky.without(frozenset([EARLY_UPLOAD]))
    assert steered.suspect() != EARLY_UPLOAD
    assert "# CHECK" in steered.text()


def test_only_a_gate_that_is_still_shut_counts():
    for how, probed in (("blocking", 2), ("non-blocking", 1)):
        made = (
            step("new_stream", stream="s1", how="blocking"),
            step("new_stream", stream="s2", how=how),
        )
        world = after(*made, step("hold", stream="s1"), step("hold", stream="s2"), step("probe"))
        world.play([step("release_one", stream="s1"), step("probe_again")])
        assert world.checks == ["work waited"] * probed


def test_what_the_documents_leave_open_is_never_asked():
    def answers(gate, *steps, held="s1"):
        world = after(*streams("blocking"), step("hold", stream=held, how=gate))
        world.play(steps)
        return world.checks

    assert answers("", step("await_stream", how="watch")) == ["synchronize blocked"]
    assert not answers("", step("await_stream", stream="s1", how="watch"), held="legacy")
    assert answers("kernel", step("query_stream", stream="s1")) == ["s1 busy"]
    assert not answers("host-function", step("query_stream", stream="s1"))
    assert not answers("callback", step("probe", how="host-function"))
    assert not answers("", step("new_stream", stream="s1"), step("probe"))


def test_an_order_program_names_the_spellings_and_the_rules_that_it_rests_on():
    def lines(**probe):
        steps = streams("blocking")[0], step("hold", stream="s1"), step("probe", **probe)
        return History(Setup(ORDER), steps).text().splitlines()

    _, rules, _, _, only, *rest = lines(stream="default")
    assert rules == "# RULES: entry.null.legacy order.legacy.after_blocking"
    assert only.startswith("only stream in null legacy legacy-ptsz because")
    work = ["submit kernel on default as work", "probe work"]
    assert rest == ["stream s1 blocking", "hold s1", *work, "", "# CHECK: work waited"]
    # A synchronous call follows the family, and a created stream neither.
    assert lines(how="cuMemcpyDtoH")[4].startswith("only stream in null legacy per-thread because")
    assert lines(stream="s1")[4] == "stream s1 blocking"


def test_every_action_is_in_a_policy():
    said = [ORDER.opening, *(phrase for feature in HISTORY.features for phrase in feature)]
    phrased = {each.action for phrase in said for each in phrase} - {"grow"}
    assert {*HISTORY.weights, *ORDER.weights, *phrased, "mark", "again"} == set(ACTIONS)


@pytest.mark.parametrize("personality", ["lazy", "reuse"])
def test_a_legal_driver_passes_every_action(workspace, personality):
    setups = ONE._replace(passing="created"), ONE._replace(stream="null-ptsz", passing="primary")
    untried = set(ACTIONS) - {*ORDER.weights, "declare"} | set(HISTORY.weights)
    for number in range(60):
        history = write(Dice(f"test {number}"), setups[number % 2], 300)
        taken = {each.action for each in history.steps}
        if taken & untried:
            workspace.write(f"cases/{number}.test", history.text())
        if not (untried := untried - taken):
            break
    assert not untried
    flags = ["--driver", "reference", "--personality", personality, "--timeout-scale", 5]
    done = workspace.cuconform("run", "cases", *flags, env={"CUCONFORM_REFERENCE_STRICT": "1"})
    assert done.returncode == 0, done.stdout
    assert re.search(r" s: \d+ pass$", done.stdout, re.M)


def test_a_history_may_reset_the_primary_context_that_the_last_one_used(workspace):
    graph = step("allocate"), step("fill", count=16), step("load")
    graph += step("add_node", how="launch"), step("instantiate"), step("replay"), step("check")
    again = step("new_context"), step("pop"), step("new_context")
    workspace.write("cases/a.test", History(ONE, graph).text())
    workspace.write("cases/b.test", History(ONE._replace(passing="primary"), again + graph).text())
    done = workspace.run("cases", "--driver", "reference", env={"CUCONFORM_REFERENCE_STRICT": "1"})
    assert done.record.summary.statuses == {"pass": 2}, done.stdout


def test_simpler_forms_lint(workspace):
    history = write(Dice("simpler"), ONE._replace(passing="created"), 150)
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
        programs.GENERATORS,
        "history",
        lambda dice: History(ONE, (*core, *write(dice, ONE, 60).steps)),
    )
    env, findings = faulty("code-by-path:cuModuleLoad"), workspace.folder / "findings"
    plan = Plan(programs=3, seconds=600, kinds=("history",), findings=findings)
    options = RunOptions(driver=str(LIBRARY), environment=env)
    with campaign.running(options, plan, Listener()) as result:
        kind, _ = result.cases
    assert sum(finding.count for finding in kind.findings if finding.status == "fail") == 1
    assert kind.observations[-1].values[0].value == "load file"
    [path] = findings.iterdir()
    assert path.read_text() == History(ONE, tuple(core)).text()
    assert workspace.cuconform("run", path, "--driver", LIBRARY, env=env).returncode == 1
    assert workspace.cuconform("run", path, "--driver", "reference").returncode == 0


def test_a_clone_that_is_its_original_fails_even_after_a_gate(workspace):
    """Destroying it then looks like a mistake of the case."""
    graph = step("allocate"), step("add_node"), step("clone", graph="g2"), step("new_graph")
    gate = step("hold"), step("probe"), step("release")
    path = workspace.write("a.test", History(ONE, (*gate, *graph, step("clone"))).text())
    done = workspace.cuconform(
        "run", path, "--driver", LIBRARY, env=faulty("clone-is-the-original")
    )
    assert done.returncode == 1, done.stdout


def test_expect_excuses_findings_and_steers_from_the_start(workspace):
    entries = {"fuzz/arguments-*": "ours", "copy/async-reads-behind-legacy.test": "theirs"}
    tables = (f'[[failure]]\ncase = "{case}"\nreason = "{why}"\n' for case, why in entries.items())
    known = workspace.write("known.toml", "format = 1\n" + "".join(tables))
    flags = ["--programs", 1, "--expect", known, "--out", "record.json"]
    done = workspace.cuconform("fuzz", "--driver", LIBRARY, *flags, env=faulty("no-padding"))
    assert done.returncode == 0, done.stdout
    assert f"later programs leave out {EARLY_UPLOAD}" in done.stdout
    cases = record.read(workspace.folder / "record.json").cases
    assert [(case.status, case.expected_failure) for case in cases] == [("fail", "ours")] * 2


def test_a_program_that_is_itself_wrong_gives_no_verdict(tmp_path, monkeypatch):
    overrun = case_text(
        "Bad.", ["order.stream.fifo"], ["device a u8[4]", "cuMemsetD8(a, 0, 9)", "print a"], ["a"]
    )
    monkeypatch.setitem(
        programs.GENERATORS, "order", lambda _: SimpleNamespace(text=lambda: overrun)
    )
    plan = Plan(programs=1, kinds=("order",), findings=tmp_path)
    with pytest.raises(CannotJudge, match="a bug in cuconform: it generated a bad case"):
        campaign.running(RunOptions(driver="reference"), plan, Listener()).__enter__()


def test_a_log_gets_a_line_of_progress(monkeypatch, capsys):
    monkeypatch.setattr(fuzz, "_PROGRESS_SECONDS", 0)
    fuzz._Progress().finished(CaseResult("a.test", "pass", [], 1))
    assert "s: 1 program, 0 findings" in capsys.readouterr().out
