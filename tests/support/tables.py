"""Read and write CSV tables, independently of mmid's own reader."""

import csv
from pathlib import Path

PATH_COLUMNS = ("path", "source")


def read_rows(path):
    with open(path, newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    """Write `rows` with the union of their columns, and return the path."""
    with open(path, "w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(column for row in rows for column in row)))
        writer.writeheader()
        writer.writerows(rows)
    return Path(path)


def read_index(directory):
    """Return the rows of `directory`/index.csv, with absolute paths."""
    return [
        row | {column: str(Path(directory, row[column]).resolve()) for column in PATH_COLUMNS if row.get(column)}
        for row in read_rows(Path(directory, "index.csv"))
    ]


def get_column(rows, column):
    return [row[column] for row in rows]
