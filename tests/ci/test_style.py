"""Formatters, ruff and mypy."""

from project import sources, succeed


def test_clang_format_changes_nothing():
    succeed("clang-format", "--dry-run", "--Werror", *sources("*.cpp", "*.hpp"))


def test_ruff_format_changes_nothing():
    succeed("ruff", "format", "--diff")


def test_ruff_finds_nothing():
    succeed("ruff", "check")


def test_mypy_finds_nothing():
    succeed("mypy")
