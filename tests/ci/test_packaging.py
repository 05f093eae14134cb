"""What pip installs, from a wheel and from a git URL."""

import platform
import shutil
import sys
from pathlib import Path

import pytest

from cuconform.support import layout
from project import BUILD, ROOT, succeed

PIP = ("nice", sys.executable, "-m", "pip", "--disable-pip-version-check")
QUICKLY = "--config-settings=setup-args=-Doptimization=0"


def files_below(folder):
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder) for path in paths if "__pycache__" not in path.parts}


def install(workspace, source):
    """A read-only environment with spaces in its path, which holds nothing else."""
    prefix = workspace.folder / "my python"
    succeed(sys.executable, "-m", "venv", "--without-pip", prefix)
    succeed(*PIP, "--python", prefix / "bin/python", "install", "--no-compile", QUICKLY, source)
    succeed("chmod", "-R", "a-w", prefix)
    return prefix


def check_installation(workspace, prefix):
    [package] = prefix.glob("lib/*/site-packages/cuconform")
    check_package(workspace, package, (prefix / "bin/cuconform",))


def check_package(workspace, package, program):
    installed = files_below(package)
    assert files_below(layout.PACKAGE) <= installed
    for folder in (layout.CASES, layout.PTX):
        assert files_below(folder) == files_below(package / "data" / folder.name)
    libraries = [path for path in layout.binaries().glob("*/lib*.so*") if path.is_file()]
    # The stand-in for the watched driver serves only to link the watcher.
    for library in (p for p in libraries if not p.is_symlink() and "-watched" not in p.name):
        assert Path("data") / library.relative_to(layout.binaries()) in installed

    for name in ("PYTHONPATH", "CUCONFORM_BUILD"):
        workspace.env.pop(name, None)
    arguments = ("--driver", "reference", "--quick", "--allow-inconclusive")
    done = workspace.run(*arguments, program=program)
    assert done.returncode == 0, done.stdout
    assert done.record.driver.path.startswith(str(package))
    assert done.record.summary.statuses["pass"] > done.record.summary.cases / 2
    # Root may write anywhere, so look.
    assert files_below(package) == installed


@pytest.fixture(autouse=True)
def _removable_afterwards(workspace):
    yield
    succeed("chmod", "-R", "u+w", workspace.folder)


def test_what_the_build_installs_runs_the_suite(workspace):
    """What a wheel would hold, without building the C++ again."""
    prefix = workspace.folder / "my python"
    succeed("meson", "install", "-C", BUILD, "--no-rebuild", "--destdir", prefix)
    [package] = (path.parent for path in prefix.glob("**/cuconform/data"))
    start = f"import sys; sys.path.insert(0, {str(package.parent)!r})\n"
    start += "from cuconform.cli import main; sys.exit(main())"
    check_package(workspace, package, (sys.executable, "-B", "-c", start))


@pytest.mark.full
def test_a_wheel_runs_the_suite_from_any_folder(workspace):
    kept = f"--config-settings=build-dir={BUILD / 'ci' / 'wheel'}"
    (BUILD / "ci").mkdir(exist_ok=True)
    succeed(*PIP, "wheel", "--no-deps", QUICKLY, kept, "--wheel-dir", workspace.folder, ROOT)
    [wheel] = workspace.folder.glob("cuconform-*-linux_*.whl")
    check_installation(workspace, install(workspace, wheel))


@pytest.mark.full
def test_a_git_url_runs_the_suite_from_any_folder(workspace):
    # A repository of its own, so that uncommitted work is tested too.
    copy = workspace.folder / "repository"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "build", "build-*", "dist"))
    git = ("git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init",), ("add", "."), ("commit", "--no-gpg-sign", "-m", "All")):
        succeed(*git, *command)
    check_installation(workspace, install(workspace, f"git+{copy.as_uri()}"))


@pytest.mark.full
@pytest.mark.parametrize(("machine", "elf_machine"), [("x86_64", 62), ("aarch64", 183)])
def test_a_portable_bundle_needs_only_an_old_glibc(workspace, machine, elf_machine):
    done = workspace.cuconform("bundle", "--portable", "--arch", machine, timeout=3600)
    assert f"{machine} Linux with glibc 2.28 or later, and Python 3.9 or later.\n" in done.stdout
    succeed("tar", "xf", "cuconform.tar.gz", cwd=workspace.folder)
    data = workspace.folder / "cuconform/lib/cuconform/data"
    for binary in (data / "FileCheck", data / "cuconform-runner", *data.glob("*/*.so*")):
        assert binary.read_bytes()[18] == elf_machine, binary
    sysroot = next(BUILD.glob(f"portable/{machine}-gcc/*/sysroot/lib64"))
    if machine == platform.machine():
        loader = (sysroot / "ld-2.28.so", "--library-path", sysroot)
        case, driver = layout.CASES / "params/none.test", data / "reference/libcuda.so.1"
        runner = (data / "cuconform-runner", case, "--driver", driver, "--ptx", layout.PTX)
        assert "count = 43" in succeed(*loader, *runner)
        del workspace.env["CUCONFORM_BUILD"]
        program = (sys.executable, "-S", workspace.folder / "cuconform/bin/cuconform")
        done = workspace.cuconform("health", "--driver", "reference", program=program)
        assert done.returncode == 0, done.stdout
