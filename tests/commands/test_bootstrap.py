"""The choices that set-up makes, such as whether the reference may stand in."""

import re
import sys
from pathlib import Path

import pytest

from bootstrap import default_driver
from cuconform import __version__
from cuconform.support import layout

PCI = "sys/bus/pci/devices/0000:17:00.0"


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({"dev/null": ""}, False),
        ({"dev/nvidiactl": ""}, True),
        ({"proc/driver/nvidia/version": ""}, True),
        ({"usr/lib/x86_64-linux-gnu/libcuda.so.580.1": ""}, True),
        ({f"{PCI}/vendor": "0x10de\n", f"{PCI}/class": "0x030200\n"}, True),
        ({f"{PCI}/vendor": "0x10de\n", f"{PCI}/class": "0x060400\n"}, False),
        ({f"{PCI}/vendor": "0x1002\n", f"{PCI}/class": "0x030000\n"}, False),
    ],
)
def test_a_gpu_is_noticed_with_or_without_its_driver(workspace, files, found):
    for name, text in files.items():
        workspace.write(name, text)
    assert default_driver.has_traces(workspace.folder) == found


def test_the_environments_command_needs_nothing_on_path(workspace):
    command = workspace.write(
        "v env/bin/cuconform", (layout.ROOT / "tools/bootstrap/cuconform").read_text()
    )
    python = workspace.write("v env/bin/python", f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    for program in (command, python):
        program.chmod(0o755)
    done = workspace.cuconform("--version", program=[command], env={"PATH": "/nowhere"})
    assert done.stdout == f"cuconform {__version__}\n"


def test_the_wheel_and_the_package_state_one_version():
    build_file = (Path(__file__).parents[2] / "meson.build").read_text()
    assert re.search(r"\bversion: '(.*)'", build_file)[1] == __version__
