"""The scripts for Slurm and Kubernetes, with stand-ins for the programs that they call."""

import base64
import json
import shutil
import subprocess
import sys
import tarfile

import pytest

from cuconform.cli.commands import health as health_command
from cuconform.node import health
from cuconform.support import layout
from records import a_case, a_record, save


@pytest.fixture
def site(workspace):
    """An unpacked bundle with no program yet. `stub` makes one that logs its arguments."""

    def stub(name, script=""):
        head = f'#!/bin/sh\necho "${{0##*/}} $*" >>"{workspace.folder}/mock.log"\n'
        workspace.write(name, f"{head}{script}\n").chmod(0o755)

    shutil.copytree(layout.PACKAGE / "deploy", workspace.folder / "cuconform/deploy")
    workspace.env["PATH"] = f"{workspace.folder}/path:{workspace.env['PATH']}"
    workspace.stub = stub
    return workspace


@pytest.mark.parametrize(
    ("gpus", "line", "code", "drains"),
    [
        ("0", "healthy: all is well", 0, False),
        ("0", "no verdict: it is busy", 2, False),
        ("0", "Traceback", 1, False),
        ("", "unhealthy: it is another job's", 1, False),
        ("0,1", "unhealthy: $(it) broke", 1, True),
    ],
)
def test_a_prolog_drains_only_a_node_that_is_unhealthy(site, gpus, line, code, drains):
    site.stub("cuconform/bin/cuconform", f"echo '{line}'; exit {code}")
    site.stub("path/scontrol")
    site.stub("path/logger")
    env = {"SLURM_JOB_GPUS": gpus, "SLURMD_NODENAME": "n1"}
    done = site.cuconform("--metrics", "m", program=("cuconform/deploy/prolog.sh",), env=env)
    drained = f"scontrol update NodeName=n1 State=DRAIN Reason=cuconform: {line}" in site.logged()
    assert (done.returncode, drained) == (drains, drains)
    assert ("cuconform health --metrics m" in site.logged()) == bool(gpus)


def test_the_slurm_job_gives_each_flag_to_its_command(site):
    site.stub("cuconform/bin/cuconform", '[ "$1" = run ]')
    site.stub("path/srun", 'while [ "$1" != bash ]; do shift; done; exec "$@"')
    subprocess.run(["tar", "czf", "b.tar.gz", "cuconform"], cwd=site.folder, check=True)
    env = {"SLURM_JOB_NODELIST": "n1", "SLURMD_NODENAME": "n1", "SLURM_JOB_NUM_NODES": "1"}
    flags = ("--want-driver", "595", "--expect", "shipped-any", "--allow-inconclusive")
    script = ("bash", layout.PACKAGE / "cuconform.sbatch")
    done = site.cuconform("b.tar.gz", "out", *flags, program=script, env=env)
    run, fleet = (line for line in site.logged() if line.startswith("cuconform "))
    assert run.endswith("/out --expect shipped-any --allow-inconclusive")
    assert fleet.endswith("/nodes.txt --want-driver 595 --allow-inconclusive")
    assert done.returncode == 1


def test_the_kubernetes_script_takes_only_the_records_of_this_run(site):
    site.stub("cuconform/bin/cuconform", f'exec "{sys.executable}" -m cuconform "$@"')
    for node in ("n1", "n2", "n3"):
        with tarfile.open(log := site.folder / node, "w:gz") as archive:
            archive.add(save(site, "r.json", a_record(a_case(), node=node)), "r.json")
        log.write_bytes(base64.encodebytes(log.read_bytes())[: 200 if node == "n3" else None])
    pods = r"now Running n1 n1\nearlier Running n2 n2\nnow Running n3 n3\n"
    site.stub(
        "path/kubectl",
        'case "$1 $2" in "get nodes") echo n1 n2 n3;; "get daemonset") echo now;; '
        f'"get pods") printf "{pods}";; logs*) cat "$2";; esac',
    )
    script = ("cuconform/deploy/kubernetes.sh",)
    done = site.cuconform("image", "out", program=script, env={"NAMESPACE": ""})
    assert (done.returncode, "missing: n2, n3\n" in done.stdout) == (2, True), done.stdout
    assert site.logged()[-1].startswith("kubectl delete daemonset cuconform")
    done = site.cuconform("image", "out", program=script)
    assert (done.returncode, "is not empty" in done.stdout) == (2, True)


@pytest.mark.parametrize(
    ("answer", "kept"), [("echo nvidia", True), (":", False), ("exit 1", True)]
)
def test_a_pod_names_the_runtime_class_unless_the_cluster_has_none(site, answer, kept):
    site.stub("cuconform/bin/cuconform")
    site.stub(
        "path/kubectl",
        f'case "$1 $2" in "set image") cat "$5";; "get runtimeclass") {answer};; '
        "create*) cat >created;; esac",
    )
    site.cuconform("image", "out", program=("cuconform/deploy/kubernetes.sh",))
    manifest = (site.folder / "created").read_text()
    assert ("runtimeClassName" in manifest, "container.suite:" in manifest) == (kept, True)


def test_node_problem_detector_waits_for_the_whole_line():
    config = json.loads((layout.PACKAGE / "deploy/node-problem-detector.json").read_text())
    [rule], [condition], plugin = config["rules"], config["conditions"], config["pluginConfig"]
    assert plugin["skip_initial_status"]
    assert health_command.SECONDS < int(rule["timeout"][:-1]) <= int(plugin["timeout"][:-1])
    assert (plugin["max_output_length"], rule["condition"]) == (health.WIDTH, condition["type"])


def test_a_bundle_for_another_cpu_has_to_be_portable(workspace):
    other = "aarch64" if "x86" in subprocess.getoutput("uname -m") else "x86_64"
    done = workspace.cuconform("bundle", "--arch", other)
    assert (done.returncode, "add --portable" in done.stdout) == (2, True)
    assert not list(workspace.folder.glob("*.gz"))
