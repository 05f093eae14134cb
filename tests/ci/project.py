"""The project's files and builds, for the checks that tools/test adds."""

import os
import subprocess
from pathlib import Path

import pytest

from cuconform.support import layout

ROOT = Path(__file__).resolve().parents[2]
BUILD = layout.binaries().parent
# Records of GPUs from the cases as they are now, or nearly.
LATEST = sorted((ROOT / "baselines" / "latest").glob("*.json"))
UNITY = ("-Dunity=on", "-Dunity_size=1000")


def sources(*patterns):
    """Matching files in the project's own folders, committed or not."""
    folders = (ROOT / name for name in ("cases", "docs", "harness", "ptx", "tests", "tools"))
    found = sorted(path for folder in folders for each in patterns for path in folder.rglob(each))
    assert found, f"no file matches {patterns}"
    return found


def only_with_full(values, but):
    """Parameters, of which only some run by default."""
    return [pytest.param(each, marks=() if each in but else pytest.mark.full) for each in values]


def succeed(*command, env=None, cwd=ROOT):
    """The output of a command that must exit 0."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    if done.returncode:
        raise AssertionError(f"{command[0]} exited with {done.returncode}:\n{done.stdout}")
    return done.stdout


def configure(name, *options, env=None):
    """A further build folder inside the main one, which is kept for the next time."""
    folder = BUILD / "ci" / name
    again = ("--reconfigure", "--clearcache") if (folder / "build.ninja").exists() else ()
    succeed("meson", "setup", *again, *options, folder, ROOT, env=env)
    return folder


def build(name, *options, targets=(), env=None):
    folder = configure(name, "-Dwerror=true", "-Doptimization=0", *options, env=env)
    # Other tests are running, and some of them look at what overtakes what.
    succeed("nice", "ninja", "-C", folder, *targets)
    return folder


def run_unit_tests(folder, *options, env=None):
    command = ("meson", "test", "-C", folder, "--no-rebuild", "--suite", "unit")
    assert "reference-prompt" in succeed(*command, "--list"), "doctest was not found"
    succeed(*command, "--print-errorlogs", "--timeout-multiplier", "5", *options, env=env)
