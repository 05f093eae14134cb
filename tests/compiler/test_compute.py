"""The `compute` statement, and the shipped cases under miscompiling faults."""

import subprocess

import pytest

from cuconform.cases.known import Defect
from cuconform.compiler import batch, sweep
from cuconform.fuzz.batches import compute_case
from cuconform.record import Driver
from cuconform.support import layout

COPY = """\
//: kernel {name} 2 4
//: in {inputs}
//: out {name} {results}
.visible .entry {name}(.param .u64 out, .param .u64 in) {{
  .reg .b64 %o, %i, %v;
  ld.param.u64 %o, [out];
  ld.param.u64 %i, [in];
  ld.global.b64 %v, [%i];
  {store} [%o], %v;
}}
"""


def copying(name, inputs, results, store="st.global.b64"):
    return COPY.format(name=name, inputs=inputs, results=results, store=store)


def write(workspace, *entries, options="", target=75):
    workspace.write("batch.ptx", batch.module(target, entries))
    return workspace.write("a.test", compute_case("batch.ptx", options))


def transcript(case):
    command = [layout.runner(), case, "--driver", layout.reference()]
    return subprocess.run(command, capture_output=True, text=True).stdout.splitlines()[1:]


def faulty(fault):
    driver = ("--driver", layout.built("faults/libcuda-faults.so"))
    return driver, {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}


def test_each_kind_of_result_can_be_right_and_wrong(workspace):
    single, halves = "32 32 7f800000", "32 16 7c00"
    digest = sweep.digest([5, 6], 0)
    rows = {
        "exact": ("5 6", "5 7", "32 0 0 5 6"),
        "open": ("5 9", "4 9", "32 0 0 5 *"),
        "narrow": ("10005 6", "105 6", "16 0 0 5 6"),
        "nan": ("ffc00001 0", "7f800000 0", f"{single} 7fffffff 0"),
        "nans": ("fe010001 0", "fe010002 0", f"{halves} 7fff0001 0"),
        "zero": ("0 0", "80000000 0", f"{single} 0 0"),
        "range": ("80000002 3", "80000003 3", f"{single} 80000002..3 80000002..3"),
        "digest": ("5 6", "6 5", f"32 0 0 {digest}"),
    }
    right = [copying(name, good, results) for name, (good, _, results) in rows.items()]
    assert transcript(write(workspace, *right)) == ["wrong: none"]
    wrong = [copying(name, bad, results) for name, (_, bad, results) in rows.items()]
    first, *lines = transcript(write(workspace, *wrong))
    assert first.startswith("wrong: digest exact nan nans and 4 more (list ")
    assert [line.partition(":")[0] for line in lines] == sorted(rows)
    assert lines[1] == "exact: thread 1 gave 0x7, not 0x6; it had 0x7"


@pytest.mark.parametrize("route", ["linker", "loader"])
def test_a_refused_kernel_hides_no_other(workspace, route):
    entries = [
        copying("refused", "0 0", "32 0 0 0 0", "sto.b64"),
        copying("b", "1 1", "32 0 0 1 2"),
    ]
    lines = transcript(write(workspace, *entries, options=f"via {route} also-level-0"))
    assert lines[0].startswith("wrong: b refused b@0 refused@0 (")
    assert "INVALID_PTX" in lines[2]


def test_a_known_wrong_result_hides_no_new_one(workspace):
    def run(*flags, last):
        entries = [copying(f"k{n}", "1 1", "32 0 0 1 2") for n in (*range(6), last)]
        return workspace.run(write(workspace, *entries), "--driver", "reference", *flags)

    assert run(last=12345).returncode == 1
    workspace.cuconform("expect", "record.json", "--out", "known.toml")
    assert run("--expect", "known.toml", last=12345).returncode == 0
    assert run("--expect", "known.toml", last=12346).returncode == 1


def test_a_driver_with_no_linker_is_checked_all_the_same(workspace):
    driver, env = faulty("not-supported:cuLink*")
    assert workspace.run("compiler/warp.test", *driver, env=env).returncode == 0


def test_a_batch_for_a_newer_device_is_unsupported(workspace):
    case = write(workspace, copying("k", "1 1", "32 0 0 1 1"), target=100)
    assert workspace.run(case, "--driver", "reference").record.cases[0].status == "unsupported"


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        (".visible .entry k() { ret; }", "no '//: kernel' line"),
        ("//: kernel k 2 4\n", "it has no results"),
        ("//: kernel k 513 4\n", "or a multiple of 512"),
        ("//: kernel k 2 3\n", "4 or 8 bytes"),
        (copying("k", "1 1\n//: map 128 32 8 8", "32 0 0 1 1"), "lines that lie among the inputs"),
        (copying("k", "1", "32 0 0 1 1"), "expected a number"),
        (copying("k", "1 1", "32 0 0 1 1 1"), "more results than threads"),
        (copying("k", "1 1", "32 0 0 9#0"), "a digest has a bad length"),
    ],
)
def test_a_bad_batch_is_no_verdict_on_the_driver(workspace, entry, cause):
    done = workspace.run(write(workspace, entry), "--driver", "reference")
    assert done.returncode == 2 and cause in " ".join(done.stdout.split())


@pytest.mark.parametrize(
    ("fault", "case", "actual"),
    [
        ("div-as-shift", "integer", "wrong: div.s32(a,16) ("),
        ("bfe-unsigned", "bits", "wrong: bfe.s32@0 "),
        ("sine-coarse", "approximate", "wrong: sin.approx.f32 sin.approx.f32@0 ("),
        ("only-loading", "sample", "wrong: k405 k406 mul24.lo.s32 "),
        ("pair-inverted-64", "pairs-64", "wrong: and.b64(not.b64(a),"),
        ("pair-shift-16", "pairs-16", "wrong: shr.s16(mul.lo.s16(a,"),
        ("mma-signed", "matrix-sm-80", "wrong: mma.m16n8k32.row.col.s32.s8.u8.s32 "),
        ("ldmatrix-unturned", "matrix", "wrong: ldmatrix.m8n8.x2.trans.b16 "),
        ("copies-one-short", "pipelines-sm-80", "wrong: async_mma_"),
        ("pair-saturation", "pairs", "wrong: add.sat.s32(neg.s32(a),"),
    ],
)
def test_a_miscompile_is_named(workspace, fault, case, actual):
    driver, env = faulty(f"miscompile-{fault}")
    [result] = workspace.run(f"compiler/{case}.test", *driver, env=env).record.cases
    assert result.findings[0].actual.startswith(actual)


# The reference loads text, so this assembler only edits the PTX.
PTXAS = """#!/bin/sh
[ "$1" = --version ] && exec echo "ptxas: an assembler, release 12.9, V12.9.1"
[ "$2" = -O0 ] && exec cp "$3" "$5"
{action}
"""


def assembler(workspace, action):
    (path := workspace.write("ptxas", PTXAS.format(action=action))).chmod(0o755)
    return "--driver", "reference", "--ptxas", path


def test_a_ptxas_is_the_compiler_of_batches_and_of_ptx_in_cases(workspace):
    flags = assembler(
        workspace, 'sed "s/vote.sync.uni/vote.sync.all/; s/neg.s16/not.b16/" "$3" > "$5"'
    )
    done = workspace.run("compiler/warp.test", "compiler/found/negate-16.test", *flags)
    assert done.record.driver.ptxas == "12.9" and "compiling with ptxas 12.9" in done.stdout
    found = {case.name: case.findings[0] for case in done.record.cases}
    assert found["compiler/warp.test"].actual.startswith("wrong: vote.sync.uni.pred (")
    assert found["compiler/found/negate-16.test"].example["load"] == "ptx"


@pytest.mark.parametrize(
    ("action", "said"),
    [('echo "$3: no good" >&2; exit 255', "input: no good"), ("kill -KILL $$", "by signal 9")],
)
def test_a_ptxas_that_refuses_or_crashes_fails(workspace, action, said):
    done = workspace.run("compiler/found/negate-16.test", *assembler(workspace, action))
    assert done.returncode == 1 and said in done.stdout


@pytest.mark.parametrize(("name", "cause"), [("absent", "not a program"), ("true", "is not ptxas")])
def test_a_wrong_ptxas_is_named(workspace, name, cause):
    done = workspace.cuconform("run", "--driver", "reference", "--ptxas", name)
    assert done.returncode == 2 and cause in done.stdout


def test_a_miscompile_goes_by_the_release_of_the_compiler_under_test():
    defect = Defect("x", "wrong-data", seen=["580.1"], absent=["590.1"], ptxas_absent=["13.0"])
    assert defect.may_show_with(Driver("", version="580.1"))
    assert not defect.may_show_with(Driver("", version="580.1", ptxas="13.0"))
    defect.ptxas_seen = ["12.8"]
    assert defect.may_show_with(Driver("", version="590.1", ptxas="12.9"))
