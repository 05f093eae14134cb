"""The record's writer and reader, and the naming of sets of variants."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cuconform import record
from cuconform.record import CaseResult, Driver, Finding, Record
from cuconform.record.axes import Grid, format_cells, mask_of, parse_cells
from cuconform.support.errors import CannotJudge
from records import verdict_of

MATRIX = [dict(zip("asl", values)) for values in itertools.product("pe", "012345", "dg")]
PROGRAMS = [{"n": str(n)} for n in range(7)]


def a_case(name="x/a.test"):
    return CaseResult(
        name, "pass", ["r"], 168, "Purpose. " * 15, "0" * 16, 0.1, "p" * 168, PROGRAMS, MATRIX
    )


def a_record(cases):
    return Record(Driver("/lib/libcuda.so"), record.summarize(cases, 1.0), cases)


def test_a_record_reads_back_as_written_and_has_the_fixed_fields(tmp_path):
    written = a_record([a_case(), CaseResult("b.test", "unsupported", [], 0)])
    written.cases[0].findings = [Finding("unsupported", "é\0\udc80", when=[{}])]
    record.write(written, tmp_path / "r.json")
    assert record.read(tmp_path / "r.json") == written
    data = json.loads((tmp_path / "r.json").read_text())
    assert (data["format"], data["driver"]["path"]) == (1, "/lib/libcuda.so")
    assert data["summary"].keys() >= {"cases", "variants", "seconds"}
    assert data["cases"][1] == {
        "name": "b.test",
        "status": "unsupported",
        "rules": [],
        "variants": 0,
    }


def test_cells_far_beyond_a_case_do_not_stall_its_summary():
    case = a_case()
    case.status, case.verdicts = "inconclusive", "i" * 168
    case.findings = [Finding("inconclusive", "busy", count=168, cells=f"0-{10**15}")]
    assert "inconclusive: busy (168 variants in" in verdict_of(a_record([case]))


def test_forty_thousand_passing_variants_take_well_under_a_megabyte():
    assert len(record.dumps(a_record([a_case(f"{n}.test") for n in range(250)]))) < 250_000


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text[:-40], "truncated"),
        (lambda text: "", "empty"),
        (lambda text: "<html>", "not a record"),
        (lambda text: '{"tests": []}', "no format number"),
        (lambda text: '{"format": 1}', "lacks 'cases'"),
        (lambda text: text.replace('"format":1', '"format":2'), "format 2 is newer"),
        (lambda text: text.replace('"variants":168', '"variants":"168"'), "is not an integer"),
        (lambda text: text.replace('"status":"pass"', '"status":"ok"'), "unknown status"),
        (lambda text: text.replace('"seconds":0.1', f'"seconds":{10**400}'), "seconds"),
        (lambda text: text.replace("ppp", "pp", 1), "one verdict for each"),
        (lambda text: text.replace("ppp", "pxp", 1), "unknown letter"),
        (lambda text: text.replace('"matrix":0', '"matrix":1'), "matrix that is not there"),
    ],
)
def test_a_bad_record_is_refused_with_its_file_and_cause(tmp_path, damage, cause):
    (tmp_path / "r.json").write_text(damage(record.dumps(a_record([a_case()]))))
    with pytest.raises(CannotJudge, match=rf"r\.json: .*{cause}"):
        record.read(tmp_path / "r.json")


def describe(predicate):
    case = a_case()
    inside = mask_of(cell for cell in range(168) if predicate(case.axes(cell)))
    return Grid(PROGRAMS, MATRIX).describe(inside, (1 << 168) - 1 - inside)


def test_a_set_is_named_by_the_fewest_axis_values():
    assert describe(lambda v: True) == [{}]
    assert describe(lambda v: v["a"] == "e" and v["l"] == "g") == [{"a": ["e"], "l": ["g"]}]
    assert describe(lambda v: v["n"] in "56") == [{"n": ["5", "6"]}]
    assert describe(lambda v: v["n"] == "0" or v["a"] == "e") == [{"n": ["0"]}, {"a": ["e"]}]


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.sets(st.integers(0, 167), min_size=1, max_size=8))
def test_a_description_covers_exactly_its_set(cells):
    inside, case = mask_of(cells), a_case()
    assert set(parse_cells(format_cells(inside))) == cells
    clauses = Grid(PROGRAMS, MATRIX).describe(inside, (1 << 168) - 1 - inside)
    assert cells == {
        cell
        for cell in range(168)
        for clause in clauses
        if all(case.axes(cell)[axis] in values for axis, values in clause.items())
    }
