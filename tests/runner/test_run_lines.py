"""Which RUN lines may run while other cases have the GPU."""

import pytest

from cuconform.cases.runlines import split_off_compiling


@pytest.mark.parametrize(
    ("command", "needs_gpu"),
    [
        ("nvcc -ptx %S/k.cu -o %T/k.ptx", False),
        ('nm -u %t.o | grep -oE "cuda(Launch|Memcpy)$" | sort | %check %s', False),
        ("nvcc k.cu -o %t && %t", True),
        ("nvcc k.cu -o %t;%t", True),
        ("nvcc --run k.cu", True),
        ("nvcc -arch=native k.cu", True),
        ("nvcc -arch=%arch k.cu", False),
        ("%run %s | %check %s", True),
        ("env A=1 nvcc k.cu", True),
        ("cd %S", True),
        ("g++ -c a.cpp && not nm a.o | sed 1d", False),
        ("cat a.txt | %check %s", True),
        ('grep "unclosed', True),
    ],
)
def test_only_known_tools_go_without_the_gpu(command, needs_gpu):
    compiling, rest = split_off_compiling([(1, command)])
    assert (bool(compiling), bool(rest)) == (not needs_gpu, needs_gpu)


def test_lines_keep_their_order():
    lines = list(enumerate(["nvcc a.cu", "./a.out", "nvcc b.cu"]))
    assert split_off_compiling(lines) == (lines[:1], lines[1:])


def test_later_lines_see_the_files_and_the_failure_of_earlier_ones(mocked):
    for name, word in (("a.test", "found"), ("b.test", "absent")):
        mocked.write(
            name,
            f"""
            # A case.
            # RUN: cc --version && grep -o '^{word}' %s > %t
            # RUN: touch %S/reached-{word} && %run %s && cat %t | %check %s
            found = 1
            # CHECK: found
            """,
        )
    first, second = mocked.run(".").record.cases
    assert (first.status, second.status) == ("pass", "fail")
    assert second.findings[0].cause == "a RUN line failed"
    assert [path.name for path in mocked.folder.glob("reached-*")] == ["reached-found"]


@pytest.mark.parametrize("flag", ["--quick", "--thin"])
def test_a_sample_does_not_only_compile(mocked, flag):
    mocked.case(
        "found\n# CHECK: found", "x/compiles.test", run="cc -v; grep -o ^found %s | %check %s"
    )
    mocked.case("isolated = True\nsay('wrong')\n# CHECK: ok", "x/runs.test")
    assert mocked.run(".", flag).returncode == 1
