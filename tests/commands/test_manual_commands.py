"""Each command in the manual runs as it is written, on a small suite and the reference."""

import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from cuconform.support import layout

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMAND = re.compile(r"^(?:\$ )?((?:\w+=\S+ +)*)(?:cuconform/bin/)?(cuconform|lit) (.*)", re.M)
CASES = """params/none params/struct-padding order/legacy-unrecorded-wait order/table compiler/warp
    history/neighbours copy/async-reads-behind-legacy""".split()  # noqa: SIM905

# What stands in for a thing that only a GPU node has, or that takes long.
STAND_INS = {
    r"--release \S+": "",
    r"(\./|(?<= ))59[05](?!\S)": "reference",
    r"docs/examples/training\.test": "my-cases",
    r"build/ci/thread": "build",
    r"--seconds \d+": "--seconds 2",
    r"--fault \S+": "",
    r"^(mutate(?! --list).*)": r"\1 --fault no-padding",
    r"--times record.json": f"--offline --times {ROOT}/baselines/h200-580.178.04.json",
    r"^(fuzz --driver.*)": r"\1 --programs 4",
    r"cases/order ": "cases/params ",
}
# The reference has no version, one host name, no failure to shrink, and none of the faults that
# the small suite lacks.
EXIT_CODES = {
    "^shrink": 2,
    "--want-driver 595.45.04$": 1,
    "--nodes": 2,
    "^choose": 1,
    "no-padding.* run": 1,
}


def commands(page):
    blocks = re.findall(r"^```(?:sh|console)?\n(.*?)^```", fenced(page), re.M | re.S)
    return COMMAND.findall("".join(blocks).replace("\\\n", ""))


def fenced(page):
    """Without the blocks of other languages."""
    return re.sub(r"^```(?!sh$|console$)\w.*?^```$", "", page.read_text(), flags=re.M | re.S)


@pytest.fixture
def reader(workspace):
    """A copy of the project with few cases, and the files that the manual speaks of."""
    folder = workspace.folder
    shutil.copytree(layout.PACKAGE, folder / "tools/cuconform")
    shutil.copy(ROOT / "lit.cfg.py", folder)
    for name in [*(f"{case}.test" for case in CASES), *(p.name for p in layout.CASES.glob("*.*"))]:
        workspace.write(f"cases/{name}", (layout.CASES / name).read_text())
    workspace.write("my-cases/a.test", (layout.CASES / "params/struct-padding.test").read_text())
    workspace.write("model.py", MODEL)
    links = {"ptx": layout.PTX, "build": layout.binaries().parent, "cuconform": folder}
    links["cases/profiles"] = layout.CASES / "profiles"
    links |= dict.fromkeys(("libcuda.so", "libinterposer.so"), layout.reference())
    for name, target in links.items():
        (folder / name).symlink_to(target)
    workspace.env["PYTHONPATH"] = str(folder / "tools")
    workspace.env["LD_LIBRARY_PATH"] = str(layout.reference().parent)

    litmus = (ROOT / "docs/litmus.md").read_text()
    for name in ("mp.litmus", "tests/mp.litmus"):
        workspace.write(name, re.search(r"^PTX MP.*?(?=^```)", litmus, re.M | re.S)[0])
    workspace.write("tests/expected.csv", "mp.litmus,forbidden\n")
    assert workspace.run("params/none").returncode == 0
    for name in ("old.json", "new.json", "approved.json", "before/a.json", "after/a.json"):
        workspace.write(name, (folder / "record.json").read_text())
    return workspace


@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda page: page.name)
def test_the_commands_of_a_page_run(reader, page):
    for settings, name, words in commands(page):
        if "saxpy" in words:
            reader.write("mine/saxpy.ptx", SAXPY)
        words = shlex.join(shlex.split(words, comments=True))
        wanted = [code for what, code in EXIT_CODES.items() if re.search(what, settings + words)]
        for old, new in STAND_INS.items():
            settings, words = re.sub(old, new, settings), re.sub(old, new, words)
        done = reader.cuconform(
            *shlex.split(words),
            program=reader.LIT if name == "lit" else (sys.executable, "-m", "cuconform"),
            env=dict(setting.split("=") for setting in settings.split()),
        )
        assert [done.returncode] == (wanted or [0]), f"{name} {words}\n{done.stdout}"


MODEL = """
from ctypes import CDLL, byref, c_void_p
cuda, context, memory = CDLL("libcuda.so.1"), c_void_p(), c_void_p()
cuda.cuInit(0)
cuda.cuDevicePrimaryCtxRetain(byref(context), 0)
cuda.cuCtxSetCurrent(context)
cuda.cuMemAlloc_v2(byref(memory), 64)
cuda.cuMemsetD8_v2(memory, 1, 64)
"""
SAXPY = """.version 7.0 .target sm_75 .address_size 64
.visible .entry saxpy(.param .f32 a, .param .u64 x) { ret; }
"""
