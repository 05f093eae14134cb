"""What the author of a layer is told, for layers over the reference that die or lose writes."""

import subprocess
from pathlib import Path

import pytest

from cuconform.diagnosis import leads
from cuconform.support import layout

SOURCE = Path(__file__).parents[1] / "support" / "layer.c"
PLAIN = ("--only", "lookup=dlsym", "--only", "stream=null", "--only", "args=params")


@pytest.fixture(scope="module")
def layer(tmp_path_factory):
    library, reference = tmp_path_factory.mktemp("layer") / "liblayer.so", layout.reference()
    linking = ("-Wl,--no-as-needed", f"-Wl,-rpath,{reference.parent}", reference, "-ldl")
    subprocess.run(["gcc", "-w", "-shared", "-fPIC", "-o", library, SOURCE, *linking], check=True)
    return library


def filling(workspace, value, name="a.test", then=""):
    text = f"device out u8 = 0\ncuMemsetD8(out, {value}, 1)\n{then}\nprint out\n"
    workspace.case(f"{text}# CHECK: out = {value}\n", name)


def run(workspace, layer, trouble, *flags):
    return workspace.run("--driver", layer, *PLAIN, *flags, env={"LAYER_TROUBLES": trouble})


@pytest.mark.parametrize(
    ("trouble", "how", "frame"),
    [
        ("jump", "crashed with SIGSEGV after a wild jump", "call_unbound"),
        ("recursion", "crashed with SIGSEGV", "call_itself"),
        ("stack", "crashed with SIGSEGV", "spoil_stack"),
        ("abort", "crashed with SIGABRT", "refuse_loudly"),
        ("hang", "hung", "wait_for_reply"),
    ],
)
def test_each_kind_of_death_has_a_backtrace_and_a_trace(workspace, layer, trouble, how, frame):
    filling(workspace, 7)
    scale = ("--timeout-scale", "0.1") * (trouble == "hang")
    done = run(workspace, layer, trouble, "a.test", *scale)
    [finding] = done.record.cases[0].findings
    assert finding.cause == f"cuMemsetD8_v2 {how}"
    assert finding.frame.startswith(f"liblayer.so({frame}+") and finding.frame in done.stdout
    assert "cuMemsetD8_v2(" in finding.trace[-1] and "uc=7" in finding.trace[-1]
    assert finding.trace[-1].endswith("(no return)")


def test_a_traced_run_shows_the_calls_before_a_crash(workspace, layer):
    filling(workspace, 7)
    assert "N=1) = (no return)" in run(workspace, layer, "jump", "a.test", "--trace").stdout


def test_a_crash_on_a_thread_of_its_own_is_one_cause_and_spares_other_cases(workspace, layer):
    for value in range(1, 5):
        filling(workspace, value, f"a{value}.test", "cuCtxSynchronize()")
    workspace.case("device out u8 = 3\nprint out\n# CHECK: out = 3\n", "z.test")
    record = run(workspace, layer, "thread", ".").record
    [item] = leads.items(record)
    assert item.title.startswith(
        "a thread of the driver crashed with SIGSEGV in liblayer.so(serve_"
    )
    assert item.cases == {f"a{value}.test" for value in range(1, 5)}
    assert item.functions == ["cuMemsetD8_v2"]
    assert record.cases[-1].status == "pass"


def test_an_exit_on_a_thread_of_its_own_names_no_call(workspace, layer):
    filling(workspace, 1)
    [finding] = run(workspace, layer, "thread exit", "a.test").record.cases[0].findings
    assert (finding.cause, finding.call) == ("a thread of the driver exited with code 1", "")
    assert finding.frame.startswith("liblayer.so(serve_requests+")


def test_a_crash_in_a_second_process_has_a_backtrace(workspace, layer):
    workspace.case("process other\n  try cuMemsetD8(0, 1, 1)\nend\n# CHECK: nothing\n")
    [finding] = run(workspace, layer, "abort", "a.test").record.cases[0].findings
    assert finding.frame.startswith("liblayer.so(refuse_loudly+"), finding.message


def test_two_crashes_in_one_call_are_two_causes(workspace, layer):
    for value in range(1, 4):
        filling(workspace, value, f"a{value}.test")
    first, second = leads.items(run(workspace, layer, "two-ways", ".").record)
    assert "refuse_loudly" in first.title and first.cases == {"a1.test", "a3.test"}
    assert "serve_requests" in second.title and second.cases == {"a2.test"}


def test_a_mirror_that_writes_over_mapped_memory_stalls_no_gate(workspace, layer):
    gated = "stream s non-blocking\nhold s\nrelease\n"
    workspace.case(
        f"vary n in 1 2 3 4\ndevice out u8 = $n\n{gated}print out\n# CHECK: out = {{{{.}}}}\n"
    )
    [case] = run(workspace, layer, "mirror", "a.test").record.cases
    assert case.status == "pass", case.findings
    assert "not live" in case.observations[0].values[0].value
