"""Checks that a command reuses stored results, and that two runs give the same tables."""

from pathlib import Path

import pytest

from support.tables import read_rows

# The wording of these cells may differ between releases.
MESSAGE_COLUMNS = ("error", "reason")
DECODERS = ("av.open",)
NETWORK_LOADERS = ("mmid.models.spec.ModelSpec.load", "mmid.models.spec.ModelSpec.build_backbone")


def forbid_calls(monkeypatch, *targets):
    """Make a call of any of `targets`, which are dotted paths, fail the test."""
    for target in targets:
        # pytest.fail raises a BaseException, which mmid cannot report as an item failure.
        monkeypatch.setattr(target, lambda *_, target=target, **__: pytest.fail(f"unexpected call of {target}"))


def assert_rows_match(actual_rows, expected_rows, tolerance, source=""):
    """Assert equal columns and cells, except for message wording and for numbers within the absolute `tolerance`."""
    assert len(actual_rows) == len(expected_rows), source
    for actual_row, expected_row in zip(actual_rows, expected_rows, strict=True):
        assert list(actual_row) == list(expected_row), source
        for column, expected in expected_row.items():
            actual = actual_row[column]
            if column in MESSAGE_COLUMNS:
                assert bool(actual) == bool(expected), (source, column)
            elif actual != expected:
                assert _is_decimal(expected), (source, column, actual, expected)
                assert float(actual) == pytest.approx(float(expected), abs=tolerance), (source, column)


def assert_tables_match(actual_directory, expected_directory, tolerance=0):
    """Apply `assert_rows_match` to every CSV file below the two directories."""
    actual_names, expected_names = (
        sorted(path.relative_to(directory) for path in Path(directory).rglob("*.csv"))
        for directory in (actual_directory, expected_directory)
    )
    assert actual_names == expected_names
    for name in expected_names:
        expected_path = Path(expected_directory, name)
        assert_rows_match(read_rows(Path(actual_directory, name)), read_rows(expected_path), tolerance, expected_path)


def _is_decimal(cell):
    return "." in cell and cell.removeprefix("-").replace(".", "", 1).isdigit()
