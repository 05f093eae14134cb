"""`cuconform litmus` and the `race` statement, on the reference driver."""

import shlex
import shutil
import subprocess
from pathlib import Path

import pytest

from cuconform import record
from cuconform.litmus import case, parser, ptx, shipped
from cuconform.litmus.histogram import histogram_of
from cuconform.litmus.twin import weaken
from cuconform.support import layout
from cuconform.support.errors import CaseError

MP = """\
PTX MP
"Message passing"
{ x=0; y=0; P1:r0=0; }
 P0@cta 0,gpu 0      | P1@cta 1,gpu 0       ;
 st.weak x, 1        | ld.acquire.gpu r0, y ;
 st.release.gpu y, 1 | ld.weak r1, x        ;
~exists (P1:r0 == 1 /\\ P1:r1 == 0)
"""
RELAXED = MP.replace("acquire", "relaxed").replace("release", "relaxed")
EVERY_OPERATION = """\
PTX operations
{ x=-5; y=0xC; 0:r1=7; 0:r9=9 }
 P0@cta 3,gpu 0 ;
 atom.relaxed.gpu.sub r0, x, r1 ;  (* x is -12 *)
 red.acq_rel.sys.max x, 3 ;
 atom.cas r2, x, 3, 10 ;
 atom.release.cta.xor r3, y, 5 ;
 ld r4, 6 ;
 mul r4, r4, r3 ;
 membar.gl ;
 st.wt z, r4 ;
 ld.cg r5, [z] ;
locations [0:r0; 0:r2; P0:r9; y;]
forall (x = 10 \\/ x = 0 /\\ ~(x = 0)) /\\ not 0:r5 != z
"""


def litmus(workspace, *args):
    out = workspace.folder / "record.json"
    done = workspace.cuconform(
        "litmus", *args, "--driver=reference", "--personality=weak", "--out", out
    )
    done.cases = {c.name: c for c in record.read(out).cases} if out.exists() else None
    return done


def parsed(text):
    return parser.parse(Path("t.litmus"), text)


def test_a_forbidden_outcome_is_not_seen_while_its_twin_is(workspace):
    workspace.write("mp.litmus", MP)
    done = litmus(workspace, "mp.litmus", "--instances", 500, "--keep", "kept")
    assert done.returncode == 0, done.stdout
    histogram = histogram_of(done.cases["mp.test"])
    assert (histogram.instances, histogram.sought) == (512, 0)
    assert sum(row.times for row in histogram.rows) == 512
    assert "P1:r0=1 P1:r1=1" in done.stdout and "weakened twin seen in" in done.stdout
    assert workspace.run("kept", "--driver=reference").returncode == 0


def test_each_clause_and_verdict_is_judged(workspace):
    clauses = {"never": "~exists", "always": "forall", "maybe": "exists", "listed": "exists"}
    for name, clause in {**clauses, "pardoned": "~exists"}.items():
        workspace.write(f"a b/{name}.litmus", RELAXED.replace("~exists", clause))
    workspace.write("v.csv", "file,outcome\nlisted.litmus,forbidden\na b/pardoned.litmus,allowed\n")
    done = litmus(workspace, "a b", "--verdicts", "v.csv", "--instances", 256)
    assert done.returncode == 1, done.stdout
    failed = {name for name, result in done.cases.items() if result.failed}
    assert failed == {"never.test", "always.test", "listed.test"}
    assert histogram_of(done.cases["maybe.test"]).sought > 0
    assert "<- forbidden" in done.stdout and "does not list a b/maybe.litmus" in done.stdout
    again = shlex.split(done.cases["listed.test"].findings[0].command)
    assert again[again.index("litmus") + 1] == str(workspace.folder / "a b/listed.litmus")
    assert "--verdicts" in again


def test_every_operation_computes_what_it_should(workspace):
    workspace.write("t.litmus", EVERY_OPERATION)
    done = litmus(workspace, "t.litmus", "--instances", 256)
    assert done.returncode == 0, done.stdout
    outcome = "P0:r0=-5 P0:r2=3 P0:r9=9 y=9 x=10 P0:r5=72 z=72"
    assert histogram_of(done.cases["t.test"]).rows == [(outcome, 256, False)]


def test_the_host_plays_its_thread(workspace):
    text = """\
        PTX host
        { x=4; P0:r1=6; }
        P0@host | P1@cta 0,gpu 0 ;
        ld.acquire.sys r0, x | st.weak w, 1 ;
        st.release.sys y, r0 | ;
        fence.sc.sys | ;
        st.weak z, r1 | ;
        exists (w == 1 /\\ y == 4 /\\ z == 6)
    """
    workspace.write("t.litmus", text)
    done = litmus(workspace, "t.litmus", "--instances", 256)
    assert histogram_of(done.cases["t.test"]).rows == [("w=1 y=4 z=6 P0:r0=4", 256, True)]


def test_a_race_that_did_not_run_fails(workspace):
    text = case.write_case(parsed(MP), instances=128)
    workspace.write("c/none.test", text.replace("outcome number 0", "outcome number 7"))
    workspace.write("c/half.test", text.replace("@%p bra R0_P0;", ""))
    workspace.write("c/mute.test", text.replace("call race_report, (%plan, %i, 1, %r1);", ""))
    done = workspace.run("c", "--driver=reference")
    assert [result.status for result in done.record.cases] == ["fail"] * 3
    assert "0 ran to their end" in done.stdout and "left no value for P1:r1" in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ('parties "1 1"', 'parties "5 4"', "1 to 8 parties"),
        ('"x=0 y=0"', '"x=0 y"', "not NAME=VALUE"),
        ("P1:r1 == 0", "P1:r7 == 0", "a name from 'report'"),
        ("seed 0", 'host "atom x 1"', "the host cannot do"),
        ("seed 0", "instances 0", "at least one instance"),
    ],
)
def test_a_bad_race_statement_is_refused(workspace, old, new, complaint):
    workspace.write("t.test", case.write_case(parsed(MP)).replace(old, new))
    done = workspace.cuconform("lint", "t.test")
    assert done.returncode == 2 and complaint in done.stdout


@pytest.mark.parametrize(
    ("old", "new", "error"),
    [
        ("PTX MP", "X86 MP", "1:1: error: expected a first line"),
        ('passing"', "passing", '2:1: error: this " is never closed'),
        ("y=0;", "y @ generic aliases x;", "3:10: error: proxies are not supported"),
        ("y=0;", "y=4294967296;", "3:10: error: 4294967296 does not fit"),
        ("P1:r0=0", "P2:r0=0", "3:13: error: there is no thread P2"),
        ("1,gpu 0", "1,gpu 1", "4:24: error: several GPUs are not supported"),
        ("st.weak x, 1", "fence.proxy.alias", "5:2: error: proxies are not supported"),
        ("st.weak x, 1", "beq r0, 1, L", "5:2: error: branches are not supported"),
        ("st.weak x, 1", "LC00:", "5:2: error: branches are not supported"),
        ("st.weak x, 1", "st.acquire.gpu x, 1", "5:2: error: st cannot take .acquire"),
        ("st.release.gpu", "st.release", "6:2: error: 'st.release' needs a scope"),
        ("| ld.weak r1, x", "", "6:30: error: each row needs 2 cells"),
        ("P1:r1 == 0", "P1:r2 == 0", "7:24: error: P1 never sets r2"),
        ("P1:r1 == 0", "z == 0", "7:24: error: there is no location 'z'"),
        ("(P1:r0", "(" * 99, "error: the formula nests deeper"),
    ],
)
def test_errors_name_their_place(old, new, error):
    with pytest.raises(CaseError) as raised:
        parsed(MP.replace(old, new))
    assert str(raised.value).startswith("t.litmus:") and error in str(raised.value)


def test_a_file_cut_short_anywhere_is_refused():
    for end in range(MP.rindex(")") + 1):
        with pytest.raises(CaseError):
            parsed(MP[:end])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\r\n", "\r"])
def test_how_a_file_was_saved_does_not_matter(tmp_path, encoding, ending):
    path = tmp_path / "t.litmus"
    path.write_bytes(MP.replace(" ", "\t").replace("\n", ending).encode(encoding))
    assert case.write_case(parser.read(path)) == case.write_case(parsed(MP))


def test_a_twin_loses_order_first_and_strength_next():
    assert weaken(parsed(MP)) == parsed(RELAXED)
    weakest = weaken(parsed(RELAXED))
    assert weakest == parsed(RELAXED.replace("relaxed.gpu", "weak"))
    assert weaken(weakest) is None


@pytest.mark.parametrize(
    ("args", "complaint"),
    [
        (["gone.litmus"], "gone.litmus: cannot read it"),
        (["--out", "t.litmus"], "is not a record"),
        (["--keep", "."], "t.test: it exists, and is not a generated case"),
        (["--verdicts", "bad.csv"], "bad.csv:1:10: error: unknown verdict 'forbiden'"),
        (["--verdicts", "other.csv"], "a verdict for none"),
        (["--instances", "0"], "not a whole number from 1"),
    ],
)
def test_bad_usage_loses_nothing(workspace, args, complaint):
    texts = {"t.litmus": MP, "t.test": "mine", "bad.csv": "t.litmus,forbiden"}
    texts["other.csv"] = "u.litmus,allowed"
    for name, text in texts.items():
        workspace.write(name, text)
    done = workspace.cuconform("litmus", "t.litmus", "--driver=reference", *args)
    assert done.returncode == 2 and complaint in done.stdout
    assert {name: (workspace.folder / name).read_text() for name in texts} == texts


def test_the_shipped_cases_are_current():
    made = dict(shipped.generated())
    stale = [path for path, text in made.items() if path.read_text() != text]
    assert made and not stale, "run python -m cuconform.litmus.shipped"


def test_nvidia_assembles_the_generated_ptx(tmp_path):
    if not (ptxas := shutil.which("ptxas", path=layout.tool_path())):
        pytest.skip("ptxas is not installed")
    sources = sorted(shipped.SOURCES.glob("*/*.litmus"))
    tests = {path.stem: parser.read(path) for path in sources} | {"all": parsed(EVERY_OPERATION)}
    support = (layout.PTX / "harness/race.ptx").read_text().partition(".address_size 64")[2]
    (tmp_path / "all.ptx").write_text(ptx.module(tests) + support)
    subprocess.run([ptxas, "-O0", "-arch=sm_90", "all.ptx"], cwd=tmp_path, check=True)
