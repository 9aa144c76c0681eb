"""CSV reader that accepts the dialects that spreadsheets and people produce."""

import csv
import io
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from mmid.choices import SplitBy
from mmid.errors import MmidError
from mmid.manifest.segment import FIELD_BY_COLUMN, MODALITIES, SPLITS, TIME_COLUMNS, Manifest, Segment
from mmid.manifest.table import PATH_COLUMNS, Table, unescape_formula
from mmid.manifest.timestamps import format_seconds, parse_seconds

MAX_CELL_CHARACTERS = 1_000_000
MAX_TITLE_LINES = 20
SPLIT_ALIASES = {split: split for split in SPLITS} | {
    "training": "train",
    "valid": "val",
    "validation": "val",
    "dev": "val",
    "testing": "test",
}

_ID_COLUMNS = ("person", "session", "speech", "pair", "source_id", "alias", "sign", "signer")
_CHOICES_BY_COLUMN = {
    "split": SPLIT_ALIASES,
    "modality": {modality: modality for modality in MODALITIES},
    "split_by": {split_by.value: split_by.value for split_by in SplitBy},
}
_TEXT_COLUMNS = ("name", "role", "text", "item", "decision", "x", "y", "w", "h")
_KNOWN_COLUMNS = {*FIELD_BY_COLUMN, *_ID_COLUMNS, *_TEXT_COLUMNS}

_ParsedRow = dict[str, Any]  # a time column holds a float or None; any other holds text


class _Record(NamedTuple):
    line_number: int
    cells: list[str]


def parse_manifest(
    data: bytes, table_name: str, base_directory: Path, *, is_piped: bool = False, first_row_index: int = 0
) -> Manifest:
    """Parse a table with a `path` column into segments.

    Args:
        table_name: Names the table in error messages.
        base_directory: The directory that relative paths start from.
        is_piped: Whether `data` came from a pipe, where a missing final newline means truncation.
        first_row_index: The `row_index` of the first segment.
    """
    columns, rows = _parse_rows(data, table_name, base_directory, is_piped, "path")
    field_columns = [(FIELD_BY_COLUMN[column], column) for column in columns if column in FIELD_BY_COLUMN]
    segments: list[Segment] = []
    extra: _ParsedRow = {}
    for row_index, row in enumerate(rows, first_row_index):
        fields = {field: row.pop(column) for field, column in field_columns}
        if row != extra:  # the items of one speech share one mapping
            extra = dict(row)
        segments.append(Segment(**fields, extra=extra, row_index=row_index))
    return Manifest(columns, segments)


def parse_table(data: bytes, table_name: str, base_directory: Path, *, required_column: str | None) -> Table:
    """Parse any other table into normalized text. Every row must have a value in `required_column`."""
    columns, rows = _parse_rows(data, table_name, base_directory, False, required_column)
    time_columns = [column for column in columns if column in TIME_COLUMNS]
    return Table(columns, [row | {column: format_seconds(row[column]) for column in time_columns} for row in rows])


def decode_text(data: bytes, file_name: str) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = data.count(b"\n", 0, error.start) + 1
        raise MmidError(f"{file_name}, line {line_number}: the text is not UTF-8; save the file as UTF-8") from None


def normalize_id(text: str) -> str:
    """Remove invisible differences: surrounding whitespace, zero-width characters and the Unicode normal form."""
    return unicodedata.normalize("NFC", text.strip().strip("\u200b\ufeff").replace("\xa0", " "))


def _parse_rows(
    data: bytes, table_name: str, base_directory: Path, is_piped: bool, required_column: str | None
) -> tuple[list[str], Iterator[_ParsedRow]]:
    text = decode_text(data, table_name)
    pipe_hint = "; did the command before this one fail?"
    if not text.strip():
        raise MmidError(f"{table_name} is empty{pipe_hint if is_piped else ''}")
    lacks_final_newline = not text.endswith(("\n", "\r"))
    if is_piped and lacks_final_newline:
        raise MmidError(f"{table_name} ends in the middle of a row{pipe_hint}")
    delimiter, header, all_records = _find_header(text, table_name, required_column)
    records = [record for record in all_records if any(cell.strip() for cell in record.cells)]
    if records and lacks_final_newline and len(records[-1].cells) < len(header):
        raise MmidError(
            f"{table_name} ends in the middle of a row, at line {records[-1].line_number}; is the file complete?"
        )
    column_by_index = _normalize_columns(header, records, table_name)
    cell_parsers = _create_cell_parsers(base_directory, _infer_decimal_mark(column_by_index, records, delimiter))

    def parse_record(line_number: int, cells: list[str]) -> _ParsedRow:
        if any(cell.strip() for cell in cells[len(header) :]):
            raise MmidError(
                f"{table_name}, line {line_number}: {len(cells)} cells under {len(header)} columns; "
                f"put quotes around cells that hold {delimiter!r}"
            )
        row: _ParsedRow = {}
        for index, column in column_by_index.items():
            cell = unescape_formula(cells[index]) if index < len(cells) else ""
            if column not in cell_parsers:
                row[column] = sys.intern(cell)  # labels and transcripts repeat on every item of a speech
            elif cell := cell.strip():
                try:
                    row[column] = cell_parsers[column](cell)
                except ValueError as error:
                    raise MmidError(f"{table_name}, line {line_number}: {column} {cell[:40]!r} {error}") from None
            else:
                row[column] = None if column in TIME_COLUMNS else ""
        if required_column and not row[required_column]:
            raise MmidError(f"{table_name}, line {line_number}: {required_column} is empty; every row needs one")
        return row

    # A repeated header comes from tables joined with `cat`.
    return list(column_by_index.values()), (parse_record(*record) for record in records if record.cells != header)


def _iter_records(text: str, delimiter: str, table_name: str) -> Iterator[_Record]:
    csv.field_size_limit(MAX_CELL_CHARACTERS)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, strict=True)
    line_number = 1
    try:
        for cells in reader:
            yield _Record(line_number, cells)
            line_number = reader.line_num + 1
    except csv.Error as error:
        raise MmidError(f"{table_name}, line {line_number}: {error}; look for a stray or missing quote") from None


def _find_header(text: str, table_name: str, required_column: str | None) -> tuple[str, list[str], Iterator[_Record]]:
    """Return the delimiter, the header and the later records. The header is the first line with `required_column`."""
    offset = 0
    for line_index, line in enumerate(islice(io.StringIO(text, newline=""), MAX_TITLE_LINES + 1)):
        for delimiter in ",;\t|":
            titles = (cell.strip().strip('"').strip().lower() for cell in line.split(delimiter))
            if not required_column or required_column in titles:
                # Blank lines replace the title lines, so that line numbers stay correct.
                records = _iter_records("\n" * line_index + text[offset:], delimiter, table_name)
                return delimiter, next(record.cells for record in records if record.cells), records
        offset += len(line)
    raise MmidError(
        f"{table_name} has no `{required_column}` column; it needs a header such as {required_column},person"
    )


def _normalize_columns(header: list[str], records: list[_Record], table_name: str) -> dict[int, str]:
    """Return each used column's name by its index. Known columns get their standard spelling."""
    column_by_index = {}
    for index, cell in enumerate(header):
        title = unescape_formula(cell).strip()
        standard_title = re.sub(r"[ -]", "_", title.lower())
        if title:
            column_by_index[index] = standard_title if standard_title in _KNOWN_COLUMNS else title
        elif any(index < len(cells) and cells[index].strip() for _, cells in records):
            column_by_index[index] = f"column_{index + 1}"
    for column, count in Counter(column_by_index.values()).items():
        if count > 1:
            raise MmidError(f"{table_name} has {count} columns named {column!r}; rename or remove all but one")
    return column_by_index


def _infer_decimal_mark(column_by_index: dict[int, str], records: list[_Record], delimiter: str) -> str:
    """Return the mark of the first unambiguous time cell, or else the usual mark for `delimiter`."""
    unambiguous_number = re.compile(r"\d*([.,])(?:\d{1,2}|\d{4,})")
    time_indices = [index for index, column in column_by_index.items() if column in TIME_COLUMNS]
    for _, cells in records:
        for index in time_indices:
            if index < len(cells) and (match := unambiguous_number.fullmatch(cells[index].strip())):
                return match[1]
    return "," if delimiter == ";" else "."


def _create_cell_parsers(base_directory: Path, decimal_mark: str) -> dict[str, Callable[[str], str | float]]:
    """Return a parser per column for stripped, non-empty cells. A parser raises `ValueError`."""

    def parse_time(cell: str) -> float:
        return round(parse_seconds(cell, decimal_mark), 6)  # the precision that tables are written with

    def parse_id(cell: str) -> str:
        return sys.intern(normalize_id(cell))

    return {
        **dict.fromkeys(PATH_COLUMNS, partial(_parse_path, base_directory)),
        **dict.fromkeys(TIME_COLUMNS, parse_time),
        **dict.fromkeys(_ID_COLUMNS, parse_id),
        **{column: partial(_parse_choice, choices) for column, choices in _CHOICES_BY_COLUMN.items()},
        **dict.fromkeys(("name", "role"), sys.intern),
        "sha256": _parse_sha256,
    }


def _parse_path(base_directory: Path, cell: str) -> str:
    if "\0" in cell:
        raise ValueError("holds a NUL character")
    if "://" in cell:
        return cell
    if "\\" in cell and not os.path.exists(os.path.join(base_directory, cell)):
        cell = cell.replace("\\", "/")  # written on Windows
    return sys.intern(os.path.normpath(os.path.join(base_directory, cell)))


def _parse_choice(choice_by_spelling: dict[str, str], cell: str) -> str:
    if cell.lower() not in choice_by_spelling:
        raise ValueError(f"is not one of {', '.join(dict.fromkeys(choice_by_spelling.values()))}")
    return choice_by_spelling[cell.lower()]


def _parse_sha256(cell: str) -> str:
    if not re.fullmatch(r"[0-9a-fA-F]{64}", cell):
        raise ValueError("is not a SHA-256 checksum of 64 hex digits")
    return sys.intern(cell.lower())
