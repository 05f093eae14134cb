"""No command loses what a file held, unless that was an earlier output of the same kind."""

import gzip
import json
import os
import signal
import stat
import sys
import time
from dataclasses import replace

import pytest

from cuconform import record
from cuconform.support import files, layout, outputs
from cuconform.support.errors import CannotJudge
from records import a_case, a_record, save

GOOD = "log(1)\nsay('ok')\n# CHECK: ok\n"
CASE = layout.CASES / "params/struct-padding.test"
ONE = "--only args=params --only stream=null --only lookup=dlsym"
KINDS = {name: kind for name, kind in vars(outputs).items() if isinstance(kind, outputs.Kind)}
MINE = [
    b"#!/bin/sh\ncuconform run --out x\n",
    b"\x7fELF\x02\x01\xff\0",
    b"// My notes on cuconform's cases.\nint main() {}\n",
    b"# cuconform: my notes\n\nAsk the vendor.\n",
    b'{"format": 1, "driver": "580"}',
    b'<?xml version="1.0"?>\n<testsuites name="pytest"/>',
    b"<!doctype html>\n<html>\n<title>Mine</title>\n",
    b"cuconform_health_exit_code 0\nmy_own_gauge 1\n",
    b"[project]\nname = 'mine'\n",
    gzip.compress(b"cuconform/\0my own archive", mtime=0),
]


def in_shell(space, line):
    return space.cuconform("-c", f'"$0" -m cuconform {line}', sys.executable, program=["sh"])


@pytest.mark.parametrize("text", MINE)
def test_no_kind_takes_a_user_s_file_for_its_own(tmp_path, text):
    (path := tmp_path / "mine").write_bytes(text)
    assert [name for name, kind in KINDS.items() if kind.may_replace(path)] == []


@pytest.mark.parametrize(
    "command",
    [
        "run --driver absent --out",
        "compare system system --report",
        "report absent.json --out",
        f"export {CASE} --driver absent --out",
        "expect r.json --force --out",
        "mutate --driver absent --out",
        "bundle --out",
        "fuzz --driver absent --out",
    ],
)
def test_a_command_refuses_a_script_before_it_does_any_work(workspace, says, command):
    save(workspace, "r.json", a_record(a_case()))
    script = workspace.write("job", "echo mine\n")
    says(f"{command} job", 2, "cannot write job: it exists, and is not a")
    assert script.read_text() == "echo mine\n"


@pytest.mark.parametrize(
    ("kind", "command"),
    [
        ("REPORT", "report r.json --out"),
        ("REPORT", "report r.json --format junit --out"),
        ("REPORT", "report r.json --format markdown --out"),
        ("REPORT", "report r.json r.json --format markdown --out"),
        ("REPORT", "report fleet --out"),
        ("REPORT", "report fleet --format markdown --out"),
        ("KNOWN_FAILURES", "expect r.json --out"),
        ("METRICS", "health --driver absent --metrics"),
        ("RECORD", f"run {CASE} {ONE} --driver reference --out"),
        ("PROGRAM", f"export {CASE} {ONE} --driver reference --out"),
        ("SCORES", f"mutate {CASE} {ONE} --driver reference --fault no-padding --out"),
    ],
)
def test_an_output_fills_an_empty_file_and_is_of_one_kind(workspace, says, kind, command):
    for name in ("r.json", "fleet/r.json"):
        save(workspace, name, a_record(a_case()))
    (out := workspace.folder / "out").touch(0o600)
    said = says(f"{command} out", 2 if kind == "METRICS" else 0)
    assert [name for name, each in KINDS.items() if each.may_replace(out)] == [kind], said
    assert stat.S_IMODE(out.stat().st_mode) == 0o600


def test_the_records_of_earlier_releases_are_records():
    assert all(map(outputs.RECORD.is_in, (layout.ROOT / "baselines").glob("*.json")))


def test_metrics_do_not_replace_a_script(workspace, says):
    script = workspace.write("job", "echo mine\n")
    says("health --driver absent --metrics job", 2, "cannot write job")
    assert script.read_text() == "echo mine\n"


def test_an_interrupted_run_is_kept_beside_a_complete_one(mocked):
    old = save(mocked, "old.json", a_record(a_case()))
    before = old.read_text()
    mocked.case("log(1)\ntime.sleep(600)\n# CHECK: ok\n")
    with mocked.start("run", "a.test", "--out", "old.json") as process:
        while not mocked.logged():
            assert process.poll() is None
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        said, _ = process.communicate(timeout=60)
    assert (process.returncode, old.read_text()) == (2, before)
    assert "old.incomplete.json, so as not to replace old.json" in said
    assert record.read(mocked.folder / "old.incomplete.json").incomplete


def test_in_a_folder_a_finished_run_takes_the_place_of_an_unfinished_one(mocked, says):
    mocked.case(GOOD)
    mocked.cuconform("run", "a.test", "--out", "new/")
    [path] = mocked.folder.glob("new/*")
    record.write(replace(record.read(path), incomplete="x"), outputs.incomplete_beside(path))
    says("fleet new", 2, "incomplete")
    mocked.cuconform("run", "a.test", "--out", "new/")
    says("fleet new", 0)


@pytest.mark.parametrize("how", [{"incomplete": "x"}, {"gave_up": "x"}, {"not_reached": ["a"]}])
def test_where_each_result_goes(tmp_path, how):
    def keep(run):
        return outputs.keep_result(outputs.RECORD, tmp_path / "r.json", record.dumps(run)).name

    whole = a_record(a_case())
    part = replace(whole, **how)
    assert [keep(run) for run in (part, part, whole, whole)] == ["r.json"] * 4
    assert [keep(part), keep(part)] == ["r.incomplete.json"] * 2
    for name in ("r.json", "r.incomplete.json"):  # as if they had appeared during the run
        (tmp_path / name).write_text("mine")
    assert [keep(whole), keep(part)] == ["r-2.json", "r.incomplete-2.json"]
    assert (tmp_path / "r.json").read_text() == "mine"


@pytest.mark.parametrize("name", ["/dev/stdout", "/dev/fd/1", "/proc/self/fd/1", "link"])
def test_standard_output_is_appended_to(workspace, name):
    save(workspace, "r.json", a_record(a_case()))
    (workspace.folder / "link").symlink_to("/dev/stdout")
    summary = workspace.write("summary.md", "Earlier.\n")
    in_shell(workspace, f"report r.json --format markdown --out {name} >> summary.md")
    assert summary.read_text().startswith("Earlier.\n# cuconform: ")


@pytest.mark.parametrize("ending", ["> r.json", "| cat > r.json"])
def test_a_record_has_standard_output_to_itself(mocked, ending):
    mocked.case(GOOD)
    assert "1 pass" in in_shell(mocked, f"run a.test --out /dev/stdout {ending}").stdout
    assert json.loads((mocked.folder / "r.json").read_text())["summary"]["cases"] == 1


def test_a_link_stays_and_its_target_is_what_counts(tmp_path):
    (link := tmp_path / "latest").symlink_to(target := tmp_path / "target")
    for _ in range(2):
        outputs.METRICS.write(link, "cuconform_a 1\n")
    assert (link.is_symlink(), target.read_text()) == (True, "cuconform_a 1\n")
    with pytest.raises(CannotJudge, match="is not a report"):
        outputs.REPORT.write(link, "")
    target.unlink()
    target.symlink_to(link)
    with pytest.raises(CannotJudge, match="levels of symbolic links"):
        outputs.REPORT.check(link)


def test_a_named_pipe_is_written_in_place(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:  # noqa: PTH123
        outputs.REPORT.write(pipe, "text")
        assert (reader.read(), files.holds_data(pipe)) == ("text", False)


def test_a_finding_replaces_nothing(tmp_path):
    names = [outputs.keep_new(tmp_path / "f.ptx", text).name for text in "abab"]
    assert names == ["f.ptx", "f-2.ptx"] * 2
