"""A case asks nothing of a driver that its version of cuda.h, its device or its host lacks."""

import ctypes
import errno
import platform
import re
import struct
from pathlib import Path

import pytest

from cuconform.support import layout
from project_headers import cuda_include

ATTRIBUTES = [f"graph/{which}-attributes.test" for which in ("node", "capture", "update")]
ATTRIBUTES.append("launch/attributes.test")
HOST_MEMORY = ["pool/host.test", "pool/access-not-inherited.test", "vmm/host.test"]
# Each case, or those of its variants that have this value, and the first profile that runs it.
SINCE = {
    ("context/flags.test", ""): "12.3",
    ("module/library-unload.test", ""): "12.4",
    ("graph/conditional-empty.test", "type=IF"): "12.4",
    ("context/green-resources.test", "groups=1"): "12.4",
    ("context/green-resources.test", "groups=2"): "12.5",
    ("context/green-split.test", "flags=0"): "12.4",
    ("context/green-split.test", "flags=DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING"): "12.5",
    ("context/green-streams.test", ""): "12.5",
    ("memory/outlives-context.test", ""): "12.5",
    ("pool/refusals.test", ""): "12.2",
    ("pool/refused-location.test", ""): "12.6",
    ("vmm/refusals.test", ""): "12.0",
    ("vmm/refused-location.test", ""): "12.6",
    ("graph/conditional-empty.test", "type=SWITCH"): "12.8",
    ("vmm/reserve-hint.test", ""): "12.9",
    ("context/green-ids.test", ""): "13.0",
    ("context/green-stream-context.test", ""): "13.0",
}
ONE_SETTING = ("--only=args=params", "--only=stream=null")


def run(workspace, profile, *cases, **options):
    env = {"CUCONFORM_REFERENCE_PROFILE": profile}
    done = workspace.run("--driver=reference", *cases, *ONE_SETTING, env=env, **options)
    assert done.returncode == 0, done.stdout
    return {case.name: case for case in done.record.cases}


def letters(case, value=""):
    """The verdicts of the variants that have that value on an axis."""
    return {
        letter
        for cell, letter in enumerate(case.verdicts)
        if letter.isalpha() and value in ["", *map("=".join, case.axes(cell).items())]
    }


@pytest.mark.parametrize(
    "version",
    ["12.4", "12.9"]
    + [pytest.param(v, marks=pytest.mark.full) for v in ("12.0", "12.2", "12.5", "12.6", "12.8")],
)
def test_a_case_runs_from_the_version_that_documents_it(workspace, version):
    ran = run(workspace, f"cuda-{version}", *sorted({name for name, _ in SINCE}))
    assert {row: letters(ran[row[0]], row[1]) for row in SINCE} == {
        row: {"p" if since <= version else "u"} for row, since in SINCE.items()
    }


def test_a_name_that_is_newer_than_the_driver_is_unsupported(workspace):
    uses = {
        "CU_CTX_SYNC_MEMOPS needs CUDA 12.1": "let flags = CTX_MAP_HOST | CTX_SYNC_MEMOPS",
        "CUmemPoolProps.maxSize needs CUDA 12.2": "let kind CUmemPoolProps = {maxSize 1}",
        "CUmemPoolProps.usage needs CUDA 12.6": "let k CUmemPoolProps = {}\nlet u = k.usage",
        "CU_GRAPH_COND_TYPE_SWITCH needs CUDA 12.8": (
            "let node CUgraphNodeParams = {conditional.type SWITCH, type CONDITIONAL}"
        ),
        "": "let kind CUmemPoolProps = {allocType PINNED}",
    }
    for number, text in enumerate(uses.values()):
        workspace.case(f"{text}\nprint 1\n# CHECK: 1 = 1\n", f"{number}.test")
    ran = run(workspace, "cuda-12.0", ".")
    causes = ["".join(f.cause for f in ran[name].findings) for name in sorted(ran)]
    assert [cause.partition(",")[0] for cause in causes] == list(uses)


def test_the_table_of_additions_reaches_the_header_of_the_build():
    header = Path(cuda_include(), "cuda.h").read_text(errors="replace")
    version = re.search(r"#define CUDA_VERSION (\d+)", header)[1]
    table = (layout.ROOT / "harness/api/additions.inc").read_text()
    assert f"{{{version}," in table, "renew it with tools/headers/additions.py"


def test_a_device_may_lack_a_second_domain_or_an_access_window(workspace):
    others = ("sync/stream-window.test", "sync/stream-domain.test")
    ran = run(workspace, "one-memory-domain,no-access-window", *ATTRIBUTES, *others)
    assert [letters(ran[name]) for name in ATTRIBUTES] == [{"p", "u"}] * len(ATTRIBUTES)
    assert [letters(ran[name]) for name in others] == [{"u"}] * len(others)


def test_a_peers_payload_is_checked_only_behind_a_flush(workspace):
    for profile, flushed in (("sm_90", "u"), ("flush-remote-writes", "p")):
        (case,) = run(workspace, profile, "peer/flags.test", "--peer=1").values()
        assert (letters(case, "flush=no"), letters(case, "flush=yes")) == ({"p"}, {flushed})


def deny_get_mempolicy():
    """As a container runtime's default seccomp profile does."""
    number = {"x86_64": 239, "aarch64": 236}[platform.machine()]
    load, jump_if_equal, give, refuse, allow = 0x20, 0x15, 0x06, 0x50000, 0x7FFF0000
    steps = [(load, 0, 0, 0), (jump_if_equal, 0, 1, number), (give, 0, 0, refuse | errno.EPERM)]
    steps.append((give, 0, 0, allow))
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    prctl = ctypes.CDLL(None).prctl
    no_new_privileges, set_seccomp, by_filter = 38, 22, 2
    assert prctl(no_new_privileges, *map(ctypes.c_ulong, (1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, by_filter, struct.pack("HP", len(steps), ctypes.addressof(code))) == 0


def test_host_memory_is_not_placed_where_that_is_denied(workspace):
    ran = run(workspace, "sm_90", *HOST_MEMORY, "vmm/alias.test", preexec_fn=deny_get_mempolicy)
    assert {name for name in ran if ran[name].status == "unsupported"} == set(HOST_MEMORY)
