"""The generators, the shrinker and `cuconform fuzz`."""

import hashlib
import itertools
import re
import shutil
import subprocess

import pytest

from cuconform import record
from cuconform.fuzz.programs import program_for
from cuconform.fuzz.shrink import Shrinker
from cuconform.options import PERSONALITIES
from cuconform.record import CaseResult, Finding
from cuconform.support import layout

VARIANT = {"args": "params", "stream": "null", "lookup": "dlsym", "launch": "graph"}


def texts(kind, count, seed=0):
    return [program_for(seed, kind, number).text() for number in range(count)]


def fuzz(workspace, *args, **options):
    done = workspace.cuconform("fuzz", *args, "--out", "record.json", **options)
    path = workspace.folder / "record.json"
    done.record = record.read(path) if path.exists() else None
    return done


def test_a_seed_gives_the_same_programs_on_every_python():
    """A change to a generator changes this digest, and what every user's seeds mean."""
    counts = {"arguments": 20, "order": 20, "history": 1, "graphs": 5}
    everything = "".join(text for each in counts.items() for text in texts(*each, seed=7))
    assert hashlib.sha256(everything.encode()).hexdigest()[:16] == "14cec6e557fcca77"


@pytest.mark.parametrize("kind", ["arguments", "order"])
def test_programs_differ(kind):
    assert len({*texts(kind, 10), *texts(kind, 10, seed=1)}) == 20


def test_both_meanings_of_the_default_stream_are_exercised():
    narrowed = {
        tuple(match[1].split()) if (match := re.search("only stream in (.*) because", text)) else ()
        for text in texts("order", 60)
    }
    assert {(), ("null", "legacy", "legacy-ptsz")} <= narrowed
    assert any("null-ptsz" not in each and "per-thread" in each for each in narrowed)


def test_programs_and_their_simpler_forms_lint(workspace):
    """This is also where the runner's sizes and alignments meet the generator's."""
    for kind, number in itertools.product(["arguments", "order"], range(6)):
        program = program_for(0, kind, number)
        forms = [program, *itertools.islice(program.simpler(VARIANT), 1, 90, 40)]
        for index, form in enumerate(forms):
            workspace.write(f"cases/{kind}-{number}-{index}.test", form.text())
    done = workspace.cuconform("lint", "cases")
    assert done.returncode == 0, done.stdout


def test_nvidias_compiler_takes_the_generated_ptx(workspace):
    ptxas = shutil.which("ptxas", path=layout.tool_path())
    if not ptxas:
        pytest.skip("ptxas is not installed")
    modules = [text for text in texts("arguments", 8) if "repeat" not in text][:3]
    for text in modules:
        path = workspace.write("a.ptx", re.search(r"^ptx\n(.*?)^end$", text, re.M | re.S)[1])
        subprocess.run([ptxas, "-O0", "-arch=sm_90", path, "-o", "/dev/null"], check=True)


def shrunk(kind, number, fails):
    def trial(text, _variant):
        findings = [Finding("fail", "injected", count=1, example=VARIANT)] if fails(text) else []
        return CaseResult("a.test", "fail" if findings else "pass", [], 1, findings=findings)

    program = program_for(0, kind, number)
    shrinker = Shrinker(program, trial(program.text(), {}), trial)
    shrinker.run(seconds=600)
    return shrinker


def first_with(kind, fails):
    return next(n for n in itertools.count() if fails(program_for(0, kind, n).text()))


def test_shrinking_finds_a_threshold():
    def fails(text):
        return any(int(size) >= 123 for size in re.findall(r"device out\d* bytes\[(\d+)\]", text))

    shrinker = shrunk("arguments", first_with("arguments", fails), fails)
    assert "launch echo(out, u8[123] pattern)\n" in shrinker.text
    assert not shrinker.caveat


def test_shrinking_keeps_a_failure_that_comes_and_goes():
    runs = itertools.count()

    def has_it(text):
        return "hold" in text and "cuMemcpy3DAsync" in text

    shrinker = shrunk("order", first_with("order", has_it), lambda t: has_it(t) > next(runs) % 3)
    assert has_it(shrinker.text)
    assert len(shrinker.text.splitlines()) <= 12
    assert shrinker.caveat == "it does not fail every time"


def test_a_failure_that_never_recurs_is_kept_as_it_was():
    runs = itertools.count()
    shrinker = shrunk("order", 0, lambda _: next(runs) == 0)
    assert shrinker.text == program_for(0, "order", 0).text()
    assert shrinker.result.failed
    assert shrinker.caveat == "it did not fail again, so it is not shrunk"


@pytest.mark.parametrize("personality", PERSONALITIES)
def test_a_legal_driver_raises_no_alarm(workspace, personality):
    flags = ["--personality", personality, "--programs", 4, "--allow-inconclusive"]
    done = fuzz(workspace, "--driver", "reference", "--seed", 5, *flags)
    assert done.returncode == 0, done.stdout
    assert [case.name for case in done.record.cases] == ["fuzz/arguments", "fuzz/order"]
    assert done.record.cases[1].purpose == "3 programs from seed 5"
    assert re.search(r"^4 programs in [\d.]+ s: no finding$", done.stdout, re.M)
    assert not (workspace.folder / "fuzz-findings").exists()


def test_a_driver_that_never_overlaps_gives_no_verdict_on_order(workspace):
    flags = ["--personality", "serial", "--kind", "order", "--programs", 3]
    done = fuzz(workspace, "--driver", "reference", *flags)
    assert done.returncode == 2
    assert [case.status for case in done.record.cases] == ["inconclusive"]


def test_the_time_limit_ends_a_run(workspace):
    done = fuzz(workspace, "--driver", "reference", "--seconds", "1e-9", "--kind", "arguments")
    assert done.returncode == 0
    assert done.record.cases[0].purpose.startswith("1 program with ")


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["--seconds", "nan"], "'nan' is not a positive number"),
        (["--seed", "-1"], "'-1' is not a whole number"),
        (["--programs", "0"], "'0' is not a whole number from 1"),
        (["--device", "all"], "one device at a time"),
        (["--findings", "file/below"], "file is not a folder"),
        (["--driver", "nowhere.so"], "nowhere.so does not exist"),
    ],
)
def test_bad_usage_names_its_cause(workspace, args, complaint):
    workspace.write("file", "")
    done = fuzz(workspace, *args)
    assert (done.returncode, done.record) == (2, None)
    assert complaint in done.stdout
