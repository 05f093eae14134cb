"""A minute of libFuzzer on each reader of text or bytes that users hand us."""

import shutil

import pytest

from logs import write_log
from project import ROOT, UNITY, build, succeed

CLANG = {"CXX": "clang++"}
OPTIONS = ("-Dlibfuzzer=true", "-Db_sanitize=address,undefined", "-Db_lundef=false")
FLAGS = "-Dcpp_args=-g1 -fsanitize=fuzzer-no-link -fno-sanitize=enum -fno-sanitize-recover=all"
# The folder and the pattern of each target's first inputs.
SEEDS = {
    "case_parser": ("cases", "*.test"),
    "log_reader": ("cases", "[em]*.test"),
    "ptx_parser": ("ptx", "*.ptx"),
}


def test_every_target_is_run():
    assert {path.stem for path in (ROOT / "tests" / "fuzzers").glob("*.cpp")} == set(SEEDS)


@pytest.mark.full
@pytest.mark.xdist_group("libfuzzer")
@pytest.mark.parametrize("target", SEEDS)
def test_libfuzzer_finds_nothing(target, tmp_path):
    folder = build("libfuzzer", *UNITY, *OPTIONS, FLAGS, targets=[f"tests/{target}"], env=CLANG)
    source, pattern = SEEDS[target]
    for number, path in enumerate((ROOT / source).rglob(pattern)):
        (write_log if target == "log_reader" else shutil.copy)(path, tmp_path / str(number))
    limits = ("-max_total_time=60", "-timeout=30", "-max_len=8192")
    printed = succeed(folder / "tests" / target, *limits, tmp_path, cwd=tmp_path)
    assert "\nDone " in printed
