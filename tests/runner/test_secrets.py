"""No secret of the environment or of a RUN line gets into anything that people pass on."""

import json
import subprocess

import pytest

from cuconform.support.privacy import WITHHELD, Censor

WRONG = "say('bad')\n# CHECK: ok"
ENV = {
    "CUDA_REMOTE": "tcp://ann:sesame1@host/x",
    "CUCONFORM_LICENCE": "sesame2",
    "CUDA_CACHE_PATH": "s3://ann:sesame3@bucket/cache?signature=sesame4",
    "HF_TOKEN": "sesame5",
    "CUDA_LAUNCH_BLOCKING": "1",
}


def all_that_is_passed_on(space, *records):
    said = space.cuconform("diff", records[0], records[-1]).stdout
    for name in ("r.html", "r.xml", "r.md"):
        said += space.cuconform("report", *records, "--out", name).stdout
        said += (space.folder / name).read_text()
    return said


def test_only_documented_variables_keep_their_values(mocked):
    mocked.case(f"log(os.environ['CUDA_REMOTE'])\n{WRONG}")
    prints = "print(os.environ['HF_TOKEN'], os.environ['CUCONFORM_LICENCE'], flush=True)"
    mocked.case(f"{prints}\nos.abort()\n# CHECK: ok", "b.test")
    done = mocked.run(".", "--thin", env=ENV)
    text = (mocked.folder / "record.json").read_text()
    assert "sesame" not in text + done.stdout + all_that_is_passed_on(mocked, "record.json")
    kept = done.record.settings.environment
    assert (kept["CUDA_LAUNCH_BLOCKING"], kept["CUDA_REMOTE"]) == ("1", WITHHELD)
    assert f"{WITHHELD} {WITHHELD}" in done.record.cases[1].findings[0].message
    again = done.record.cases[0].findings[0].command
    subprocess.run(again, shell=True, env={**mocked.env, **ENV}, capture_output=True)
    assert mocked.logged()[1:] and set(mocked.logged()) == {ENV["CUDA_REMOTE"]}


def test_a_stored_record_gives_none_of_its_secrets_away(mocked):
    mocked.case(WRONG)
    mocked.run(".", "--thin")
    stored = json.loads((mocked.folder / "record.json").read_text())
    stored["settings"]["environment"]["CUDA_KEY"] = "open sesame"
    finding = stored["cases"][0]["findings"][0]
    finding["command"] = f"CUDA_KEY='open sesame' {finding['command']}"
    mocked.write("old.json", json.dumps(stored))
    said = all_that_is_passed_on(mocked, "record.json", "old.json")
    assert "sesame" not in said and "CUDA_KEY" in said


def test_a_run_line_keeps_its_secrets(workspace):
    workspace.write(
        "p.py",
        """
        import ctypes, os, sys
        ctypes.CDLL("libcuda.so.1")
        print(*sys.argv[2:], os.environ.get("MY_TOKEN"))
        sys.exit(os.environ.get("MY_TOKEN"))
        """,
    )
    arguments = "%S/p.py sesame1 --api-key=sesame2 --password sesame3 https://a:sesame4@host"
    lines = {
        "exits": f"export ANY=sesame5; env MY_TOKEN=sesame6 %python {arguments} && %check %s",
        "differs": f"%python {arguments} | %check %s",
        "malformed": f"ANY=sesame7 %python {arguments} | %check %s",
    }
    for name, run in lines.items():
        workspace.case("# CHECK: ok", f"{name}.test", run)
    workspace.case("# CHECK: observed x", run=f"%python {arguments} | %check %s --observe x")
    done = workspace.run(".", "--driver", "reference", "-v")
    assert [case.status for case in done.record.cases] == ["pass", "fail", "fail", "inconclusive"]
    text = (workspace.folder / "record.json").read_text()
    assert "sesame" not in text + done.stdout + all_that_is_passed_on(workspace, "record.json")
    assert f"{workspace.folder}/p.py" in done.stdout


@pytest.mark.parametrize(
    ("command", "printed"),
    [
        ("db -p sesame1", "unknown: -p sesame1"),
        ("curl --user 'ann:sesame1'", "ann:sesame1"),
        ("env GH_PAT=sesame1 train", "sesame1"),
        ("train ghp_7sesame9Qw3rT8yU1iO5pA", "ghp_7sesame9Qw3rT8yU1iO5pA"),
        ("train", "s3://ann:open/sesame@bucket/a"),
        ("train --token 'sesame\\1'", repr("sesame\\1")),
    ],
)
def test_a_secret_that_a_program_repeats_is_withheld(command, printed):
    assert "sesame" not in Censor({}, [command])(printed)


@pytest.mark.parametrize(
    "text", ["1 of /usr failed", "https://host/path", "http://host:80/a@b", "resnet50 is slow"]
)
def test_ordinary_words_are_left_alone(text):
    censor = Censor({"CUDA_DEBUG": "1", "CUDA_ROOT": "/usr"}, ["env MODEL=resnet50 train"])
    assert censor(text) == text


def test_an_exported_program_has_no_secret(workspace):
    args = ("params/none", "--driver", "reference", "--only", "lookup=dlsym", "--out", "a.cpp")
    done = workspace.cuconform("export", *args, env=ENV)
    assert "sesame" not in done.stdout + (workspace.folder / "a.cpp").read_text()
