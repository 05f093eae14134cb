"""Each part uses only the parts in the layers below its own."""

import ast
import re
import subprocess
import sys

import pytest

from project import ROOT

# Lowest first. Parts that share a layer may not use each other.
PYTHON = [
    "support",
    "record",
    "order options progress checking diagnosis profiles",
    "runner costs",
    "cases watching",
    "judging",
    "suite",
    "console",
    "litformat litmus upgrade compiler",
    "export fuzz mutation report node packing",
    "skeleton",
    "cli",
    "__main__",
]
LIBRARIES = [
    "api support",
    "log",
    "script driver reference layer",
    "exec client faults watcher",
    "runner",
]
# "." is the files that lie directly in the folder.
EXECUTOR = [
    "plan",
    "resources",
    "state",
    "kernel",
    "order",
    "race calls process compute",
    "verbs",
    ".",
]
REFERENCE = ["ptx", "core", "context", "stream", "memory", "code", "graph", "."]


def python_uses(package):
    for path in package.rglob("*.py"):
        part = path.relative_to(package).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text())):
            names = []
            if isinstance(node, ast.Import):
                names = [alias.name for alias in node.names]
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{path} has a relative import"
                names = [f"{node.module}.{alias.name}" for alias in node.names]
            for name in names:
                if used := re.match(r"cuconform\.([a-z]\w*)", name):
                    yield path, part, used[1]


def included(folder, root=ROOT / "harness"):
    def part_of(path):
        first, *rest = path.relative_to(folder).parts
        return first if rest else "."

    for path in folder.rglob("*.[ch]pp"):
        for name in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE):
            if folder in (root / name).parents:
                yield path, part_of(path), part_of(root / name)


def out_of_order(layers, uses):
    height = {part: number for number, layer in enumerate(layers) for part in layer.split()}
    uses = list(uses)
    assert uses
    unplaced = {part for _, *parts in uses for part in parts} - set(height)
    assert not unplaced, f"give {unplaced} a layer in this file's tables"
    return sorted(
        f"{path.name} in {part} uses {used}"
        for path, part, used in uses
        if part != used and height[used] >= height[part]
    )


def test_the_python_packages():
    assert out_of_order(PYTHON, python_uses(ROOT / "tools/cuconform")) == []


@pytest.mark.parametrize(
    ("folder", "layers"), [("", LIBRARIES), ("exec", EXECUTOR), ("reference", REFERENCE)]
)
def test_the_cpp_folders(folder, layers):
    assert out_of_order(layers, included(ROOT / "harness" / folder)) == []


def test_a_use_that_runs_upwards_or_sideways_is_noticed(tmp_path):
    (tmp_path / "low").mkdir()
    (tmp_path / "low/a.py").write_text("def late():\n    from cuconform import high\n")
    (tmp_path / "low/a.cpp").write_text('#include "high/b.hpp"\n')
    for layers, wrong in ((["low", "high"], 2), (["low high"], 2), (["high", "low"], 0)):
        uses = [*python_uses(tmp_path), *included(tmp_path, tmp_path)]
        assert len(out_of_order(layers, uses)) == wrong


def test_reports_do_not_import_the_executor():
    readers = "cuconform.cli.commands.report, cuconform.cli.commands.diff"
    code = f"import sys, {readers}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "cuconform.report.overview" in loaded
    assert not {"cuconform.suite", "cuconform.runner.supervisor"}.intersection(loaded)
