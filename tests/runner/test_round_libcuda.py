"""Drivers that do not start, NVML, Xids, and collectives."""

import shutil

import pytest

from cuconform import record
from cuconform.options import Target
from cuconform.runner import machine, starting
from cuconform.runner.events import CannotStart, Unusable
from cuconform.support import layout
from cuconform.upgrade.surface import surface_changes

FAULTY = layout.binaries() / "faults" / "libcuda-faults.so"
SMALL = layout.CASES / "graph" / "describe.test"
REPLAY = """
    # A graph runs.
    # RUN: %run %s | %check %s
    only lookup in dlsym because "one is enough"
    only stream in null because "likewise"
    graph g
    instantiate x from g
    replay x
    count g
    # CHECK: g: nodes 0, edges 0
"""


@pytest.fixture
def fault(monkeypatch):
    monkeypatch.setenv("CUCONFORM_FAULT_DRIVER", str(layout.reference()))
    return lambda name: monkeypatch.setenv("CUCONFORM_FAULT", name)


def test_a_driver_that_does_not_start_is_a_regression_everywhere(says, fault, tmp_path):
    for folder in ("old", "new"):
        (tmp_path / folder).mkdir()
    says(f"run {SMALL} --driver {FAULTY} --out old", 0)
    fault("gives-SYSTEM_NOT_READY:cuInit")
    error = "SYSTEM_NOT_READY"
    says(f"run {SMALL} --driver {FAULTY} --out new", 1, error, "nvidia-fabricmanager")
    for command in ("diff old new", "fleet new", f"compare reference {FAULTY} --cases {SMALL}"):
        says(command, 1, error)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("gives-ECC_UNCORRECTABLE:cuDevicePrimaryCtxRetain", 1),
        ("gives-DEVICE_UNAVAILABLE:cuDevicePrimaryCtxRetain", 2),
        ("gives-NO_DEVICE:cuInit", 2),
        ("gives-MPS_CONNECTION_FAILED:cuInit", 2),
    ],
)
def test_only_a_broken_start_has_a_record(says, fault, tmp_path, name, code):
    fault(name)
    says(f"run {SMALL} --driver {FAULTY} --out r.json", code)
    assert (tmp_path / "r.json").exists() == (code == 1)
    assert code == 2 or record.read(tmp_path / "r.json").gpu.uuid


def test_a_package_that_does_not_suit_the_module_fails_only_as_the_system_s(workspace):
    (folder := workspace.folder / "compat").mkdir()
    shutil.copy(FAULTY, folder / "libcuda.so.575.57.08")
    (folder / "libcuda.so.1").symlink_to("libcuda.so.575.57.08")
    workspace.env["CUCONFORM_FAULT_DRIVER"] = str(layout.reference())
    workspace.env["CUCONFORM_FAULT"] = "gives-SYSTEM_DRIVER_MISMATCH:cuInit"
    assert workspace.run(SMALL, "--driver", folder).returncode == 2
    done = workspace.cuconform("health", env={"LD_LIBRARY_PATH": str(folder)})
    assert "\nunhealthy: GPU 0: SYSTEM_DRIVER_MISMATCH from cuInit" in done.stdout
    assert done.returncode == 1


@pytest.fixture
def node(tmp_path, monkeypatch):
    """Lays out a machine with a GPU for each of `owners`."""
    monkeypatch.setattr(machine, "ROOT", tmp_path)

    def lay_out(owners, nodes, module="580.1.2"):
        files = {"sys/module/nvidia/version": module, f"usr/lib64/libcuda.so.{module}": ""}
        files.update({f"dev/nvidia{n}": "" for n in range(nodes)})
        for number in range(len(owners)):
            files[f"sys/bus/pci/devices/{number}/vendor"] = "0x10de\n"
            files[f"sys/bus/pci/devices/{number}/class"] = "0x030200\n"
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        for number, owner in enumerate(owners):
            if owner:
                (tmp_path / owner).touch()
                (tmp_path / f"sys/bus/pci/devices/{number}/driver").symlink_to(tmp_path / owner)

    return lay_out


@pytest.mark.parametrize(
    ("owners", "nodes", "module", "found", "variables", "due"),
    [
        (["nvidia"] * 8, 8, "580.1", 7, {}, 8),
        (["nvidia"] * 8, 8, "580.1", 1, {machine.VISIBLE: "3"}, 1),
        (["nvidia"] * 8, 2, "580.1", 2, {}, 2),  # a container
        (["nvidia"] * 8, 0, "580.1", 0, {}, 0),  # and one without a GPU
        (["nvidia", "vfio-pci", ""], 8, "580.1", 1, {}, 1),
        (["", "nouveau", "vfio-pci"], 0, "", 0, {}, 2),
        ([], 0, "", 0, {}, 0),
    ],
)
def test_a_node_is_held_to_the_gpus_that_are_its_own(
    node, owners, nodes, module, found, variables, due
):
    node(owners, nodes, module)
    assert machine.gpus_due(found, variables) == due


def test_what_was_seen_is_said(node):
    node(["nvidia"], 1)
    event = Unusable("", "no-device", "cuInit", "NO_DEVICE", path="/compat/libcuda.so.575.1")
    said = str(starting.judge(CannotStart(event, ""), Target(), {}))
    assert "NO_DEVICE from cuInit, though the node has 1: 575.1 over 580.1.2" in said
    assert "hides the module's own" in said and "missing: /dev/nvidiactl, /dev/nvidia-uvm\n" in said


@pytest.mark.parametrize(
    ("name", "case", "words"),
    [
        ("nvml-does-not-start", "node/nvml", "nvmlInit_v2 returned 18"),
        ("nvml-memory-wraps", "node/nvml", "about=memory"),
        ("restore-loses-graphs", "node/checkpoint", "later = 11 12"),
        ("ipc-on-peer-is-a-copy", "peer/ipc-memory", "words = 1 2"),
        pytest.param("nvml-hangs", "node/nvml", "not return in time", marks=pytest.mark.full),
        pytest.param(
            "ipc-both-ways-is-shifted", "peer/collectives", "flag", marks=pytest.mark.full
        ),
    ],
)
def test_a_fault_round_libcuda_fails_its_case(says, fault, name, case, words):
    fault(name)
    says(f"run {layout.CASES}/{case}.test --driver {FAULTY}", 1, words)


def test_a_collective_takes_every_device_of_the_run(workspace):
    case, env = layout.CASES / "peer/collectives.test", {"CUCONFORM_REFERENCE_DEVICES": "4"}
    done = workspace.run(case, "--driver", "reference", "--peer", "all", env=env)
    assert (done.returncode, done.record.cases[0].verdicts) == (0, "pp"), done.stdout


def test_nvml_s_exports_are_recorded_and_compared(workspace):
    case = layout.CASES / "node/nvml.test"
    done = workspace.run(case, "--driver", "reference", "--only", "about=version")
    assert done.record.cases[0].programs == [{"about": "version"}]
    old, new = done.record.driver, record.read(workspace.folder / "record.json").driver
    new.nvml_exports.remove("nvmlInit_v2")
    assert surface_changes(old, new) == {"NVML's symbols that vanished": ["nvmlInit_v2"]}


@pytest.mark.parametrize(("xid", "asked", "code"), [(31, False, 1), (31, True, 0), (119, True, 1)])
def test_an_xid_fails_the_case_that_ran_unless_that_asked_for_it(
    workspace, says, fault, xid, asked, code
):
    case = workspace.write("a.test", REPLAY + "    # REQUIRES: gpu-faults\n" * asked)
    fault(f"logs-xid-{xid}")
    says(f"run {SMALL} {case} --driver {FAULTY} --out r.json", code, *[f"Xid {xid}"] * code)
    failed = [each.name for each in record.read(workspace.folder / "r.json").cases if each.failed]
    assert failed == ["a.test"] * code


def test_no_exported_program_checkpoints_the_process_that_had_the_runner_s_id(says):
    case = layout.CASES / "node/checkpoint.test"
    says(f"export {case} --driver reference --out a.cpp", 2, "another process than itself")
