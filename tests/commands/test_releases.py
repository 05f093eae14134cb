"""A driver named by its release, from a channel that the test makes and serves on loopback."""

import functools
import hashlib
import http.server
import io
import json
import platform
import socket
import sys
import tarfile
import threading
from pathlib import Path

import pytest

from cuconform.support import conda, layout, releases
from cuconform.support.errors import CannotJudge

MACHINE = platform.machine()
CASE = (layout.CASES / "params/none.test", "--only", "stream=null", "--only", "lookup=dlsym")
LICENCE = "LicenseRef-Test-Agreement"


def package(version, build):
    """Laid out as NVIDIA's is. The libcuda of 595 is the reference."""
    index = {"name": "cuda-compat-impl", "version": version, "build": f"h_{build}"}
    index |= {"build_number": build, "depends": [], "license": LICENCE}
    library = f"cuda-compat/libcuda.so.{version}"
    files = {library: layout.reference().read_bytes() if version[:3] == "595" else b""}
    files["cuda-compat/libnvidia-nvvm.so.4"] = f"build {build}".encode()
    paths = [
        {"_path": name, "path_type": "hardlink", "size_in_bytes": len(data)}
        for name, data in files.items()
    ]
    paths.append({"_path": "cuda-compat/libcuda.so.1", "path_type": "softlink"})
    files["info/paths.json"] = json.dumps({"paths": paths, "paths_version": 1}).encode()
    files["info/index.json"] = json.dumps(index).encode()
    files["info/licenses/LICENSE"] = b"terms"
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:bz2", compresslevel=1) as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size, member.mode = len(data), 0o755
            archive.addfile(member, io.BytesIO(data))
        link = tarfile.TarInfo("cuda-compat/libcuda.so.1")
        link.type, link.linkname = tarfile.SYMTYPE, Path(library).name
        archive.addfile(link)
    data = packed.getvalue()
    return data, index | {"sha256": hashlib.sha256(data).hexdigest(), "size": len(data)}


@pytest.fixture(scope="module")
def channel(tmp_path_factory):
    top = tmp_path_factory.mktemp("channel")
    builds = [("590.8.01", 3), ("590.48.01", 0), ("590.48.01", 1), ("595.45.04", 0)]
    for subdir, wanted in ((conda.platform_of(MACHINE), builds), ("noarch", [])):
        (top / subdir).mkdir()
        listed = {}
        for version, build in wanted:
            name = f"cuda-compat-impl-{version}-h_{build}.tar.bz2"
            data, listed[name] = package(version, build)
            (top / subdir / name).write_bytes(data)
        repodata = {"info": {"subdir": subdir}, "packages": listed}
        (top / subdir / "repodata.json").write_text(json.dumps(repodata))
    return top


class Handler(http.server.SimpleHTTPRequestHandler):
    def copyfile(self, source, out):
        data = source.read()
        if self.path.endswith(".tar.bz2"):
            self.server.downloads.append(self.path)
            data = self.server.meddle(data, out)
        out.write(data)

    def log_message(self, *_):
        pass


@pytest.fixture
def server(channel, workspace):
    handler = functools.partial(Handler, directory=channel)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        server.downloads, server.meddle = [], lambda data, out: data
        server.cache = workspace.folder / "cache/cuconform/releases" / MACHINE
        workspace.env["XDG_CACHE_HOME"] = str(workspace.folder / "cache")
        workspace.env["CUCONFORM_CHANNEL"] = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def asking_for(release, machine=MACHINE):
    code = "import sys, cuconform.support.releases as r; print(r.folder(*sys.argv[1:]))"
    return {"program": (sys.executable, "-c", code, release, machine)}


def kept(server):
    return sorted(path.name for path in server.cache.iterdir() if path.name != "lock")


def test_a_release_is_fetched_once_and_run(workspace, server):
    done = workspace.cuconform("compare", "reference", "595", "--cases", *CASE)
    assert done.returncode == 0, done.stdout
    assert done.stdout.count(f"release 595.45.04 is NVIDIA's, under the licence {LICENCE}") == 1
    [text] = server.cache.glob("595.45.04/share/licenses/*/LICENSE")
    assert str(text) in done.stdout
    workspace.env["CUCONFORM_CHANNEL"] = str(workspace.folder / "gone")
    again = workspace.run("--driver", "595.45.4", *CASE)
    assert LICENCE in again.stdout and len(server.downloads) == 1
    assert Path(again.record.driver.path).parent == server.cache / "595.45.04/cuda-compat"
    assert "CUCONFORM_CHANNEL" not in again.record.settings.environment


def test_two_at_once_fetch_the_last_build_of_the_newest_once(workspace, server):
    both = [workspace.start(**asking_for("590")) for _ in range(2)]
    said = [each.communicate()[0].splitlines()[-1] for each in both]
    assert said == [str(server.cache / "590.48.01")] * 2
    assert [Path(path).name for path in server.downloads] == [
        "cuda-compat-impl-590.48.01-h_1.tar.bz2"
    ]


def test_a_kill_half_way_leaves_nothing_that_counts(workspace, server):
    def kill(data, out):
        out.write(data[: len(data) // 2])
        first.kill()
        first.wait()
        return b""

    server.meddle = kill
    first = workspace.start(**asking_for("595"))
    first.communicate()
    assert kept(server) == ["unfinished"]
    server.meddle = lambda data, out: data
    assert workspace.cuconform(**asking_for("595")).returncode == 0
    assert kept(server) == ["595.45.04"]


def test_a_damaged_copy_is_fetched_again(workspace, server):
    workspace.cuconform(**asking_for("590"))
    (library := server.cache / "590.48.01/cuda-compat/libnvidia-nvvm.so.4").write_text("")
    workspace.cuconform(**asking_for("590"))
    assert library.read_text() == "build 1"


def test_a_package_with_another_hash_is_refused(workspace, server):
    def other(data, out):
        return package("590.48.01", 7)[0].ljust(len(data), b"\0")

    server.meddle = other
    done = workspace.cuconform("run", "--driver", "590")
    assert done.returncode == 2 and "hash" in done.stdout, done.stdout
    assert kept(server) == []


def test_a_release_that_does_not_exist_lists_those_that_do(workspace, server):
    done = workspace.cuconform("run", "--driver", "590.4")
    assert done.returncode == 2
    assert f"no release 590.4 for {MACHINE}; it has 590.8.01, 590.48.01, 595.45.04" in done.stdout
    said = workspace.cuconform(**asking_for("595", "ppc64le")).stdout
    assert "no release 595 for ppc64le; it has none for that processor" in said


def test_no_network(workspace, server):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        channel = f"http://me:hunter2@127.0.0.1:{deaf.getsockname()[1]}"
        done = workspace.cuconform("run", "--driver", "595", env={"CUCONFORM_CHANNEL": channel})
    assert done.returncode == 2 and "hunter2" not in done.stdout
    assert "cannot be reached" in done.stdout and "bundle --release 595" in done.stdout


def test_a_folder_of_that_name_wins(workspace, server):
    (workspace.folder / "595").mkdir()
    assert "holds no libcuda.so" in workspace.cuconform("run", "--driver", "595").stdout
    assert not server.cache.exists()


def test_the_toolchain_of_a_portable_bundle_is_installed_in_the_same_way(channel, tmp_path):
    conda.install(conda.solve(["cuda-compat-impl=590.8"], str(channel), MACHINE), tmp_path / "p")
    assert (tmp_path / "p/cuda-compat/libnvidia-nvvm.so.4").read_text() == "build 3"
    assert len(list((tmp_path / "p" / conda.LICENCES).glob("*/LICENSE"))) == 1


@pytest.mark.full
def test_a_bundle_takes_a_release_along(workspace, server):
    made = workspace.cuconform("bundle", "--release", "595")
    assert made.returncode == 0, made.stdout
    with tarfile.open(workspace.folder / "cuconform.tar.gz") as archive:
        archive.extractall(workspace.folder)
    node = {"program": (sys.executable, "-IS", "cuconform/bin/cuconform")}
    node["env"] = {"XDG_CACHE_HOME": str(workspace.folder / "empty")}
    done = workspace.run("--driver", "595", *CASE, **node)
    assert done.returncode == 0 and LICENCE in done.stdout, done.stdout
    assert done.record.driver.path.startswith(str(workspace.folder / "cuconform"))
    assert list(workspace.folder.glob("cuconform/licenses/cuda-compat-impl-595*/LICENSE"))
    assert "--release 590" in workspace.cuconform("run", "--driver", "590", **node).stdout


def test_a_relative_folder_is_not_taken_for_a_strangers_channel(monkeypatch, tmp_path):
    asked = []
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUCONFORM_CHANNEL", "mirror")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(conda, "builds_of", lambda _, channel, __: asked.append(channel) or [])
    with pytest.raises(CannotJudge, match="no release 595"):
        releases.folder("595")
    assert asked == [str(tmp_path / "mirror")]
