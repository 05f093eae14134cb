"""`cuconform fuzz` against drivers with an injected fault."""

import re
import signal

import pytest

from cuconform import record
from cuconform.fuzz import campaign, programs
from cuconform.fuzz.search import Listener, Plan
from cuconform.options import RunOptions
from cuconform.runner import supervisor
from cuconform.support import layout


def faulty(fault):
    return {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}


def library():
    return layout.built("faults/libcuda-faults.so")


def search(workspace, fault, kind):
    flags = ["--kind", kind, "--programs", 200, "--max-findings", 1, "--out", "record.json"]
    done = workspace.cuconform("fuzz", "--driver", library(), *flags, env=faulty(fault))
    assert done.returncode == 1, done.stdout
    return done, record.read(workspace.folder / "record.json")


@pytest.mark.parametrize(
    ("fault", "kind", "status", "essence"),
    [
        ("alignment-capped-at-8", "arguments", "fail", "pattern align 16)"),
        ("graph-launch-unordered", "order", "fail", "graph.launch.order"),
        ("special-handles-crash", "order", "crash", "legacy"),
    ],
)
def test_a_fault_becomes_a_short_case_that_tells_drivers_apart(
    workspace, fault, kind, status, essence
):
    done, written = search(workspace, fault, kind)
    [path] = (workspace.folder / "fuzz-findings").iterdir()
    text = path.read_text()
    assert len(text.splitlines()) <= 20
    assert essence in text
    assert [(case.name, case.status) for case in written.cases] == [
        (f"fuzz/{kind}", status),
        (f"fuzz/{path.name}", status),
    ]
    assert f" run {path} --driver {library()}" in done.stdout
    assert workspace.cuconform("lint", path).returncode == 0
    assert workspace.lit(path, f"-Ddriver={library()}", env=faulty(fault)).returncode == 1
    assert workspace.lit(path, "-Ddriver=reference", "-Dallow-inconclusive").returncode == 0


def test_a_finding_is_written_once_and_an_edited_one_is_kept(workspace):
    def findings():
        search(workspace, "ptr-align-refused", "arguments")
        return {path: path.read_text() for path in (workspace.folder / "fuzz-findings").iterdir()}

    [(path, text)] = findings().items()
    path.write_text("# Mine now.\n")
    both = {path: "# Mine now.\n", path.with_name(f"{path.stem}-2.test"): text}
    assert findings() == both
    assert findings() == both


def test_one_runner_serves_the_search_and_the_shrinking(tmp_path, monkeypatch):
    started, real = [], supervisor.Runner
    monkeypatch.setattr(supervisor, "Runner", lambda *args: started.append(1) or real(*args))
    options = RunOptions(driver=str(library()), environment=faulty("no-padding"))
    with campaign.running(options, Plan(findings=tmp_path, max_findings=1), Listener()) as result:
        assert result.cases[-1].name.endswith(".test")
    assert len(started) == 1


def test_an_interrupted_shrink_keeps_its_failure(tmp_path):
    class Interrupter(Listener):
        def finished(self, result):
            if result.failed:
                signal.raise_signal(signal.SIGINT)

        def found(self, found):
            self.origin = found.origin

    options = RunOptions(driver=str(library()), environment=faulty("no-padding"))
    with campaign.running(options, Plan(findings=tmp_path), heard := Interrupter()) as result:
        [path] = tmp_path.iterdir()
    assert path.read_text() == programs.program_for(0, "arguments", 0).text()
    assert (result.incomplete, result.cases[-1].status) == ("interrupted", "fail")
    assert re.fullmatch(
        r"arguments program 0 of seed 0, after \d+ s; shrinking was cut short", heard.origin
    )
