"""The examples in the manual work, and the manual keeps up with the product."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest

from cuconform import cli
from cuconform.support import layout

ROOT = Path(__file__).resolve().parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)


def test_every_example_case_passes(workspace):
    cases = [text for page in PAGES for text in blocks(page, "cuconform")]
    for number, text in enumerate(cases):
        workspace.write(f"examples/{number}.test", text)
    done = workspace.run("examples", "--driver", "reference")
    assert [case.status for case in done.record.cases] == ["pass"] * len(cases), done.stdout


def test_the_example_program_is_the_case_in_the_manual(workspace):
    case = ROOT / "docs/examples/training.test"
    assert case.read_text() in (ROOT / "docs/own-programs.md").read_text()
    assert workspace.cuconform("lint", case).returncode == 0


def test_the_manual_names_every_case_that_faults_on_purpose():
    manual = (ROOT / "docs/running.md").read_text()
    paths = [path for path in layout.CASES.rglob("*.test") if "gpu-faults" in path.read_text()]
    assert paths and [p for p in paths if str(p.relative_to(layout.CASES)) not in manual] == []


def test_the_guide_to_writing_a_case_can_be_followed(workspace):
    guide = ROOT / "docs/writing-cases.md"
    for command in blocks(guide, "sh")[0].splitlines():
        done = workspace.cuconform(*shlex.split(command)[1:])
        assert done.returncode == 0, done.stdout
    workspace.write("mine/rules.toml", blocks(guide, "toml")[0])
    case = workspace.folder / "mine/order/first.test"
    case.write_text(case.read_text().replace("RULES:", "RULES: site.launch.big_grid"))
    assert workspace.cuconform("lint", "mine").returncode == 0


def test_the_verdict_in_the_readme_is_what_its_command_prints(workspace, request):
    readme = ROOT / "README.md"
    found = re.search(r"<!-- verdict: (.*?) -->\n(.*?)<!-- end -->", readme.read_text(), re.S)
    words = [ROOT / word if "/" in word else word for word in shlex.split(found[1])]
    env = {"COLUMNS": "100", "CUCONFORM_PROGRAM": "cuconform"}  # or what fits depends on our path
    printed = workspace.cuconform(*words, env=env).stdout
    assert "Gets worse" in printed
    block = f"\n```text\n{printed}```\n\n"
    if request.config.option.repin:
        readme.write_text(found.string[: found.start(2)] + block + found.string[found.end(2) :])
    assert block in readme.read_text(), "renew it with --repin"


def test_every_verb_is_in_the_language_reference():
    forms = subprocess.check_output([layout.runner(), "--verbs"], text=True).splitlines()
    verbs = {form.split()[0] for form in forms if form[0].isalpha()}
    pages = ("case-language.md", "plain-calls.md", "compiler.md", "costs.md")
    reference = "".join((ROOT / "docs" / page).read_text() for page in pages)
    assert len(verbs) > 30
    assert [verb for verb in verbs if not re.search(rf"`{verb}[ `]", reference)] == []


def test_every_command_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    assert [name for name in cli.COMMANDS if f"cuconform {name}" not in manual] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


def test_every_case_that_the_manual_names_exists():
    areas = "|".join(path.name for path in layout.CASES.iterdir() if path.is_dir())
    named = {
        n for page in PAGES for n in re.findall(rf"`((?:{areas})/\S+\.test)`", page.read_text())
    }
    assert len(named) > 20
    assert [name for name in named if not (layout.CASES / name).is_file()] == []


def test_every_rule_has_a_case():
    named = set()
    for path in layout.CASES.rglob("*.test"):
        named.update(" ".join(re.findall(r"^# RULES:(.*)", path.read_text(), re.M)).split())
    rules = re.findall(r'^\["(.*)"\]', (layout.CASES / "rules.toml").read_text(), re.M)
    assert sorted(named) == sorted(rules)
