"""A fleet is well only if every GPU that it should have has a record of the present."""

import pytest

from cuconform.upgrade import nodelist
from records import a_case, a_record, save

ALL = "run params/none --thin --driver reference --device all --out new"
NOON = "2030-01-20T12:00:00Z"


@pytest.fixture
def put(workspace):
    def node(name, gpus, folder="new", started=NOON, uuid="", edit=lambda run: None, **fields):
        for gpu in range(gpus) if isinstance(gpus, int) else gpus:
            run = a_record(a_case(), node=name, gpu=gpu, started=started, **fields)
            run.gpu.uuid += uuid
            edit(run)
            path = save(workspace, f"{folder}/{run.gpu.uuid}.json", run)
        return path

    return node


@pytest.fixture
def no_verdict(put, says):
    """Every command that reads a fleet must find the same."""
    approved = put("lab", 1, "approved")

    def check(*words):
        for command in ("fleet new", f"diff {approved} new", "diff approved new"):
            says(command, 2, *words)
        says("report new --format junit --out r.xml", 0, "No verdict")

    return check


@pytest.mark.parametrize(
    "sizes", ["8 8 7", "8 7", "8 7 7", "2 2 1", "8 8 4", "4 3", "2 1", "8 8 6 6", "8 8 4 4 3"]
)
def test_a_node_that_has_lost_a_gpu(workspace, put, says, no_verdict, sizes):
    for number, size in enumerate(sizes.split()):
        put(f"n{number}", int(size))
    no_verdict(f"n{number} ({size} of ")
    says("report new --out r.html", 0)
    assert f'title="n{number}: not judged"' in (workspace.folder / "r.html").read_text()


@pytest.mark.parametrize("sizes", ["8 8 8 4 4", "4 4 4 8", "1 2 4 8", "6 6 8", "3 3 4", "1 2 3"])
def test_a_fleet_of_mixed_sizes_is_well(put, says, sizes):
    for number, size in enumerate(sizes.split()):
        put(f"n{number}", int(size))
    put("other", 1, model="Another")
    says("fleet new", 0)


def test_a_record_that_has_its_own_entry_stands_for_no_other():
    assert nodelist.match(["n1.west", "n1"], ["n1"]) == {"n1": "n1"}


def test_slices_and_second_models_make_no_node_short(put, says):
    for name in ("n1", "n2", "n3"):
        put(name, 4)
    put("mixed", [0, 1]), put("mixed", [2, 3], model="Another")
    put("sliced", 3, edit=lambda run: setattr(run.gpu, "mig", True))
    says("fleet new", 0)


def test_a_list_that_states_a_node_s_gpus_is_believed(workspace, put, says, no_verdict):
    put("n1", 2), put("n2", 2), put("small.example.org", 1)
    workspace.write("new/nodes.txt", "n[1-2]\nSMALL gpus=1  # for builds\nsmall\n")
    says("fleet new", 0)
    workspace.write("new/nodes.txt", "n[1-2] gpus=4\nsmall gpus=1\n")
    no_verdict("n1 (2 of 4), n2 (2 of 4)\n")


def test_a_node_that_was_always_small_has_not_regressed(put, says):
    for folder in ("old", "new"):
        put("n1", 2, folder), put("n2", 2, folder), put("n3", 1, folder)
    says("diff old new", 0)


def test_a_second_record_of_one_gpu_does_not_stand_for_another(workspace, put, says):
    put("n1", 2), put("n2", 2), put("n3", 1), put("n3", 1, "new/again")
    says("fleet new", 2, "n3 (1 of 2)")


def test_a_run_of_all_gpus_vouches_for_those_it_saw_and_no_others(workspace, says):
    def run(**env):
        assert workspace.cuconform(*ALL.split(), env=env).returncode == 0
        return set(workspace.folder.glob("new/*.json"))

    both = run()
    says("fleet new", 0)
    for fewer in ({"CUCONFORM_REFERENCE_DEVICES": "1"}, {"CUDA_VISIBLE_DEVICES": "0"}):
        assert run(**fewer) == both
        says("fleet new", 2, "stale", ":1 (new/")
    run(CUDA_VISIBLE_DEVICES="1")  # now each was tested by a job of its own
    says("fleet new", 0)
    run().pop().unlink()
    says("fleet new", 2, "some GPUs have no record", "(1 of 2)")


@pytest.mark.parametrize(
    "stale",
    [
        {"gpus": [1], "started": "2030-01-20T09:00:00Z"},
        {"gpus": [1], "started": "2030-01-20T11:50:00Z", "version": "999.1"},
        {"gpus": [0], "started": "2030-01-20T11:50:00Z", "uuid": "-replaced"},
    ],
)
def test_a_record_that_its_node_s_last_check_did_not_renew(put, says, no_verdict, stale):
    put("n1", 1)
    path = put("n1", **stale)
    no_verdict("stale", f"(new/{path.name})\n")
    path.unlink()
    put("n1", [1], started="2030-01-20T11:50:00Z")
    says("fleet new", 0)


def test_a_node_that_has_long_been_silent(put, says, no_verdict):
    put("n1", 1), put("n2", 1), put("n3", 1, started="2030-01-16T12:00:00Z")
    says("fleet new", 0)
    put("n3", 1, started="2030-01-06T12:00:00Z")
    no_verdict("stale", "n3:0")


def test_the_reference_does_not_stand_in_for_a_node_s_gpus(put, no_verdict):
    put("n1", 1), put("n2", 1, edit=lambda run: setattr(run.driver, "reference", True))
    no_verdict("only the CPU reference: n2")


def test_a_bad_line_hides_no_node(workspace, put, says, no_verdict):
    put("n1", 1)
    workspace.write("rack/nodes.txt", "")
    (workspace.folder / "new/rack").symlink_to("../rack")
    no_verdict("rack/nodes.txt: the list is empty")
    workspace.write("rack/nodes.txt", "n1\nn[3-\n")
    no_verdict("rack/nodes.txt, line 2: 'n[3-'")
    workspace.write("rack/nodes.txt", "n1 # up\rn[3-\rn2\r")
    no_verdict("line 2", "missing: n2\n")
    says("fleet new --nodes rack/nodes.txt", 2, "line 2")


def test_one_host_is_not_two_nodes():
    assert list(nodelist.match(["n1.east", "n1.west"], ["n1"])) == ["n1.east"]


def test_a_new_library_over_the_old_kernel_module_is_the_wrong_driver(put, says):
    old = put("n1", 1, "old", version="580.1")
    for module, code in (("580.1", 1), ("595.2", 0)):
        new = put(
            "n1",
            1,
            version="595.2",
            edit=lambda run, m=module: setattr(run.driver, "kernel_version", m),
        )
        words = ["595.2 with kernel module 580.1, not 595"] * code
        for command in ("fleet new", "diff old new", f"diff {old} {new}"):
            says(f"{command} --want-driver 595", code, *words)
            says(f"{command} --want-driver '>=580'", 0)
        says(f"report {new} --want-driver 595 --format markdown --out r.md", 0, *["Wrong"] * code)
