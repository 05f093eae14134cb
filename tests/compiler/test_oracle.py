"""The oracle, held to MPFR and to results that are known from elsewhere."""

import math

import gmpy2
import numpy as np
import pytest

from cuconform.compiler import kernel as k
from cuconform.compiler import sweep, values
from cuconform.compiler.approximate import approximations
from cuconform.compiler.oracle import Oracle, defined_results, is_nan
from cuconform.compiler.table import all_forms
from cuconform.support.dice import Dice

MODES = {
    "rn": gmpy2.RoundToNearest,
    "rz": gmpy2.RoundToZero,
    "rm": gmpy2.RoundDown,
    "rp": gmpy2.RoundUp,
}
OPERATIONS = {
    "add": gmpy2.add,
    "sub": gmpy2.sub,
    "mul": gmpy2.mul,
    "div": gmpy2.div,
    "fma": gmpy2.fma,
    "sqrt": gmpy2.sqrt,
    "rcp": lambda a: gmpy2.div(1, a),
    "cvt": lambda a: gmpy2.mul(a, 1),
}


def rounds_once(form):
    name, mode, *types = form.name.split(".")
    plain = all(kind.elements == 1 for kind in (*form.inputs, *form.outputs))
    return name in OPERATIONS and mode in MODES and plain and len(types) == 1 + (name == "cvt")


def test_rounding_agrees_with_mpfr():
    forms = [form for form in all_forms().values() if rounds_once(form)]
    assert len(forms) > 200
    for form in forms:
        name, mode = form.name.split(".")[:2]
        real, source = form.outputs[0].real, form.inputs[0]
        columns = values.table_of(Dice(form.name), form.inputs, 150)
        number = source.real.value if source.format else lambda v: int(source.literal(v), 0)  # noqa: B023
        rows = [[gmpy2.mpfr(number(v), 64) for v in row] for row in zip(*columns)]
        with gmpy2.context(
            precision=real.fraction_bits + 1,
            emin=real.least_exponent - real.fraction_bits + 1,
            emax=2 - real.least_exponent,
            subnormalize=True,
            round=MODES[mode],
        ):
            wanted = [float(OPERATIONS[name](*row)) for row in rows]
        got = [real.value(bits) for bits in form.apply(*columns)[0]]
        assert [each.hex() for each in got] == [each.hex() for each in wanted], form.name


@pytest.mark.parametrize("step", [40, pytest.param(1, marks=pytest.mark.full)])
def test_the_kept_digests_are_those_of_the_table(step):
    """If not, run `python -m cuconform.compiler.sweep`."""
    kept = list(sweep.kept().items())
    assert len(kept) > 150
    for name, digests in kept[::step]:
        assert sweep.digested(all_forms()[name]) == digests, name


@pytest.mark.parametrize(
    ("name", "operand", "least", "most"),
    [
        ("rcp.approx.f32", 2.0, 0.5 - 2**-25, 0.5 + 2**-24),
        ("rcp.approx.f32", -0.0, -math.inf, -math.inf),
        ("lg2.approx.f32", 1.0, -(2**-22), 2**-22),
        ("sqrt.approx.f32", 4.0, 2 - 2**-22, 2 + 2**-22),
        ("ex2.approx.ftz.f32", -140.0, 0.0, 0.0),
        ("cos.approx.f32", 0.0, 1.0, 1.0),
        ("sin.approx.f32", 1000.0, None, None),
    ],
)
def test_bounds_are_those_of_the_isa(name, operand, least, most):
    [(form, bounds)] = [pair for pair in approximations().items() if pair[0].name == name]
    real = form.inputs[0].real
    low, high, open_ = (each.item() for each in bounds(np.array([real.round(operand)], np.uint64)))
    assert ((None, None) if open_ else (real.value(low), real.value(high))) == (least, most)


def op(name, out, *ins, guard=""):
    return k.Op(all_forms()[name], (out,), ins, guard)


def results(inputs, *body):
    fetches = (k.Fetch(name, column) for name, column in inputs.items())
    return defined_results((*fetches, *body, k.Emit("%r0")))


def test_threads_part_at_branches_and_loops():
    doubling = k.Loop("%r1", (op("add.u32", "%r0", "%r0", "%r0"),))
    branch = k.Branch("!%p0", (doubling,), (op("neg.s32", "%r0", "%r0"),))
    inputs = {"%r0": (1, 1, 1, 1), "%r1": (0, 3, 6, 9)}
    assert results(inputs, op("setp.gt.u32", "%p0", "%r1", 8), branch) == [[1, 8, 4, 0xFFFFFFFF]]


def test_a_call_gives_back_its_result_alone():
    body = (op("mov.b32", "%r0", 9), op("add.u32", "%r1", "%r1", "%r0"))
    call = k.Call("%r1", ("%r1",), body)
    assert results({"%r0": (1,), "%r1": (2,)}, call, op("add.u32", "%r0", "%r0", "%r1")) == [[12]]


@pytest.mark.parametrize(
    "statement",
    [
        op("add.u32", "%r0", "%r0", "%r5"),
        op("div.u32", "%r0", 1, "%r0"),
        op("sqrt.rn.f32", "%r0", 0xBF800000),
        op("redux.sync.add.u32", "%r0", "%r0"),
    ],
    ids=["unset", "open", "nan", "part of a warp"],
)
def test_what_the_isa_does_not_settle_is_refused(statement):
    assert results({"%r0": (0,)}, statement) is None


def test_an_open_result_stays_open():
    kernel = (op("div.u32", "%r0", 6, "%r0"), op("and.b32", "%r0", "%r0", 1), k.Emit("%r0"))
    assert Oracle((k.Fetch("%r0", (0, 2)), *kernel)).emitted == [[None, 1]]
    assert is_nan(all_forms()["add.f16x2"].outputs[0], 0x7E00_0000)
