"""Data from files, tolerances, decimal halves, and kernels by their C++ names."""

import shutil

import numpy as np
import pytest

from cuconform.support import layout

GRID = np.arange(24).reshape(2, 3, 4)


def lines(workspace, text):
    command = (layout.runner(), "--driver", layout.reference(), "--only=args=params")
    done = workspace.cuconform(workspace.case(text), "--only=stream=null", program=command)
    return list(dict.fromkeys(line for line in done.stdout.splitlines() if line[:2] != "=="))


def refusal(workspace, text):
    done = workspace.cuconform("lint", workspace.case(text + "\n# CHECK: x\n"))
    assert done.returncode == 2, done.stdout
    return done.stdout


@pytest.mark.parametrize(
    ("array", "type_"),
    [
        (GRID.astype("<f4"), "f32"),
        (GRID.astype(">f8"), "f64"),
        (np.asfortranarray(GRID.astype("i2")), "s16"),
        (GRID.astype("u1"), "u8"),
        (GRID.astype("f2"), "f16"),
    ],
)
def test_an_array_arrives_in_the_order_of_c_however_it_was_saved(workspace, array, type_):
    np.save(workspace.folder / "my x.npy", array)
    case = f'device x {type_}[24] = file "my x.npy"\nprint x decimal\n'
    assert lines(workspace, case) == ["x = " + " ".join(map(str, range(24)))]


def test_a_raw_file_is_part_of_the_case(workspace):
    case = workspace.case('device x u16[2] = file "x.bin"\nprint x\n# CHECK: x = 1 2\n')
    runs = []
    for data in (b"\1\0\2\0", b"\1\0\r\n"):
        (workspace.folder / "x.bin").write_bytes(data)
        runs.append(workspace.run(case, "--driver", "reference"))
    assert [done.returncode for done in runs] == [0, 1]
    assert runs[0].record.cases[0].hash != runs[1].record.cases[0].hash


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('device x f64[24] = file "x.npy"', "NumPy's type '<f4' is not f64"),
        ('device x s32[24] = file "x.npy"', "NumPy's type '<f4' is not s32"),
        ('device x f32[8] = file "x.npy"', "it has 24 elements, not 8"),
        ('device x f32[24] = file "cut.npy"', "its data is not as long as it says"),
        ('device x f32[24] = file "empty.npy"', "not one array as numpy.save writes it"),
        ('device x f32[24] = file "x.bin"', "it has 3 bytes, and f32[24] has 96"),
        ('device x f32 = file "none"', "no file 'none'"),
        ("device x f16 = 65520", "not a value that fits in f16"),
        ("device x u32\ncompare x with 1 within 2 ulps", "a tolerance needs a buffer of f16"),
        ("device x f32\ncompare x with 1 within nan relative", "a tolerance is a number"),
    ],
)
def test_what_does_not_fit_is_refused(workspace, line, cause):
    np.save(workspace.folder / "x.npy", GRID.astype("f4"))
    (workspace.folder / "cut.npy").write_bytes((workspace.folder / "x.npy").read_bytes()[:-1])
    workspace.write("x.bin", "abc")
    workspace.write("empty.npy", "")
    assert cause in refusal(workspace, line)


def test_decimal_halves_round_as_numpy_does(workspace):
    chance = np.random.default_rng(0)
    values = [*chance.normal(size=500) * 10.0 ** chance.integers(-9, 5, 500), 2049, 2051, -0.0]
    values = [float(each) for each in [*values, np.inf, 65519, 2**-25]]
    halves = np.array(values).astype("f2")
    case = f"pinned x f16[{len(values)}] = {' '.join(map(str, values))}\nprint x\nprint x decimal\n"
    bits, decimal = (line.split()[2:] for line in lines(workspace, case))
    assert [int(word, 16) for word in bits] == list(halves.view("u2"))
    assert np.array(decimal, "f8").astype("f2").tobytes() == halves.tobytes()
    case = "pinned y bf16[4] = 1 -0.1 3e38 nan\nprint y\nprint y decimal\n"
    assert lines(workspace, case) == ["y = 0x3f80 0xbdcd 0x7f62 0x7fff", "y = 1 -0.1 3e+38 0x7fff"]


@pytest.mark.parametrize(
    ("actual", "expected", "said"),
    [
        ("f32[2] = 0x3f800002 -0", "1 0 within 2 ulps", "x matches"),
        (
            "f32[2] = 0x3f800002 -0",
            "1 0 within 1 ulp",
            "x differs in 1 of 2: 0 is 1.0000002, not 1",
        ),
        ("f16 = 0x8001", "0x0001 within 2 ulps", "x matches"),
        ("f16 = 0x8001", "0x0001 within 1 ulps", "x differs in 1 of 1: 0 is -6e-08, not 6e-08"),
        ("f64[2] = 100.5 nan", "100 nan within 1e-2 relative", "x matches"),
        ("f64[2] = 1 nan", "1 within 9e99 relative", "x differs in 1 of 2: 1 is 0x7ff8"),
        ("f32 = 5", "inf within 1 relative", "x differs in 1 of 1: 0 is 5, not inf"),
        ("f32[5]", "1 within 1e-3 relative", "x differs in 5 of 5: 0 is poison, not 1; 1 is"),
    ],
)
def test_a_tolerance(workspace, actual, expected, said):
    [line] = lines(workspace, f"device x {actual}\ncompare x with {expected}\n")
    assert line.startswith(said)


SYMBOLS = ("_ZN4mine4fillILi3EEEvPj", "_Z5twicePj", "_Z5twicePi", "_ZN12_GLOBAL__N_15aloneEPj")
MODULE = "ptx\n.version 7.0 .target sm_75 .address_size 64\n" + "".join(
    f".visible .entry {name}(.param .u64 p) {{ .reg .b64 %p; ld.param.u64 %p, [p]; "
    f"st.u32 [%p], {number}; ret; }}\n"
    for number, name in enumerate(SYMBOLS)
)


def test_a_kernel_goes_by_any_name_that_is_its_alone(workspace):
    names = ("fill", "mine::fill<3>", '"twice(unsigned int*)"', SYMBOLS[2], "alone")
    case = f"{MODULE}end\ndevice x u32[5]\n"
    launches = "".join(f"launch {name}(x[{n}])\n" for n, name in enumerate(names))
    assert lines(workspace, f"{case}{launches}print x\n") == ["x = 0 0 1 2 3"]
    assert '"twice(unsigned int*)" or "twice(int*)"' in refusal(workspace, f"{case}launch twice(x)")


@pytest.mark.skipif(not shutil.which("nvcc", path=layout.tool_path()), reason="needs nvcc")
def test_new_takes_a_kernel_or_a_main_from_its_source(workspace):
    source = "namespace my { __global__ void put(int* out, int n) { *out = n; } } // no main()\n"
    workspace.write("my 100%/put.cu", source)
    assert workspace.cuconform("new", "a.test", "--from", "my 100%/put.cu").returncode == 0
    case = workspace.folder / "a.test"
    case.write_text(case.read_text().replace("<the values that you expect>", "1" + " poison" * 3))
    assert (done := workspace.run(case, "--driver", "reference")).returncode == 0, done.stdout

    workspace.write("whole.cu", source + "int main() {}\n")
    assert workspace.cuconform("new", "b.test", "--from", "whole.cu").returncode == 0
    assert "# RUN: %t | %check %s" in (workspace.folder / "b.test").read_text()
    assert workspace.cuconform("lint", "b.test").returncode == 0
