"""No variant passes on what the one before it left in the driver."""

import pytest

from cuconform.support import layout

SWITCHED = """
instantiate x from g
cuGraphNodeSetEnabled(x, n, 0)
cuGraphNodeSetEnabled(x, n, 1)
replay x
print word
# CHECK: word = 7
"""
STORE = """
ptx
  .version 8.0 .target sm_50 .address_size 64
  .visible .global .u32 word;
  .visible .entry store(.param .u32 value) {
    .reg .b32 %value;
    ld.param.u32 %value, [value];
    st.global.u32 [word], %value;
    ret;
  }
end
"""
AGAIN = "vary turn in 1 2 3 4\nlet unused = $turn\n"
CASES = {
    "an address": (
        "needs-leftovers:cuGraphNodeSetEnabled",
        "device word u32\ngraph g\ncuGraphAddMemsetNode(&n, g, null, 0, "
        "{dst word, value 7, elementSize 4, width 1, height 1}, context)" + SWITCHED,
    ),
    "a kernel's value": (
        "needs-leftovers:cuGraphNodeSetEnabled",
        STORE + "global word u32\ngraph g\nnode n in g store(u32 7)" + SWITCHED,
    ),
    "freed memory": (
        "does-nothing:cuMemsetD32_v2",
        "cuMemAlloc(&p, 4)\ncuMemsetD32(p, 7, 1)\nview word u32 at p\nprint word\n"
        "cuMemcpyHtoD(p, u32 7, 4)\ncuMemFree(p)\n# CHECK: word = 7\n",
    ),
}


@pytest.mark.parametrize("left", CASES)
def test_every_variant_fails_as_it_does_alone(workspace, left):
    fault, text = CASES[left]
    flags = (workspace.case(AGAIN + text), "--only", "lookup=dlsym", "--only", "stream=null")
    flags += ("--personality", "reuse")
    assert workspace.run(*flags, "--driver", "reference").returncode == 0
    faulty = {"CUCONFORM_FAULT": fault, "CUCONFORM_FAULT_DRIVER": str(layout.reference())}
    done = workspace.run(*flags, "--driver", layout.built("faults/libcuda-faults.so"), env=faulty)
    statuses = [status for _, status in done.record.cases[0].each_variant()]
    assert len(statuses) >= 4
    assert set(statuses) == {"fail"}, done.stdout


RESET = """
vary context in created
cuDevicePrimaryCtxRetain(&primary, device)
cuCtxPushCurrent(primary)
cuMemAllocAsync(&outlives, 4, null)
cuDevicePrimaryCtxReset(device)
cuDevicePrimaryCtxRetain(&primary, device)
cuCtxSetCurrent(primary)
graph g
instantiate x from g
print 1
# CHECK: 1 = 1
"""


def test_a_primary_context_that_is_started_again_serves_the_next_case(workspace):
    later = "hold default\nsubmit kernel as w\nprobe w\nrelease\n# CHECK: w waited\n"
    cases = workspace.case(RESET), workspace.case(later, "b.test")
    done = workspace.run(*cases, "--driver", "reference", "--personality", "reuse", "--thin")
    assert done.returncode == 0, done.stdout
