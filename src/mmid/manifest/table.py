"""A table of text cells, and its CSV writer. Algorithms use the typed records of `segment` instead."""

import csv
import os
import re
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TextIO

Row = dict[str, str]

# Absolute in memory and on stdout; relative to the table's directory on disk.
PATH_COLUMNS = ("path", "source")

# Spreadsheets evaluate a cell that starts like a formula, unless it has a leading apostrophe. Text that
# already looks escaped is escaped again, so that the reader always removes exactly one apostrophe.
_FORMULA_PREFIX = re.compile(r"'*[=+\-@\t\r]")
_NEGATIVE_NUMBER = re.compile(r"-\d+(\.\d+)?")


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[Row]


def write_csv(table: Table, stream: TextIO, base_directory: Path | None = None) -> None:
    """Write `table`, with paths relative to `base_directory` if one is given."""
    minimal_writer = csv.writer(stream, lineterminator="\n")
    # Python before 3.13 leaves a lone carriage return unquoted, which would split the row.
    quoting_writer = csv.writer(stream, lineterminator="\n", quoting=csv.QUOTE_ALL)
    minimal_writer.writerow(map(_escape_formula, table.columns))
    path_indices = [index for index, column in enumerate(table.columns) if column in PATH_COLUMNS]
    for row in table.rows:
        cells = [row.get(column, "") for column in table.columns]
        if base_directory:
            for index in path_indices:
                if os.path.isabs(cells[index]):
                    cells[index] = get_relative_path(cells[index], base_directory)
        writer = quoting_writer if "\r" in "".join(cells) else minimal_writer
        writer.writerow(map(_escape_formula, cells))


def get_relative_path(path: str, base_directory: Path) -> str:
    """Return `path` relative to `base_directory`, with forward slashes and never starting like a formula."""
    parent, file_name = os.path.split(path)
    relative_path = _get_relative_prefix(parent, base_directory) + file_name
    return f"./{relative_path}" if _FORMULA_PREFIX.match(relative_path) else relative_path


def unescape_formula(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA_PREFIX.match(cell) else cell


def _escape_formula(cell: str) -> str:
    return f"'{cell}" if _FORMULA_PREFIX.match(cell) and not _NEGATIVE_NUMBER.fullmatch(cell) else cell


@lru_cache(4096)
def _get_relative_prefix(directory: str, base_directory: Path) -> str:
    relative_directory = os.path.relpath(directory, base_directory).replace(os.sep, "/")
    return "" if relative_directory == "." else f"{relative_directory}/"
