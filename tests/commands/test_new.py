"""`cuconform new`, on the reference driver."""

import shutil

import pytest

from cuconform.support import layout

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


@pytest.mark.parametrize(
    ("area", "right", "wrong"),
    [
        ("vis", "ld.acquire.sys", "ld.relaxed.sys"),
        (
            "model",
            "red.relaxed.gpu.add.u32 [%total], 1;",
            ".reg .u32 %n; ld.u32 %n, [%total]; add.u32 %n, %n, 1; st.u32 [%total], %n;",
        ),
    ],
)
def test_a_memory_template_fails_without_what_it_tests(workspace, area, right, wrong):
    workspace.cuconform("new", f"{area}/a.test")
    weakly = (area, "--driver", "reference", "--personality", "weak")
    assert workspace.run(*weakly).returncode == 0
    ptx = workspace.folder / area / "a.ptx"
    ptx.write_text(ptx.read_text().replace(right, wrong))
    assert workspace.run(*weakly).record.cases[0].status == "fail"


def test_a_new_folder_is_ready_for_lit_and_for_rules_of_its_own(workspace):
    done = workspace.cuconform("new", "mine/order/events/a.test")
    assert "from the order template" in done.stdout
    rules = workspace.folder / "mine/rules.toml"
    rules.write_text(rules.read_text().split("#\n")[1].replace("\n# ", "\n").removeprefix("# "))
    case = workspace.folder / "mine/order/events/a.test"
    case.write_text(case.read_text().replace("RULES:", "RULES: site.launch.big_grid"))
    done = workspace.cuconform("mine", "-Ddriver=reference", program=workspace.LIT)
    assert "PASS: cuconform :: order/events/a.test" in done.stdout


@pytest.mark.parametrize(
    ("case", "roots"),
    [
        ("mine/a.test", ["mine"]),
        ("mine/other/a.test", ["mine"]),
        ("work/mine/sync/a.test", ["work/mine"]),
        ("a.test", []),
        ("sync/a.test", []),
        ("old/sync/a.test", []),
        ("suite/more/sync/a.test", []),
    ],
)
def test_only_a_new_folder_outside_any_suite_becomes_one(workspace, case, roots):
    workspace.write("old/b.test", "")
    workspace.write("suite/rules.toml", "")
    assert workspace.cuconform("new", case).returncode == 0
    found = [path.parent for path in workspace.folder.rglob("lit.cfg.py")]
    assert found == [workspace.folder / root for root in roots]


@pytest.mark.parametrize(
    ("wanted", "said"),
    [
        ("saxpy", "launch _Z5saxpy4Pair("),
        ("fill", "launch _ZN4mine4fillILi3EEEvv("),
        ("_Z5twicei", "launch _Z5twicei("),
        ("twice", "give --kernel one of _Z5twicei, _Z5twicef"),
        ("Pair", "it has saxpy, fill, _Z5twicei, _Z5twicef"),
    ],
)
def test_a_kernel_can_be_chosen_by_its_name_in_the_source(workspace, wanted, said):
    names = ["_Z5saxpy4Pair", "_ZN4mine4fillILi3EEEvv", "_Z5twicei", "_Z5twicef"]
    entries = "".join(f".visible .entry {name}() {{ ret; }}\n" for name in names)
    workspace.write("k.ptx", ".version 6.0\n.target sm_50\n.address_size 64\n" + entries)
    done = workspace.cuconform("new", "a.test", "--ptx", "k.ptx", "--kernel", wanted)
    assert said in (done.stdout if done.returncode else (workspace.folder / "a.test").read_text())


def test_the_forms_and_sets_can_be_listed(workspace):
    done = workspace.cuconform("new", "--verbs")
    assert (done.returncode, "@launches = kernel" in done.stdout) == (0, True)


def test_a_kernels_signature_is_filled_in_and_the_expectation_is_left_to_the_author(workspace):
    ptx = workspace.write("my kernels/k.ptx", KERNELS)
    assert (
        workspace.cuconform("new", "mine/a.test", "--ptx", ptx, "--kernel", "sum").returncode == 0
    )
    case = workspace.folder / "mine/a.test"
    assert "launch sum(arg1, s16 1, bytes[32] 0 align 16, u32 2)" in case.read_text()
    assert workspace.run(case, "--driver", "reference").returncode == 1
    case.write_text(case.read_text().replace("<the values that you expect>", "3" + " poison" * 3))
    assert workspace.run(case, "--driver", "reference").returncode == 0


@pytest.mark.parametrize(
    ("args", "cause"),
    [
        (["a.test", "--ptx", "k.ptx"], "give --kernel one of other, sum"),
        (["a.test", "--ptx", "k.ptx", "--kernel", "summ"], "did you mean 'sum'?"),
        (["a.test", "--ptx", "none.ptx"], "none.ptx: cannot read the file"),
        (["k.test"], "k.ptx exists already"),
        (["a.test", "--ptx", "k.ptx", "--kernel", "xyz"], "it has other, sum"),
        (["a.test", "--ptx", "k.cubin"], "nvcc -ptx"),
        (["a.test", "--from", "none.cu"], "none.cu: cannot read it"),
        (["a"], "ends in .test"),
        (["mine/order/"], "did you mean 'mine/order/first.test'?"),
        ([".a.test"], "would be left out"),
        (["k.ptx/a.test"], "cannot make the folder k.ptx"),
        ([], "CASE"),
    ],
)
def test_a_bad_request_is_refused_and_writes_nothing(workspace, args, cause):
    workspace.write("k.ptx", KERNELS)
    done = workspace.cuconform("new", *args)
    assert (done.returncode, cause in done.stdout) == (2, True), done.stdout
    assert [path.name for path in workspace.folder.iterdir()] == ["k.ptx"]
