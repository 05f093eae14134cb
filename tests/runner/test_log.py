"""The log of calls: its file, and the trace that is read from it."""

import random
import re
import subprocess
from pathlib import Path

import pytest

from cuconform.support import layout
from logs import programs_of, write_log

HARNESS = Path(__file__).parents[2] / "harness"


def trace(case):
    command = [layout.runner(), case, "--driver", layout.reference(), "--trace"]
    return subprocess.run([*command, "--ptx", layout.PTX], capture_output=True, text=True).stdout


def test_a_trace_shows_a_tensor_maps_arrays_whole(workspace):
    case = """
        device memory u8[4096]
        cuTensorMapEncodeTiled(&map, UINT8, 5, memory, {16, 6, 2, 3, 4}, {16, 96, 192, 576}, {16, 1, 2, 1, 2}, {1, 1, 1, 1, 1}, NONE, NONE, NONE, NONE)
        # CHECK: x
        """  # noqa: E501
    assert (
        "globalDim=[16, 6, 2, 3, 4], globalStrides=[16, 96, 192, 576], boxDim=[16, 1, 2, 1, 2]"
        in trace(workspace.case(case))
    )


def test_a_trace_takes_a_unions_member_by_its_tag_and_shows_results(workspace):
    case = "device word u64\nbatch: write word = 1\ncuDeviceGetName(&name[10], 10, device)\n"
    shown = trace(workspace.case(case + "# CHECK: x\n"))
    assert re.search(r"\[\{writeValue=\{operation=\w+_64, address=\w+, value64=1\}\}\]", shown)
    assert 'cuDeviceGetName(name="cuconform", ' in shown


def test_the_log_of_a_process_that_died_ends_with_the_call_that_it_was_in(workspace):
    case = workspace.case("loop 5000: cuCtxSynchronize()\nevent e\n# CHECK: x\n")
    fault = {"CUCONFORM_FAULT": "abort:cuEventCreate"}
    fault["CUCONFORM_FAULT_DRIVER"] = str(layout.reference())
    wrapper = layout.built("faults/libcuda-faults.so")
    [program] = programs_of(write_log(case, workspace.folder / "log", wrapper, **fault))
    assert (program.failed.what, program.failed.line) == ("cuEventCreate", 4)
    assert sum(step.what == "cuCtxSynchronize" and step.line == 3 for step in program.steps) == 5000


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda log: b"", "no log of calls"),
        (lambda log: b"#include <cuda.h>\n" * 9, "no log of calls"),
        (lambda log: log[:14] + b"\xff" + log[15:], "another version"),
        (lambda log: log[:-1], "ends within"),
        (lambda log: log + b"\xff\xff\xff\xff", "ends within"),
    ],
)
def test_what_is_no_log_is_refused(tmp_path, damage, reason):
    log = write_log(layout.CASES / "graph/clone.test", tmp_path / "log")
    log.write_bytes(damage(log.read_bytes()))
    [program] = programs_of(log)
    assert reason in program.refusal


def test_no_changed_byte_ends_the_reader(tmp_path):
    whole = write_log(layout.CASES / "graph/clone.test", tmp_path / "log").read_bytes()
    chance = random.Random(0)
    logs = [tmp_path / str(number) for number in range(300)]
    for log in logs:
        at = chance.randrange(len(whole))
        log.write_bytes(whole[:at] + bytes([chance.randrange(256)]) + whole[at + 1 :])
    refused = ["cannot be read" in program.refusal for program in programs_of(*logs)]
    assert any(refused)
    assert not all(refused)


def test_only_the_views_hold_cpp_text():
    def holders(folder):
        for path in (HARNESS / folder).rglob("*.[ch]pp"):
            for literal in re.findall(r'"((?:\\.|[^"\\\n])*)"', path.read_text()):
                if re.search(r"\);|\[\] \{|std::|\{\} (\?|==|!=|\+) |\w\(\{\}", literal):
                    yield f"{path.name}: {literal}"

    assert list(holders("log/views"))
    assert [*holders("exec"), *holders("driver")] == []
