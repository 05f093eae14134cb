"""An axis applies to a case where the case uses it."""

import re
import subprocess

import pytest

from cuconform.support import layout

FAMILIES = {"null", "null-ptsz"}
SPELLINGS = FAMILIES | {"legacy", "per-thread", "legacy-ptsz", "per-thread-ptsz"}
BOTH = {"params", "extra"}
START = "module params/store.ptx\ndevice out u32 = 7\nstream s non-blocking\ngraph g\n"
SHAPE = "gridDimX 1, gridDimY 1, gridDimZ 1, blockDimX 1, blockDimY 1, blockDimZ 1"
USES = {
    "cuCtxGetFlags(&flags)": ({"params"}, {"null"}),
    "synchronize s": ({"params"}, FAMILIES),
    "cuStreamQuery(s)": ({"params"}, FAMILIES),
    "thread other: synchronize default": ({"params"}, SPELLINGS),
    "let named = default": ({"params"}, SPELLINGS),
    "cuStreamQuery(null)": ({"params"}, SPELLINGS),
    "fill out with 7": ({"params"}, SPELLINGS),
    "cuMemsetD32(out, 7, 1)": ({"params"}, SPELLINGS),
    "node n in g store(out, u32 7)": (BOTH, {"null"}),
    "launch store(out, u32 7) on s": (BOTH, FAMILIES),
    "hold s\nsubmit memset on s\nrelease": ({"params"}, FAMILIES),
    "hold s with ex\nrelease": (BOTH, FAMILIES),
    "submit kernel on s": (BOTH, FAMILIES),
    "launch store(out, u32 7)": (BOTH, SPELLINGS),
    f"cuLaunchKernelEx({{{SHAPE}, hStream s}}, store, store(out, u32 7), null)": (BOTH, FAMILIES),
    f"cuLaunchKernelEx({{{SHAPE}}}, store, store(out, u32 7), null)": (BOTH, SPELLINGS),
}


def case_with(workspace, statement, name="a.test", checks="# CHECK: out = 7", **options):
    return workspace.case(f"{START}{statement}\nprint out\n{checks}\n", name, **options)


def test_each_statement_runs_under_the_axes_that_it_uses(workspace):
    for number, statement in enumerate(USES):
        case_with(workspace, statement, f"{number:02}.test")
    done = workspace.run("--driver", "reference", ".")
    assert done.returncode == 0, done.stdout
    ran = {
        statement: tuple({axes[axis] for axes in case.matrix} for axis in ("args", "stream"))
        for statement, case in zip(USES, sorted(done.record.cases, key=lambda case: case.name))
    }
    assert ran == USES


def test_a_check_line_with_a_prefix_is_still_held_to_its_variants(workspace):
    for prefix, other in (("EXTRA", "PARAMS"), ("PTSZ", "PLAIN"), ("PER-THREAD", "LEGACY")):
        case_with(workspace, "", f"{prefix}.test", f"# {other}: out = 7\n# {prefix}: out = 8")
    done = workspace.run("--driver", "reference", ".")
    assert [set(case.verdicts) for case in done.record.cases] == [{"p", "f"}] * 3, done.stdout


@pytest.mark.parametrize(
    "written", ["", 'only args in extra because "x"\nonly stream in legacy-ptsz because "x"']
)
def test_only_finds_the_variant_that_stands_for_a_value(workspace, written):
    only = ("--only", "args=extra", "--only", "stream=legacy-ptsz", "--only", "lookup=dlsym")
    case = case_with(workspace, f"{written}\nsynchronize s")
    done = workspace.run("--driver", "reference", case, *only)
    assert done.returncode == 0, done.stdout
    (result,) = done.record.cases
    assert result.variants == 1
    assert result.alike["stream"]["legacy-ptsz"] == "null-ptsz"

    command = [layout.runner(), case, "--driver", layout.reference(), "--ptx", layout.PTX, *only]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert re.fullmatch(r"== .*-ptsz\nout = 7\n", printed)
