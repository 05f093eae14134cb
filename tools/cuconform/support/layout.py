"""Where the parts are: in a source tree, or in `data` inside the package.

A bundle and a wheel both use `data`, which holds `cuconform-runner`, `reference/libcuda.so.1`,
`cases/`, `ptx/` and, in a bundle, `FileCheck`. Nothing is ever written to any of these places.
"""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from cuconform.support.errors import CannotJudge

PACKAGE = Path(__file__).resolve().parent.parent
IN_SOURCE_TREE = not (PACKAGE / "data").is_dir()
ROOT = PACKAGE.parent.parent if IN_SOURCE_TREE else PACKAGE / "data"
CASES = ROOT / "cases"
KNOWN_FAILURES = CASES / "known-failures.toml"
PTX = ROOT / "ptx"
FILECHECK_LIBRARIES = ROOT / "filecheck-libraries"  # only in a bundle
FILECHECK_LOADER = FILECHECK_LIBRARIES / "ld.so"  # only if FileCheck brings its own glibc
RUNNER = "cuconform-runner"
CLIENT = "client/cuconform-client"  # the runtimes lie beside it


def binaries() -> Path:
    """The folder that mirrors `build/harness`."""
    if build := os.environ.get("CUCONFORM_BUILD"):
        return Path(build).resolve() / "harness"
    return ROOT / "build" / "harness" if IN_SOURCE_TREE else ROOT


def batches() -> Path:
    """The kernels and expected results that the build writes for the compiler's cases."""
    return binaries() / "batches"


def built(relative: str) -> Path:
    """A product of the build, such as `reference/libcuda.so.1`."""
    path = binaries() / relative
    if not path.is_file():
        advice = (
            "build it with tools/run, or set CUCONFORM_BUILD to the build folder"
            if IN_SOURCE_TREE
            else "install cuconform again"
        )
        raise CannotJudge(f"{path} is missing; {advice}")
    return path


def runner() -> Path:
    return built(RUNNER)


def reference() -> Path:
    return built("reference/libcuda.so.1")


def filecheck() -> Path:
    """LLVM's FileCheck: the user's choice, the bundled one, or the newest installed."""
    if chosen := os.environ.get("CUCONFORM_FILECHECK"):
        if found := shutil.which(chosen):
            return Path(found).absolute()
        raise CannotJudge(f"CUCONFORM_FILECHECK names {chosen}, which is not a program")
    if found := shutil.which("FileCheck", path=str(ROOT)) or shutil.which("FileCheck"):
        return Path(found).absolute()
    numbered = [path for folder in os.get_exec_path() for path in Path(folder).glob("FileCheck-*")]
    numbered += Path("/usr/lib").glob("llvm-*/bin/FileCheck")
    numbered += Path("/usr/libexec").glob("llvm*/FileCheck")
    usable = [path.absolute() for path in numbered if os.access(path, os.X_OK)]
    if not usable:
        raise CannotJudge(
            "LLVM's FileCheck was not found; install it (llvm-NN-tools on Debian and Ubuntu, "
            "llvm on Fedora), or set CUCONFORM_FILECHECK to its path"
        )
    return max(usable, key=lambda path: [int(n) for n in re.findall(r"\d+", str(path))[-1:]])


def tool_path() -> str:
    """PATH for RUN lines: the user's, then the CUDA toolkit's usual places."""
    homes = [os.environ.get("CUDA_HOME"), os.environ.get("CUDA_PATH"), "/usr/local/cuda"]
    return os.pathsep.join([*os.get_exec_path(), *(f"{home}/bin" for home in homes if home)])
