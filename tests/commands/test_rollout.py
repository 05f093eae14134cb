"""Verifying a rollout: driver versions, known failures, pairing, and the report of a fleet."""

import shlex
from pathlib import Path
from xml.etree import ElementTree

from cuconform import record
from cuconform.console.commands import export_command
from cuconform.options import EXPECT_NONE, RunOptions
from cuconform.record import Finding, Repeat, Rule
from cuconform.upgrade.folders import Member
from cuconform.upgrade.survey import gpu_names
from cuconform.upgrade.terms import Terms
from records import a_case, a_record, save

BASELINES = Path(__file__).resolve().parents[2] / "baselines"
KNOWN = 'format = 1\n[[failure]]\ncase = "x/a.test"\ndriver = "{}"\nreason = "It is old news."\n'
RULES = {"x.rule": Rule("must", "Work keeps its order.", "the guide")}


def put(workspace, folder, node, status="pass", version="1000.1", gpu=0, **fields):
    case = a_case(status=status, purpose="Copies wait their turn.")
    run = a_record(case, node=node, gpu=gpu, version=version, rules=RULES, **fields)
    return save(workspace, f"{folder}/{node}-{gpu}.json", run)


def test_a_node_left_on_the_old_driver_is_named_and_fails_if_a_version_is_wanted(workspace, says):
    for node in ("n1", "n2", "n3"):
        put(workspace, "old", node)
        put(workspace, "new", node, version="1000.1" if node == "n2" else "1001.2.3")
    for command in ("fleet new", "diff old new", "diff old/n1-0.json new"):
        says(command, 0, "2 GPUs on 1001.2.3: n1:0, n3:0\n1 GPU on 1000.1: n2:0\n")
        wrong = "wrong driver: 1 GPU on 1000.1, not 1001.2.3: n2:0\n"
        says(f"{command} --want-driver 1001.2.3", 1, wrong, "1 not on 1001.2.3")
    says("diff old new", 0, "1 GPU: n2:0\n", "both sides are the same driver, 1000.1")
    says("diff old/n2-0.json new/n2-0.json --want-driver 1001", 1, "n2:0 is on 1000.1, not 1001")
    says("diff old/n1-0.json new/n1-0.json --want-driver 1001", 0, absent=["same driver"])
    says("fleet new --want-driver '>=1000'", 0)
    says("fleet new --want-driver 100", 1, "3 not on 100")
    for bad in ("latest", "''"):
        says(f"fleet new --want-driver {bad}", 2, "is not a version")
    put(workspace, "new", "n2", version="")
    says("fleet new --want-driver 1001", 1, "of no known version, not 1001: n2:0")


def test_half_an_upgrade_is_pointed_out():
    def warnings(version, module, digest=""):
        old, new = a_record(a_case()), a_record(a_case(), version=version)
        old.driver.kernel_version, new.driver.kernel_version = "1000.1", module
        old.driver.sha256, new.driver.sha256 = "a", digest
        return " ".join(Terms().diff(old, new).warnings)

    assert "kernel module (1000.1) stayed the same" in warnings("1001.1", "1000.1")
    assert "both sides are the same" in warnings("1000.1", "1000.1", "a")
    assert "both sides are the same" not in warnings("1000.1", "1000.1", "rebuilt")
    assert warnings("1001.1", "1001.1") == warnings("1000.1", "1001.1") == ""


def test_thousands_of_gpus_are_all_named_in_a_few_words():
    places = [(f"gpu{n}", gpu) for n in range(1, 501) for gpu in range(8) if (n, gpu) != (7, 3)]
    members = [Member(Path(), a_record(node=node, gpu=gpu)) for node, gpu in places]
    assert gpu_names(members) == ["gpu[1-6]:[0-7]", "gpu[8-500]:[0-7]", "gpu7:[0-2,4-7]"]


def test_expect_excuses_the_listed_release_and_no_other(workspace, says):
    workspace.write("known.toml", KNOWN.format("1001"))
    put(workspace, "old", "n1")
    put(workspace, "new", "n1", "fail", "1001.1")
    commands = ("fleet new", "diff old new", "diff old/n1-0.json new/n1-0.json")
    for command in commands:
        says(command, 1)
        shown = "1 failure expected" if "fleet" in command else "known: It is old news."
        says(f"{command} --expect known.toml", 0, shown)
    for paths in ("new", "old new", "new/n1-0.json", "old/n1-0.json new/n1-0.json"):
        says(f"report {paths} --expect known.toml --out r.xml", 0)
        assert ElementTree.parse(workspace.folder / "r.xml").getroot().get("failures") == "0"
        says(f"report {paths} --out r.xml", 0)
        assert ElementTree.parse(workspace.folder / "r.xml").getroot().get("failures") != "0"
    put(workspace, "new", "n2", "fail", "1002.1")  # the same bytes for the case, and so shared
    says("fleet new --expect known.toml", 1, "1 failing, 1 odd")
    says("fleet new --expect nowhere.toml", 2, "nowhere.toml")


def test_a_new_failure_is_a_regression_even_if_its_run_expected_it(workspace, says):
    put(workspace, "old", "n1")
    save(workspace, "new.json", a_record(a_case(status="fail", expected_failure="known")))
    says("diff old/n1-0.json new.json", 1, "Gets worse")


def test_compare_takes_known_failures(mocked):
    on_b = "'/b' in os.environ.get('LD_LIBRARY_PATH', '')"
    mocked.case(f"say('no' if {on_b} else 'ok')\n# CHECK: ok")
    mocked.write("known.toml", 'format = 1\n[[failure]]\ncase = "a.test"\nreason = "Old news."')
    for name in "ab":
        mocked.write(f"{name}/libcuda.so.1", "")
    flags = ("--cases", "a.test", "--expect", "known.toml", "--reruns", "1")
    done = mocked.cuconform("compare", "a", "b", *flags, env={"LD_LIBRARY_PATH": ""})
    assert done.returncode == 0 and "steady" in done.stdout, done.stdout
    assert "1 thing gets worse, as was expected" in done.stdout and "known: Old news" in done.stdout


def test_a_fleet_of_real_drivers_is_green_unless_it_is_to_accept_nothing(workspace, says):
    for number, path in enumerate(sorted(BASELINES.glob("h200-*.json"))):
        run = record.read(path)
        run.host.name, run.gpu.uuid = f"n{number}", f"GPU-{number}"
        save(workspace, f"fleet/{number}.json", run)
    advice = "known of this release, so --expect shipped accepts it"
    says("fleet fleet", 0, absent=[advice])
    says("fleet fleet --expect none", 1, "wrong data: A small upload reads its source")
    says("diff fleet/0.json fleet/2.json", 1, advice)
    says("diff fleet/0.json fleet/2.json --expect shipped", 0, "new but known failures: 1")
    says("report fleet/0.json --format markdown --out /dev/stdout", 0, "known defects of NVIDIA")


def test_a_report_says_what_its_verdict_leaves_out(workspace, says):
    offered = ["cuGraphClone", "cuGraphLaunch", "cuGraphLaunch_ptsz", "cuMemAlloc_v2", "cuIpcNew"]
    for version in ("1000.1", "1001.1"):
        run = a_record(a_case(), version=version, functions=["cuGraphLaunch_ptsz", "cuMemAlloc"])
        run.driver.served_by, run.driver.kernel_version = {"dlsym": {"/lib": offered}}, "1000.1"
        save(workspace, f"{version}.json", run)
    command = "report 1000.1.json 1001.1.json --out /dev/stdout"
    page = says(command, 0, "2 of 4", "<code>cuGraphClone</code>", "<code>cuIpcNew</code>")
    assert "kernel module (1000.1) stayed the same" in page.partition("<h2>Runs")[0]
    says(f"{command} --format markdown", 0, "| Graph Management | 1 of 2 |", absent=["| Memory"])
    released = BASELINES / "h100-580.178.04.json"  # it does not say what it called
    says(f"report {released} --out /dev/stdout", 0, absent=["no case called"])


def test_one_approved_record_is_held_against_every_gpu_of_its_model(workspace, says):
    put(workspace, "approved", "lab")
    for node in ("n1", "n2"):
        put(workspace, "new", node)
    says("diff approved/lab-0.json new", 0, "2 GPUs: n1:0, n2:0\n", "2 clean")
    put(workspace, "new", "other", model="Another")
    says("diff approved/lab-0.json new", 2, "no old record of Another: other:0")
    put(workspace, "approved", "lab2", model="Another")
    says("diff approved new", 0, "3 clean")
    put(workspace, "new", "n2", "fail")
    says("diff approved/lab-0.json new", 1, "1 GPU: n2:0\n  Regression")
    says("diff new approved/lab-0.json", 2, "needs a folder")


def test_replaced_nodes_pair_with_the_norm_of_their_model(workspace, says):
    for node, status in (("a1", "fail"), ("a2", "pass"), ("a3", "pass")):
        put(workspace, "old", node, status)
    for node in ("b1", "b2"):
        put(workspace, "new", node)
    says("diff old new", 1, "no new record for 1 of these: a1:0, a2:0, a3:0", "1 vanished")
    put(workspace, "new", "b3")
    says("diff old new", 0, "paired by model: b1:0, b2:0, b3:0", "3 clean", "0 vanished")
    put(workspace, "new", "c1", "fail", model="Another")
    says("diff old new", 2, "no old record of Another, and not all passed: c1:0")
    put(workspace, "new", "b1", "fail")  # as a1 did, which is no excuse
    says("diff old new", 1, "1 GPU: b1:0\n  Regression")


def test_a_regression_comes_with_its_purpose_and_rule_everywhere(workspace, says):
    put(workspace, "old", "n1")
    put(workspace, "new", "n1", "fail")
    words = ("Copies wait their turn.", "x.rule (must): Work keeps its order. [the guide]")
    for paths in ("old/n1-0.json new/n1-0.json", "old new"):
        says(f"diff {paths}", 1, *words)
    says("fleet new", 1, *words)
    export = "cuconform export x/a.test --out a.cpp"
    for paths in ("old/n1-0.json new/n1-0.json", "old new", "new", "new/n1-0.json"):
        says(f"report {paths} --format markdown --out /dev/stdout", 0, *words, export)
        top = says(f"report {paths} --out /dev/stdout", 0).partition("<h2>Run")[0]
        assert [each for each in (*words, export) if each not in top] == []


def test_the_export_command_survives_a_shell(monkeypatch):
    monkeypatch.setenv("CUCONFORM_PROGRAM", "cuconform")
    axes = {"size": "1; touch '$x' `y`", "-z": "a b"}
    finding = Finding("fail", "", example=axes)
    assert shlex.split(export_command("-a/$(b c).test", finding)) == [
        *("cuconform", "export", "./-a/$(b c).test", "--only", f"size={axes['size']}"),
        *("--only=-z=a b", "--out", "__b_c_.cpp"),
    ]
    own_run_lines = Finding("crash", "", example=axes, command="again", repeat=Repeat("a.test"))
    assert export_command("a.test", own_run_lines) == ""
    assert export_command("a.test", Finding("inconclusive", "")) == ""


def test_an_odd_node_stands_out_even_if_the_norm_fails_too(workspace, says):
    for node in ("n1", "n2", "n3"):
        common = a_case(status="fail", why="as everywhere")
        own = a_case("x/b.test", "fail" if node == "n2" else "pass")
        save(workspace, f"fleet/{node}.json", a_record(common, own, node=node))
    page = says("report fleet --out /dev/stdout", 0, '"n2: odd and not well"', '"n1: not well"')
    assert page.count("as everywhere") == says("fleet fleet", 1).count("as everywhere") == 1


def test_the_page_of_a_fleet_names_the_odd_nodes_and_keeps_text_as_text(workspace, says):
    for number in range(70):
        put(workspace, "fleet", f"n{number:02}", "fail" if number == 33 else "pass")
    put(workspace, "fleet", "<img src=x>", version="999.1", model="<img src=y>")
    flags = "--nodes n[00-70] --want-driver 1000 --out /dev/stdout"
    words = (
        "<h1>Not all is well",
        'title="n33: not well"',
        "n[00-32]:0, n[34-69]:0",
        "missing: n70<",
    )
    text = says(f"report fleet {flags}", 0, *words, "&gt;: wrong driver", absent=["<img"])
    assert text.index("odd: 1 GPU") < text.index("norm: 69 GPUs")
    says("report fleet fleet fleet", 2, "no more")
    (workspace.folder / "fleet/n00-0.json").rename(workspace.folder / "fleet/record")
    says("report fleet --out fleet/record", 2, "is not a report")


def test_the_export_command_sets_the_driver_up_as_the_run_did():
    options = RunOptions(driver="reference", preload=[Path("/l.so")], gpu_faults=True)
    options.environment, options.expect = {"CUDA_LAUNCH_BLOCKING": "1"}, [EXPECT_NONE]
    options.say_how_to_repeat(finding := Finding("fail", ""), "/my cases/a.test", {"a": "1"})
    words = "'/my cases/a.test' --driver reference --preload /l.so --gpu-faults --only a=1"
    assert finding.command.endswith(f" run {words} --expect none")
    offer = export_command("a.test", finding)
    assert "CUDA_LAUNCH_BLOCKING=1 " in offer and offer.endswith(f" export {words} --out a.cpp")


def test_a_node_that_the_folder_lists_must_have_a_record(workspace, says):
    approved = put(workspace, "old", "n1")
    put(workspace, "new/x86", "n1")
    workspace.write("new/x86/nodes.txt", "n[1-2]\n")
    for command in ("fleet new", "diff old new", f"diff {approved} new"):
        says(command, 2, "missing: n2", "1 node missing")
    says("report new --format markdown --out /dev/stdout", 0, "1 node missing")
    says("fleet new --nodes n1", 0)
    workspace.write("new/x86/nodes.txt", "These are our nodes!\n")
    says("fleet new", 2, "is no node")


def test_a_new_node_does_not_stand_in_for_a_gpu_that_another_lost(workspace, says):
    for node in ("n1", "n2"):
        for gpu in (0, 1):
            approved = put(workspace, "old", node, gpu=gpu)
    for node, gpu in (("n1", 0), ("n1", 1), ("n2", 0), ("n3", 0), ("n3", 1)):
        put(workspace, "new", node, gpu=gpu)
    says("diff old new", 1, "n2:1", "1 vanished")
    says(f"diff {approved} new", 2, "n2 (1 of 2)")


def test_nodes_with_other_numbers_of_gpus_are_healthy_together(workspace, says):
    def run(node, devices, out):
        env = dict.fromkeys(("CUCONFORM_NODE", "CUCONFORM_REFERENCE_HOST"), node)
        env["CUCONFORM_REFERENCE_DEVICES"] = str(devices)
        words = f"run params/none peer/flags --thin --driver reference --device all --out {out}"
        assert workspace.cuconform(*words.split(), env=env).returncode == 0

    for devices in (1, 2, 3):
        run(f"n{devices}", devices, "fleet")
    says("fleet fleet", 0, absent=["Lost coverage"])
    approved = min(workspace.folder.glob("fleet/n3*"))
    says(f"diff {approved} fleet", 0)
    run("n3", 2, "shrunk")
    says(f"diff {approved} shrunk", 1, "peer/flags.test")


def test_an_out_that_ends_in_a_slash_is_a_folder(workspace, says):
    says("run params/none --thin --driver reference --out new/", 0)
    assert len(list(workspace.folder.glob("new/*.json"))) == 1
