"""A folder's own rules.toml holds for its cases, whatever the shipped rules have become."""

from pathlib import Path

from cuconform.cases.catalogue import read_rules, shipped_rules

RELEASED = Path(__file__).parent.parent / "commands/released/cases"  # from commit d7f9a26
RULE = "param.info.layout"


def test_a_released_copy_keeps_its_meaning_alone_and_beside_the_suite(workspace):
    old, new = read_rules(RELEASED / "rules.toml")[RULE], shipped_rules()[RULE]
    assert old != new
    flags = ("--driver", "reference", "--thin")
    done = workspace.run(RELEASED, *flags)
    assert (done.returncode, done.record.rules) == (0, {RULE: old}), done.stdout
    both = workspace.run(RELEASED, "params/info-far", *flags).record
    meanings = {case.name: [both.rules[name] for name in case.rules] for case in both.cases}
    assert old in meanings["cases/params/info-far.test"] and new in meanings["params/info-far.test"]
    assert workspace.cuconform("rules", RELEASED).returncode == 0


def test_the_nearest_folder_decides_whether_a_case_is_required(mocked):
    for folder, level in (("outer", "must"), ("outer/inner", "may"), ("other", "should")):
        mocked.write(f"{folder}/rules.toml", f'["my.rule"]\nlevel = "{level}"\ntext = "It is."')
        mocked.case("# RULES: my.rule\nsay('ok')\n# CHECK: ok", f"{folder}/{level}.test")
    run = mocked.run(".").record
    levels = {case.name: run.rules[case.rules[0]].level for case in run.cases}
    assert levels == {f"{level}.test": level for level in ("must", "may", "should")}
