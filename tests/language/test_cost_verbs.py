"""`measure`, `weigh`, `figure` and `leaks`. A time is only held to a sleep that it includes."""

import subprocess

import pytest

from cuconform.support import layout

MS = 1e6


def figures_of(workspace, text, fault="", status="pass"):
    env = {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    flags = "--driver", layout.built("faults/libcuda-faults.so")
    done = workspace.run(workspace.case(text), *flags, env=env)
    assert done.record and done.record.cases[0].status == status, done.stdout
    return {(f.name, f.kind): f.samples[0] for f in done.record.figures}, done


@pytest.mark.parametrize("make", ["cuEventCreate(&e, 0)", "event e"], ids=["bound", "as written"])
def test_a_time_has_its_own_calls_and_no_untimed_ones(workspace, make):
    text = f"""
measure making
  {make}
  untimed: cuEventDestroy(e)
end
measure nothing
  untimed: {make}
  untimed: cuEventDestroy(e)
end
measure "a tenth" per 10
  loop 10
    {make}
    cuEventDestroy(e)
  end
end
# CHECK: measured making
# CHECK: measured nothing
# CHECK: measured a tenth
"""
    values, done = figures_of(workspace, text, "slow:cuEventCreate")
    assert values["making", "time"] >= MS and values["a tenth", "time"] >= MS
    assert values["nothing", "time"] == 0
    calls = [] if make == "event e" else ["cuEventCreate"]
    assert [done.record.figures[0].unit, done.record.figures[0].calls] == ["ns", calls]


def test_only_the_first_turn_prints_and_a_refusal_can_be_timed(workspace):
    text = """
pageable plain u32
measure refusal: try cuPointerGetAttribute(&kind u32, MEMORY_TYPE, plain)
# CHECK: cuPointerGetAttribute: INVALID_VALUE
# CHECK: measured refusal
"""
    values, _ = figures_of(workspace, text, "slow-to-refuse:cuPointerGetAttribute")
    assert values["refusal", "time"] >= MS


def test_a_share_of_a_short_call_is_added_to_that_call_alone(workspace):
    text = "measure slowed: cuDeviceGetCount(&n)\nmeasure other: cuDeviceGet(&first, 0)\n"
    text += "# CHECK: measured slowed\n# CHECK: measured other"
    values, _ = figures_of(workspace, text, "slower-by-10000:cuDeviceGetCount")
    assert values["slowed", "time"] > 20 * values["other", "time"]


@pytest.mark.parametrize("word", ["reusable", ""])
def test_only_a_reusable_process_serves_the_next_case(workspace, word):
    """Two processes do not load the driver in the same number of nanoseconds."""
    text = "# RUN: %run %s | %check %s\n# CHECK: measured n\nfigure n ns lower = loading-time\n"
    first = workspace.write("z.test", f'{text}isolate because "it starts" {word}\n')
    done = workspace.run(first, workspace.write("a.test", text), "--driver", "reference")
    one, other = (each.samples for each in done.record.figures)
    assert (one == other) == bool(word)


def test_a_call_that_fails_in_a_later_turn_fails_the_variant(workspace):
    text = "cuGraphCreate(&g, 0)\ncuGraphAddEmptyNode(&a, g, null, 0)\n"
    text += "cuGraphAddEmptyNode(&b, g, null, 0)\n"
    text += "measure edge: cuGraphAddDependencies(g, a, b, null, 1)\n# CHECK: measured edge\n"
    values, done = figures_of(workspace, text, status="fail")
    assert not values and "cuGraphAddDependencies_v2 returned INVALID_VALUE" in done.stdout


def test_weighing_and_stating(workspace):
    text = """
weigh blocks per 4: loop 4: cuMemAlloc(&block, 8M)
cuDeviceGetAttribute(&lanes, WARP_SIZE, device)
figure warp lanes equal = lanes
# CHECK: measured blocks
# CHECK: measured warp
"""
    values, _ = figures_of(workspace, text)
    assert values["blocks", "device memory"] == 8 << 20
    assert values["blocks", "descriptors"] == 0 and values["warp", ""] == 32


LEAKY = "leaks 64\n cuEventCreate(&e, 0)\n cuEventDestroy(e)\nend\n# CHECK: leaks: none\n"


@pytest.mark.parametrize(
    ("fault", "what"),
    [
        ("host-memory", "host memory"),
        ("device-memory", "device memory"),
        ("address-space", "address space"),
        ("descriptor", "descriptors"),
        ("thread", "threads"),
    ],
)
def test_a_leak_fails_by_itself(workspace, fault, what):
    _, done = figures_of(workspace, LEAKY, f"leaks-{fault}:cuEventCreate", "fail")
    assert done.returncode == 1 and f"leaks: {what}" in done.stdout


def test_no_leak_passes_and_the_runners_own_memory_is_none(workspace):
    figures_of(workspace, LEAKY + LEAKY.replace("cuEventCreate(&e, 0)", "event e"))


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        ("untimed: cuInit(0)", "belongs inside a 'measure'"),
        ("measure a: measure b: cuInit(0)", "cannot be inside this 'measure'"),
        ("threads 2 as t\nweigh a: cuInit(0)\nend", "cannot be inside this 'threads'"),
        ("leaks 0: cuInit(0)", "a count from 1 to"),
        ("measure a\nend", "has no lines"),
        ("figure a B equal = {1, 2}", "a.test:3"),
    ],
)
def test_mistakes_are_refused(workspace, says, lines, words):
    says(f"lint {workspace.case(lines + chr(10) + '# CHECK: measured a')}", 2, words)


@pytest.mark.parametrize(("stream", "variants"), [("null", 1), ("default", 12)])
def test_only_a_case_that_names_the_default_stream_is_measured_in_each_way(
    workspace, stream, variants
):
    _, done = figures_of(workspace, f"measure a: cuStreamQuery({stream})\n# CHECK: measured a")
    assert len({each.variant for each in done.record.figures}) == variants


LATE_CRASH = """
#include <dlfcn.h>
int cuEventDestroy_v2(void* event) {
  static int calls;
  if (++calls == 3) *(volatile int*)0 = 0;
  return ((int (*)(void*))dlsym(RTLD_NEXT, "cuEventDestroy_v2"))(event);
}
"""


@pytest.mark.parametrize(
    ("loop", "said"), [("leaks 8", "leaks: none"), ("measure both", "measured both")]
)
def test_a_crash_in_a_tight_loop_is_blamed_on_its_own_call(workspace, loop, said):
    source, layer = workspace.write("layer.c", LATE_CRASH), workspace.folder / "layer.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", layer, "-ldl"], check=True)
    text = f"{loop}\n  cuEventCreate(&e, 0)\n  cuEventDestroy(e)\nend\n# CHECK: {said}"
    done = workspace.run(workspace.case(text), "--driver", "reference", "--preload", layer)
    assert [each.call for each in done.record.cases[0].findings] == ["cuEventDestroy_v2"]
