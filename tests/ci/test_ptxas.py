"""NVIDIA's assembler on the suite's PTX, since the reference driver accepts more than it does."""

import re
import shutil
import subprocess
import threading

import pytest

from cuconform.cases.discovery import find_cases
from cuconform.runner.process import Launch, Runner
from cuconform.support import layout
from project import only_with_full, sources, succeed

ARCHITECTURES = (75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120)
FOR_INLINE_PTX = 90


@pytest.fixture(scope="module")
def ptxas():
    program = shutil.which("ptxas", path=layout.tool_path())
    if not program or int(re.search(r"release (\d+)", succeed(program, "--version"))[1]) < 13:
        pytest.skip("needs the ptxas of CUDA 13.0 or later")
    return program


def target_of(text):
    """The number of the module's own target, and its suffix, as in sm_90a."""
    found = re.search(r"^[^/\n]*\.target\s+sm_(\d+)([af]?)", text, re.MULTILINE)
    return (int(found[1]), found[2]) if found else (0, "")


def as_loaded(text):
    """The runner appends the functions of race.ptx to a module that has races."""
    if not re.search(r"\.entry\s+races\b", text):
        return text
    support = (layout.PTX / "harness/race.ptx").read_text(encoding="utf-8")
    return (
        text + support[support.index("\n", support.index(".address_size")) :].split(".visible")[0]
    )


def complaint(ptxas, text, architecture, scratch):
    """Empty if ptxas takes the module, or refuses one that says it will."""
    if "// ptxas: hangs" in text:
        return ""
    (scratch / "module.ptx").write_text(as_loaded(text), encoding="utf-8")
    command = [ptxas, f"-arch=sm_{architecture}", "module.ptx", "-o", "module.cubin"]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=300)
    if "// ptxas: refuses" in text:
        return "" if done.returncode else "it is marked as refused, but was accepted"
    return f"exit {done.returncode}: {done.stderr}" if done.returncode else ""


def architectures_for(text, wanted):
    lowest, suffix = target_of(text)
    return [f"{lowest}{suffix}"] if suffix else [n for n in wanted if n >= lowest] or [lowest]


@pytest.mark.parametrize("architecture", only_with_full(ARCHITECTURES, but=(75, 90, 120)))
def test_every_file_assembles(ptxas, architecture, tmp_path):
    texts = {path: path.read_text(encoding="utf-8") for path in sources("*.ptx")}
    problems = [
        f"{path}: {why}"
        for path, text in texts.items()
        if target_of(text)[0] <= architecture
        if (why := complaint(ptxas, text, *architectures_for(text, [architecture]), tmp_path))
    ]
    assert not problems, "\n".join(problems)


def test_the_ptx_inside_cases_assembles(ptxas, tmp_path):
    modules = {}
    with Runner(Launch(), tmp_path, threading.Event()) as runner:
        for path, name in find_cases([]).items():
            if re.search(
                r"^\s*ptx( as \S+)?\s*(#.*)?$", path.read_text(encoding="utf-8"), re.MULTILINE
            ):
                runner.send({"op": "describe", "case": str(path), "ptx": True})
                event = runner.receive(120)
                assert isinstance(event, dict) and event["ptx"], f"{name}: {event}"
                modules.update(dict.fromkeys(event["ptx"], name))
    assert modules
    problems = {
        name: f"{name}: {why}"
        for text, name in modules.items()
        if (why := complaint(ptxas, text, *architectures_for(text, [FOR_INLINE_PTX]), tmp_path))
    }
    assert not problems, "\n".join(problems.values())


def test_the_batches_assemble(ptxas, tmp_path, pytestconfig):
    paths = sorted(layout.batches().glob("*.ptx" if pytestconfig.option.full else "s*.ptx"))
    assert paths
    texts = {path.name: path.read_text() for path in paths}
    assert {
        name: why
        for name, text in texts.items()
        if (why := complaint(ptxas, text, *architectures_for(text, [90]), tmp_path))
    } == {}


def test_bad_ptx_and_a_wrong_mark_are_noticed(ptxas, tmp_path):
    good = ".version 6.0\n.target sm_70\n.address_size 64\n.entry k() { ret; }\n"
    assert complaint(ptxas, good.replace("ret", "rte"), 90, tmp_path)
    assert complaint(ptxas, "// ptxas: refuses\n" + good, 90, tmp_path)
