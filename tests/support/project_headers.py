"""The CUDA headers that the build uses, for tests that compile a program of their own."""

import subprocess
import sys
from functools import cache
from pathlib import Path

SEARCH = Path(__file__).resolve().parents[2] / "tools/bootstrap/cuda_headers.py"


@cache
def cuda_include():
    return subprocess.check_output([sys.executable, SEARCH], text=True).strip()
