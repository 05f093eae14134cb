"""Fixtures for driving cuconform as a user does. CUCONFORM_BUILD names the build folder."""

import os
import shlex
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from cuconform import cli, record

ROOT = Path(__file__).resolve().parent.parent
os.environ["CUCONFORM_CHANNEL"] = str(ROOT / "no-channel")  # no test fetches a real release
os.environ["COLUMNS"] = "1000"  # so that no verdict is wrapped in the words that a test looks for


def pytest_addoption(parser):
    parser.addoption("--ci", action="store_true", help="also run tests/ci, as tools/test does")
    parser.addoption("--full", action="store_true", help="everything where CI takes a sample")
    parser.addoption("--repin", action="store_true", help="rewrite the sets in tests/ci/pinned")


def pytest_collection_modifyitems(config, items):
    slow = [] if config.option.full else [item for item in items if item.get_closest_marker("full")]
    config.hook.pytest_deselected(items=slow)
    items[:] = [item for item in items if item not in slow]


def pytest_ignore_collect(collection_path, config):
    return True if collection_path == ROOT / "tests" / "ci" and not config.option.ci else None


class Workspace:
    """A user's folder, with commands that run in it."""

    LIT = (sys.executable, "-c", "from lit.main import main; main()")

    def __init__(self, folder):
        self.folder = folder
        self.env = {**os.environ, "PYTHONPATH": str(ROOT / "tools")}
        self.env["CUCONFORM_LOCK_DIR"] = str(folder)
        if "CUCONFORM_BUILD" in self.env:
            self.env["CUCONFORM_BUILD"] = str(Path(self.env["CUCONFORM_BUILD"]).resolve())

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return path

    def case(self, text, name="a.test", run="%run %s | %check %s"):
        """A case whose own text starts on line 3."""
        return self.write(name, f"# A case.\n# RUN: {run}\n" + textwrap.dedent(text).lstrip("\n"))

    def start(self, *args, program=(sys.executable, "-m", "cuconform"), env=None, **options):
        return subprocess.Popen(
            [*program, *map(str, args)],
            cwd=self.folder,
            env={**self.env, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            **options,
        )

    def cuconform(self, *args, timeout=300, **options):
        """The finished process, with stderr folded into `stdout`."""
        with self.start(*args, **options) as process:
            try:
                output, _ = process.communicate(timeout=timeout)
            finally:
                process.terminate()
        return subprocess.CompletedProcess(process.args, process.returncode, output)

    def lit(self, *args, **options):
        self.write(
            "lit.cfg.py", "from cuconform.litformat import configure\nconfigure(config, lit_config)"
        )
        return self.cuconform(*args, program=self.LIT, **options)

    def run(self, *args, **options):
        """`cuconform run ARGS`, with the `record` that it wrote, or None."""
        out = self.folder / "record.json"
        out.unlink(missing_ok=True)
        done = self.cuconform("run", *args, "--out", out, **options)
        done.record = record.read(out) if out.exists() else None
        return done

    def logged(self):
        """What the mock runner's cases passed to `log`."""
        path = self.folder / "mock.log"
        return path.read_text().splitlines() if path.exists() else []


@pytest.fixture
def pinned(pytestconfig):
    """Holds a set of names to the file that lists it, so that none joins or leaves unnoticed."""

    def check(name, found):
        path = ROOT / "tests" / "ci" / "pinned" / f"{name}.txt"
        if pytestconfig.option.repin:
            path.write_text("".join(f"{line}\n" for line in sorted(found)))
        listed = set(path.read_text().splitlines())
        advice = f"{path} differs; if that is right, run this test with --repin"
        assert set(found) == listed, advice

    return check


@pytest.fixture
def workspace(tmp_path):
    """Uses the real runner."""
    return Workspace(tmp_path)


@pytest.fixture
def says(tmp_path, monkeypatch, capfd):
    """Runs a command in this process and the workspace's folder, and checks its code and words."""
    monkeypatch.chdir(tmp_path)

    def check(command, code, *words, absent=()):
        try:
            ended = cli.main(shlex.split(command))
        except SystemExit as refusal:
            ended = refusal.code
        said = "".join(capfd.readouterr())
        assert ended == code, said
        assert [each for each in words if each not in said] == [], said
        assert [each for each in absent if each in said] == [], said
        return said

    return check


@pytest.fixture
def mocked(tmp_path):
    """Uses tests/support/mock_runner.py."""
    space = Workspace(tmp_path)
    mock = ROOT / "tests" / "support" / "mock_runner.py"
    script = f'#!/bin/sh\nexec "{sys.executable}" -S "{mock}" "$@"\n'
    space.write(".build/harness/cuconform-runner", script).chmod(0o755)
    space.env.update(CUCONFORM_BUILD=str(tmp_path / ".build"), MOCK_LOG=str(tmp_path / "mock.log"))
    return space
