"""`cuconform report`: the page in a real browser, JUnit XML and Markdown."""

import html
import json
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from cuconform.record import Arguments, CaseResult, Field
from cuconform.report import figures, junit, markdown, page
from cuconform.report.overview import Overview
from records import a_case, a_record, save

HOSTILE = (
    "\"'></pre></title><img src=x id=hostile>]]> {{7*7}} \\| ``` \n# [a](b) \0\x1b\udc80\uffff"
)
CHROMIUM = shutil.which("chromium")

# Runs beside the page, which it holds in a frame, and uses it as a person would.
VISITOR = """<iframe src="report.html" width=1200 height=800></iframe><pre id=seen></pre><script>
onload = () => {
  const page = frames[0].document, seen = {};
  const visible = () => [...page.querySelectorAll(".case")].filter((c) => c.offsetHeight).length;
  const choose = (id, value) => {
    page.getElementById(id).value = value;
    page.getElementById(id).dispatchEvent(new Event("input", {bubbles: true}));
    return visible();
  };
  seen.verdict = page.querySelector("h1").textContent;
  seen.injected = page.querySelectorAll("img, #hostile").length;
  seen.fetched = frames[0].performance.getEntriesByType("resource").length;
  seen.counts = [visible(), choose("tag", "changed"), choose("tag", ""), choose("search", "STEAD")];
  page.querySelector(".changes a").click();
  const opened = page.querySelector(".case[open]");
  seen.text = opened.innerText.includes("<img src=x id=hostile>]]> {{7*7}}");
  seen.wrong = [...opened.querySelectorAll(".bytes .wrong")].map((cell) => cell.textContent);
  seen.failing = opened.querySelectorAll(".variants .f").length;
  document.getElementById("seen").textContent = JSON.stringify(seen);
};
</script>"""


def upgrade(text="text"):
    """Two runs, with `text` wherever a driver or a case has a say."""
    runs = []
    for broken in ("nowhere", "extra"):
        case = a_case(
            f"{text}/a.test",
            lambda axes, broken=broken: "fail" if axes["args"] == broken else "pass",
            observe=text + broken,
            sizes=["1", text],
            purpose=text,
        )
        for finding in case.findings:
            finding.message = finding.expected = finding.actual = finding.command = text
            finding.transcript = finding.trace = [text]
            finding.arguments = [Arguments(text, 4, "0a0b0c0d", [Field(text, 0, 4)], [2])]
        run = a_record(a_case("x/steady.test"), case, node=text, model=text, version=text)
        run.settings.environment[text] = text + broken
        runs.append(run)
    return runs


@pytest.mark.skipif(not CHROMIUM, reason="chromium is not installed")
def test_in_a_browser_the_page_filters_and_hostile_text_stays_text(workspace):
    for name, run in zip(("old.json", "new.json"), upgrade(HOSTILE)):
        save(workspace, name, run)
    assert workspace.cuconform("report", "old.json", "new.json").returncode == 0
    flags = [
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--allow-file-access-from-files",
        f"--user-data-dir={workspace.folder / 'profile'}",
    ]
    command = [CHROMIUM, *flags, "--dump-dom", workspace.write("visit.html", VISITOR).as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, check=True, timeout=300).stdout
    assert json.loads(html.unescape(re.search('id="seen">(.*?)</pre>', dom)[1])) == {
        "verdict": "Regression",
        "injected": 0,
        "fetched": 0,
        "counts": [2, 1, 2, 1],
        "text": True,
        "wrong": ["0c"],
        "failing": 24,
    }


def test_the_page_escapes_text_and_shows_the_diff_before_the_runs():
    text = page.render(Overview.of(upgrade(HOSTILE)))
    assert "<img" not in text and "\0" not in text
    assert text.index("<h1>Regression") < text.index("Gets worse") < text.index("<h2>Runs")


def test_junit_is_well_formed_and_lists_each_failing_variant():
    root = ElementTree.fromstring(junit.render(Overview.of(upgrade(HOSTILE))).encode())
    assert [(s.get("tests"), s.get("failures")) for s in root] == [
        ("1", "1"),
        ("2", "0"),
        ("2", "1"),
    ]
    failure = root[2].find("testcase/failure")
    assert failure.get("message").startswith("fail when args=extra")
    assert failure.text.count("\nfail: args=extra") == 24


def test_junit_has_only_what_the_schema_of_jenkins_allows():
    counts = {"name", "tests", "failures", "errors"}
    allowed = {
        "testsuites": ({*counts, "time"}, {"testsuite"}),
        "testsuite": ({*counts, "time", "skipped"}, {"properties", "testcase", "system-out"}),
        "properties": (set(), {"property"}),
        "property": ({"name", "value"}, set()),
        "testcase": ({"name", "classname", "time"}, {"failure", "error", "skipped", "system-out"}),
        **dict.fromkeys(("failure", "error", "skipped"), ({"type", "message"}, set())),
        "system-out": (set(), set()),
    }
    runs = [*upgrade(), a_record(a_case(status="inconclusive"))]
    elements = list(ElementTree.fromstring(junit.render(Overview.of(runs))).iter())
    assert {element.tag for element in elements} == set(allowed)
    for element in elements:
        attributes, children = allowed[element.tag]
        assert set(element.attrib) <= attributes and {child.tag for child in element} <= children
        assert element.tag != "testsuite" or counts <= set(element.attrib)


def test_every_finding_of_a_case_is_shown_wherever_one_is(workspace):
    broken = a_case(status="fail", sizes="123456", why=lambda axes: f"cause {axes['size']}.")
    old, new = a_record(a_case(sizes="123456")), a_record(broken)
    save(workspace, "old/r.json", old)
    save(workspace, "new/r.json", new)
    commands = [("diff", "old/r.json", "new/r.json"), ("diff", "old", "new"), ("fleet", "new")]
    texts = [workspace.cuconform(*command).stdout for command in commands]
    for overview in (Overview.of([new]), Overview.of([old, new])):
        failures = ElementTree.fromstring(junit.render(overview)).iter("failure")
        texts += [failure.get("message") for failure in failures]
        texts += [markdown.render(overview), page.render(overview).partition("<h2>Run")[0]]
    for text in texts:
        assert [size for size in "123456" if f"cause {size}." not in text] == [], text


def test_markdown_renders_no_markup_from_a_record():
    text = markdown.render(Overview.of(upgrade(HOSTILE)))
    rendered = MarkdownIt("commonmark").enable("table").render(text)
    assert not re.search("<(img|a) ", rendered) and rendered.count("<h1>") == 1
    assert "<table>" in rendered and "pass -&gt; fail when args=extra" in rendered


@pytest.mark.parametrize("render", [page.render, junit.render, markdown.render])
def test_no_report_hides_an_unfinished_run_or_the_reference(render):
    run = a_record(CaseResult("a.test", "pass", [], 1), incomplete="interrupted")
    run.driver.reference = True
    text = render(Overview.of([run]))
    assert "the run is incomplete" in text and "no statement about any GPU" in text


def test_a_report_never_replaces_a_record(workspace):
    before = save(workspace, "record", a_record(a_case())).read_text()
    assert workspace.cuconform("report", "record", "--out", "record").returncode == 2
    assert (workspace.folder / "record").read_text() == before


def test_a_long_argument_block_is_cut_down_to_its_wrong_bytes():
    rows = figures.byte_map(Arguments("k", 4096, "00" * 4096, [Field("a", 0, 4096)], [4000]))
    assert [row.offset for row in rows] == [3984, 4000, 4016]


def test_a_large_grid_is_left_out_only_when_all_its_variants_agree():
    same = a_case(sizes="123456")
    mixed = a_case(status=lambda axes: "fail" if axes["size"] == "6" else "pass", sizes="123456")
    pages = [page.render(Overview.of([a_record(case)])) for case in (same, mixed)]
    assert "1, 2, 3, 4, 5, 6" in pages[0]
    assert [text.count("<td class=p>") for text in pages] == [0, 120]


def test_the_order_table_is_drawn_from_the_shipped_case(workspace):
    flags = ("--driver", "reference", "--only", "stream=null", "--only", "args=params")
    table = figures.order_table(workspace.run(figures.ORDER_CASE, *flags).record)
    assert table.cells["legacy", "blocking"] == ("waited", "pass")
    assert table.cells["per-thread", "per-thread, other thread"] == ("overtook", "pass")
