"""`cuconform fleet` and node lists."""

import bz2
import gzip
import json
import lzma
import os
import shlex

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuconform import record
from cuconform.record import Gpu
from cuconform.support import reading
from cuconform.support.errors import CannotJudge
from cuconform.upgrade import nodelist
from cuconform.upgrade.diff import diff_records
from cuconform.upgrade.folders import _SharingDecoder, read_folder
from records import a_case, a_record, save


def node(workspace, name, case=None, folder="fleet", **fields):
    noise = a_case("x/racy.test", observe=name, racy=True, seconds=float(len(name)))
    run = a_record(case or a_case(observe="1"), noise, node=name, **fields)
    return save(workspace, f"{folder}/{name}-{run.gpu.ordinal}.json", run)


@pytest.fixture
def fleet(workspace, says):
    for name in ("n1", "n2.example.org", "n3"):
        node(workspace, name)
    node(workspace, "other", a_case(observe="2"), model="Another model")

    def check(code, *words, flags=()):
        says(shlex.join(["fleet", "fleet", *flags]), code, *words)

    return check


def test_models_are_judged_apart_and_noise_makes_no_odd_one(fleet):
    fleet(0, "Made-up GPU: 3 GPUs in 1 group", "0 odd", flags=("--strict", "--nodes", "n[1-3]"))


def test_the_odd_one_is_named_with_what_differs(workspace, fleet):
    node(
        workspace,
        "a0",
        a_case(status=lambda v: "fail" if v["size"] == "2" else "pass", observe="1"),
    )
    fleet(1, "odd: 1 GPU on 1000.1: a0:0", "pass -> fail when size=2", "1 failing, 1 odd")
    node(workspace, "a0", a_case(status="unsupported"))
    fleet(1, "pass -> unsupported")
    node(workspace, "a0", a_case(observe="3"))
    fleet(0, "seen is now '3', and was '1'", "0 failing, 1 odd")
    fleet(1, flags=["--strict"])


def test_a_fleet_that_fails_alike_is_not_well(workspace):
    for name in ("n1", "n2"):
        node(workspace, name, a_case(status="crash"))
    done = workspace.cuconform("fleet", "fleet")
    assert done.returncode == 1 and "2 failing, 0 odd" in done.stdout


def test_missing_unreadable_and_unfinished_nodes_give_no_verdict(workspace, fleet):
    workspace.write("nodes.txt", "n[1-4]  # rack 1\nother\n")
    fleet(2, "missing: n4\n", flags=("--nodes", "nodes.txt"))
    whole = node(workspace, "n4", incomplete="interrupted").read_text()
    fleet(2, "n4:0", "incomplete")
    workspace.write("fleet/n4-0.json", whole.replace('"variants":48', '"variants":"48"'))
    fleet(2, "unreadable: fleet/n4-0.json: not a valid record", "3 GPUs in 1 group")


def test_an_empty_folder_is_no_pass(workspace):
    workspace.write("fleet/notes.txt", "")
    assert workspace.cuconform("fleet", "fleet").returncode == 2


SAVED = {
    "GPU03.JSON": str.encode,
    "gpu03.json.gz": lambda text: gzip.compress(text.encode()),
    "gpu03.Json.XZ": lambda text: lzma.compress(text.encode()),
    "gpu03.json.bz2": lambda text: bz2.compress(text.encode("utf-16")),
    "gzipped.json": lambda text: gzip.compress(text.encode("utf-8-sig")),
    "gpu03.gz": lambda text: gzip.compress(text.encode()),
    "gpu03.txt": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "big-endian.json": lambda text: text.encode("utf-16-be"),
    "gpu03": str.encode,
}


@pytest.mark.parametrize("name", SAVED)
def test_a_record_is_read_however_it_was_saved(tmp_path, name):
    run = a_record(a_case(status="fail"))
    (tmp_path / name).write_bytes(SAVED[name](record.dumps(run)))
    assert record.read(tmp_path / name) == run
    assert [member.run.cases[0].status for member in read_folder(tmp_path).members] == ["fail"]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (gzip.compress(b"{" * 999)[:-9], "cannot decompress"),
        (gzip.compress(b" " * 5000), "too much"),
        (b"PK\x03\x04", "not a record"),
        (b"\x28\xb5\x2f\xfd", "not a record"),
        (gzip.compress(bytes(257) + b"ustar\0"), "not a record"),
    ],
    ids=range(5),
)
def test_a_packing_that_cannot_be_read_is_refused(tmp_path, monkeypatch, data, cause):
    monkeypatch.setattr(reading, "MOST_BYTES", 4096)
    (tmp_path / "r.json").write_bytes(data)
    with pytest.raises(CannotJudge, match=cause):
        record.read(tmp_path / "r.json")


def test_links_are_followed_once_and_nothing_is_skipped_in_silence(workspace, fleet):
    top = workspace.folder / "fleet"
    node(workspace, "far", a_case(status="fail"), folder="rack")
    node(workspace, "unrelated", folder="before")
    for name, target in {"a": "../rack", "b": "../rack", "loop": ".", "up": ".."}.items():
        (top / name).symlink_to(target)
    workspace.write("fleet/n1-0.json.bak", (top / "n1-0.json").read_text())
    workspace.write("fleet/notes.md", "")
    workspace.write("fleet/logs/n1.log", "")
    fleet(1, "5 GPUs on 5 nodes: 1 failing", ": fleet/n1-0.json.bak, fleet/notes.md, fleet/up\n")
    (top / "gone").symlink_to("unmounted")
    (top / "self.json").symlink_to("self.json")
    fleet(1, "unreadable: fleet/gone", "unreadable: fleet/self.json")


def test_a_pipe_or_a_device_hangs_nothing(workspace, fleet, monkeypatch):
    os.mkfifo(pipe := workspace.folder / "fleet/pipe.json")
    (workspace.folder / "fleet/zero.json").symlink_to("/dev/zero")
    fleet(2, "fleet/pipe.json: it is a pipe", "2 unreadable")
    monkeypatch.setattr(reading, "PIPE_SECONDS", 0)
    with pytest.raises(CannotJudge, match="empty"):
        record.read(pipe)


@pytest.mark.parametrize(
    ("status", "edit", "code", "words"),
    [
        ("fail", {"status": "pass"}, 1, "fail among its verdicts"),
        ("fail", {"status": "unsupported"}, 1, "fail among its verdicts"),
        ("fail", {"status": "pass", "verdicts": "p" * 48}, 1, "fail among its findings"),
        ("fail", {"status": "pass", "verdicts": "p" * 48, "findings": []}, 2, "summary has 1 fail"),
        ("inconclusive", {"status": "pass"}, 2, "inconclusive among its verdicts"),
        ("unsupported", {"status": "pass"}, 2, "no variant that passed"),
        ("pass", {"variants": 480}, 2, "counts 480 variants"),
        ("pass", {"verdicts": "." * 48, "variants": 0}, 2, "no variant that passed"),
    ],
)
def test_a_record_that_contradicts_itself_is_never_well(workspace, status, edit, code, words):
    data = json.loads(record.dumps(a_record(a_case(status=status), a_case("x/b.test"))))
    data["cases"][0].update(edit)
    path = workspace.write("fleet/r.json", json.dumps(data))
    done = workspace.cuconform("fleet", "fleet")
    assert done.returncode == code and words in done.stdout, done.stdout
    assert diff_records(record.read(path), record.read(path)).exit_code() == 2


def test_a_long_list_of_missing_nodes_is_folded(fleet):
    fleet(2, "missing: n[4-99999], x[08-10]y, z\n", flags=("--nodes", "n[1-99999],x[08-10]y,z"))
    fleet(
        2,
        "missing: a1x[1-2], a2x[1-2], ",
        "1,000 nodes missing",
        flags=("--nodes", "a[1-500]x[1-2]"),
    )


@pytest.mark.parametrize("breaker", ["\n", "\r", "\x85", "\u2028", "\x1b[1E"])
def test_no_name_can_forge_a_line(workspace, says, breaker):
    forged = f"a{breaker}FORGED"
    for side, status in (("old", "pass"), ("new", "fail")):
        case = a_case(f"x/{forged}", status, observe=forged + side, sizes=[forged, "1"])
        save(workspace, f"{side}/r.json", a_record(case, node=forged, model=forged, version=forged))
    workspace.write(f"new/{forged}.json", "")
    records = ("old/r.json", "new/r.json")
    reports = [
        ("report", *records, "--format", f, "--out", "/dev/stdout") for f in ("markdown", "junit")
    ]
    for command in [("fleet", "new"), ("diff", "old", "new"), ("diff", *records), *reports]:
        text = says(shlex.join(command), int(command[0] != "report"))
        assert "FORGED" in text and "\x1b" not in text
        assert [line for line in text.splitlines() if line.startswith("FORGED")] == []


def test_a_driver_that_died_before_naming_a_gpu_regresses_its_whole_node(workspace):
    for gpu in range(2):
        node(workspace, "n1", folder="old", gpu=gpu)
    dead = a_record(a_case(status="crash"))
    dead.gpu = Gpu()
    save(workspace, "new/n1-unknown.json", dead)
    done = workspace.cuconform("diff", "old", "new")
    assert done.returncode == 1 and "2 GPUs: n1:0, n1:1\n  Regression" in done.stdout


@settings(derandomize=True, deadline=None, max_examples=200, database=None)
@given(st.integers(0, 220), st.integers(0, 3), st.text('{}[],:"1 x', max_size=2))
def test_the_shortcut_for_repeated_text_parses_as_json_does(place, length, inserted):
    cases = [{"name": "a", "status": "b", "seen": [{"name": "c"}]}] * 3
    text = json.dumps({"a": [{"name": "x"}], "cases": cases, "n": 1})
    parse = _SharingDecoder(None).parse
    assert parse(text)["cases"][0] is parse(text)["cases"][0]

    def outcome(loads):
        try:
            return loads(text[:place] + inserted + text[place + length :])
        except json.JSONDecodeError as error:
            return str(error)

    assert outcome(parse) == outcome(json.loads)


def test_node_lists_expand_as_slurm_expands_them():
    assert list(nodelist.read("a[08-10,7],b r[1-2]n[1]").gpus) == [
        "a08",
        "a09",
        "a10",
        "a7",
        "b",
        "r1n1",
        "r2n1",
    ]
    assert list(nodelist.read("a[01-100]").gpus)[::99] == ["a01", "a100"]
    for bad in (
        "a[1-",
        "a[3-1]",
        "a[x]",
        " ",
        "a[0-9999][0-9999]",
        f"a[{'1-999999,' * 60}1]",
        "a[1-999999]," * 60,
        "a" * 300,
    ):
        with pytest.raises(CannotJudge, match="--nodes"):
            nodelist.read(bad)
