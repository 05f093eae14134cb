"""Whole matrices, their layouts, and the pipelines that multiply them."""

import re

import pytest

from cuconform.compiler import matrix, pipeline, tiles
from cuconform.compiler.floats import FORMATS
from cuconform.compiler.forms import spellings
from cuconform.compiler.tiles import ELEMENTS
from cuconform.support.dice import Dice

FORMS = [form for rows in matrix.MMA.values() for row in rows for form in spellings("mma" + row)]


def test_a_layout_is_the_one_in_the_isas_figure():
    a = tiles.operand_layout(ELEMENTS["f16"], 16)
    assert [a(5, i) for i in range(0, 8, 2)] == [(1, 2), (9, 2), (1, 10), (9, 10)]
    sums = tiles.sum_layout(16)
    assert [sums(127, i) for i in range(5)] == [(55, 6), (55, 7), (63, 6), (63, 7), (55, 14)]
    assert [tiles.swizzled(128 * line, 128) % 128 // 16 for line in range(9)] == [*range(8), 0]


@pytest.mark.parametrize("second", [False, True])
def test_no_order_of_summing_rounds(second):
    """Otherwise a `must` would rest on what the ISA leaves open."""
    for product in {matrix.product_of(form) for form in FORMS if ".s32" not in form}:
        kinds = product.a, product.b, product.c
        a, b, c = (
            [[abs(FORMATS[kind.name.removeprefix("t")].value(v)) for v in row] for row in rows]
            for kind, rows in zip(kinds, product.example(Dice("x"), second))
        )
        terms = [*(x * y for x, y in zip(a[0], b[0])), c[0][0]]
        unit = min(n / d / (n // (n & -n)) for n, d in (t.as_integer_ratio() for t in terms if t))
        assert sum(terms) / unit <= 2 ** min(product.c.digits, product.d.digits), product


def test_pipelines_have_every_way_to_copy_and_multiply_and_bounded_waits():
    shapes = [pipeline.draw(f"test {number}", 90, True) for number in range(120)]
    ways = {(shape.copy, shape.multiply) for shape in shapes}
    assert len(ways) == 12 and any(shape.overlaps and shape.spills for shape in shapes)
    text = pipeline.entry("k", next(shape for shape in shapes if shape.copy == "bulk"))
    for guard in re.findall(r"@(%p\d+) bra", text):
        assert re.search(rf"setp\.lt\S* {guard},", text)


def test_other_devices_get_no_instruction_that_they_lack():
    shapes = [pipeline.draw(f"test {number}", 86, False) for number in range(40)]
    assert {(shape.copy, shape.multiply) for shape in shapes} == {
        ("plain", "mma"),
        ("async", "mma"),
    }


def test_shrinking_ends_at_the_plainest():
    for number in range(20):
        shape = pipeline.draw(f"test {number}", 90, True)
        while smaller := next(shape.simpler(), None):
            shape = smaller
        assert (shape.multiply, shape.copy, shape.live, shape.warps) == ("mma", "plain", 0, 1)
