"""`cuconform new`, on the reference driver."""

import shutil

import pytest

from cuconform import layout

AREAS = ["copy", "entry", "graph", "launch", "model", "order", "params", "sync", "toolkit", "vis"]

KERNELS = """
    .version 6.0
    .target sm_50
    .address_size 64
    .visible .entry other() { ret; }
    .visible .entry sum(.param .u64 out, .param .s16 a, .param .align 16 .b8 b[32], .param .u32 c)
    {
        .reg .u64 %to;
        .reg .s32 %a, %c;
        ld.param.u64 %to, [out];
        ld.param.s16 %a, [a];
        ld.param.u32 %c, [c];
        add.s32 %a, %a, %c;
        st.u32 [%to], %a;
        ret;
    }
"""


def test_every_template_passes_and_fails_once_its_expectation_is_wrong(workspace):
    has_nvcc = shutil.which("nvcc", path=layout.tool_path())
    areas = [area for area in AREAS if has_nvcc or area != "toolkit"]
    for area in areas:
        assert workspace.cuconform("new", f"mine/{area}/my case.test").returncode == 0
    done = workspace.run("mine", "--driver", "reference")
    assert [case.status for case in done.record.cases] == ["pass"] * len(areas), done.stdout
    assert len({case.rules[0].split(".")[0] for case in done.record.cases}) == len(areas)

    for case in workspace.folder.glob("mine/*/*.test"):
        case.write_text(case.read_text().rstrip() + "0\n")
    done = workspace.run("mine", "--driver", "reference")
    assert [case.status for case in done.record.cases] == ["fail"] * len(areas)


def test_a_kernels_signature_is_filled_in_and_the_expectation_is_left_to_the_author(workspace):
    ptx = workspace.write("my kernels/k.ptx", KERNELS)
    assert (
        workspace.cuconform("new", "mine/a.test", "--ptx", ptx, "--kernel", "sum").returncode == 0
    )
    case = workspace.folder / "mine/a.test"
    assert "launch sum(arg1, s16 1, bytes[32] 0 align 16, u32 1)" in case.read_text()
    assert workspace.run(case, "--driver", "reference").returncode == 1
    case.write_text(case.read_text().replace("<the values that you expect>", "2" + " poison" * 3))
    assert workspace.run(case, "--driver", "reference").returncode == 0


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["a.test", "--ptx", "k.ptx"], "give --kernel one of other, sum"),
        (["a.test", "--ptx", "k.ptx", "--kernel", "summ"], "did you mean 'sum'?"),
        (["a.test", "--ptx", "none.ptx"], "none.ptx: cannot read the file"),
        (["k.test"], "k.ptx exists already"),
        (["a"], "ends in .test"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(workspace, args, cause):
    workspace.write("k.ptx", KERNELS)
    done = workspace.cuconform("new", *args)
    assert (done.returncode, cause in done.stdout) == (2, True), done.stdout
    assert [path.name for path in workspace.folder.iterdir()] == ["k.ptx"]
