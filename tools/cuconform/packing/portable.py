"""Builds the parts of a bundle against an old glibc, for x86-64 or aarch64."""

from __future__ import annotations

import fcntl
import os
import platform
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Callable, NamedTuple

from cuconform.cases.catalogue import read_toml
from cuconform.packing import contents, fetching
from cuconform.packing.fetching import Store, call
from cuconform.packing.parts import GLIBC, Parts
from cuconform.support import conda, layout
from cuconform.support.errors import CannotJudge

OLDEST_GLIBC = "2.28"
PLATFORMS = {"x86_64": "amd64", "aarch64": "arm64"}  # with Debian's names
_COMPILER = ("gxx_impl_{}=14.3", f"sysroot_{{}}={OLDEST_GLIBC}", "fmt=9.1", "nlohmann_json=3.12")
_LINKED_IN = ("fmt", "nlohmann_json", "gcc", "libstdc++")
_FILECHECK = ("llvmdev=18.1",)
_DEBIAN_LIBRARIES = (
    "libc6",
    "libstdc++6",
    "libgcc-s1",
    "libtinfo6",
    "libz3-4",
    "zlib1g",
    "libzstd1",
)
_MESON_OPTIONS = ("-Dunity=on", "-Dunity_size=1000", "-Dcpp_link_args=-Wl,--strip-debug")
_CROSS_FILE = """\
[binaries]
cpp = {compiler!r}
ar = {archiver!r}
pkg-config = 'pkg-config'

[properties]
needs_exe_wrapper = true
pkg_config_libdir = {descriptions!r}

[host_machine]
system = 'linux'
cpu_family = {machine!r}
cpu = {machine!r}
endian = 'little'
"""


class Toolchain(NamedTuple):
    prefix: Path
    machine: str

    def __call__(self, tool: str) -> str:
        return str(self.prefix / "bin" / f"{self.machine}-conda-linux-gnu-{tool}")

    def entries(self, binary: Path, tag: str) -> list[str]:
        """Of the dynamic section."""
        listing = call(self("readelf"), "-d", binary, env={**os.environ, "LC_ALL": "C"})
        return re.findall(rf"\((?:{tag})\).*\[(.*)\]", listing)


def _toolchain(store: Store, machine: str) -> Toolchain:
    specs = [spec.format(conda.platform_of(machine)) for spec in _COMPILER]

    def install(prefix: Path) -> None:
        conda.install(conda.solve(specs, conda.FORGE, platform.machine()), prefix)
        # These would have each program look for its libraries in this folder first.
        for additions in prefix.glob("lib/gcc/*/*/specs"):
            additions.unlink()

    return Toolchain(store.folder(f"{machine}-gcc", specs, install), machine)


def _build(store: Store, toolchain: Toolchain) -> Path:
    """Meson builds what it always does, with another compiler. Returns the binaries' folder."""
    tools, prefix = store.tools(), toolchain.prefix
    # Flags for this machine's own compiler could tie the result to its CPU or its libraries.
    ours = re.compile(r"(C|CXX|CPP|LD)FLAGS|CXX_LD|PKG_CONFIG_\w+|C\w*PATH|LIBRARY_PATH|PYTHONPATH")
    environment = {name: value for name, value in os.environ.items() if not ours.fullmatch(name)}
    environment["PATH"] = os.pathsep.join([str(tools), *os.get_exec_path()])
    settings = _CROSS_FILE.format(
        compiler=[*filter(None, [shutil.which("ccache")]), toolchain("g++")],
        archiver=toolchain("ar"),
        descriptions=[str(prefix / folder / "pkgconfig") for folder in ("lib", "share")],
        machine=toolchain.machine,
    )

    def configure(build: Path) -> None:
        (cross := build / "cross.ini").write_text(settings, "utf-8")
        setup = (tools / "meson", "setup", "--cross-file", cross, *_MESON_OPTIONS)
        call(*setup, build, layout.ROOT, env=environment)

    build = store.folder(f"{toolchain.machine}-build", (settings, _MESON_OPTIONS), configure)
    store.note(f"compiling in {build}, which takes some minutes at first")
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    call(tools / "ninja", "-C", build, jobs, "binaries", env=environment)
    return build / "harness"


def _gather(program: Path, root: Path, toolchain: Toolchain, out: Path, *, glibc: bool) -> None:
    """Copies FileCheck with the libraries below `root` that it needs."""
    (out / "lib").mkdir()
    call(toolchain("strip"), "-o", out / "FileCheck", program)
    wanted, seen = toolchain.entries(program, "NEEDED"), set()
    while wanted:
        if (name := wanted.pop()) in seen or (GLIBC.match(name) and not glibc):
            continue
        seen.add(name)
        found = [*root.glob(f"lib/{name}"), *root.glob(f"**/lib/*-linux-gnu/{name}")]
        if not found:
            raise CannotJudge(f"{program.name} needs {name}, which its packages do not have")
        copy = out / "lib" / (layout.FILECHECK_LOADER.name if name[:3] == "ld-" else name)
        if GLIBC.match(name):
            shutil.copy(found[0], copy)
        else:
            call(toolchain("strip"), "--strip-unneeded", "-o", copy, found[0])
        wanted += toolchain.entries(copy, "NEEDED")


def _filecheck_from_conda(toolchain: Toolchain, root: Path, out: Path) -> None:
    conda.install(conda.solve(_FILECHECK, conda.FORGE, toolchain.machine), root)
    _gather(root / "libexec" / "llvm" / "FileCheck", root, toolchain, out, glibc=False)
    for licences in root.glob("share/licenses/llvmdev*"):
        shutil.copytree(licences, out / "licenses" / licences.name)


def _filecheck_from_apt(toolchain: Toolchain, root: Path, out: Path) -> None:
    """It needs a newer glibc, and so brings its own. That is safe, as it loads no driver."""
    fetching.unpack_llvm_tools(root, PLATFORMS[toolchain.machine], _DEBIAN_LIBRARIES)
    [program] = root.glob("usr/lib/llvm-*/bin/FileCheck")
    _gather(program, root, toolchain, out, glibc=True)
    (out / "licenses").mkdir()
    for text in root.glob("usr/share/doc/*/copyright"):
        shutil.copyfile(text, out / "licenses" / f"{text.parent.name}-copyright")
    # Whoever passes glibc on must be able to say where its source is.
    packages = sorted(package.name for package in root.glob("apt/*.deb"))
    (out / "licenses" / "FileCheck-packages").write_text("\n".join([*packages, ""]))


def _filecheck(store: Store, toolchain: Toolchain, out: Path) -> None:
    """Mirrors of conda-forge often have few packages for Arm."""
    failures = []
    for source in (_filecheck_from_conda, _filecheck_from_apt):
        with tempfile.TemporaryDirectory(dir=store.top) as work:
            root, gathered = Path(work, "root"), Path(work, "out")
            gathered.mkdir()
            try:
                source(toolchain, root, gathered)
            except CannotJudge as error:
                failures.append(str(error))
                continue
            shutil.copytree(gathered, out, dirs_exist_ok=True)
            return
    opening = f"neither conda-forge nor apt gave a FileCheck for {toolchain.machine}"
    raise CannotJudge("\n".join([opening, *failures]))


def _require_portable(parts: Parts, toolchain: Toolchain) -> None:
    for binary in contents.binaries_of(parts):
        if folders := toolchain.entries(binary, "RPATH|RUNPATH"):
            raise CannotJudge(f"{binary} would look for libraries in {folders[0]}")
    needed = contents.glibc_needed(parts)
    if list(map(int, needed.split("."))) > list(map(int, OLDEST_GLIBC.split("."))):
        raise CannotJudge(f"the bundle would need glibc {needed}, and not {OLDEST_GLIBC}")


@contextmanager
def built_for(machine: str, note: Callable[[str], None]) -> Iterator[Parts]:
    if not (layout.IN_SOURCE_TREE and (layout.ROOT / "meson.build").is_file()):
        raise CannotJudge("--portable compiles cuconform again, so run it from a source tree")
    if platform.machine() not in PLATFORMS:
        raise CannotJudge(f"--portable builds on {' or '.join(PLATFORMS)}")
    store = Store(layout.binaries().parent / "portable", note)
    store.top.mkdir(parents=True, exist_ok=True)
    with (store.top / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # two commands started together take turns
        project = read_toml(layout.ROOT / "pyproject.toml", "the project")["project"]
        python = ".".join(map(str, contents.OLDEST_PYTHON))
        pure = [each for each in project["dependencies"] if "rattler" not in each]
        packages = store.from_pypi("python", python, [*pure, "markupsafe"])
        toolchain = _toolchain(store, machine)
        checker = store.folder(
            f"{machine}-filecheck", _FILECHECK, lambda out: _filecheck(store, toolchain, out)
        )
        licences = list((checker / "licenses").iterdir())
        licences += [
            path
            for path in (toolchain.prefix / "share" / "licenses").iterdir()
            if path.name.startswith(_LINKED_IN)
        ]
        parts = Parts(
            machine,
            _build(store, toolchain),
            checker / "FileCheck",
            {path.name: path for path in (checker / "lib").iterdir()},
            {path.name: path for path in licences},
            packages,
            OLDEST_GLIBC,
        )
        _require_portable(parts, toolchain)
        yield parts
